"""Statistics of chosen windows, each copied into a column of a block and sorted there."""

import numpy as np

from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.local.kernels.sorting import ROW_BYTES, sort_columns, sorting_network

SUMMARY = ("min", "max", "mean", "variance")
MIN, MAX, MEAN, VARIANCE = range(len(SUMMARY))


def block_statistics(
    values: np.ndarray,
    footprint: np.ndarray,
    corners: np.ndarray,
    percents: np.ndarray,
    summarise: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The percentiles and, if asked for, the `SUMMARY` of windows that hold a value.

    `corners` are the flat indices of their top left cells.
    """
    down, across = footprint.nonzero()
    corners, offsets = corners.view(np.uintp), (down * values.shape[1] + across).view(np.uintp)
    network = sorting_network(len(offsets) if len(percents) else 1)
    percentiles = np.empty((len(percents), len(corners)))
    summary = np.empty((len(SUMMARY) if summarise else 0, len(corners)))
    lanes = ROW_BYTES // values.itemsize
    _describe(values.ravel(), corners, offsets, lanes, network, percents, percentiles, summary)
    return percentiles, summary


@inlined
def percentile_place(percent: int, count: int) -> tuple[int, int]:
    """The rank at or below a percentile, and the hundredths of the way to the next."""
    hundredths = percent * (count - 1)
    rank = int(np.intp(np.uint32(hundredths) // np.uint32(100)))  # Unsigned division is faster.
    return rank, hundredths - 100 * rank


@inlined
def interpolate(lower: float, upper: float, hundredths: int) -> float:
    """Never -0.0, because it is chance which of the two zeros a sort puts first."""
    return lower + 0.0 if lower == upper else lower + (upper - lower) * (hundredths * 0.01)


@kernel
def _describe(
    values: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    lanes: int,
    network: np.ndarray,
    percents: np.ndarray,
    percentiles: np.ndarray,
    summary: np.ndarray,
) -> None:
    block = np.zeros((len(offsets), lanes), values.dtype)
    ordered = np.empty((len(offsets), lanes), values.dtype)
    counts = np.empty(lanes, np.int32)
    for start in range(0, len(corners), lanes):
        some = corners[start : start + lanes]
        for cell in range(len(offsets)):
            shifted, row = values[offsets[cell] :], block[cell]
            for lane in range(len(some)):
                row[lane] = shifted[some[lane]]
        _count(block, counts, ordered)
        if len(summary):
            _summarise(block, counts[: len(some)], summary, start)
        if len(percents):
            sort_columns(ordered, network)
        for layer in range(len(percents)):
            _pick(ordered, counts, percents[layer], percentiles[layer, start : start + lanes])


@inlined
def _count(block: np.ndarray, counts: np.ndarray, sortable: np.ndarray) -> None:
    """Count each column's values, and copy them with the missing ones set to sort last."""
    for lane in range(len(counts)):
        counts[lane] = 0
    for cell in range(len(block)):
        for lane in range(len(counts)):
            value = block[cell, lane]
            counts[lane] += value == value
            sortable[cell, lane] = value if value == value else np.float32(np.inf)


@inlined
def _summarise(block: np.ndarray, counts: np.ndarray, summary: np.ndarray, start: int) -> None:
    least, most = summary[MIN, start:], summary[MAX, start:]
    means, variances = summary[MEAN, start:], summary[VARIANCE, start:]
    for lane in range(len(counts)):
        least[lane], most[lane], means[lane], variances[lane] = np.inf, -np.inf, 0, 0
    for cell in range(len(block)):
        for lane in range(len(counts)):
            value = np.float64(block[cell, lane])
            low, high = least[lane], most[lane]
            means[lane] += value if value == value else 0.0
            least[lane] = value if value < low else low
            most[lane] = value if value > high else high
    for lane in range(len(counts)):
        means[lane] /= counts[lane]
    for cell in range(len(block)):
        for lane in range(len(counts)):
            value = block[cell, lane]
            gap = value - means[lane]
            variances[lane] += gap * gap if value == value else 0.0
    for lane in range(len(counts)):
        variances[lane] /= counts[lane]


@inlined
def _pick(block: np.ndarray, counts: np.ndarray, percent: int, out: np.ndarray) -> None:
    for lane in range(len(out)):
        rank, hundredths = percentile_place(percent, counts[lane])
        lower, upper = block[np.uintp(rank), lane], block[np.uintp(rank + (hundredths > 0)), lane]
        out[lane] = interpolate(np.float64(lower), np.float64(upper), hundredths)
