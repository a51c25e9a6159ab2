"""A tree list added up to a table with one row for each plot and visit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gee_forest.errors import InputError, listing
from gee_forest.plots.cells import Rows, name_key
from gee_forest.plots.table import Table
from gee_forest.trees.amounts import tree_amounts
from gee_forest.trees.areas import trees_per_hectare
from gee_forest.trees.columns import Floats
from gee_forest.trees.measures import Trees, read_trees
from gee_forest.trees.options import BASAL_AREA, DOMINANT, HEIGHT, STEMS, Options
from gee_forest.trees.visits import Visits, match, plots_in, scattered_notes

# Few forests have more, while diameters in mm give a hundred times the true value.
MAX_BASAL_AREA_M2_HA = 200
# No forest has more m3 or t.
MAX_AMOUNT_HA = 15_000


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
        notes += listed.table.notes
        rows, order = match(visits, listed, options.skip_unlisted, notes)
        plots = listed.table.take(rows)
    else:
        plots = plots_in(visits, required, list(map(visits.table.find, options.tree_columns)))
    trees = read_trees(visits, np.isin(visits.of_row, order), options, notes)
    listed_rows = pd.Series(rows, order)[order >= 0].reindex(visits.keys.index, fill_value=0)
    factors = trees_per_hectare(visits, trees.counted, options, listed, listed_rows, notes)
    amounts = tree_amounts(trees, options, folder, notes) if options.amount else trees.values
    totals = _add_up(trees, visits.of_row, factors * trees.stems, amounts, options)
    _require_plausible(totals, visits, options, notes)
    totals = totals.reindex(order, fill_value=0.0).assign(**totals[[DOMINANT]].reindex(order))

    keys = {} if visits.id else {"plot": visits.keys["id"].reindex(order)}
    if visits.date and not (listed and listed.date):
        keys[visits.date] = _dates(visits, order, notes)
    if (empty := np.flatnonzero(totals[STEMS] == 0)).size:
        names = map((listed or visits).name, rows[empty].tolist())
        notes.append(f"Plots without trees, which count as zero: {listing(names, 20)}.")
    if replaced := [name for name in plots.columns if name_key(name) in options.results]:
        notes.append(f"{plots.path.name}'s own {listing(replaced)} gave way to computed values.")
    computed = keys | {name: totals[name] for name in options.results}
    return replace(plots.with_columns(computed), notes=tuple(notes))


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


def _require_plausible(
    totals: pd.DataFrame, visits: Visits, options: Options, notes: list[str]
) -> None:
    typical = f"The plots of {visits.table.path.name} would typically have"
    if (median := totals[BASAL_AREA].median()) > MAX_BASAL_AREA_M2_HA and not options.diameter_unit:
        raise InputError(
            f"{typical} a basal area of {median:,.0f} m2/ha. Check the plots' size, and set "
            'diameter_unit to "mm", or to "cm" if that is right.'
        )
    if options.amount and (median := totals[options.amount].median()) > MAX_AMOUNT_HA:
        raise InputError(
            f"{typical} a {options.amount} of {median:,.0f}. Check `unit` and the plots' size."
        )
    if dense := listing(map(visits.name, totals.index[totals[BASAL_AREA] > MAX_BASAL_AREA_M2_HA])):
        notes.append(f"Check the plots with over {MAX_BASAL_AREA_M2_HA} m2/ha of stems: {dense}.")
