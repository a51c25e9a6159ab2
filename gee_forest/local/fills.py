"""Finding the filling around and between a raster's data, where no tag marks it."""

import logging
import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError
from gee_forest.grid import Tile

if TYPE_CHECKING:
    from gee_forest.local.raster import Raster

logger = logging.getLogger(__name__)

# What other programs write for "no data", whatever the file's own tag says.
USUAL_FILLS = (-9999, -32768, 65535, -32767, -99999, -(2**31), 2**31 - 1, 2**32 - 1)
# As a raster's `nodata`, this blanks nothing more, and so says that all else is data.
NO_OTHER_FILL = USUAL_FILLS[0]
# Fills that may as well be measurements, as may any negative one.
POSSIBLE_FILLS = (0, 255, 999, 9999, 32767, 99999)
# Infinities and the extremes of float32, another usual fill, lie beyond any measurement.
LARGEST_VALUE = 1e30
# What a raster holds is judged from so many squares down and across, of this side.
GLIMPSES, GLIMPSE = 5, 64
# So many pixels a side of one value in a corner may be filling.
CORNER = 4
# With fewer different values than this, a band may hold codes, of which 0 is as good as any.
MEASURED = 32
# A fill lies this far from a band's values, as a share of their spread.
APART = 0.4
# So many bands of whole numbers may be an image, which is seldom black in one band alone.
IMAGE_BANDS, SELDOM = 3, 0.05
# Ground that falls to 0 by this much along so many cells, and so many times as steeply as it does
# one cell further in, is cut off. A wooded shore is lower.
CLIFF_M, CLIFF_CELLS, ABRUPT = 30, 8, 5
SPECTRAL_NAME = re.compile(
    r"(.*SR_|T\d\d\w+_)?B\d\d?A?(_\d+m)?|(?i:blue|green|red|rededge\d|nir2?|swir[12])"
)

Values = NDArray[np.float32]


class Filling:
    """The values that look like filling in a raster. The verdict is the file's, not a tile's."""

    def __init__(self, raster: "Raster", *, is_virtual: bool) -> None:
        self._raster, self._name, self._bands = raster, raster.path.name, [*raster.band_names]
        self._is_spectral = all(map(SPECTRAL_NAME.fullmatch, raster.band_names.values()))
        is_stack = len(self._bands) >= IMAGE_BANDS
        self._may_be_image = self._is_spectral or (is_stack and "int" in raster.dtypes[0])
        # Mosaics have 0 between their pieces, which no corner need show.
        self._may_have_gaps = self._is_spectral or is_stack or is_virtual
        self._stands_out = cache(self._judge)

    @cached_property
    def taken(self) -> float | None:
        """The value that stands out, for a caller who takes that as proof."""
        fill = next(filter(self._stands_out, self._suspects), None)
        if fill in self._corners:
            logger.warning(f"{self._name} has no nodata value. Its {fill:g} is read as missing.")
        return fill

    def settle(self, values: Values, tile: Tile) -> None:
        """Blank an image's black pixels. Anything else could be a clear-cut: the user must say."""
        for value in self._suspects:
            if (values[0] == value).any() and self._stands_out(value):
                is_filled = (self._raster.stored(self._bands, tile) == value).all(axis=0)
                if is_filled.any() and not (self._is_spectral and value == 0):
                    raise InputError(
                        f"{self._name} has no nodata value, and its pixels of {value:g} are "
                        f"unlike the others. In [[rasters]], set `nodata = {value:g}` if they are "
                        'missing, or `nodata = "none"` if they are measured, as on a clear-cut. '
                        "Outside a study, give the file a nodata value, in a GIS or with gdal_edit."
                    )
                values[:, is_filled] = np.nan

    def require_no_cliff(self, elevations: Values) -> None:
        """Refuse zeros that the ground does not come down to. They may still be the sea."""
        if elevations.all():
            return
        edges = []
        for turned in (np.rot90(elevations, turns) for turns in range(4)):
            at_edge = (turned[:-2] == 0) & (np.abs(turned[1:-1]) > 0) & (np.abs(turned[2:]) > 0)
            edges.append([turned[1:-1][at_edge], turned[2:][at_edge]])
        brink, inland = np.hstack(edges) * self._raster.scales[0]
        if len(brink) < CLIFF_CELLS:
            return
        if (fall := np.median(brink)) > max(CLIFF_M, ABRUPT * np.median(np.abs(inland - brink))):
            raise InputError(
                f"{self._name} has no nodata value, and falls from about {fall:.0f} to 0 within "
                "one cell. In a GIS or with gdal_edit, give it the nodata value 0 if the zeros "
                "are filling, or -9999 if they are the sea below cliffs."
            )

    @cached_property
    def _corners(self) -> list[float]:
        """The value of each corner that has only one. Clipping and reprojecting leave such."""
        corners = _squares(self._raster, self._bands, 2, CORNER)
        return [float(one[0, 0]) for one in corners if (one == one[0, 0]).all()]

    @cached_property
    def _suspects(self) -> list[float]:
        found = {one for one in self._corners if one in POSSIBLE_FILLS or -LARGEST_VALUE < one < 0}
        return sorted((found | {0} if self._may_have_gaps else found) - {*USUAL_FILLS})

    def _judge(self, value: float) -> bool:
        if not (bands := _measurements(_glimpse(self._raster, self._bands), value)):
            return False
        if self._may_be_image and value == 0:
            return all(np.mean(band == 0) < SELDOM for band in bands)
        if all(_is_apart(value, band) for band in bands):
            return True
        if self._corners.count(value) > 1:
            logger.warning(
                f"{self._name} has no nodata value, and the {value:g} in its corners is read "
                f"as a measurement. If it only fills the rim, make it the file's nodata value, in "
                f"a GIS or as `nodata = {value:g}` in [[rasters]]."
            )
        return False


def blank_fills(
    values: Values, tags: Sequence[float | None], fills: Sequence[float | None]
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


def is_transparency(raster: "Raster", band: int) -> bool:
    """Whether a band labelled alpha is one. GDAL gives any fourth band of bytes that label."""
    values = _glimpse(raster, [band])
    shown = values[values > 0]
    return not shown.size or bool(np.mean(shown == shown.max()) > 0.5)


def _squares(raster: "Raster", bands: Sequence[int], count: int, side: int) -> list[Values]:
    """Squares of stored values (band, pixel), evenly spread from corner to corner."""
    shape = np.minimum(side, raster.grid.whole.shape)
    starts = np.linspace(0, np.subtract(raster.grid.whole.shape, shape), count, dtype=int)
    tiles = {Tile(row, col, *shape) for row in starts[:, 0] for col in starts[:, 1]}
    return [raster.stored(bands, tile).reshape(len(bands), -1) for tile in sorted(tiles)]


def _glimpse(raster: "Raster", bands: Sequence[int]) -> Values:
    return np.hstack(_squares(raster, bands, GLIMPSES, GLIMPSE))


def _measurements(pixels: Values, suspect: float) -> list[Values]:
    """Of `pixels` (band, pixel), the bands that are no codes, without what may be filling."""
    others = pixels[:, (pixels != suspect).any(axis=0)]
    bands = (band[np.isfinite(band) & ~np.isin(band, USUAL_FILLS)] for band in others)
    return [band for band in bands if len(np.unique(band)) >= MEASURED]


def _is_apart(value: float, band: Values) -> bool:
    least, low, high, most = np.percentile(band, [0, 1, 99, 100])
    return bool(value < 0 <= least or max(least - value, value - most) > APART * (high - low))
