"""Where each pixel's centre is."""

import numpy as np
from numpy.typing import NDArray

from gee_forest.grid import WGS_84, Grid, Tile, transformer

# Degrees are exact this far apart and interpolated between, which is right to about a centimetre.
KNOT_SPACING_M = 400


def positions(grid: Grid, axis: str, tile: Tile) -> NDArray[np.float64]:
    rows = np.arange(tile.row, tile.row + tile.height)
    cols = np.arange(tile.col, tile.col + tile.width)
    if axis in ("x", "y"):
        return grid.to_world(rows[:, None] + 0.5, cols + 0.5)[axis == "y"]
    # Knots lie on a lattice of the grid, so a pixel's value does not depend on the tile.
    step = int(np.clip(KNOT_SPACING_M / grid.pixel_size_m, 1, 64))
    down, across = (np.arange(n[0] // step, n[-1] // step + 2) * step + 0.5 for n in (rows, cols))
    world = grid.to_world(down[:, None], across)
    degrees = transformer(grid.crs, WGS_84).transform(*world)[axis == "latitude"]
    return _between(_between(degrees.T, cols, step).T, rows, step)


def _between(knots: NDArray, pixels: NDArray, step: int) -> NDArray[np.float64]:
    before, offset = np.divmod(pixels, step)
    before -= before[0]
    # Longitude jumps by a full turn at the antimeridian.
    rise = np.diff(knots, axis=0)
    rise -= 360 * np.round(rise / 360)
    return knots[before] + rise[before] * (offset / step)[:, None]
