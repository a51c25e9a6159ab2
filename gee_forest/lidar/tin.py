"""Terrain as a triangulated irregular network."""

import math
from collections.abc import Iterable

import numpy as np
import startinpy
from numpy.typing import NDArray

from gee_forest.frozen.compiling import kernel
from gee_forest.lidar.squares import EAST, LATTICE_MM, MM, SOUTH, UP, Points

EMPTY = np.iinfo(np.int32).max


def lowest_points(pieces: Iterable[Points], span: int, cell: int) -> Points:
    """The lowest point of each cell, whatever order the points come in."""
    cells = np.full((span // cell, span // cell, 4), EMPTY, np.int32)
    for points in pieces:
        _keep_lowest(points, cell, cells)
    return cells[cells[..., UP] != EMPTY]


class Tin:
    """The Delaunay triangles of points, less those whose circle is wider than `gap` mm.

    A triangle depends only on the points in its circle. So with a margin of `gap`, a square has
    exactly the triangles that the whole survey would have there.
    """

    def __init__(self, points: Points, gap: int) -> None:
        # Each point is inserted by a walk from the last, so they go to and fro in strips.
        strips = points[:, SOUTH] // (2 * MM)
        points = points[np.lexsort((np.where(strips % 2, -1, 1) * points[:, EAST], strips))]
        network = startinpy.DT()
        network.snap_tolerance = 1e-3
        network.insert(_nudged(points))
        self._vertices, self._gap = network.points, gap
        self._triangles = network.triangles.astype(np.int64).reshape(-1, 3)

    def raster(self, corner: NDArray, pixel: int, size: int) -> NDArray[np.float64]:
        """Elevations in millimetres at the centres of `size` by `size` pixels."""
        elevations = np.full((size, size), np.nan)
        if len(self._triangles):
            vertices = (self._vertices - [*(corner + pixel / 2), 0]) / [pixel, pixel, 1]
            _draw(vertices, self._triangles, self._gap / pixel, elevations)
        return elevations


def _nudged(points: Points) -> NDArray[np.float64]:
    """Four points on a circle can be joined in two ways; this makes all squares choose alike."""
    east, south = (points[:, :UP] % LATTICE_MM).T
    nudged = points[:, : UP + 1].astype(np.float64)
    nudged[:, EAST] += 0.1 * np.sin(east * 1.7 + south * 2.9)
    nudged[:, SOUTH] += 0.1 * np.sin(east * 3.7 + south * 1.3)
    return nudged


@kernel
def _keep_lowest(points: Points, cell: int, cells: NDArray[np.int32]) -> None:
    for i in range(len(points)):
        new, old = points[i], cells[points[i, SOUTH] // cell, points[i, EAST] // cell]
        if (new[UP], new[EAST], new[SOUTH]) < (old[UP], old[EAST], old[SOUTH]):
            for field in range(4):
                old[field] = new[field]


@kernel
def _draw(vertices: NDArray, triangles: NDArray, gap: float, elevations: NDArray) -> None:
    last = len(elevations) - 1
    for i in range(len(triangles)):
        a, b, c = vertices[triangles[i, 0]], vertices[triangles[i, 1]], vertices[triangles[i, 2]]
        bx, by, cx, cy = b[0] - a[0], b[1] - a[1], c[0] - a[0], c[1] - a[1]
        twice_area = bx * cy - by * cx
        sides_squared = (bx**2 + by**2) * (cx**2 + cy**2) * ((bx - cx) ** 2 + (by - cy) ** 2)
        # The circle's diameter is the product of the sides over twice the area.
        if sides_squared > (gap * twice_area) ** 2:
            continue
        left, right = math.ceil(min(a[0], b[0], c[0])), math.floor(max(a[0], b[0], c[0]))
        top, bottom = math.ceil(min(a[1], b[1], c[1])), math.floor(max(a[1], b[1], c[1]))
        for row in range(max(top, 0), min(bottom, last) + 1):
            for col in range(max(left, 0), min(right, last) + 1):
                to_b = ((col - a[0]) * cy - (row - a[1]) * cx) / twice_area
                to_c = ((row - a[1]) * bx - (col - a[0]) * by) / twice_area
                if min(to_b, to_c, 1 - to_b - to_c) > -1e-9:
                    elevations[row, col] = a[2] + to_b * (b[2] - a[2]) + to_c * (c[2] - a[2])
