"""A study's pixels, and their grouping into requests of a size that the service accepts.

They are numbered from the origin of the CRS, so that all regions number them alike.
"""

import math
from collections.abc import Sequence
from itertools import compress, groupby
from typing import TypeVar

import numpy as np
from affine import Affine

from gee_forest.grid import PIXEL_TOLERANCE, Grid, Tile

# Pixels are downloaded and cached in squares of this side.
BLOCK = 256
# The service counts 5 bytes a value, so a block of these is 33 MB of the 48 MB that it allows.
MAX_FEATURES = 100
MAX_POINTS = 500
# Scenes times expressions, where calibration samples each scene on its own.
MAX_BANDS = 200
# A request's points lie within one square of this many pixels a side, so few scenes touch it.
NEIGHBOURHOOD = 16 * BLOCK

Item = TypeVar("Item")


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
        for (row, col), members in _group_equal_rows(corners)
    }


def nearby_groups(pixels: np.ndarray, size: int = NEIGHBOURHOOD) -> list[np.ndarray]:
    """The positions in `pixels` by squares, which are quartered until none holds too many."""
    groups = []
    for members in group_by_square(pixels, size).values():
        if len(members) <= MAX_POINTS:
            groups.append(members)
        else:
            groups += [members[at] for at in nearby_groups(pixels[members], size // 2)]
    return groups


def sample_batches(
    expressions: Sequence[Item], pixels: np.ndarray, wanted: np.ndarray
) -> list[tuple[Sequence[Item], np.ndarray]]:
    """Requests for exactly the values that `wanted`, shaped (expressions, pixels), marks."""
    return [
        (some, pixels[members[at]])
        for marks, members in _group_equal_rows(wanted.T)
        for some in batched(list(compress(expressions, marks)))
        for at in nearby_groups(pixels[members])
    ]


def scene_batches(names: Sequence[str], expressions: int) -> list[Sequence[str]]:
    """The scenes' names in parts that each have a few of one collection."""
    size = max(MAX_BANDS // expressions, 1)
    collections = groupby(names, lambda name: name.rpartition("/")[0])
    return [some for _, part in collections for some in batched(list(part), size)]


def batched(items: Sequence[Item], size: int = MAX_FEATURES) -> list[Sequence[Item]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


def _group_equal_rows(table: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each distinct row of `table`, with the positions at which it occurs."""
    distinct, labels, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    positions = np.split(np.argsort(labels.ravel(), kind="stable"), np.cumsum(counts))
    return list(zip(distinct, positions[:-1], strict=True))
