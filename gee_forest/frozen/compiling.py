"""How the prediction kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import intrinsic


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
