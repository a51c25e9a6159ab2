"""Sums over polygons, in which each pixel counts by the exact share that is covered."""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_forest.frozen.compiling import kernel
from gee_forest.grid import Tile

# Sums that should be zero differ from it by less than this share of a pixel.
ROUNDING = 1e-9
BITS = 24


class Cover(NamedTuple):
    """All but `pixels` have a row for each shape. An area is a covered share times a weight."""

    # The area, the sum of its pixels' squared areas, the area where each layer has a value, each
    # layer's sum of value times area, and the area where the first layer is each class.
    sums: NDArray[np.float64]
    places: NDArray[np.float64]  # Rank, row and column of its first pixels. Padding ranks infinite.
    pixels: NDArray[np.float64]  # The area of all shapes in each pixel.


def cover(
    shapes: NDArray[np.object_],
    tile: Tile,
    weights: NDArray[np.float64],
    layers: NDArray[np.float32],
    classes: NDArray[np.float64],
    places: int = 0,
) -> Cover:
    """`shapes` are valid polygons in the grid's pixels, within the tile.

    Pixels rank as in Bayer's ordered dither, whose lowest ranks spread evenly over any shape.
    """
    parts, part_shape = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, ring_part = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    firsts = np.searchsorted(part_shape[ring_part][ring], np.arange(len(shapes) + 1))
    corner, size = np.array([tile.col, tile.row]), [tile.width, tile.height]
    bounds = np.clip(shapely.bounds(shapes).reshape(-1, 2, 2) - corner, 0, size)
    # numba indexes faster with unsigned numbers.
    boxes = np.hstack([np.floor(bounds[:, 0]), np.ceil(bounds[:, 1])]).astype(np.uint64)
    outlines = np.clip(points - corner, 0, size), ring, firsts, boxes
    ranks = _spaced_reversal(tile.row, tile.height), _spaced_reversal(tile.col, tile.width)
    found = Cover(
        np.zeros((len(shapes), 2 + 2 * len(layers) + len(classes))),
        np.full((len(shapes), places, 3), np.inf),
        np.zeros(tile.shape),
    )
    steps = np.zeros((tile.height, tile.width + 1))
    layers = np.ascontiguousarray(layers, np.float32)
    _cover(outlines, (weights, layers, *ranks), classes, steps, tuple(found))
    found.places[..., 1:] += tile.row, tile.col
    return found


def _spaced_reversal(start: int, count: int) -> NDArray[np.int64]:
    """Each number's bits in reverse order, with a zero bit between each two."""
    bits = np.arange(BITS)[:, None]
    return ((np.arange(start, start + count) >> bits & 1) << 2 * (BITS - 1 - bits)).sum(axis=0)


@kernel
def _cover(outlines: tuple, rasters: tuple, classes: NDArray, steps: NDArray, out: tuple) -> None:
    """Edges leave in `steps` how the cover changes along each row; a running sum restores it."""
    points, ring, firsts, boxes = outlines
    weights, layers, row_ranks, col_ranks = rasters
    sums, places, pixels = out
    for shape in range(len(boxes)):
        for at in range(firsts[shape], firsts[shape + 1] - 1):
            if ring[at] == ring[at + 1] and points[at, 1] != points[at + 1, 1]:
                _add_edge(steps, points[at, 0], points[at, 1], points[at + 1, 0], points[at + 1, 1])
        left, right, last = boxes[shape, 0], boxes[shape, 2], places.shape[1] - 1
        for row in range(boxes[shape, 1], boxes[shape, 3]):
            share = 0.0
            for col in range(left, right):
                share += steps[row, col]
                steps[row, col] = 0.0
                area = share * weights[row, col]
                if share <= ROUNDING or area <= 0:
                    continue
                pixels[row, col] += area
                sums[shape, 0] += area
                sums[shape, 1] += area * area
                for layer in range(len(layers)):
                    value = layers[layer, row, col]
                    if not np.isnan(value):
                        sums[shape, 2 + layer] += area
                        sums[shape, 2 + len(layers) + layer] += area * value
                for at in range(len(classes)):
                    if classes[at] == layers[0, row, col]:
                        sums[shape, 2 + 2 * len(layers) + at] += area
                        break
                # A pixel that the shape barely touches ranks late.
                rank = ((row_ranks[row] ^ col_ranks[col]) << 1 | row_ranks[row]) + 1.0
                if last >= 0 and rank < area * places[shape, last, 0]:
                    _insert(places[shape], rank / area, row, col)
            steps[row, right] = 0.0


@kernel
def _insert(places: NDArray, rank: float, row: int, col: int) -> None:
    """Keep the rows in order of rank, and drop the last."""
    at = len(places) - 1
    while at > 0 and places[at - 1, 0] > rank:
        for column in range(3):
            places[at, column] = places[at - 1, column]
        at -= 1
    places[at, 0], places[at, 1], places[at, 2] = rank, row, col


@kernel
def _add_edge(steps: NDArray, x0: float, y0: float, x1: float, y1: float) -> None:
    """Add the area to the right of an edge in each row that it crosses, signed by its direction."""
    sign = 1.0 if y1 < y0 else -1.0
    slope, west, east = (x1 - x0) / (y1 - y0), min(x0, x1), max(x0, x1)
    for row in range(int(min(y0, y1)), int(np.ceil(max(y0, y1)))):
        top, bottom = max(float(row), min(y0, y1)), min(row + 1.0, max(y0, y1))
        a = min(max(x0 + slope * (top - y0), west), east)
        b = min(max(x0 + slope * (bottom - y0), west), east)
        start, end, rise = min(a, b), max(a, b), sign * (bottom - top)
        if start == end and start == int(start):
            steps[row, int(start)] += rise
            continue
        for col in range(int(start), int(np.ceil(end))):
            enters, leaves = max(float(col), start), min(col + 1.0, end)
            part = rise * (leaves - enters) / (end - start) if end > start else rise
            middle = (enters + leaves) / 2 - col
            steps[row, col] += part * (1 - middle)
            steps[row, col + 1] += part * middle
