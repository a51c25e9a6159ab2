"""Which plot, and which visit to it, each row belongs to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.plots.attributes import read_ids, require_apart
from gee_forest.plots.cells import Rows, label_key
from gee_forest.plots.choice import matching_names
from gee_forest.plots.columns import usual_column
from gee_forest.plots.dates import read_dates
from gee_forest.plots.layout import summary_labels
from gee_forest.plots.table import FILE_KEYS, Table, read_table
from gee_forest.trees.options import NONE, Options

# Dates closer than this are one survey that took several days, and each has only part of the trees.
MIN_DAYS_BETWEEN_VISITS = 30


@dataclass(frozen=True, eq=False)
class Visits:
    """A table whose rows belong to plots."""

    table: Table
    id: str | None  # the file's own names of the columns
    date: str | None
    keys: pd.DataFrame  # the "id" and "date" of each visit, in order of appearance
    of_row: Rows

    @property
    def first_rows(self) -> Rows:
        return np.unique(self.of_row, return_index=True)[1]

    def name(self, visit: int) -> str:
        return " of ".join(filter(None, self.keys.iloc[visit]))


def read_tree_list(path: Path, options: Options) -> Visits:
    if not options.plot:
        raise InputError(f'Set `plot` to the column of plot ids, or to "{NONE}" for a single plot.')
    how = options.model_dump(include=set(FILE_KEYS))
    table = read_table(path, wanted=[*options.plot, *options.tree_columns], **how)
    named = [table.find(name) for name in options.tree_columns if name not in options.only]
    if twice := {name for name in named if named.count(name) > 1}:
        raise InputError(f"Two keys name the column {listing(twice)}. Give each its own.")
    id = options.plot[0]
    if len(options.plot) > 1:
        parts = [table.texts(name) for name in options.plot]
        for name, part in zip(options.plot, parts, strict=True):
            table.refuse(name, part == "", "is part of a plot's id. Fill it in.")
        id = "/".join(map(table.find, options.plot))
        table = table.with_columns({id: pd.Series(map("/".join, zip(*parts, strict=True)))})
    return read_visits(table, id, options.date, options.date_order)


def read_visits(table: Table, id: str, date: str | None, date_order: str | None) -> Visits:
    """With `id` "none", the whole table is one plot."""
    id_column = None if id == NONE else table.find(id)
    date_column = None if date in (None, NONE) else table.find(str(date))
    rows = pd.DataFrame(index=range(len(table))).assign(
        id=_ids(table, id_column) if id_column else table.path.stem,
        date=read_dates(table, date_column, date_order) if date_column else "",
    )
    of_row = rows.groupby(["id", "date"], sort=False).ngroup().to_numpy()
    keys = rows.drop_duplicates().reset_index(drop=True)
    visits = Visits(table, id_column, date_column, keys, of_row)
    if date_column:
        _require_distinct_dates(visits, date_column)
    elif date is None and (likely := usual_column(table, "date")):
        table.refuse(
            likely,
            _differs(visits, table.texts(likely)),
            f'is a second date for its plot. Set date = "{likely}" to keep visits apart, or '
            f'date = "{NONE}" to add them up.',
        )
    return visits


def listed_visits(
    table: Table, id: str, date: str | None, trees: Visits, date_order: str | None
) -> Visits:
    """A plot file's rows. Without `date`, its dates may be named as in the tree list."""
    if not date and trees.date and matching_names(trees.date, table.columns):
        date = trees.date
    return read_visits(table, id, date, date_order)


def scattered_notes(visits: Visits) -> list[str]:
    """In a list that runs plot by plot, an id that comes back may be another plot or visit."""
    runs = visits.of_row[np.diff(visits.of_row, prepend=-1) != 0]
    again = np.flatnonzero(np.bincount(runs) > 1).tolist()
    if not again or len(runs) > len(visits.table) / 3:
        return []
    return [
        f"Separate blocks of rows are added up as one plot: {listing(map(visits.name, again))}. "
        "If they are other plots, name several columns in `plot`; if other visits, set `date`."
    ]


