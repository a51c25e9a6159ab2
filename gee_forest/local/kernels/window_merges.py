"""Extremes and moments of every window, by merging summaries of ever larger parts of it.

The image is flattened, so that a step in any direction is a shift. The order of the merges depends
on the window alone, and so a pixel's rounding does not depend on the array it is cut from.
"""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from gee_forest.frozen.compiling import kernel

# Joins each summary of the first array with the one a given number of places on in the second.
Merge = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


def merged_statistics(
    values: np.ndarray, footprint: np.ndarray, names: Collection[str]
) -> dict[str, np.ndarray]:
    """Those of min, max, mean and variance in `names`, for every whole window."""
    flat, found = values.ravel(), {}
    over_windows = partial(_over_windows, shape=values.shape, footprint=footprint)
    for name, extreme in (("min", np.fmin), ("max", np.fmax)):
        if name in names:
            found[name] = over_windows(flat, partial(_merge_with, extreme))
    if "variance" in names:
        counts, totals, squares = over_windows(_moments(flat, 3), _merge_moments)
        found["variance"] = squares / counts
    elif "mean" in names:
        counts, totals = over_windows(_moments(flat, 2), partial(_merge_with, np.add))
    if "mean" in names:
        found["mean"] = totals / counts
    return found


def _over_windows(
    cells: np.ndarray, merge: Merge, shape: tuple[int, ...], footprint: np.ndarray
) -> np.ndarray:
    (height, width), size = shape, len(footprint)
    if footprint.all():
        merged = _over_line(_over_line(cells, merge, size, width), merge, size, 1)
    else:
        merged = _over_disc(cells, merge, footprint, width)
    windows = (*merged.shape[:-1], height - size + 1, width - size + 1)
    strides = (*merged.strides[:-1], width * merged.itemsize, merged.itemsize)
    return np.lib.stride_tricks.as_strided(merged, windows, strides)


def _over_line(cells: np.ndarray, merge: Merge, size: int, step: int) -> np.ndarray:
    """Summaries of `size` cells, `step` apart, by doubling."""
    line, length = cells, 1
    for digit in f"{size:b}"[1:]:
        line, length = merge(line, line, length * step), 2 * length
        if digit == "1":
            line, length = merge(line, cells, length * step), length + 1
    return line


def _over_disc(cells: np.ndarray, merge: Merge, footprint: np.ndarray, width: int) -> np.ndarray:
    """Summaries of a round window, from one line that grows to the length of each row in turn."""
    lengths, starts = footprint.sum(axis=1).tolist(), footprint.argmax(axis=1).tolist()
    length = lengths[0]
    disc = line = _over_line(cells, merge, length, 1)
    for row in sorted(range(1, len(footprint)), key=lengths.__getitem__):
        while length < lengths[row]:
            line, length = merge(line, cells, length), length + 1
        disc = merge(disc, line, row * width + starts[row] - starts[0])
    return disc[..., starts[0] :]


def _merge_with(join: np.ufunc, first: np.ndarray, second: np.ndarray, shift: int) -> np.ndarray:
    length = min(first.shape[-1], second.shape[-1] - shift)
    return join(first[..., :length], second[..., shift : shift + length])


def _moments(values: np.ndarray, count: int) -> np.ndarray:
    """Of each cell alone: its count, its sum and, if asked for, its squared deviation."""
    moments = np.zeros((count, len(values)))
    moments[0] = known = values == values
    np.copyto(moments[1], values, where=known)
    return moments


@kernel
def _merge_moments(first: np.ndarray, second: np.ndarray, shift: int) -> np.ndarray:
    """Chan's pairwise update, which stays accurate when the mean dwarfs the spread."""
    out = np.empty((3, min(first.shape[1], second.shape[1] - shift)))
    counts, totals, squares = second[0, shift:], second[1, shift:], second[2, shift:]
    for x in range(out.shape[1]):
        out[0, x] = first[0, x] + counts[x]
    for x in range(out.shape[1]):
        out[1, x] = first[1, x] + totals[x]
    for x in range(out.shape[1]):
        gap = counts[x] * first[1, x] - first[0, x] * totals[x]  # Zero if either part is empty.
        weight = max(first[0, x] * counts[x] * (first[0, x] + counts[x]), 1.0)
        out[2, x] = first[2, x] + squares[x] + gap * gap / weight
    return out
