"""Telling the filling around and between a raster's data from the data, where no tag does."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# What other programs write for "no data", whatever the file's own tag says.
USUAL_FILLS = (-9999, -32768, 65535, -32767, -99999, -(2**31), 2**31 - 1, 2**32 - 1)
# Fills that may as well be measurements.
BLACK_AND_WHITE = (0, 255)
# Infinities and the extremes of float32, another usual fill, lie beyond any measurement.
LARGEST_VALUE = 1e30
# With fewer different values than this, a band may hold codes, of which 0 is as good as any.
MEASURED = 32
# A fill lies this far from a band's values, as a share of their spread. Bare land does not:
# heights and cover fall off towards it, or stop at a low threshold.
APART = 0.4
# No surface is black in so many bands, and an image is seldom black in one.
IMAGE_BANDS, SELDOM = 3, 0.05
SPECTRAL_NAME = re.compile(
    r"(.*SR_|T\d\d\w+_)?B\d\d?A?(_\d+m)?|(?i:blue|green|red|rededge\d|nir2?|swir[12])"
)


def blank_fills(
    values: NDArray[np.float32], tags: Sequence[float | None], fills: Sequence[float | None]
) -> None:
    """Put NaN for each band's own tag, and for the `fills` of all."""
    with np.errstate(over="ignore"):
        wanted = np.array([[tag, *fills] for tag in tags], float).astype(np.float32)
    # The range is quick to find, and spares most bands every other pass.
    low, high = (end.reduce(values, axis=(1, 2))[:, None] for end in (np.fmin, np.fmax))
    for band in np.flatnonzero(np.maximum(-low, high) > LARGEST_VALUE):
        values[band][np.abs(values[band]) > LARGEST_VALUE] = np.nan
    for band, which in np.argwhere((low <= wanted) & (wanted <= high)):
        values[band][values[band] == wanted[band, which]] = np.nan


def is_image(names: list[str], dtype: str) -> bool:
    """Whether bands are named as a sensor's or, as its counts are, several and whole numbers."""
    is_named = all(map(SPECTRAL_NAME.fullmatch, names))
    return is_named or (len(names) >= IMAGE_BANDS and "int" in dtype)


def is_fill(value: float, bands: list[NDArray[np.float32]], *, in_image: bool) -> bool:
    """Whether `value`, in every band at once, is unlike the `bands`' other pixels."""
    if in_image and value == 0:
        return all(np.mean(band == 0) < SELDOM for band in bands)
    if value < 0 <= min(band.min() for band in bands):
        return True
    ranges = (np.percentile(band, [0, 1, 99, 100]) for band in bands)
    return all(
        max(least - value, value - most) > APART * (high - low) for least, low, high, most in ranges
    )


def measurements(pixels: NDArray[np.float32], suspect: float) -> list[NDArray[np.float32]]:
    """Of `pixels` (band, pixel), the bands that are no codes, without what may be filling."""
    others = pixels[:, (pixels != suspect).any(axis=0)]
    bands = (band[np.isfinite(band) & ~np.isin(band, USUAL_FILLS)] for band in others)
    return [band for band in bands if len(np.unique(band)) >= MEASURED]


def is_transparency(values: NDArray[np.float32]) -> bool:
    """Whether a band labelled alpha is one. GDAL gives any fourth band of bytes that label."""
    shown = values[values > 0]
    return not shown.size or bool(np.mean(shown == shown.max()) > 0.5)
