"""The six textures that follow from sums over a window's pairs of grey levels.

The sums are whole numbers, so sliding them is exact wherever the sliding starts.
"""

import numpy as np

from gee_forest.frozen.compiling import inlined, kernel

# From one pixel of a pair to the other: rows down, columns across.
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))

# What is summed, for grey levels a and b.
LEVELS = 0  # a + b
SQUARES = 1  # a² + b²
GAPS = 2  # |a - b|
SQUARED_GAPS = 3  # (a - b)²
CLOSENESS = 4  # 1 / (1 + (a - b)²), in fixed point

TERMS = {
    "mean": (LEVELS,),
    "variance": (LEVELS, SQUARES),
    "homogeneity": (CLOSENESS,),
    "contrast": (SQUARED_GAPS,),
    "dissimilarity": (GAPS,),
    "correlation": (LEVELS, SQUARES, SQUARED_GAPS),
}
MEAN, VARIANCE, HOMOGENEITY, CONTRAST, DISSIMILARITY, CORRELATION = range(len(TERMS))


@kernel
def add_summed_textures(
    grey: np.ndarray, size: int, terms: np.ndarray, layers: np.ndarray, out: np.ndarray
) -> None:
    """Add the measures of `TERMS` to their `layers` of `out`; a negative layer is not wanted."""
    one = np.float32((2**31 - 1) // (size * size) >> 8 << 8)  # Exact, and no sum overflows.
    sums = np.empty((CLOSENESS + 1, out.shape[2]), np.int32)
    for down, across in DIRECTIONS:
        height, width = size - down, size - abs(across)
        columns = np.zeros((CLOSENESS + 1, grey.shape[1] - abs(across)), np.int32)
        for bottom in range(len(grey) - down):
            top = bottom - height + 1
            for term in terms:
                _add_pairs(columns[term], term, one, grey, bottom, down, across, 1)
                if top >= 0:
                    _sum_across(columns[term], width, sums[term])
                    _add_pairs(columns[term], term, one, grey, top, down, across, -1)
            if top >= 0:
                _add_measures(sums, height * width, one, layers, out, top)


@inlined
def pair_rows(grey: np.ndarray, row: int, down: int, across: int) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of the pairs that start in a row. The shorter says how many there are.

    Only `inlined` steps may call it: a kernel would release views that nobody has counted.
    """
    return grey[row, max(-across, 0) :], grey[row + down, max(across, 0) :]


@inlined
def _add_pairs(
    columns: np.ndarray,
    term: int,
    one: np.float32,
    grey: np.ndarray,
    row: int,
    down: int,
    across: int,
    sign: int,
) -> None:
    first, second = pair_rows(grey, row, down, across)
    # A loop for each term, because a loop with a branch is not vectorised.
    if term == LEVELS:
        for x in range(len(columns)):
            columns[x] += sign * (first[x] + second[x])
    elif term == SQUARES:
        for x in range(len(columns)):
            columns[x] += sign * (first[x] * first[x] + second[x] * second[x])
    elif term == GAPS:
        for x in range(len(columns)):
            columns[x] += sign * (max(first[x], second[x]) - min(first[x], second[x]))
    elif term == SQUARED_GAPS:
        for x in range(len(columns)):
            columns[x] += sign * (first[x] - second[x]) * (first[x] - second[x])
    else:
        for x in range(len(columns)):
            gap = np.float32(first[x]) - np.float32(second[x])
            columns[x] += sign * np.int32(one / (np.float32(1) + gap * gap) + np.float32(0.5))


@inlined
def _sum_across(columns: np.ndarray, width: int, sums: np.ndarray) -> None:
    for x in range(len(sums)):
        sums[x] = columns[x] if width % 2 else 0
    for start in range(width % 2, width, 2):
        left, right = columns[start:], columns[start + 1 :]
        for x in range(len(sums)):
            sums[x] += left[x] + right[x]


@inlined
def _add_measures(
    sums: np.ndarray, pairs: int, one: np.float32, layers: np.ndarray, out: np.ndarray, row: int
) -> None:
    """Add one direction's quarter of each measure."""
    for measure, term, weight in (
        (MEAN, LEVELS, 0.5),
        (HOMOGENEITY, CLOSENESS, 1.0 / one),
        (CONTRAST, SQUARED_GAPS, 1.0),
        (DISSIMILARITY, GAPS, 1.0),
    ):
        if layers[measure] >= 0:
            target, source = out[layers[measure], row], sums[term]
            for x in range(len(target)):
                target[x] += np.float32(source[x] * (weight / (4 * pairs)))
    count = 2.0 * pairs
    if layers[VARIANCE] >= 0:
        target = out[layers[VARIANCE], row]
        for x in range(len(target)):
            target[x] += np.float32(_spread(sums, x, count) * (0.25 / (count * count)))
    if layers[CORRELATION] >= 0:
        target = out[layers[CORRELATION], row]
        for x in range(len(target)):
            # Without spread there are no gaps either, and the correlation comes out as 1.
            share = count * sums[SQUARED_GAPS, x] / max(_spread(sums, x, count), 1.0)
            target[x] += np.float32(0.25 * (1 - share))


@inlined
def _spread(sums: np.ndarray, x: int, count: float) -> float:
    """The variance times `count` squared: a whole number, which float64 holds exactly."""
    total = np.float64(sums[LEVELS, x])
    return count * sums[SQUARES, x] - total * total
