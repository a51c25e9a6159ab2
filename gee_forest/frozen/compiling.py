"""How the prediction kernels are compiled."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numba import njit
from numba.extending import intrinsic

CACHE_LINE = 64


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, to run without the GIL, and keep the result on disk."""
    try:
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return njit(function, nogil=True, error_model="numpy")


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step of a kernel. It cannot allocate, and so it counts no references."""
    lean: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return njit(function, error_model="numpy", forceinline=True, **lean)


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A numba intrinsic. Callers omit its first parameter, which numba's annotations deny."""
    return intrinsic(definition)


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Working memory in which no vector straddles two cache lines.

    Allocating it outside a kernel also spares numba from compiling `np.empty` for each type.
    """
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)
