"""How many trees per hectare one tree stands for."""

import numpy as np
import pandas as pd

from gee_forest.errors import InputError, listing
from gee_forest.plots.choice import matching_names
from gee_forest.trees.columns import Floats, Mask, require_unit
from gee_forest.trees.options import HECTARE_M2, SQUARE_METRES, Options
from gee_forest.trees.visits import Visits

# An area beyond these is in another unit.
MIN_AREA_M2, MAX_AREA_M2 = 1, 60 * HECTARE_M2
_PROBLEM = "gives no plot area between 1 m2 and 60 ha. Correct it, or check its unit."


def trees_per_hectare(
    trees: Visits,
    counted: Mask,
    options: Options,
    listed: Visits | None,
    listed_rows: pd.Series,
    notes: list[str],
) -> Floats:
    """The factor of each row of the tree list. `listed_rows` place visits in the plot file."""
    if not options.areas:
        raise InputError(f"Give the plots' size as one of {listing(SQUARE_METRES)}.")
    ((key, size),) = options.areas.items()
    if not isinstance(size, str):
        area = _square_metres(key, np.full(len(counted), size))
        if np.isnan(area[0]):
            raise InputError(f"{key} = {size:g} {_PROBLEM}")
    elif listed and not matching_names(size, trees.table.columns):
        rows = listed_rows.to_numpy()[trees.of_row]
        area = _column(listed, key, size, np.isin(listed.of_row, rows[counted]))[rows]
    else:
        area = _column(trees, key, size, counted)
    sizes = pd.Series(area[counted]).groupby(trees.of_row[counted]).nunique()
    if not key.startswith("expansion") and (sizes > 1).any():
        notes.append(
            "Each tree is scaled by its own plot area, as for nested plots, since that varies "
            f"within: {listing(map(trees.name, sizes.index[sizes > 1]))}."
        )
    return HECTARE_M2 / area


def _column(visits: Visits, key: str, name: str, needed: Mask) -> Floats:
    require_unit(visits.table, name, key.partition("_")[2], ("m2", "ha", "mu", "m", "cm", "ft"))
    area = _square_metres(key, visits.table.numbers(name))
    visits.table.refuse(name, needed & np.isnan(area), _PROBLEM)
    return area


def _square_metres(key: str, sizes: Floats) -> Floats:
    area = SQUARE_METRES[key](np.where(sizes > 0, sizes, np.nan))
    return np.where((area >= MIN_AREA_M2) & (area <= MAX_AREA_M2), area, np.nan)
