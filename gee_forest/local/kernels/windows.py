"""Statistics of moving windows, as `features.neighbourhoods.Window` defines them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gee_forest.errors import InputError, listing
from gee_forest.features.neighbourhoods import STATISTICS
from gee_forest.local.kernels.window_blocks import SUMMARY, block_statistics
from gee_forest.local.kernels.window_merges import merge_windows, plan_merges
from gee_forest.local.kernels.window_ranks import ranked_percentiles

SIZES = range(1, 102, 2)
# Once each cell lies in this many windows, sorting the image beats sorting every window.
OVERLAP_FOR_RANKS = 100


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
    `rows` and `cols`, in their shape, with NaN for a window that leaves the array. The first
    way needs a window's centre to be known, and the second half of its cells. The two ways
    add in different orders, so their means and variances can differ in the last digits.
    """
    if size not in SIZES:
        raise InputError(f"The window is {size!r}. Give an odd number from 1 to {SIZES[-1]}.")
    values, window = np.ascontiguousarray(values), _window(int(size), round)
    request = _request(tuple(statistics))
    if rows is None or cols is None:
        out = _everywhere(values, window, request)
    else:
        out = _at_centres(values, window, request, rows.astype(np.intp), cols.astype(np.intp))
    for layer in request.roots:
        np.sqrt(out[layer, ...], out=out[layer, ...])
    return out


class _Window(NamedTuple):
    footprint: np.ndarray
    merges: np.ndarray


class _Request(NamedTuple):
    """Which layer of the result is what."""

    layers: int
    summarised: dict[int, int]  # Each layer's place in `SUMMARY`.
    roots: list[int]  # Variances that become standard deviations.
    ranked: list[int]
    percents: np.ndarray


@lru_cache
def _window(size: int, round: bool) -> _Window:
    distances = np.hypot(*(np.indices((size, size)) - size // 2))
    footprint = distances <= (size / 2 if round else size)
    return _Window(footprint, plan_merges(footprint))


@lru_cache
def _request(statistics: tuple[str, ...]) -> _Request:
    summarised, percents = {}, {}
    for layer, name in enumerate(statistics):
        if name in STATISTICS:
            summarised[layer] = SUMMARY.index("variance" if name == "sd" else name)
        elif re.fullmatch("p[1-9][0-9]?", name):
            percents[layer] = int(name[1:])
        else:
            raise InputError(
                f"There is no statistic '{name}'. Choose from: {listing(STATISTICS)}, p1 to p99."
            )
    roots = [layer for layer, name in enumerate(statistics) if name == "sd"]
    numbers = np.fromiter(percents.values(), np.intp)
    return _Request(len(statistics), summarised, roots, list(percents), numbers)


def _everywhere(values: np.ndarray, window: _Window, request: _Request) -> np.ndarray:
    size = len(window.footprint)
    height, width = (max(side - size + 1, 0) for side in values.shape)
    out = np.empty((request.layers, height, width))
    if not out.size:
        return out
    first_layers: dict[int, int] = {}
    cells = 0 if np.isnan(values.max()) else int(window.footprint.sum())
    for layer, statistic in request.summarised.items():
        if first_layers.setdefault(statistic, layer) == layer:
            merge_windows(values, window.merges, statistic, cells, out[layer])
        else:
            out[layer] = out[first_layers[statistic]]
    if request.ranked:
        is_corner = np.zeros(values.shape, bool)
        known = is_corner[:height, :width]
        known[...] = ~np.isnan(values[size // 2 :, size // 2 :][:height, :width])
        found, _ = _of_windows(values, window, np.flatnonzero(is_corner), request.percents, False)
        out[request.ranked] = np.nan
        for layer, percentiles in zip(request.ranked, found, strict=True):
            out[layer][known] = percentiles
    return out


def _at_centres(
    values: np.ndarray, window: _Window, request: _Request, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    out = np.full((request.layers, rows.size), np.nan)
    half, (height, width) = len(window.footprint) // 2, values.shape
    inside = (rows >= half) & (rows < height - half) & (cols >= half) & (cols < width - half)
    known = inside.ravel()
    corners = ((rows - half) * width + cols - half).ravel()[known]
    if (gaps := np.isnan(values).ravel()).any():
        down, across = window.footprint.nonzero()
        missing = np.zeros(len(corners), np.int32)
        for offset in down * width + across:
            missing += gaps[corners + offset]
        known[known] = has_half = 2 * missing <= len(down)
        corners = corners[has_half]
    found, summary = _of_windows(
        values, window, corners, request.percents, bool(request.summarised)
    )
    for layer, percentiles in zip(request.ranked, found, strict=True):
        out[layer][known] = percentiles
    for layer, statistic in request.summarised.items():
        out[layer][known] = summary[statistic]
    return out.reshape(request.layers, *rows.shape)


def _of_windows(
    values: np.ndarray, window: _Window, corners: np.ndarray, percents: np.ndarray, summarise: bool
) -> tuple[np.ndarray, np.ndarray]:
    """As `block_statistics`, with the percentiles found in whichever way is faster."""
    windows = values, window.footprint, corners
    if not len(percents) or len(corners) * window.footprint.size <= OVERLAP_FOR_RANKS * values.size:
        return block_statistics(*windows, percents, summarise)
    summary = block_statistics(*windows, percents[:0], True)[1] if summarise else np.empty(0)
    return ranked_percentiles(*windows, percents), summary
