"""The search for each pixel's k nearest points.

A neighbour is one number, its key: its distance (squared, if Euclidean), with its row number in
place of the last few bits. Keys sort by distance and then by row, so the k least are the same in
whatever order points are visited, and keeping them takes only a minimum and a maximum per place.
"""

from typing import Any

import numpy as np

from gee_forest.frozen.boxes import BOX_POINTS, Boxes, next_step, plus_gap
from gee_forest.frozen.compiling import aligned, inlined, kernel
from gee_forest.frozen.vectors import (
    PACKET,
    any_below,
    if_below,
    least,
    load,
    picked,
    repeat,
    store,
    tagged,
)

# An infinite distance has no bits to spare for a row number.
FARTHEST = {np.float32: np.float32(3e38), np.float64: np.float64(1e300)}


class Search:
    """Tables for the kernel, in float32 or float64, which any number of threads may share."""

    def __init__(self, points: np.ndarray, manhattan: bool) -> None:
        self.manhattan = manhattan
        self.mask = 2 ** len(points).bit_length() - 1
        self.boxes = Boxes.of(points)
        self.points = points[self.boxes.rows]

    def keys(self, stack: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Ascending keys of the shape (packets, k, lanes), and the pixel in each lane."""
        number = self.points.dtype.type
        stack = np.require(stack, number, ["C", "A", "W"])
        packets, homes = self.boxes.packets(stack)
        keys = aligned((len(packets), k, PACKET), number)
        scratch = aligned((len(stack), PACKET), number), aligned((BOX_POINTS + 1, PACKET), number)
        tree = self.boxes, self.points, self.mask, self.manhattan, FARTHEST[number]
        _search(stack, packets, homes, *tree, *scratch, keys)
        return keys, packets


@kernel
def _search(
    stack: np.ndarray,
    packets: np.ndarray,
    homes: np.ndarray,
    boxes: Boxes,
    points: np.ndarray,
    mask: int,
    manhattan: bool,
    farthest: float,
    tile: np.ndarray,
    found: np.ndarray,
    keys: np.ndarray,
) -> None:
    for packet in range(len(packets)):
        best, home, step = keys[packet], homes[packet], np.int64(0)
        for row in range(len(tile)):
            store(tile, row, picked(stack[row], load(packets, packet)))
        worst = repeat(farthest) * np.inf
        for place in range(len(best)):
            store(best, place, worst)
        while step < boxes.size:
            # No loop branches on a comparison: `found` keeps only the points that some lane needs.
            count, end = 0, boxes.starts[(home ^ step) + 1]
            for at in range(boxes.starts[home ^ step], end, 2):
                other = at + (at + 1 < end)
                first, second = _to_points(tile, points[at], points[other], manhattan)
                first = tagged(least(first, farthest), mask, boxes.rows[at])
                second = tagged(least(second, farthest), mask, boxes.rows[other])
                store(found, count, first)
                count += any_below(first, worst)
                store(found, count, second)
                count += any_below(second, worst) & (other > at)
            for at in range(count):
                _insert(load(found, at), best)
            # A box as far as the worst key may hold an earlier row, which would win the tie.
            worst = load(best, len(best) - 1)
            limit = if_below(worst, farthest / 2, tagged(worst, mask, mask), np.inf)
            step = next_step(boxes, tile, home, step + 1, limit, manhattan)


@inlined
def _to_points(tile: np.ndarray, one: np.ndarray, other: np.ndarray, manhattan: bool) -> Any:
    """The distances to two points, as one sum alone waits on each addition."""
    first = second = repeat(tile.dtype.type(0))
    for row in range(len(tile)):
        values = load(tile, row)
        first = plus_gap(first, values - one[row], manhattan)
        second = plus_gap(second, values - other[row], manhattan)
    return first, second


@inlined
def _insert(key: Any, best: np.ndarray) -> None:
    below = repeat(best.dtype.type(-1))
    for place in range(len(best)):
        above = load(best, place)
        smaller = least(key, above)
        store(best, place, if_below(below, smaller, smaller, below))
        below = above
