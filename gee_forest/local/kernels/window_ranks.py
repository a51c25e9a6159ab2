"""Percentiles of large windows that overlap: sort a patch once, then slide a set of its ranks."""

from typing import Any

import numpy as np
from numba import types

from gee_forest.frozen.compiling import inlined, instruction, kernel
from gee_forest.frozen.lanes import lowest_bit
from gee_forest.grid import grouped
from gee_forest.local.kernels.window_blocks import interpolate, percentile_place

PATCH = 64  # Windows whose corners share a square of this side share one sort.
WORD_SHIFT = 6  # The set has a bit for each rank, in words of 64,
GROUP_SHIFT = 9  # and a count for each group of 512.


def ranked_percentiles(
    values: np.ndarray,
    footprint: np.ndarray,
    corners: np.ndarray,
    percents: np.ndarray,
) -> np.ndarray:
    """The percentiles of windows that hold a value. It is fastest if they come row by row."""
    out = np.empty((len(percents), len(corners)))
    tops, lefts = np.divmod(corners, values.shape[1])
    for members in grouped(tops // PATCH * values.shape[1] + lefts // PATCH):
        rows, cols, size = tops[members], lefts[members], len(footprint)
        top, left = rows.min(), cols.min()
        patch = values[top : rows.max() + size, left : cols.max() + size]
        starts = np.arange(size) * patch.shape[1] + footprint.argmax(axis=1)
        ends = starts + footprint.sum(axis=1)
        places = (rows - top) * patch.shape[1] + cols - left
        out[:, members] = _slide(*_ranked(patch.ravel()), places, starts, ends, percents)
    return out


def _ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that are not missing, in order, and each cell's rank among them, or -1."""
    known = np.flatnonzero(values == values)
    order = known[np.argsort(values[known])]
    ranks = np.full(len(values), -1, np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return values[order].astype(np.float64), ranks


@kernel
def _slide(
    ordered: np.ndarray,
    ranks: np.ndarray,
    corners: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    percents: np.ndarray,
) -> np.ndarray:
    """Each row of a window runs from `starts` to `ends`, counted from the window's corner."""
    out = np.empty((len(percents), len(corners)))
    words = np.zeros((len(ordered) >> WORD_SHIFT) + 1, np.int64)
    groups = np.zeros((len(ordered) >> GROUP_SHIFT) + 1, np.int64)
    count = 0
    for window in range(len(corners)):
        corner, previous = corners[window], corners[window - 1]
        if window and 0 <= corner - previous <= len(starts) // 2:
            for place in range(previous, corner):
                count += _change(ranks[place:], starts, -1, words, groups)
                count += _change(ranks[place:], ends, 1, words, groups)
        else:
            words[:], groups[:], count = 0, 0, 0
            for row in range(len(starts)):
                for place in range(corner + starts[row], corner + ends[row]):
                    count += _flip(ranks[place], 1, words, groups)
        for layer in range(len(percents)):
            place, hundredths = percentile_place(percents[layer], count)
            lower = _select(place, words, groups)
            upper = _following(lower, words) if hundredths else lower
            out[layer, window] = interpolate(ordered[lower], ordered[upper], hundredths)
    return out


@inlined
def _change(
    ranks: np.ndarray, places: np.ndarray, sign: int, words: np.ndarray, groups: np.ndarray
) -> int:
    change = 0
    for row in range(len(places)):
        change += _flip(ranks[np.uintp(places[row])], sign, words, groups)
    return change


@inlined
def _flip(rank: int, sign: int, words: np.ndarray, groups: np.ndarray) -> int:
    """Add a rank to the set or take it out, and return the change in the set's size."""
    if rank < 0:
        return 0
    words[rank >> WORD_SHIFT] ^= 1 << (rank & 63)
    groups[rank >> GROUP_SHIFT] += sign
    return sign


@inlined
def _select(place: int, words: np.ndarray, groups: np.ndarray) -> int:
    """The member of the set that has `place` members below it."""
    group = 0
    while groups[group] <= place:
        place -= groups[group]
        group += 1
    word = group << (GROUP_SHIFT - WORD_SHIFT)
    while _bit_count(words[word]) <= place:
        place -= _bit_count(words[word])
        word += 1
    bits = words[word]
    for _ in range(place):
        bits &= bits - 1
    return (word << WORD_SHIFT) + lowest_bit(bits)


@inlined
def _following(rank: int, words: np.ndarray) -> int:
    """The next member of the set, which must have one."""
    word = rank >> WORD_SHIFT
    bits = words[word] & (-2 << (rank & 63))
    while not bits:
        word += 1
        bits = words[word]
    return (word << WORD_SHIFT) + lowest_bit(bits)


@instruction
def _bit_count(_typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate
