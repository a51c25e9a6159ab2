"""The compiled loops that turn features into 16-bit ranks among thresholds, and sorting keys."""

import numpy as np
from numba import uint32

from gee_forest.frozen.compiling import inlined, kernel

LOWEST_RANK = -(2**15)  # AVX2 compares only signed words.
BUCKETS = 4096  # Equal parts of the thresholds' range, in which searches start.
SEARCHES = 256  # Binary searches that advance in step, so that their loads overlap.
LARGEST = float(np.finfo(np.float32).max)

Ruler = tuple[float, float, float]  # Where the buckets begin and end, and how many fit in a unit.


@kernel
def rank_pixels(
    stack: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    thresholds: np.ndarray,
    digits: np.ndarray,
    ranks: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Fill each channel's `ranks`, and append `digits` to each pixel's sorting key."""
    low = np.empty(SEARCHES, np.uint32)
    first_ranks = np.empty(BUCKETS, np.uint32)
    for channel in range(len(features)):
        limits = thresholds[starts[channel] : starts[channel + 1]]
        _rank(stack[features[channel]], limits, first_ranks, low, ranks[channel])
    for digit in range(len(digits)):
        _append_digit(ranks[digits[digit, 0]], digits[digit, 1], digits[digit, 2], keys)


@inlined
def _rank(
    values: np.ndarray,
    limits: np.ndarray,
    first_ranks: np.ndarray,
    low: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Count the limits below each value."""
    ruler = _ruler(limits)
    fullest = _fill_buckets(limits, ruler, first_ranks)
    for start in range(0, len(values), SEARCHES):
        part, part_ranks = values[start : start + SEARCHES], ranks[start : start + SEARCHES]
        for lane in range(len(part)):
            low[lane] = _bucket(part[lane], ruler)
        for lane in range(len(part)):
            low[lane] = first_ranks[low[lane]]
        candidates = fullest + 1
        while candidates > 1:
            half = uint32(candidates // 2)
            for lane in range(len(part)):
                low[lane] += half * (limits[low[lane] + half - uint32(1)] < part[lane])
            candidates -= candidates // 2
        for lane in range(len(part)):
            part_ranks[lane] = low[lane] + LOWEST_RANK


@inlined
def _ruler(limits: np.ndarray) -> Ruler:
    begin, end = _clip(limits[0], -LARGEST, LARGEST), _clip(limits[-1], -LARGEST, LARGEST)
    return begin, end, (BUCKETS - 1) / (end - begin) if end > begin else 0.0


@inlined
def _clip(value: float, begin: float, end: float) -> float:
    value = value if value > begin else begin
    return value if value < end else end


@inlined
def _bucket(value: float, ruler: Ruler) -> np.int32:
    """It never falls as the value rises, so only the limits in the same bucket need a search."""
    begin, end, density = ruler
    return np.int32((_clip(value, begin, end) - begin) * density)


@inlined
def _fill_buckets(limits: np.ndarray, ruler: Ruler, first_ranks: np.ndarray) -> int:
    """Note where each bucket's search starts. Return how many limits every search must span."""
    for bucket in range(BUCKETS):
        first_ranks[bucket] = 0
    fullest = 0
    for limit in limits:
        home = _bucket(limit, ruler)
        first_ranks[home] += 1
        fullest = max(fullest, first_ranks[home])
    below = 0
    for bucket in range(BUCKETS):
        inside = first_ranks[bucket]
        first_ranks[bucket] = min(below, len(limits) - fullest)  # No search may pass the end.
        below += inside
    return fullest


@inlined
def _append_digit(ranks: np.ndarray, scale: int, bit: int, keys: np.ndarray) -> None:
    for pixel in range(len(keys)):
        share = uint32(uint32(ranks[pixel] - LOWEST_RANK) * uint32(scale))
        # Reflecting by the previous digit makes successive cells of the curve touch.
        keys[pixel] = keys[pixel] * 2 + ((keys[pixel] & 1) ^ (share & uint32(1 << bit) != 0))
