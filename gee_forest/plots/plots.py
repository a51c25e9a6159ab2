"""Field plots from a file: one row for each, with a status that says whether it can be used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gee_forest.errors import InputError
from gee_forest.plots import status
from gee_forest.plots.attributes import holds_labels, read_categories, read_ids, read_labels
from gee_forest.plots.choice import matching_names
from gee_forest.plots.columns import select_predictors
from gee_forest.plots.coordinates import coordinate_columns, read_geometry
from gee_forest.plots.dates import read_dates
from gee_forest.plots.labels import explain_words, read_classes, require_not_codes
from gee_forest.plots.layout import summary_labels
from gee_forest.plots.shapes import parse_crs
from gee_forest.plots.table import Table, read_table

if TYPE_CHECKING:
    from geopandas import GeoSeries
    from pyproj import CRS


@dataclass(frozen=True, eq=False)
class Plots:
    """Every member has one row per plot, in the file's order, and the file's column name."""

    ids: pd.Series
    target: pd.Series
    dates: pd.Series | None
    cluster: pd.Series | None
    stratum: pd.Series | None
    weight: pd.Series | None
    by: dict[str, pd.Series]  # labels by which scores are broken down
    predictors: pd.DataFrame
    geometry: GeoSeries | None
    status: pd.Series
    notes: tuple[str, ...] = ()  # what the reader set aside

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def has_classes(self) -> bool:
        """Whether the target holds labels, which are text even if they are codes."""
        return not pd.api.types.is_numeric_dtype(self.target)


def read_plots(
    source: Path | str | Table,
    *,
    target: str,
    task: str | None = None,
    id: str | None = None,
    date: str | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: str | int | None = None,
    predictors: Sequence[str] = (),
    categories: Sequence[str] = (),
    keep_labels: Sequence[str] = (),
    cluster: str | None = None,
    stratum: str | None = None,
    weight: str | None = None,
    by: Sequence[str] = (),
    date_order: str | None = None,
    computed: Sequence[str] = (),
    need_location: bool,
    **file_keys: str | None,
) -> Plots:
    """Read a plot file. The keywords are the keys of `[plots]` and `[design]` in a study.

    Without `need_location`, a plot is usable without coordinates, and so is a whole file.
    Patterns pass over the `computed` columns, which come from the same trees as the target.
    """
    roles = [name for name in (target, id, date, x, y, cluster, stratum, weight) if name]
    if not isinstance(table := source, Table):
        table = read_table(table, wanted=[*roles, *predictors], **file_keys)
    taken = [table.find(name) for name in (*roles, *computed)]
    known_crs = None if crs is None else parse_crs(crs)
    pair = coordinate_columns(table, x, y, known_crs)
    taken += pair or ()
    notes = list(table.notes)
    if matching_names(target, computed):
        task = task or "regression"
    numbers = pd.Series(range(1, len(table) + 1), name="id")
    plots = Plots(
        ids=read_ids(table, id) if id else numbers.astype(str),
        target=_target(table, target, task, keep_labels, notes),
        dates=read_dates(table, date, date_order) if date else None,
        cluster=read_labels(table, cluster) if cluster else None,
        stratum=read_labels(table, stratum) if stratum else None,
        weight=_numbers(table, weight) if weight else None,
        by={table.find(name): read_labels(table, name) for name in by},
        predictors=_predictors(table, predictors, categories, keep_labels, target, taken),
        geometry=_geometry(table, pair, known_crs, need_location, notes),
        status=pd.Series(status.OK, index=range(len(table)), name="status"),
    )
    plots = replace(plots, status=_statuses(plots, need_location), notes=tuple(notes))
    _require_complete(plots, table, id)
    return plots


def _numbers(table: Table, name: str) -> pd.Series:
    values = pd.Series(table.numbers(name), name=table.find(name))
    if values.isna().all():
        raise InputError(
            f"The column '{values.name}' of {table.path.name} has no values. Fill it in or name "
            "another. If it holds formulas, open and save the file in a spreadsheet program."
        )
    return values


def _target(
    table: Table, name: str, task: str | None, keep: Sequence[str], notes: list[str]
) -> pd.Series:
    if task == "classification" or (task is None and holds_labels(table, name)):
        return read_classes(table, name, keep, notes)
    try:
        amounts = _numbers(table, name)
    except InputError:
        explain_words(table, name, is_declared=task is not None)
        raise
    if task is None:
        require_not_codes(amounts, notes)
    return amounts


def _predictors(
    table: Table,
    entries: Sequence[str],
    categories: Sequence[str],
    keep: Sequence[str],
    target: str,
    taken: list[str],
) -> pd.DataFrame:
    """Numbers, and labels for the `categories` and for columns of words that are named outright."""
    factors = [table.find(name) for name in categories]
    names = select_predictors(table, [*entries, *factors], taken)
    outright = {name for entry in entries for name in matching_names(entry, table.columns)}
    factors += [name for name in outright if holds_labels(table, name)]
    if table.find(target) in names:
        raise InputError(f"The target '{target}' cannot predict itself. Remove it from predictors.")
    columns = {
        name: read_categories(table, name, keep) if name in factors else _numbers(table, name)
        for name in names
    }
    return pd.DataFrame(columns, index=range(len(table)))


def _geometry(
    table: Table,
    pair: tuple[str, str] | None,
    crs: CRS | None,
    need_location: bool,
    notes: list[str],
) -> GeoSeries | None:
    try:
        return read_geometry(table, pair, crs)
    except InputError as error:
        if need_location:
            raise
        if pair or table.geometry is not None:
            notes.append(f"The plots' locations are not used. {error}")
        return None


def _statuses(plots: Plots, need_location: bool) -> pd.Series:
    """Each plot's status. Of several reasons, the last one here is given."""
    result = plots.status.mask(plots.predictors.isna().any(axis=1), status.MISSING_PREDICTOR)
    if need_location and plots.geometry is not None:
        result[plots.geometry.isna()] = status.NO_COORDINATES
    result[plots.target.isna()] = status.NO_TARGET
    result[_repeated(plots)] = status.REPEATED
    return result


def _repeated(plots: Plots) -> np.ndarray:
    """Later copies of a row, and all rows of an id and date whose values disagree."""
    if plots.ids.is_unique:
        return np.zeros(len(plots), bool)
    keys = pd.concat([plots.ids, plots.dates], axis=1, ignore_index=True)
    shared = keys.duplicated(keep=False) & (plots.ids != "")
    shapes = None if plots.geometry is None else plots.geometry[shared].to_wkb()
    values = [plots.target, plots.cluster, plots.stratum, plots.weight, plots.predictors, shapes]
    is_copy = pd.concat([keys, *values], axis=1, ignore_index=True).duplicated()
    versions = (~is_copy).groupby([keys[column] for column in keys]).transform("sum")
    return (shared & (is_copy | (versions > 1))).to_numpy()


def _require_complete(plots: Plots, table: Table, id: str | None) -> None:
    """A usable plot needs its id and its place in the design: no default would be right."""
    usable = plots.status == status.OK
    for key, labels in (("id", plots.ids), ("cluster", plots.cluster), ("stratum", plots.stratum)):
        if labels is not None:
            problem = f"gives this plot no {key}. Fill it in, or delete the row."
            table.refuse(labels.name, usable & (labels == ""), problem)
    if id:
        problem = "looks like a summary. Delete the row, or rename the plot."
        table.refuse(id, usable & summary_labels(table.column(id)), problem)
    if plots.weight is not None:
        problem = "is not a weight. Give every plot a weight above zero."
        table.refuse(plots.weight.name, usable & ~(plots.weight > 0), problem)
