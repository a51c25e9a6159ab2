"""A study's pixels, numbered from the origin of the CRS so that all regions number them alike."""

import math

import numpy as np
from affine import Affine

from gee_forest.grid import PIXEL_TOLERANCE, Grid, Tile

# Pixels are downloaded and cached in squares of this side.
BLOCK = 256


def lattice_of(grid: Grid) -> tuple[Grid, Tile]:
    """The grid with the same pixels that starts at the CRS's origin, and `grid`'s place in it."""
    row, col = (math.floor(index + PIXEL_TOLERANCE) for index in grid.to_pixels(0, 0))
    t = grid.transform
    # Rounding to about a millionth of a pixel removes the noise of the study's own corner.
    digits = 6 - math.floor(math.log10(math.hypot(t.a, t.d)))
    # Adding 0.0 turns -0.0 into 0.0, which would otherwise name another cache.
    x, y = (round(float(value), digits) + 0.0 for value in grid.to_world(row, col))
    lattice = Grid(grid.crs, Affine(t.a, t.b + 0.0, x, t.d + 0.0, t.e, y), 1, 1)
    return lattice, Tile(-row, -col, grid.height, grid.width)


def pick(values: np.ndarray, block: Tile, pixels: np.ndarray) -> np.ndarray:
    """From the values of a block, those at some pixels (row, column) of the lattice."""
    return values[pixels[:, 0] - block.row, pixels[:, 1] - block.col]


def group_by_square(pixels: np.ndarray, size: int) -> dict[Tile, np.ndarray]:
    """For each square of the lattice, the positions in `pixels` (row, column) that lie in it."""
    corners = pixels // size * size
    return {
        Tile(int(row), int(col), size, size): members
        for (row, col), members in group_equal_rows(corners)
    }


def group_equal_rows(table: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each distinct row of `table`, with the positions at which it occurs."""
    distinct, labels, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    positions = np.split(np.argsort(labels.ravel(), kind="stable"), np.cumsum(counts))
    return list(zip(distinct, positions[:-1], strict=True))
