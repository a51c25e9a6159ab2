"""Points sorted on disk into squares with margins, so that each square can be worked alone.

The squares lie on one lattice, whatever files the points came in. A point is a row of whole
millimetres east, south and up, and a label: `GROUND`, or the number of its file.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gee_forest.grid import grouped

Points = NDArray[np.int32]
Square = tuple[int, int]

EAST, SOUTH, UP, LABEL = range(4)
GROUND = -1
MM = 1000
# Every cell size divides this, so that neighbouring squares cut space into the same cells.
LATTICE_MM = 10 * MM
POINTS_PER_READ = 1_000_000


class Squares:
    """`side` and `margin` are in millimetres; a square is at least two margins wide."""

    def __init__(self, folder: Path, side: int, margin: int) -> None:
        folder.mkdir()
        self.folder, self.side, self.margin = folder, side, margin
        self.span = (side + 2 * margin) // LATTICE_MM * LATTICE_MM + 2 * LATTICE_MM

    def origin(self, square: Square) -> NDArray[np.int64]:
        """The place that a square's points are measured from. They lie within `span` of it."""
        return (np.array(square) * self.side - self.margin) // LATTICE_MM * LATTICE_MM

    def corner(self, square: Square) -> NDArray[np.int64]:
        """Where the square itself begins, measured from its origin."""
        return np.array(square) * self.side - self.origin(square)

    def inside(self, square: Square, points: NDArray) -> NDArray[np.bool_]:
        """Which points are in the square and not in its margin."""
        return ((points[:, :UP] - self.corner(square)) // self.side == 0).all(axis=1)

    def add(self, points: NDArray[np.int64]) -> set[Square]:
        """Store points in every square that they are in or near, and return those squares."""
        touched = set()
        for east, south in product(*(self._near(points[:, axis]) for axis in (EAST, SOUTH))):
            chosen = np.flatnonzero(east[1] & south[1])
            keys = (east[0][chosen] << 32) + south[0][chosen]
            for group in (chosen[members] for members in grouped(keys)):
                square = int(east[0][group[0]]), int(south[0][group[0]])
                self._append(square, points.take(group, axis=0))
                touched.add(square)
        return touched

    def read(self, square: Square) -> Iterator[Points]:
        """A square's points in pieces, as a dense survey's may not fit in memory."""
        if self._path(square).exists():
            with self._path(square).open("rb") as file:
                while len(piece := np.fromfile(file, np.int32, 4 * POINTS_PER_READ)):
                    yield piece.reshape(-1, 4)

    def _near(self, positions: NDArray) -> list[tuple[NDArray, NDArray]]:
        """Along one axis, the first and second square of each point, and whether it has one."""
        first, last = (positions - self.margin) // self.side, (positions + self.margin) // self.side
        return [(first, np.ones(len(first), bool)), (last, last > first)]

    def _append(self, square: Square, points: NDArray[np.int64]) -> None:
        points -= [*self.origin(square), 0, 0]
        with self._path(square).open("ab") as file:
            file.write(points.astype(np.int32).data)

    def _path(self, square: Square) -> Path:
        return self.folder / f"{square[0]}_{square[1]}"
