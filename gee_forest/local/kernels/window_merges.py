"""Extremes and moments of every window, by merging summaries of ever larger parts of it.

The order of the merges depends on the window alone, so a pixel's rounding does not depend on the
array it is cut from. The image streams through row by row, and each part of the window keeps only
the rows of summaries that later merges still need, which stay in the processor's cache.
"""

from typing import NamedTuple

import numpy as np

from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.local.kernels.window_blocks import MAX, MEAN, MIN, VARIANCE

TOTAL, COUNT, SQUARES = range(3)  # The planes of a summary of moments.


class Part(NamedTuple):
    """Some cells of a window: those of merge `number`, moved up and to the right."""

    number: int = 0  # 0 is the single cell at the bottom left.
    up: int = 0
    right: int = 0


Merges = list[tuple[Part, Part]]


def plan_merges(footprint: np.ndarray) -> np.ndarray:
    """Merges, as (merge, side, `Part`), of which the last covers a square or round footprint."""
    merges: Merges = [(Part(), Part())]
    size = len(footprint)
    if footprint.all():
        row = _repeat(merges, Part(), size, "right")
        _repeat(merges, row, size, "up")
    else:
        _disc(merges, footprint.sum(axis=1).tolist())
    return np.array(merges, np.intp)


def _merge(merges: Merges, first: Part, second: Part) -> Part:
    merges.append((first, second))
    return Part(len(merges) - 1)


def _repeat(merges: Merges, unit: Part, count: int, towards: str) -> Part:
    """A line of `count` units, by doubling."""
    line, length = unit, 1
    for digit in f"{count:b}"[1:]:
        line, length = _merge(merges, line, line._replace(**{towards: length})), 2 * length
        if digit == "1":
            line, length = _merge(merges, line, unit._replace(**{towards: length})), length + 1
    return line


def _disc(merges: Merges, lengths: list[int]) -> None:
    """Centred rows of these lengths, from one line that grows to each length in turn."""
    size, length = len(lengths), lengths[0]
    line = _repeat(merges, Part(), length, "right")
    disc = line._replace(right=(size - length) // 2)
    for row in sorted(range(1, size), key=lengths.__getitem__):
        while length < lengths[row]:
            line, length = _merge(merges, line, Part(right=length)), length + 1
        disc = _merge(merges, disc, Part(line.number, row, (size - length) // 2))


@kernel
def merge_windows(
    values: np.ndarray, merges: np.ndarray, statistic: int, cells: int, out: np.ndarray
) -> None:
    """One statistic of `SUMMARY` for every whole window; NaN where its centre is.

    `cells` is the size of the window if no value is missing, which spares counting, or else 0.
    """
    depths = np.ones(len(merges), np.intp)
    for merge in range(len(merges)):
        for side in range(2):
            number, up = merges[merge, side, 0], merges[merge, side, 1]
            depths[number] = max(depths[number], up + 1)
    starts = np.zeros(len(merges) + 1, np.intp)
    for merge in range(len(merges)):
        starts[merge + 1] = starts[merge] + depths[merge]
    planes = 3 if statistic == VARIANCE else 2 if statistic == MEAN and not cells else 1
    rings = np.zeros((starts[-1], planes, values.shape[1]))
    half = (len(values) - len(out)) // 2
    for row in range(len(values)):
        _start(values[row], statistic, rings[_slot(starts, 0, row)])
        for merge in range(1, len(merges)):
            one, other = merges[merge, 0], merges[merge, 1]
            first = rings[_slot(starts, one[0], row - one[1])]
            second = rings[_slot(starts, other[0], row - other[1])]
            _join(first, one[2], second, other[2], statistic, rings[_slot(starts, merge, row)])
        if row >= 2 * half:
            _finish(rings[-1], statistic, cells, values[row - half, half:], out[row - 2 * half])


@inlined
def _slot(starts: np.ndarray, merge: int, row: int) -> int:
    """Where a merge keeps its summaries of a row."""
    return starts[merge] + row % (starts[merge + 1] - starts[merge])


@inlined
def _start(values: np.ndarray, statistic: int, cells: np.ndarray) -> None:
    """Summarise single cells. A minimum is found as the maximum of the negated values."""
    if statistic in (MIN, MAX):
        sign = -1.0 if statistic == MIN else 1.0
        for x in range(len(values)):
            cells[0, x] = sign * values[x] if values[x] == values[x] else -np.inf
    else:
        for x in range(len(values)):
            cells[TOTAL, x] = values[x] if values[x] == values[x] else 0.0
        for x in range(len(values) if len(cells) > COUNT else 0):
            cells[COUNT, x] = 1.0 if values[x] == values[x] else 0.0


@inlined
def _join(
    first: np.ndarray,
    first_from: int,
    second: np.ndarray,
    second_from: int,
    statistic: int,
    out: np.ndarray,
) -> None:
    length = out.shape[1] - max(first_from, second_from)
    for plane in range(min(len(out), SQUARES)):
        one, other, joined = first[plane, first_from:], second[plane, second_from:], out[plane]
        if statistic in (MIN, MAX):
            for x in range(length):
                joined[x] = one[x] if one[x] > other[x] else other[x]
        else:
            for x in range(length):
                joined[x] = one[x] + other[x]
    if len(out) > SQUARES:
        # Chan's pairwise update, which stays accurate when the mean dwarfs the spread.
        for x in range(length):
            a, b = np.uintp(first_from + x), np.uintp(second_from + x)
            count_a, count_b = first[COUNT, a], second[COUNT, b]
            gap = count_b * first[TOTAL, a] - count_a * second[TOTAL, b]  # 0 if either is empty.
            weight = max(count_a * count_b * (count_a + count_b), 1.0)
            out[SQUARES, x] = first[SQUARES, a] + second[SQUARES, b] + gap * gap / weight


@inlined
def _finish(
    windows: np.ndarray, statistic: int, cells: int, centres: np.ndarray, out: np.ndarray
) -> None:
    if statistic in (MIN, MAX):
        sign = -1.0 if statistic == MIN else 1.0
        for x in range(len(out)):
            extreme = sign * windows[0, x] + 0.0  # Never -0.0.
            out[x] = extreme if centres[x] == centres[x] else np.nan
    elif len(windows) <= COUNT:
        for x in range(len(out)):
            out[x] = windows[TOTAL, x] / cells
    else:
        sums = windows[SQUARES if statistic == VARIANCE else TOTAL]
        for x in range(len(out)):
            ratio = sums[x] / windows[COUNT, x]
            out[x] = ratio if centres[x] == centres[x] else np.nan
