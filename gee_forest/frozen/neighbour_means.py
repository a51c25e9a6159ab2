"""What `Neighbours` predicts: a rough search in float32, and an exact one where it is in doubt."""

from functools import cached_property
from typing import Any

import numpy as np

from gee_forest.frozen.boxes import plus_gap
from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.frozen.forms import doubles
from gee_forest.frozen.neighbour_search import Search
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.vectors import PACKET, if_below, least, load, picked, repeat, root, store

ROUGH_PIXELS = 2048  # Fewer do not repay compiling a second search.
ROUGH_CROWDING = 2**18  # Beyond this many points × (k + 1)², too many rough keys nearly tie.
ROUNDING = 2.0**-23


class NeighbourMeans:
    """Both searches give the same neighbours in the same order, so only speed depends on which."""

    def __init__(self, form: Neighbours) -> None:
        self.form, self.manhattan = form, form.metric == "manhattan"
        self.exact = Search(form.points, self.manhattan)
        self.mask = self.exact.mask
        self.axes = form.points.T.copy()
        self.values = form.values.reshape(len(form.points), -1).T.copy()
        self.reach = form.width * float(np.abs(form.points).max())  # No point is farther out.

    @cached_property
    def rough(self) -> Search:
        return Search(self.form.points.astype(np.float32), self.manhattan)

    def __call__(self, stack: np.ndarray) -> np.ndarray:
        k, means = self.form.k, np.empty((len(self.values), stack.shape[1]))
        doubtful = np.arange(stack.shape[1])
        suits = k < len(self.form.points) and self.mask * (k + 1) ** 2 < ROUGH_CROWDING
        if suits and len(doubtful) >= ROUGH_PIXELS and self.reach < 1e15:
            with np.errstate(over="ignore"):
                keys, packets = self.rough.keys(stack, k + 1)
            self._fill(means, stack, keys.view(np.int32) & self.mask, packets)
            doubtful = np.unique(packets[self._nearly_tie(keys)])
        if len(doubtful):
            keys, packets = self.exact.keys(stack[:, doubtful], k)
            rows = (keys.view(np.int64) & self.mask).astype(np.int32)
            self._fill(means, stack, rows, doubtful[packets].astype(np.int32))
        return means

    def _nearly_tie(self, keys: np.ndarray) -> np.ndarray:
        """The lanes in which two distances are closer than rounding to float32 could bring them."""
        shrink = 1 - 2 * ROUNDING * (self.mask + self.form.width + 4)
        room = np.empty((len(keys), PACKET), np.float32)
        _least_room(keys, shrink, self.manhattan, room)
        return room <= 4 * ROUNDING * self.reach + 1e-15  # For the coordinates, and for underflow.

    def _fill(
        self, means: np.ndarray, stack: np.ndarray, rows: np.ndarray, packets: np.ndarray
    ) -> None:
        form, counts = self.form, np.full(packets.shape, float(self.form.k))
        if form.losses is not None:
            _choose_counts(rows, form.losses, np.empty(form.k), counts)
        weights, found = np.empty((form.k, PACKET)), np.empty((len(means), packets.size))
        source = doubles(stack if form.power else stack[:, :0]), packets, self.axes
        _average(*source, rows, counts, self.values, form.power, self.manhattan, weights, found)
        for own, values in zip(means, found, strict=True):
            own[packets.ravel()] = values


@kernel
def _least_room(keys: np.ndarray, shrink: float, manhattan: bool, room: np.ndarray) -> None:
    """In each lane, the least step from a distance to the next, which is first shrunk."""
    for packet in range(len(keys)):
        step, before = repeat(np.float32(np.inf)), repeat(np.float32(-np.inf))
        for place in range(keys.shape[1]):
            span = load(keys[packet], place)
            span = span if manhattan else root(span)
            step, before = least(span * shrink - before, step), span
        store(room, packet, step)


@kernel
def _choose_counts(
    rows: np.ndarray, losses: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    for packet in range(len(rows)):
        for lane in range(counts.shape[1]):
            for column in range(len(sums)):
                sums[column] = 0.0
            for place in range(len(sums)):
                own = losses[rows[packet, place, lane]]
                for column in range(len(sums)):
                    sums[column] += own[column]
            best = 0
            for column in range(len(sums)):
                best = column if sums[column] < sums[best] else best
            counts[packet, lane] = best + 1


@kernel
def _average(
    stack: np.ndarray,
    packets: np.ndarray,
    axes: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
    values: np.ndarray,
    power: int,
    manhattan: bool,
    weights: np.ndarray,
    means: np.ndarray,
) -> None:
    for packet in range(len(rows)):
        own, pixels = rows[packet], load(packets, packet)
        for place in range(len(weights)):  # At first they hold distances, squared if Euclidean.
            store(weights, place, repeat(0.0))
        for axis in range(len(axes) if power else 0):
            here = picked(stack[axis], pixels)
            for place in range(len(weights)):
                gap = here - picked(axes[axis], load(own, place))
                store(weights, place, plus_gap(load(weights, place), gap, manhattan))
        nearest, weight = least(load(weights, 0), 1e300), repeat(0.0)
        for place in range(len(weights)):
            share = repeat(1.0)
            if power:
                share = _share(nearest, least(load(weights, place), 1e300), power, manhattan)
            share = if_below(place, load(counts, packet), share, 0.0)
            store(weights, place, share)
            weight = weight + share
        for output in range(len(values)):
            total = repeat(0.0)
            for place in range(len(weights)):
                total = total + load(weights, place) * picked(values[output], load(own, place))
            store(means[output], packet, total / weight)


@inlined
def _share(nearest: Any, span: Any, power: int, manhattan: bool) -> Any:
    """Relative to the nearest, so that a neighbour at distance 0 leaves the others none."""
    ratio = if_below(0.0, span, nearest / span, 1.0)
    if manhattan:
        return ratio * ratio if power == 2 else ratio
    return ratio if power == 2 else root(ratio)
