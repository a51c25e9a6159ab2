"""Isolated returns from birds, haze and stray reflections."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gee_forest.frozen.compiling import kernel
from gee_forest.lidar.squares import EAST, GROUND, LABEL, MM, SOUTH, UP, Points, Square, Squares

VOXEL_MM = 5 * MM
# A voxel is isolated if it and the 26 around it hold no more points than this.
FEW = 5
# Voxels are numbered along rows of this length, which is longer than any square.
ROW = 1024


def clean_points(squares: Squares, square: Square, dropped: list[Points]) -> Iterator[Points]:
    """A square's points without the isolated ones, which join `dropped`."""
    isolated = _isolated_voxels(squares.read(square))
    for points in squares.read(square):
        if len(isolated):
            # Ground is exempt: under a tall, closed canopy its few returns are isolated too.
            noise = np.isin(_voxels(points), isolated) & (points[:, LABEL] != GROUND)
            dropped.append(points[noise])
            points = points.compress(~noise, axis=0)
        yield points


def _isolated_voxels(pieces: Iterable[Points]) -> NDArray[np.int64]:
    """The sorted numbers of the voxels that hold only noise."""
    tallies = [np.unique(_voxels(points), return_counts=True) for points in pieces]
    voxels, places = np.unique(np.concatenate([found for found, _ in tallies]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([count for _, count in tallies]))
    suspects = voxels[counts <= FEW]
    around = np.zeros(len(suspects))
    for east, south, up in product((-1, 0, 1), repeat=3):
        wanted = suspects + (up * ROW + south) * ROW + east
        nearest = np.searchsorted(voxels, wanted).clip(max=len(voxels) - 1)
        around += np.where(voxels[nearest] == wanted, counts[nearest], 0)
    return suspects[around <= FEW]


@kernel
def _voxels(points: Points) -> NDArray[np.int64]:
    numbers = np.empty(len(points), np.int64)
    for i in range(len(points)):
        row = points[i, UP] // VOXEL_MM * ROW + points[i, SOUTH] // VOXEL_MM
        numbers[i] = row * ROW + points[i, EAST] // VOXEL_MM
    return numbers
