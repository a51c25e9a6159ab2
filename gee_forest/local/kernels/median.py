"""The median of each pixel over a stack of scenes."""

from typing import Any

import numpy as np

from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.local.kernels.sorting import ROW_BYTES, sort_columns, sorting_network

MISSING = 65535


def median(stack: np.ndarray) -> np.ndarray:
    """The float64 median of each column of a (scenes, pixels) stack; NaN where it has no value.

    In uint16, `MISSING` marks a missing value; in float32 and float64, NaN does.
    """
    if not len(stack):
        return np.full(stack.shape[1], np.nan)
    marker, last = (MISSING, MISSING) if stack.dtype == np.uint16 else (np.nan, np.inf)
    number, out = stack.dtype.type, np.empty(stack.shape[1])
    network, lanes = sorting_network(len(stack)), ROW_BYTES // stack.itemsize
    _medians(np.ascontiguousarray(stack), number(marker), number(last), network, lanes, out)
    return out


def mask_into(out: np.ndarray, stored: np.ndarray, clear: np.ndarray, bias: int) -> None:
    """Write `stored` + `bias` where it is `clear` and not 0, and `MISSING` elsewhere.

    `out` and `stored` are uint16, and `out` is contiguous. Sums are held below `MISSING`.
    """
    assert out.size == stored.size == clear.size and out.flags.c_contiguous and 0 <= bias < MISSING
    words = np.array([MISSING - 1 - bias, bias], np.uint16)
    _mask(out.ravel(), stored.ravel(), clear.ravel().view(np.uint8), words)


@kernel
def _mask(out: np.ndarray, stored: np.ndarray, clear: np.ndarray, words: np.ndarray) -> None:
    highest, bias = words[0], words[1]
    for pixel in range(len(out)):
        value = stored[pixel]
        hidden = (clear[pixel] == 0) | (value == 0)
        out[pixel] = np.uint16(MISSING) if hidden else np.uint16(min(value, highest) + bias)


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
