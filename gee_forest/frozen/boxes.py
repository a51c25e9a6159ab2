"""Points in the boxes of a k-d tree, and the order in which a packet of pixels visits them."""

from typing import Any, NamedTuple, Self

import numpy as np

from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.frozen.lanes import lowest_bit
from gee_forest.frozen.vectors import (
    PACKET,
    all_below,
    if_below,
    least,
    load,
    magnitude,
    plus_square,
    repeat,
)

BOX_POINTS = 24
FINE_LEVELS = 3  # Cuts within a box. They only sort pixels, into packets that are more alike.


class Boxes(NamedTuple):
    """A balanced tree in flat arrays, which any number of threads may share.

    Node 1 is the root, and node n has the children 2n and 2n + 1. Box b is node `size + b`.
    """

    rows: np.ndarray  # The points' numbers, box after box,
    starts: np.ndarray  # and where each box begins among them.
    low: np.ndarray  # The corners of each node.
    high: np.ndarray
    axis: np.ndarray  # How each node is halved.
    cut: np.ndarray
    size: int  # How many boxes there are.

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        levels = ((len(points) - 1) // BOX_POINTS).bit_length()
        rows, starts, tree = np.arange(len(points)), np.zeros(1, np.int64), []
        for level in range(min(levels + FINE_LEVELS, len(points).bit_length() - 1) + 1):
            own, sizes = points[rows], np.diff(starts, append=len(points))
            low, high = np.minimum.reduceat(own, starts), np.maximum.reduceat(own, starts)
            if level == levels:
                boxes = rows, np.append(starts, len(points))
            node, axis = np.repeat(np.arange(len(starts)), sizes), _widest(own, starts, sizes)
            rows = rows[np.lexsort([own[np.arange(len(own)), axis[node]], node])]
            middles = starts + sizes // 2
            tree.append((low, high, axis, points[rows[middles], axis]))
            starts = np.column_stack([starts, middles]).ravel()
        low, high, axis, cut = map(np.concatenate, zip(tree[0], *tree, strict=True))
        count = 2**levels
        return cls(*boxes, low[: 2 * count], high[: 2 * count], axis.astype(np.uint32), cut, count)

    def packets(self, stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of similar pixels' numbers, the last filled up by repeats, and each row's box."""
        cells = np.ones(stack.shape[1], np.uint32)
        _descend(stack, self.axis, self.cut, cells)
        # numpy sorts 16-bit numbers by radix, and more cells than that may share a place.
        order = cells.astype(np.uint16).argsort(kind="stable").astype(np.int32)
        packets = np.append(order, order[-1:].repeat(-len(order) % PACKET)).reshape(-1, PACKET)
        middle = cells[packets[:, PACKET // 2]].astype(np.int64)
        return packets, middle // (len(self.axis) // self.size) - self.size


def _widest(points: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The axis of most variance in each run of points."""
    with np.errstate(over="ignore", invalid="ignore"):
        means = np.add.reduceat(points, starts) / sizes[:, None]
        return np.add.reduceat((points - means.repeat(sizes, axis=0)) ** 2, starts).argmax(axis=1)


@kernel
def _descend(stack: np.ndarray, axis: np.ndarray, cut: np.ndarray, nodes: np.ndarray) -> None:
    """Take all pixels down a level at a time, so that no step waits for the one before."""
    reach = 1
    while reach < len(axis):
        for pixel in range(len(nodes)):
            node = nodes[pixel]
            nodes[pixel] = node + node + (stack[axis[node], pixel] >= cut[node])
        reach *= 2


@inlined
def next_step(
    boxes: Boxes, tile: np.ndarray, home: int, step: int, limit: Any, manhattan: bool
) -> int:
    """The first step from this one whose box, `home ^ step`, is within `limit` for some lane.

    Steps lead outwards from the packet's own box, and a subtree is an aligned run of them. The
    largest that begins at a step is tried first, then its halves. `boxes.size` means none.
    """
    span = step & -step
    while span and step < boxes.size:
        node = (boxes.size + (home ^ step)) >> lowest_bit(span)
        if all_below(limit, _to_node(tile, boxes.low[node], boxes.high[node], manhattan)):
            step += span
            span = step & -step
        else:
            span >>= 1
    return step


@inlined
def _to_node(tile: np.ndarray, low: np.ndarray, high: np.ndarray, manhattan: bool) -> Any:
    """Added up as the distance to a point is, so that rounding never puts it beyond a point."""
    total = repeat(tile.dtype.type(0))
    for row in range(len(low)):
        values = load(tile, row)
        spot = least(if_below(low[row], values, values, low[row]), high[row])
        total = plus_gap(total, values - spot, manhattan)
    return total


@inlined
def plus_gap(total: Any, gap: Any, manhattan: bool) -> Any:
    return total + magnitude(gap) if manhattan else plus_square(total, gap)
