"""What the sample step notices about the sources and the plot file's own predictors."""

import numpy as np
import pandas as pd
import shapely
from pandas.api.types import is_numeric_dtype

from gee_forest.errors import listing
from gee_forest.grid import Tile
from gee_forest.local.polygons import in_crs
from gee_forest.local.raster import Raster
from gee_forest.report.numbers import percent
from gee_forest.study.inputs import Inputs
from gee_forest.study.layout import TREE_SIZED_M
from gee_forest.study.masks import SLIVER

SIDE = 256
# Real ground is not level between most cells and then this steep between the others.
LEVEL_SHARE, STEEP = 0.45, 0.1


def source_notes(inputs: Inputs) -> list[str]:
    notes = _mask_notes(inputs) + _small_pixel_notes(inputs)
    if dem := inputs.settings.terrain and inputs.settings.terrain.dem_file:
        notes += stair_notes(inputs.files.raster(dem))
    return notes


def _mask_notes(inputs: Inputs) -> list[str]:
    """Say where a raster mask ends before the map does, as when one of its tiles is missing."""
    notes, grid, area = [], inputs.grid, inputs.layout.area
    if inputs.region is not None:
        area = area.intersection(shapely.union_all(shapely.make_valid(in_crs(inputs.region, grid))))
    for mask in inputs.settings.region.masks:
        if mask.key == "mask" and not mask.is_layer and not mask.land_cover and area.area:
            source = inputs.files.raster(mask.path).grid
            moved = shapely.make_valid(
                source.from_crs(area.simplify(abs(grid.transform.a)), grid.crs)
            )
            beyond = moved.difference(source.reach).area / moved.area
            if beyond > SLIVER:
                notes.append(
                    f"{percent(beyond)} of the area lies beyond the edge of the mask "
                    f"{mask.path.name}, so its plots are unused and it is not mapped."
                )
    return notes


def _small_pixel_notes(inputs: Inputs) -> list[str]:
    size_m, grid, plots = inputs.grid.pixel_size_m, inputs.settings.grid, inputs.settings.plots
    is_chosen = grid.resolution or grid.like or plots.radius_m or plots.side_m
    if is_chosen or size_m >= TREE_SIZED_M or inputs.plots.has_classes:
        return []
    return [
        f"The pixels are {size_m:.2g} m across, which is far smaller than a plot. Set `radius_m` "
        "or `side_m` in [plots], and the map gets pixels of a plot's size."
    ]


def stair_notes(dem: Raster) -> list[str]:
    """Catch an elevation model that was enlarged by repeating its cells."""
    grid = dem.grid
    middle = Tile((grid.height - SIDE) // 2, (grid.width - SIDE) // 2, SIDE, SIDE)
    heights = dem.read([1], middle, dem.untagged_fill())[0]
    rises = np.abs(np.diff(heights, axis=1))
    # Water is level too, but in both directions for many cells.
    rises = rises[:, :-8][(heights[:, 9:] != heights[:, :-9]) & ~np.isnan(rises[:, :-8])]
    steps = rises[rises > 0]
    if not steps.size or steps.size > (1 - LEVEL_SHARE) * rises.size:
        return []
    if steps.mean() < STEEP * grid.pixel_size_m:
        return []
    return [
        f"{dem.path.name} is a staircase, as if enlarged by repeating its cells, so slope and "
        "aspect come out in stripes. Use the elevation model in its original cells."
    ]


def column_notes(inputs: Inputs, columns: pd.DataFrame, sampled: dict[str, pd.Series]) -> list[str]:
    notes = []
    if any("*" in entry or "?" in entry for entry in inputs.settings.plots.predictors):
        notes.append(f"The predictors are: {listing(columns, 40)}.")
    if differing := [n for n in columns if n in sampled and not _agree(columns[n], sampled[n])]:
        notes.append(
            f"The plot file's {listing(differing)} differ from their sources at the plots. The "
            "sources' values are used, as those are what the map sees."
        )
    return notes


def _agree(column: pd.Series, sampled: pd.Series) -> bool:
    both = column.notna() & sampled.notna()
    if is_numeric_dtype(column) and is_numeric_dtype(sampled):
        return np.allclose(column[both], sampled[both], atol=0.01 * np.nan_to_num(sampled.std()))
    return bool((column[both] == sampled[both]).all())
