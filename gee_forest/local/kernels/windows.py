"""Statistics of moving windows, as `features.neighbourhoods.Window` defines them."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from gee_forest.errors import InputError, listing
from gee_forest.features.neighbourhoods import STATISTICS
from gee_forest.local.kernels.window_blocks import SUMMARY, block_statistics
from gee_forest.local.kernels.window_merges import merged_statistics
from gee_forest.local.kernels.window_ranks import ranked_percentiles

SIZES = range(1, 102, 2)
CELLS_PER_STRIP = 2**15  # Few enough to stay in the processor's cache.
# Once each cell lies in this many windows, sorting the image beats sorting every window.
OVERLAP_FOR_RANKS = 64


def window_statistics(
    values: np.ndarray,
    size: int,
    statistics: Sequence[str],
    *,
    round: bool = False,
    rows: np.ndarray | None = None,
    cols: np.ndarray | None = None,
) -> np.ndarray:
    """A float64 layer for each statistic of a 2-D array of floats, in which NaN is missing.

    A layer covers every whole window, (h - size + 1, w - size + 1), or else those centred at
    `rows` and `cols`, in their shape, with NaN for a window that leaves the array. The two ways
    add in different orders, so their means and variances can differ in the last digits.
    """
    if values.ndim != 2 or values.dtype not in (np.float32, np.float64):
        raise InputError(f"The values are {values.ndim}-D {values.dtype}. Give 2-D floats.")
    if size not in SIZES:
        raise InputError(f"The window is {size!r}. Give an odd number from 1 to {SIZES[-1]}.")
    values, footprint = np.ascontiguousarray(values), _footprint(int(size), round)
    with np.errstate(invalid="ignore"):  # Empty windows divide 0 by 0.
        if rows is None and cols is None:
            return _everywhere(values, footprint, tuple(statistics))
        return _at_centres(values, footprint, tuple(statistics), *_as_centres(rows, cols))


@lru_cache
def _footprint(size: int, round: bool) -> np.ndarray:
    distances = np.hypot(*(np.indices((size, size)) - size // 2))
    return distances <= (size / 2 if round else size)


@lru_cache
def _plan(statistics: tuple[str, ...]) -> tuple[set[str], list[str], np.ndarray]:
    """The names needed from `SUMMARY`, and the percentiles' names and numbers."""
    ranked = [name for name in statistics if name not in STATISTICS]
    for name in ranked:
        if not re.fullmatch("p[1-9][0-9]?", name):
            raise InputError(
                f"There is no statistic '{name}'. Choose from: {listing(STATISTICS)}, p1 to p99."
            )
    summed = {"variance" if name == "sd" else name for name in statistics if name in STATISTICS}
    return summed, ranked, np.array([int(name[1:]) for name in ranked], np.intp)


def _as_centres(rows: np.ndarray | None, cols: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    rows, cols = np.asarray(rows), np.asarray(cols)
    if rows.shape != cols.shape or not {rows.dtype.kind, cols.dtype.kind} <= {"i", "u"}:
        raise InputError(
            f"rows is {rows.dtype} {rows.shape} and cols is {cols.dtype} {cols.shape}. "
            "Give integers of one shape."
        )
    return rows.astype(np.intp, copy=False), cols.astype(np.intp, copy=False)


def _everywhere(
    values: np.ndarray, footprint: np.ndarray, statistics: tuple[str, ...]
) -> np.ndarray:
    summed, ranked, _ = _plan(statistics)
    size = len(footprint)
    height, width = (max(side - size + 1, 0) for side in values.shape)
    out = np.empty((len(statistics), height, width))
    if not out.size:
        return out
    missing = np.isnan(values[size // 2 :, size // 2 :][:height, :width])
    if summed:
        step = max(CELLS_PER_STRIP // width, 2 * size)
        for top in range(0, height, step):
            found = merged_statistics(values[top : top + step + size - 1], footprint, summed)
            _put(found, statistics, out[:, top : top + step])
    if ranked:
        tops, lefts = np.nonzero(~missing)
        found = _of_windows(values, footprint, tops, lefts, tuple(ranked))
        _put(found, statistics, out, ~missing)
    np.copyto(out, np.nan, where=missing)
    return out


def _at_centres(
    values: np.ndarray,
    footprint: np.ndarray,
    statistics: tuple[str, ...],
    rows: np.ndarray,
    cols: np.ndarray,
) -> np.ndarray:
    out = np.full((len(statistics), rows.size), np.nan)
    half, (height, width), shape = len(footprint) // 2, values.shape, rows.shape
    rows, cols = rows.ravel(), cols.ravel()
    known = (rows >= half) & (rows < height - half) & (cols >= half) & (cols < width - half)
    known[known] = ~np.isnan(values[rows[known], cols[known]])
    found = _of_windows(values, footprint, rows[known] - half, cols[known] - half, statistics)
    _put(found, statistics, out, known)
    return out.reshape(len(statistics), *shape)


def _of_windows(
    values: np.ndarray,
    footprint: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    statistics: tuple[str, ...],
) -> dict[str, np.ndarray]:
    """Statistics of windows that lie in the array and hold a value, given their corners."""
    summed, ranked, percents = _plan(statistics)
    windows = values, footprint, tops, lefts
    if ranked and len(tops) * footprint.size > OVERLAP_FOR_RANKS * values.size:
        percentiles = ranked_percentiles(*windows, percents)
        summary = block_statistics(*windows, percents[:0], True)[1] if summed else np.empty(0)
    else:
        percentiles, summary = block_statistics(*windows, percents, bool(summed))
    return dict(zip([*ranked, *SUMMARY], [*percentiles, *summary], strict=False))


def _put(
    found: dict[str, np.ndarray],
    statistics: Collection[str],
    out: np.ndarray,
    where: np.ndarray | None = None,
) -> None:
    """Write what was found to its layers."""
    for layer, name in zip(out, statistics, strict=True):
        result = found.get("variance" if name == "sd" else name)
        if result is not None:
            # Adding zero turns -0.0 into 0.0; which of them a sort or a maximum keeps is chance.
            layer[... if where is None else where] = np.sqrt(result) if name == "sd" else result + 0
