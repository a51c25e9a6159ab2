"""Columns as features: numbers, or labels that stand for categories."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.errors import InputError, suggestion
from gee_forest.plots.cells import is_missing, is_word, label_key, looks_numeric, name_key
from gee_forest.plots.layers import read_polygons
from gee_forest.plots.output import restore
from gee_forest.plots.table import Table, read_table

if TYPE_CHECKING:
    from geopandas import GeoSeries

MAX_CATEGORIES = 200
# Among numbers these mean missing, but among labels they are one more, as in "none, light, heavy".
_ABSENCE = ("none", "无")
_ROUNDED_ID = re.compile(r"\n(\d\.\d+E\+\d\d)\n")


def holds_labels(table: Table, name: str) -> bool:
    """Whether a column holds words. Among numbers, as in "12 m", a word is a mistake instead."""
    if any(map(looks_numeric, table.column(name))):
        return False
    labels = set(table.texts(name)) - {""}
    words = labels.difference(missing_labels(labels, ()))
    return not all(word.lstrip("<>~ ")[:1].isdigit() for word in words)


def missing_labels(labels: Collection[str], keep: Collection[str]) -> list[str]:
    """Those of a column's different labels that stand for a gap."""
    are_words = any(map(is_word, labels)) or (
        len(labels) > 1 and not any(map(looks_numeric, labels))
    )
    kept = {*map(name_key, keep), *(_ABSENCE if are_words else ())}
    return [label for label in labels if is_missing(label) and name_key(label) not in kept]


def read_ids(table: Table, name: str) -> pd.Series:
    ids = table.text(name)
    if rounded := _ROUNDED_ID.search("\n".join(["", *ids.tolist(), ""])):
        problem = "is an id that a spreadsheet has rounded. Export the column again, as text."
        table.refuse(name, ids == rounded[1], problem)
    return ids


def require_apart(table: Table, labels: pd.Series, key: Callable[[str], str], what: str) -> None:
    """Refuse labels that differ, but so little that they may be meant as one."""
    spellings: dict[str, str] = {}
    for label in labels.unique().tolist():
        first = spellings.setdefault(key(label), label)
        if first and first != label:
            problem = f"is nearly '{first}'. Spell them alike, or tell the {what} apart clearly."
            table.refuse(labels.name, labels == label, problem)


def read_labels(table: Table, name: str) -> pd.Series:
    """Names of groups, with "" for a missing one."""
    labels = read_ids(table, name)
    others = [label for label in labels.unique().tolist() if not label.isdecimal()]
    # Among names, "NA" may be one more; among numbers it is a gap.
    if not any(map(is_word, others)) and any(map(looks_numeric, labels)):
        gaps = [label for label in others if is_missing(label) or label == "-9999"]
        labels = labels.mask(labels.isin(gaps), "")
    if others:
        require_apart(table, labels, label_key, "groups")
    return labels


def read_categories(table: Table, name: str, keep: Collection[str] = ()) -> pd.Series:
    """A factor's labels, with NaN for a missing one."""
    labels = read_labels(table, name)
    labels = labels.mask(labels.isin(missing_labels(labels.unique().tolist(), keep)))
    if labels.nunique() > MAX_CATEGORIES:
        raise InputError(
            f"The column '{labels.name}' of {table.path.name} has {labels.nunique():,} different "
            f"labels; a feature may have {MAX_CATEGORIES}. Merge them, or leave the column out."
        )
    return labels


def known_labels(table: Table, name: str, known: Sequence[str], *, allow_others: bool) -> pd.Series:
    """A factor's labels in the spelling of `known`, with NaN for a missing one."""
    spellings, labels = {label_key(label): label for label in known}, table.text(name)
    found: dict[str, str | None] = {}
    for row, label in labels.drop_duplicates().items():
        found[label] = spellings.get(label_key(restore(label)))
        if found[label] is None and not is_missing(label):
            if not allow_others:
                raise table.fault(name)(
                    row,
                    f"is no class that the model knows. {suggestion(label, known)} "
                    "Pass --extrapolate to treat it as a new one.",
                )
            found[label] = label
    return labels.map(found)


class PolygonLayer:
    """Polygons, indexed by their row in the layer's table of attributes."""

    def __init__(self, path: Path, layer: str | None) -> None:
        self.path = path
        self.polygons: GeoSeries = read_polygons(path, layer=layer)

    @cached_property
    def table(self) -> Table:
        return read_table(self.path, layer=self.polygons.attrs["layer"])

    def codes(self, field: str, labels: Sequence[str] | None) -> NDArray[np.float64]:
        """Each row's number or, with `labels`, the position of its label among them."""
        if labels is None:
            return self.table.numbers(field)
        positions = {label: code for code, label in enumerate(labels)}
        return read_categories(self.table, field).map(positions).to_numpy(float)
