"""The distance from every pixel to its nearest plot, in float32.

Pixels and points are first turned to the points' principal axes, which keeps their distances. Most
of a distance then lies along the first few axes: they rule out most boxes and points, and the other
axes are added only for those that are left.
"""

from typing import Any

import numpy as np

from gee_forest.frozen.boxes import BOX_POINTS, Boxes, next_step
from gee_forest.frozen.compiling import aligned, inlined, kernel
from gee_forest.frozen.vectors import (
    PACKET,
    any_below,
    least,
    load,
    multiply_add,
    picked,
    plus_square,
    repeat,
    store,
)

TURNED = 256  # Turning costs the square of this, so any further axes stay as they are.
LEADING = 8  # The axes that boxes have.
STRIDE = 8  # Axes added between two looks at whether a group of points is already too far.
GROUP = 4  # Points, or axes, whose sums advance together: one sum alone waits on each addition.
ZERO = np.float32(0)


class Nearest:
    """Tables for the kernel, which any number of threads may share."""

    def __init__(self, points: np.ndarray) -> None:
        first = points[:, :TURNED] - points[:, :TURNED].mean(axis=0)
        axes = np.linalg.eigh(first.T @ first).eigenvectors[:, ::-1].T
        self.turn = _in_groups(np.pad(axes, [(0, -len(axes) % GROUP), (0, 0)]))
        # Turned by the same arithmetic, a pixel that equals a point is at exactly 0 from it.
        turned = self._turned(points.T).T[: len(points)]
        self.boxes = boxes = Boxes.of(turned[:, :LEADING])
        # Each box is filled up with its last point.
        places = boxes.starts[:-1, None] + np.arange(BOX_POINTS)
        rows = boxes.rows[np.minimum(places, boxes.starts[1:, None] - 1)]
        self.groups = _in_groups(turned[rows.ravel()])

    def distances(self, stack: np.ndarray) -> np.ndarray:
        """For each column of `stack`. Squares of its values must be finite in float32."""
        turned = self._turned(stack)
        packets, homes = self.boxes.packets(turned)
        tile = aligned((len(stack), PACKET), np.float32)
        squares, distances = np.empty((2, turned.shape[1]), np.float32)
        _search(turned, packets, homes, self.boxes, self.groups, tile, squares)
        distances[packets.ravel()] = np.sqrt(squares)
        return distances[: stack.shape[1]]

    def _turned(self, stack: np.ndarray) -> np.ndarray:
        """A copy in an odd number of whole packets, so that rows do not evict each other."""
        pixels = stack.shape[1]
        turned = aligned((len(stack), (-(-pixels // PACKET) | 1) * PACKET), np.float32)
        turned[:, :pixels], turned[:, pixels:] = stack, stack[:, :1]
        _turn(turned, self.turn, *aligned((2, len(self.turn) * GROUP, PACKET), np.float32))
        return turned


def _in_groups(rows: np.ndarray) -> np.ndarray:
    """The shape (groups, columns, `GROUP`), in which a kernel reads straight on."""
    return np.array(rows.reshape(-1, GROUP, rows.shape[1]).swapaxes(1, 2), np.float32, order="C")


@kernel
def _turn(stack: np.ndarray, turn: np.ndarray, tile: np.ndarray, sums: np.ndarray) -> None:
    """Replace the first rows by their products with the axes in `turn`."""
    rows = turn.shape[1]
    for packet in range(stack.shape[1] // PACKET):
        for row in range(rows):
            store(tile, row, load(stack[row], packet))
        for group in range(len(turn)):
            a = b = c = d = repeat(ZERO)
            for row in range(rows):
                values, at = load(tile, row), turn[group, row]
                a, b = multiply_add(values, at[0], a), multiply_add(values, at[1], b)
                c, d = multiply_add(values, at[2], c), multiply_add(values, at[3], d)
            store(sums, group * GROUP, a)
            store(sums, group * GROUP + 1, b)
            store(sums, group * GROUP + 2, c)
            store(sums, group * GROUP + 3, d)
        for row in range(rows):
            store(stack[row], packet, load(sums, row))


@kernel
def _search(
    stack: np.ndarray,
    packets: np.ndarray,
    homes: np.ndarray,
    boxes: Boxes,
    groups: np.ndarray,
    tile: np.ndarray,
    squares: np.ndarray,
) -> None:
    for packet in range(len(packets)):
        for row in range(len(tile)):
            store(tile, row, picked(stack[row], load(packets, packet)))
        home, best, step = homes[packet], repeat(np.float32(np.inf)), np.int64(0)
        while step < boxes.size:
            box = home ^ step
            for group in range((boxes.starts[box + 1] - boxes.starts[box] + GROUP - 1) // GROUP):
                best = _improved(best, tile, groups[box * (BOX_POINTS // GROUP) + group])
            step = next_step(boxes, tile, home, step + 1, best, False)
        store(squares, packet, best)


@inlined
def _improved(best: Any, tile: np.ndarray, group: np.ndarray) -> Any:
    """Each lane's least squared distance, now with these points."""
    a = b = c = d = repeat(ZERO)
    for row in range(len(tile)):
        values, at = load(tile, row), group[row]
        a, b = plus_square(a, values - at[0]), plus_square(b, values - at[1])
        c, d = plus_square(c, values - at[2]), plus_square(d, values - at[3])
        is_due = row & (STRIDE - 1) == STRIDE - 1
        if is_due and not any_below(least(least(a, b), least(c, d)), best):
            break
    return least(least(least(a, b), least(c, d)), best)
