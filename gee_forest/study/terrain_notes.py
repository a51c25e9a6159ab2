"""Catching an elevation model that was enlarged by repeating its cells."""

import numpy as np

from gee_forest.grid import Tile
from gee_forest.local.raster import Raster

SIDE = 256
# Real ground is not level between most cells and then this steep between the others.
LEVEL_SHARE, STEEP = 0.45, 0.1


def stair_notes(dem: Raster) -> list[str]:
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
