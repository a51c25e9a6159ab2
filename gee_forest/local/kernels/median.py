"""The median of each pixel over a stack of scenes."""

import numpy as np

MISSING = 65535


def median(stack: np.ndarray) -> np.ndarray:
    """The median of each column of uint16 (`MISSING` is missing) or float32 (NaN is)."""
    values = stack.astype(np.float64)
    if stack.dtype == np.uint16:
        values[stack == MISSING] = np.nan
    return np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan)


def mask_into(
    out: np.ndarray, stored: np.ndarray, clear: np.ndarray, nodata: int | None, bias: int
) -> None:
    """Write `stored` + `bias` where it is clear and not `nodata`, and `MISSING` elsewhere."""
    shifted = np.clip(stored.astype(np.int32) + bias, 0, MISSING - 1)
    out[...] = np.where(clear & (stored != nodata), shifted, MISSING).reshape(out.shape)
