"""Where each pixel's centre is."""

import numpy as np
from numpy.typing import NDArray

from gee_forest.grid import WGS_84, Grid, Tile, transformer

# Degrees are exact this far apart and interpolated between, which is right to about a centimetre.
KNOT_SPACING_M = 400


class Positions:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._to_degrees = transformer(grid.crs, WGS_84)
        self._step = int(np.clip(KNOT_SPACING_M / grid.pixel_size_m, 1, 64))

    def read(self, axis: str, tile: Tile) -> NDArray[np.float64]:
        rows = np.arange(tile.row, tile.row + tile.height)
        cols = np.arange(tile.col, tile.col + tile.width)
        if axis in ("x", "y"):
            return self._grid.to_world(rows[:, None] + 0.5, cols + 0.5)[axis == "y"]
        # Knots lie on a lattice of the grid, so a pixel's value does not depend on the tile.
        knots = [np.arange(n[0] // self._step, n[-1] // self._step + 2) for n in (rows, cols)]
        world = self._grid.to_world(
            knots[0][:, None] * self._step + 0.5, knots[1] * self._step + 0.5
        )
        degrees = self._to_degrees.transform(*world)[axis == "latitude"]
        across = self._between(degrees.T, cols, knots[1][0]).T
        return self._between(across, rows, knots[0][0])

    def _between(self, knots: NDArray, pixels: NDArray, first: int) -> NDArray[np.float64]:
        before, offset = np.divmod(pixels, self._step)
        # Longitude jumps by a full turn at the antimeridian.
        rise = np.diff(knots, axis=0)
        rise -= 360 * np.round(rise / 360)
        return knots[before - first] + rise[before - first] * (offset / self._step)[:, None]
