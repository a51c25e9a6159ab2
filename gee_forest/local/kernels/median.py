"""The median of each pixel over a stack of scenes."""

import operator
from typing import Any

import numpy as np

from gee_forest.errors import InputError
from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.local.kernels.sorting import ROW_BYTES, sort_columns, sorting_network

MISSING = 65535


def median(stack: np.ndarray) -> np.ndarray:
    """The float64 median of each column of a (scenes, pixels) stack; NaN where it has no value.

    In uint16, `MISSING` marks a missing value; in float32 and float64, NaN does.
    """
    if stack.ndim != 2 or stack.dtype not in (np.uint16, np.float32, np.float64):
        raise InputError(
            f"The stack is {stack.ndim}-D {stack.dtype}. Give (scenes, pixels) of uint16 or floats."
        )
    if not len(stack):
        return np.full(stack.shape[1], np.nan)
    marker, last = (MISSING, MISSING) if stack.dtype == np.uint16 else (np.nan, np.inf)
    number, out = stack.dtype.type, np.empty(stack.shape[1])
    network, lanes = sorting_network(len(stack)), ROW_BYTES // stack.itemsize
    _medians(np.ascontiguousarray(stack), number(marker), number(last), network, lanes, out)
    return out


def mask_into(
    out: np.ndarray, stored: np.ndarray, clear: np.ndarray, nodata: float | None, bias: int
) -> None:
    """Write `stored` + `bias` where it is `clear` and not `nodata`, and `MISSING` elsewhere.

    `out` and `stored` are uint16; `out` may be flat. Sums are held within 0 to `MISSING` - 1.
    """
    if (out.dtype, stored.dtype, clear.dtype) != (np.uint16, np.uint16, np.bool_):
        raise InputError(
            f"The arrays are {out.dtype}, {stored.dtype} and {clear.dtype}. "
            "Give uint16, uint16 and bool."
        )
    if clear.shape != stored.shape or out.shape not in (stored.shape, (stored.size,)):
        raise InputError(f"The shapes {out.shape}, {stored.shape} and {clear.shape} must agree.")
    has_nodata = nodata is not None and 0 <= nodata <= MISSING and nodata == int(nodata)
    bias = operator.index(bias)
    lowest, highest = max(-bias, 0), min(MISSING - 1 - bias, MISSING)
    words = np.array([nodata if has_nodata else 0, lowest, highest, bias % 2**16], np.uint16)
    flat = out.ravel()
    _mask(flat, stored.ravel(), clear.ravel().view(np.uint8), has_nodata, words)
    if not out.flags.c_contiguous:  # Then `flat` is a copy.
        out[...] = flat.reshape(out.shape)


@kernel
def _mask(
    out: np.ndarray, stored: np.ndarray, clear: np.ndarray, has_nodata: bool, words: np.ndarray
) -> None:
    nodata, lowest, highest, bias = words[0], words[1], words[2], words[3]
    for pixel in range(len(out)):
        value = stored[pixel]
        hidden = (clear[pixel] == 0) | (has_nodata & (value == nodata))
        shifted = np.uint16(min(max(value, lowest), highest) + bias)
        out[pixel] = np.uint16(MISSING) if hidden else shifted


@kernel
def _medians(
    stack: np.ndarray, marker: Any, last: Any, network: np.ndarray, lanes: int, out: np.ndarray
) -> None:
    block = np.zeros((len(stack), lanes), stack.dtype)
    counts = np.empty(lanes, stack.dtype)
    for start in range(0, len(out), lanes):
        _load(stack, start, marker, last, block, counts)
        sort_columns(block, network)
        _pick_middles(block, counts, out[start : start + lanes])


@inlined
def _load(
    stack: np.ndarray, start: int, marker: Any, last: Any, block: np.ndarray, counts: np.ndarray
) -> None:
    """Copy some pixels and count their values. Missing ones become `last`, to sort last."""
    for lane in range(len(counts)):
        counts[lane] = 0
    for scene in range(len(stack)):
        values = stack[scene, start : start + len(counts)]
        for lane in range(len(values)):
            value = values[lane]
            known = (value == value) & (value != marker)
            block[scene, lane] = value if known else last
            counts[lane] += known


@inlined
def _pick_middles(block: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    for lane in range(len(out)):
        count = int(np.intp(counts[lane]))
        lower, upper = np.uintp(max(count - 1, 0) >> 1), np.uintp(count >> 1)
        middle = (np.float64(block[lower, lane]) + np.float64(block[upper, lane])) / 2
        out[lane] = middle if count else np.nan
