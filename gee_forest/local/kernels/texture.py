"""Grey-level co-occurrence (GLCM) textures, as `features.neighbourhoods.Texture` defines them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from gee_forest.errors import InputError, suggestion
from gee_forest.features.neighbourhoods import TEXTURES
from gee_forest.local.kernels.pair_counts import COUNTED, add_counted_textures, bin_table
from gee_forest.local.kernels.pair_sums import TERMS, add_summed_textures

SIZES = range(3, 32, 2)
LEVEL_COUNTS = range(2, 257)
ROWS_PER_JOB = 128


def glcm(
    array: ArrayLike,
    window: int = 5,
    levels: int = 32,
    *,
    value_range: tuple[float, float] | None = None,
) -> dict[str, np.ndarray]:
    """The eight GLCM textures of an image by name, each float32 and of the image's shape.

    They equal scikit-image's `graycoprops` of each window's symmetric, normalised matrices at
    distance 1, averaged over the four directions. They are NaN where the window leaves the image
    or holds a masked, NaN or infinite value.

    A value's grey level is floor((value - low) / (high - low) * levels), held within 0 to
    `levels` - 1. Without a `value_range` of (low, high), the image's own range is used, except
    that integers already within 0 to `levels` - 1 are taken as they are. Textures of different
    images can be compared only if they share a range.

    >>> float(glcm([[0, 1, 2], [3, 4, 5], [6, 7, 8]], window=3)["contrast"][1, 1])
    7.5
    """
    from joblib import cpu_count  # Slow to import, and aware of a container's limits.

    _check_settings(window, levels)
    image = _as_image(array, window)
    span = _own_range(image, levels) if value_range is None else _as_range(value_range)
    out = np.empty((len(TEXTURES), *image.shape), np.float32)
    half = int(window) // 2
    out[:, :half] = out[:, -half:] = out[:, :, :half] = out[:, :, -half:] = np.nan

    def fill(top: int) -> None:
        grey = _grey_levels(image[top : top + ROWS_PER_JOB + 2 * half], span, levels)
        rows = slice(top + half, top + len(grey) - half)
        out[:, rows, half:-half] = textures(grey, window, levels, TEXTURES)

    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(fill, range(0, len(image) - 2 * half, ROWS_PER_JOB)))
    return dict(zip(TEXTURES, out, strict=True))


def textures(grey: np.ndarray, size: int, levels: int, measures: Sequence[str]) -> np.ndarray:
    """The measures of every whole window, as float32 (measures, h - size + 1, w - size + 1).

    `grey` holds integers below `levels`. A window with a negative one, which is missing, is NaN.
    """
    _check_settings(size, levels)
    size, levels = int(size), int(levels)
    names = tuple(dict.fromkeys(measures))
    terms, summed, counted = _plan(names)
    out = np.zeros((len(names), *(max(side - size + 1, 0) for side in grey.shape)), np.float32)
    if out.size:
        if grey.max() >= levels:
            raise InputError(f"A grey level is {grey.max()}. Keep them below levels, {levels}.")
        known = np.maximum(grey, 0).astype(np.int16, order="C")
        if len(terms):
            add_summed_textures(known, size, terms, summed, out)
        if counted.max() >= 0:
            add_counted_textures(known, size, levels, bin_table(), counted, out)
        if grey.min() < 0:
            np.copyto(out, np.nan, where=_holds_any(grey < 0, size))
    return out if len(names) == len(measures) else out[[names.index(name) for name in measures]]


@lru_cache(maxsize=256)
def _plan(names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms to sum, and the layer of each summed and each counted measure, or -1."""
    for name in names:
        if name not in TEXTURES:
            raise InputError(f"There is no texture '{name}'. {suggestion(name, TEXTURES)}")
    terms = np.array(sorted({term for name in names for term in TERMS.get(name, ())}), np.intp)
    layers = np.array([names.index(name) if name in names else -1 for name in (*TERMS, *COUNTED)])
    return terms, layers[: len(TERMS)], layers[len(TERMS) :]


def _holds_any(marked: np.ndarray, size: int) -> np.ndarray:
    """Whether each whole window holds a marked pixel."""
    for axis in (0, 1):
        shifted = np.moveaxis(sliding_window_view(marked, size, axis), -1, 0)
        marked = reduce(np.logical_or, shifted)
    return marked


def _check_settings(size: int, levels: int) -> None:
    if size not in SIZES:
        raise InputError(f"The window is {size!r}. Give an odd number from 3 to {SIZES[-1]}.")
    if levels not in LEVEL_COUNTS:
        raise InputError(f"levels is {levels!r}. Give a whole number from 2 to {LEVEL_COUNTS[-1]}.")


def _as_image(array: ArrayLike, window: int) -> np.ma.MaskedArray:
    image: np.ma.MaskedArray = np.ma.asarray(array)
    if image.ndim != 2:
        raise InputError(f"The array has shape {image.shape}. Give one band, as rows by columns.")
    if image.dtype.kind not in "biuf":
        raise InputError(f"The array holds {image.dtype}. Give real numbers.")
    if min(image.shape) < window:
        raise InputError(
            f"The array has shape {image.shape}, so no window of {window} fits in it. "
            "Give a larger array or a smaller window."
        )
    return np.ma.masked_invalid(image) if image.dtype.kind == "f" else image


def _as_range(value_range: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, value_range)
    except (TypeError, ValueError):
        low = high = np.nan
    if not 0 < high - low < np.inf:
        raise InputError(f"value_range is {value_range!r}. Give two finite numbers, low then high.")
    return low, high


def _own_range(image: np.ma.MaskedArray, levels: int) -> tuple[float, float] | None:
    """The range to divide into levels, or None if the values are grey levels already."""
    values = image.compressed()
    if not values.size:
        return None
    low, high = float(values.min()), float(values.max())
    return None if image.dtype.kind != "f" and low >= 0 and high < levels else (low, high)


def _grey_levels(
    image: np.ma.MaskedArray, span: tuple[float, float] | None, levels: int
) -> np.ndarray:
    values = image.filled(0).astype(np.float64)
    if span is not None:
        low, high = span
        values = np.floor((np.clip(values, low, high) - low) / (high - low or 1) * levels)
    grey = np.minimum(values, levels - 1).astype(np.int16)
    grey[np.ma.getmaskarray(image)] = -1
    return grey
