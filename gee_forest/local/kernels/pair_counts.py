"""Entropy and second moment, from a sliding histogram of a window's pairs of grey levels.

Both are sums over the histogram's bins. They share one int64, in fixed point, so sliding is
exact and a pair that enters or leaves costs one look-up.
"""

from functools import cache

import numpy as np

from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.local.kernels.pair_sums import DIRECTIONS, pair_rows

COUNTED = ("entropy", "second_moment")
ENTROPY, SECOND_MOMENT = range(len(COUNTED))

# Enough for windows of 31 pixels, whose matrices sum to at most 1,860.
SQUARE_BITS = 22  # The low bits hold the sum of n² over the matrix,
LOG_UNIT = 2.0**26  # and the rest the sum of n log n, in these parts of one.
EQUAL = 1024  # Bins of two equal levels count from here, and so read their own part of the table.


@cache
def bin_table() -> np.ndarray:
    """What a bin adds to the sums, by its count."""
    count = np.arange(EQUAL)
    # Unequal levels fill two cells of the symmetric matrix; equal ones fill one cell twice.
    cell, copies = np.concatenate([count, 2 * count]), np.repeat([2, 1], EQUAL)
    logs = np.rint(copies * cell * np.log(np.maximum(cell, 1)) * LOG_UNIT).astype(np.int64)
    return (logs << SQUARE_BITS) + copies * cell**2


@kernel
def add_counted_textures(
    grey: np.ndarray, size: int, levels: int, table: np.ndarray, layers: np.ndarray, out: np.ndarray
) -> None:
    """Add the `COUNTED` measures to their `layers` of `out`; a negative layer is not wanted."""
    steps = np.empty(len(table) - 1, np.int64)
    for count in range(len(steps)):
        steps[count] = table[count + 1] - table[count]
    counts = np.zeros(levels * levels, np.uint32)
    for level in range(levels):
        counts[level] = EQUAL
    for down, across in DIRECTIONS:
        height, width = size - down, size - abs(across)
        # The last `height` rows of bins, column after column: a window is one stretch of it.
        strip = np.empty((grey.shape[1] - abs(across)) * height, np.uint16)
        sums = np.empty(len(strip), np.int64)
        for bottom in range(len(grey) - down):
            _put_bins(grey, bottom, down, across, levels, strip[bottom % height :: height])
            if bottom >= height - 1:
                _slide(strip, height * width, counts, steps, sums)
                _add_measures(
                    sums[::height], height * width, table, layers, out, bottom - height + 1
                )


@inlined
def _put_bins(
    grey: np.ndarray, row: int, down: int, across: int, levels: int, bins: np.ndarray
) -> None:
    first, second = pair_rows(grey, row, down, across)
    for x in range(len(bins)):
        bins[x] = abs(first[x] - second[x]) * levels + min(first[x], second[x])


@inlined
def _slide(
    strip: np.ndarray, pairs: int, counts: np.ndarray, steps: np.ndarray, sums: np.ndarray
) -> None:
    """The sums for every stretch of `pairs` bins. It leaves `counts` as it found them."""
    total = 0
    for place in range(pairs):
        total += _enter(strip[place], counts, steps)
    entering = strip[pairs:]
    for place in range(len(entering)):
        sums[place] = total
        total -= _leave(strip[place], counts, steps)
        total += _enter(entering[place], counts, steps)
    sums[len(entering)] = total
    for place in range(len(entering), len(strip)):
        counts[strip[place]] -= 1


@inlined
def _enter(pair: int, counts: np.ndarray, steps: np.ndarray) -> int:
    count = counts[pair]
    counts[pair] = count + 1
    return steps[count]


@inlined
def _leave(pair: int, counts: np.ndarray, steps: np.ndarray) -> int:
    count = np.uint32(counts[pair] - 1)
    counts[pair] = count
    return steps[count]


@inlined
def _add_measures(
    sums: np.ndarray, pairs: int, table: np.ndarray, layers: np.ndarray, out: np.ndarray, row: int
) -> None:
    """Add one direction's quarter of each measure."""
    count = 2.0 * pairs
    if layers[ENTROPY] >= 0:
        target, flat = out[layers[ENTROPY], row], table[EQUAL + pairs] >> SQUARE_BITS
        for x in range(len(target)):
            target[x] += np.float32((flat - (sums[x] >> SQUARE_BITS)) * (0.25 / LOG_UNIT / count))
    if layers[SECOND_MOMENT] >= 0:
        target = out[layers[SECOND_MOMENT], row]
        for x in range(len(target)):
            target[x] += np.float32((sums[x] & (2**SQUARE_BITS - 1)) * (0.25 / (count * count)))