def _loosely(id: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", label_key(id)).replace(" ", "")


def _ids(table: Table, column: str) -> pd.Series:
    ids = read_ids(table, column)
    table.refuse(column, ids == "", "names no plot. Give every row its plot's id.")
    is_summary = summary_labels(table.column(column))
    table.refuse(column, is_summary, "looks like a summary. Delete the row.")
    require_apart(table, ids, _loosely, "plots")
    return ids


def _require_distinct_dates(visits: Visits, column: str) -> None:
    keys = visits.keys.sort_values(["id", "date"])
    earlier = keys["date"].groupby(keys["id"]).shift()
    # A year is too vague to be told from a day in it, and an empty date from any.
    is_within = [
        isinstance(a, str) and b.startswith(a) for a, b in zip(earlier, keys["date"], strict=True)
    ]
    days = pd.to_datetime(keys["date"], format="%Y-%m-%d", errors="coerce")
    is_close = days.groupby(keys["id"]).diff().dt.days < MIN_DAYS_BETWEEN_VISITS
    if (doubtful := is_close | np.array(is_within)).any():
        visit = doubtful.idxmax()
        other = f"the date {earlier[visit]}" if earlier[visit] else "no date"
        raise visits.table.fault(column)(
            visits.first_rows[visit],
            f"may or may not be another visit: other rows of plot {keys['id'][visit]} have "
            f"{other}. Give all rows of a visit one date, or the year.",
        )


def match(
    trees: Visits, listed: Visits, skip_unlisted: bool, notes: list[str]
) -> tuple[Rows, Rows]:
    """For each visit to a listed plot: its row in the plot file, and its visit in the tree list.

    The latter is -1 for a plot without a row in the tree list.
    """
    is_repeat = pd.Series(listed.of_row).duplicated().to_numpy()
    problem = "is listed twice. Keep one row, or name the column of dates that tells them apart."
    listed.table.refuse(listed.id or listed.table.columns[0], is_repeat, problem)
    if listed.date and not trees.date and listed.keys["id"].duplicated().any():
        raise InputError(
            f"{listed.table.path.name} has several visits to a plot. Set `date` for the trees to "
            f"the column of {trees.table.path.name} that tells them apart."
        )
    on = ["id", "date"] if trees.date and listed.date else ["id"]
    rows = listed.keys.assign(row=listed.keys.index)
    pairs = rows.merge(trees.keys.assign(visit=trees.keys.index), on=on, how="left")
    visits = pairs["visit"].fillna(-1).to_numpy(np.intp)
    unlisted = np.setdiff1d(trees.keys.index, visits)
    treeless = pairs["row"].to_numpy()[visits < 0]
    if names := listing(map(trees.name, unlisted)):
        if len(treeless) or not skip_unlisted:
            raise _mismatch(trees, listed, unlisted, treeless)
        notes.append(f"Plots left out, as {listed.table.path.name} does not list them: {names}.")
    return pairs["row"].to_numpy(), visits


def _mismatch(trees: Visits, listed: Visits, unlisted: Rows, treeless: Rows) -> InputError:
    name = trees.name(unlisted[0])
    message = (
        f"{trees.table.place(trees.first_rows[unlisted[0]])}: the plot '{name}' is not in "
        f"{listed.table.path.name}. Unlisted plots: {listing(map(trees.name, unlisted))}. "
    )
    if not len(treeless):
        return InputError(message + "Correct or list them, or set skip_unlisted.")
    others = list(map(listed.name, treeless))
    alike = [other for other in others if _loosely(other) == _loosely(name)]
    hint = f"Did you mean '{alike[0]}'?" if alike else suggestion(name, others)
    return InputError(
        f"{message}Write them alike in both files, or the plots that found no tree would count "
        f"as zero. {hint}"
    )


def _differs(visits: Visits, cells: np.ndarray) -> np.ndarray:
    """The rows that contradict the first filled cell of their visit."""
    return (cells != "") & (cells != cells[_first_filled(visits, cells)][visits.of_row])


def _first_filled(visits: Visits, cells: np.ndarray) -> Rows:
    return pd.Series(cells != "").groupby(visits.of_row).idxmax().to_numpy()


def plots_in(trees: Visits, required: Sequence[str], skipped: Sequence[str]) -> Table:
    """A row for each visit, with the columns of the tree list that do not vary within one."""
    table, names, cells = trees.table, [], []
    for name, column in zip(table.columns, table.cells, strict=True):
        if table.columns.count(name) > 1 or (name in skipped and name not in required):
            continue
        written = table.texts(name)
        # One date may be spelled in several ways.
        differs = _differs(trees, written) & (name != trees.date)
        if name in required:
            problem = "differs from the first tree of its plot. It must describe the whole plot."
            table.refuse(name, differs, problem)
        if not differs.any():
            names.append(name)
            cells.append(column[_first_filled(trees, written)])
    plots = table.take(trees.first_rows)
    if table.geometry is not None:
        shapes = table.geometry.to_wkb(hex=True).fillna("").to_numpy(object)
        plots = replace(plots, geometry=None) if _differs(trees, shapes).any() else plots
    return replace(plots, columns=names, cells=cells)
