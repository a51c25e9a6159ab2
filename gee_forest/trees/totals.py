"""A tree list added up to a table with one row for each plot and visit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gee_forest.errors import InputError, listing
from gee_forest.plots.cells import Rows, name_key, to_cells
from gee_forest.plots.table import FILE_KEYS, Table, read_table
from gee_forest.trees.amounts import tree_amounts
from gee_forest.trees.areas import nested_notes, trees_per_hectare
from gee_forest.trees.columns import Floats
from gee_forest.trees.measures import Trees, read_trees
from gee_forest.trees.options import BASAL_AREA, DOMINANT, HEIGHT, NONE, STEMS, Options
from gee_forest.trees.visits import Visits, match, plots_in, read_visits, scattered_notes

# Few forests have more, while diameters in mm give a hundred times the true value.
MAX_BASAL_AREA_M2_HA = 200
# No forest has more m3 or t.
MAX_AMOUNT_HA = 15_000


def read_tree_list(path: Path, options: Options) -> Visits:
    if not options.plot:
        raise InputError(f'Set `plot` to the column of plot ids, or to "{NONE}" for a single plot.')
    wanted = [*options.plot, *options.tree_columns]
    how = options.model_dump(include=set(FILE_KEYS))
    table = read_table(path, wanted=wanted, **how)
    named = [table.find(name) for name in options.tree_columns if name not in options.only]
    if twice := {name for name in named if named.count(name) > 1}:
        raise InputError(f"Two keys name the column {listing(twice)}. Give each its own.")
    id = options.plot[0]
    if len(options.plot) > 1:
        table, id = _with_joined_ids(table, options.plot)
    return read_visits(table, id, options.date, options.date_order)


def _with_joined_ids(table: Table, columns: Sequence[str]) -> tuple[Table, str]:
    parts = [table.texts(name) for name in columns]
    for name, part in zip(columns, parts, strict=True):
        table.refuse(name, part == "", "is part of a plot's id. Fill it in.")
    id = "/".join(map(table.find, columns))
    return _with_columns(table, {id: pd.Series(map("/".join, zip(*parts, strict=True)))}), id


def plot_table(
    visits: Visits,
    listed: Visits | None,
    options: Options,
    folder: Path,
    required: Sequence[str] = (),
) -> Table:
    """The plots' own columns, then those of `options.results`.

    The plots are those `listed` in a plot file, or else those of the tree list, whose `required`
    columns must then describe whole plots. Look-up tables are found from `folder`.
    """
    notes = [*visits.table.notes, *scattered_notes(visits)]
    rows = order = np.arange(len(visits.keys))
    if listed:
        rows, order, skipped = match(visits, listed, options.skip_unlisted)
        plots = listed.table.take(rows)
        notes += [*listed.table.notes, *skipped]
    else:
        of_trees = [visits.table.find(name) for name in options.tree_columns]
        plots = plots_in(visits, required, of_trees)
    totals = _totals(visits, listed, rows, order, options, folder, notes)

    keys = {} if visits.id else {"plot": visits.keys["id"].reindex(order)}
    if visits.date and not (listed and listed.date):
        keys[visits.date] = _dates(visits, order, notes)
    if (empty := np.flatnonzero(totals[STEMS] == 0)).size:
        names = map((listed or visits).name, rows[empty].tolist())
        notes.append(f"Plots without trees, which count as zero: {listing(names, 20)}.")
    if replaced := [name for name in plots.columns if name_key(name) in options.results]:
        notes.append(f"{plots.path.name}'s own {listing(replaced)} gave way to computed values.")
    computed = keys | {name: totals[name] for name in options.results}
    return replace(_with_columns(plots, computed), notes=tuple(notes))


def _dates(visits: Visits, order: Rows, notes: list[str]) -> pd.Series:
    """A plot without trees takes the survey's middle date, as imagery needs one for each plot."""
    dates = sorted(filter(None, visits.keys["date"]))
    years = {date[:4] for date in dates}
    if len(years) > 1 and (order < 0).any():
        notes.append(
            "The plots without trees have no date, as the others are of several years. Give the "
            "plot file a row and a date for each visit."
        )
    middle = dates[len(dates) // 2] if len(years) == 1 else ""
    return visits.keys["date"].reindex(order, fill_value=middle)


def _totals(
    visits: Visits,
    listed: Visits | None,
    rows: Rows,
    order: Rows,
    options: Options,
    folder: Path,
    notes: list[str],
) -> pd.DataFrame:
    """The results for the visits in `order`, which have these `rows` in the plot file."""
    trees = read_trees(visits, np.isin(visits.of_row, order), options, notes)
    row_of_visit = np.zeros(len(visits.keys), np.intp)
    row_of_visit[order[order >= 0]] = rows[order >= 0]
    factors = trees_per_hectare(visits, trees.counted, options, listed, row_of_visit[visits.of_row])
    notes += nested_notes(visits, trees.counted, factors, options)
    amounts = tree_amounts(trees, options, folder, notes) if options.amount else trees.values
    totals = _add_up(trees, visits.of_row, factors * trees.stems, amounts, options)
    _check_basal_area(totals[BASAL_AREA], visits, options, notes)
    if options.amount:
        _check_amount(totals[options.amount], visits)
    return totals.reindex(order, fill_value=0.0).assign(
        **{DOMINANT: totals[DOMINANT].reindex(order)}
    )


def _add_up(
    trees: Trees, visit: Rows, stems_ha: Floats, amounts: Floats, options: Options
) -> pd.DataFrame:
    """A row for each visit that has a tree that counts."""
    amount = options.amount or "unused"
    each = pd.DataFrame(
        {
            amount: stems_ha * amounts,
            BASAL_AREA: stems_ha * trees.basal_area_m2,
            STEMS: stems_ha,
            HEIGHT: stems_ha * trees.height_m,
            "measured": stems_ha * ~np.isnan(trees.height_m),
        },
        index=pd.MultiIndex.from_arrays([visit, trees.species]),
    )[trees.counted]
    totals = each.groupby(level=0).sum()
    totals[HEIGHT] /= totals["measured"]
    # Sorted by name and rounded, so that a tie does not depend on the order of the rows.
    shares = each[BASAL_AREA if options.diameter else amount].groupby(level=[0, 1]).sum().round(9)
    totals[DOMINANT] = [name for _, name in shares.groupby(level=0).idxmax()]
    return totals.astype({DOMINANT: object})


def _check_basal_area(found: pd.Series, visits: Visits, options: Options, notes: list[str]) -> None:
    if found.median() > MAX_BASAL_AREA_M2_HA and not options.diameter_unit:
        raise InputError(
            f"The plots of {visits.table.path.name} would typically have a basal area of "
            f"{found.median():,.0f} m2/ha. Check the plots' size, and set diameter_unit to "
            '"mm", or to "cm" if that is right.'
        )
    if dense := listing(map(visits.name, found.index[found > MAX_BASAL_AREA_M2_HA])):
        notes.append(f"Check the plots with over {MAX_BASAL_AREA_M2_HA} m2/ha of stems: {dense}.")


def _check_amount(found: pd.Series, visits: Visits) -> None:
    if found.median() > MAX_AMOUNT_HA:
        raise InputError(
            f"The plots of {visits.table.path.name} would typically have a {found.name} of "
            f"{found.median():,.0f}. Check `unit` and the plots' size."
        )


def _with_columns(table: Table, columns: dict[str, pd.Series]) -> Table:
    taken = set(map(name_key, columns))
    kept = [number for number, name in enumerate(table.columns) if name_key(name) not in taken]
    names = [table.columns[number] for number in kept] + list(columns)
    cells = [table.cells[number] for number in kept]
    cells += [to_cells(values.to_numpy()) for values in columns.values()]
    return replace(table, columns=names, cells=cells)
