"""A raster as seen on the study's grid."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning
from rasterio.warp import reproject

from gee_forest.errors import InputError
from gee_forest.grid import PIXEL_TOLERANCE, Grid, Tile, transformer, turn, turns_towards
from gee_forest.local.raster import Raster
from gee_forest.tiles import blocks

# rasterio hides this false alarm itself, but in a way that fails under threads.
warnings.filterwarnings("ignore", "", NotGeoreferencedWarning, r"rasterio\.(warp|features)")

LARGEST_BLOCK = 256
# A source with this many pixels across one of the grid's is averaged, not picked from.
FINER = 1.25
# A surface is interpolated up to this many, as averages of so few pixels put stripes in slopes.
FINER_SURFACE = 2
MOST_FINER = 4000
# An average or a mode needs data over this share of its pixel.
LEAST_COVER = 0.5


class AlignedRaster:
    """Reads tiles of `grid` from a raster on any grid.

    GDAL's warper gives slightly different values for different windows. So it is only ever asked
    for fixed blocks, and a pixel is the same at a plot and in a map tile of any size.

    `resampling` is one of GDAL's, or else says how to treat a source that is not finer than the
    grid: "auto" and "classes" pick the nearest pixel, and "smooth", for elevations, is bilinear
    and keeps its slope to the edge. "flags" always picks the nearest.
    """

    def __init__(
        self,
        raster: Raster,
        grid: Grid,
        resampling: str,
        nodata: float | None,
        largest_block: int = LARGEST_BLOCK,
    ) -> None:
        source, self._way, self._nodata = raster.grid, resampling, nodata
        self._same_crs = grid.crs.equals(source.crs, ignore_axis_order=True)
        self.raster, self.grid = raster, grid.near(source.centre[0]) if self._same_crs else grid
        self._place = self.grid.place_in(source)
        self._is_parallel = self._same_crs and grid.is_upright and source.is_upright
        self._here = source.pixel_at(grid)
        self.fineness = 1.0 if self._place else grid.pixel_size_m / self._here.pixel_size_m
        if self.fineness > MOST_FINER:
            raise InputError(
                f"The grid's pixels are {self.fineness:,.0f} times as wide as those of "
                f"{raster.path.name}; the limit is {MOST_FINER:,}. Set a finer [grid] resolution."
            )
        # Smaller blocks keep what is read from a fine source near 1,000 pixels a side.
        self.block_size = min(largest_block, 2 ** max(0, int(math.log2(1024 / self.fineness))))
        self.resampling = self._method(resampling)

    @property
    def picks_pixels(self) -> bool:
        """Whether each pixel is one of the source's, found without the warper."""
        is_nearest = self.resampling == Resampling.nearest and self.fineness < 4
        return bool(self._place) or (self._is_parallel and is_nearest)

    def read(self, bands: Sequence[int], tile: Tile) -> NDArray[np.float32]:
        if self.picks_pixels:
            return self._pick(lambda window: self._stored(bands, window), tile)
        values = np.empty((len(bands), *tile.shape), np.float32)
        for block in blocks(tile, self.block_size):
            if part := block.overlap(tile):
                warped = _warped(self, tuple(bands), block)
                values[:, *part.within(tile)] = warped[:, *part.within(block)]
        return values

    def read_counts(self, band: int, tile: Tile) -> NDArray[np.uint16]:
        """`Raster.read_counts` on the grid, where `picks_pixels`."""
        return self._pick(lambda window: self.raster.read_counts(band, window), tile)

    def cells(self, tile: Tile) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The source's row and column at each pixel's centre. They broadcast to the tile."""
        rows = np.arange(tile.row, tile.row + tile.height)[:, None] + 0.5
        cols = np.arange(tile.col, tile.col + tile.width)[None, :] + 0.5
        if self._is_parallel:
            found_rows = self.raster.grid.to_pixels(*self.grid.to_world(rows, 0))[0]
            found_cols = self.raster.grid.to_pixels(*self.grid.to_world(0, cols))[1]
        else:
            place = self._to_source(*self.grid.to_world(rows, cols))
            found = np.array(self.raster.grid.to_pixels(*place))
            found_rows, found_cols = np.where(np.isfinite(found), found, -1)
        return _whole(found_rows), _whole(found_cols)

    def warp(self, bands: Sequence[int], block: Tile) -> NDArray[np.float32]:
        target = self.grid.crop(block)
        window = self._source_window(target)
        if window is None:
            return np.full((len(bands), *block.shape), np.nan, np.float32)
        stored, source = self._stored(bands, window), self.raster.grid.crop(window)
        # Left to guess the scale, GDAL widens its bilinear kernel, which then bends even a plane.
        scales = {"XSCALE": 1, "YSCALE": 1} if self.fineness < FINER_SURFACE else {}
        values = _reproject(stored, source, target, self.resampling, **scales)
        if not (gaps := np.isnan(stored)).any():
            return values
        if self._way == "smooth" and self.fineness < 1 / FINER:
            continued = _reproject(_continued(stored), source, target, self.resampling, **scales)
            np.copyto(values, continued, where=~np.isnan(values))
        elif self.resampling in (Resampling.average, Resampling.mode):
            cover = _reproject((~gaps).astype(np.float32), source, target, Resampling.average)
            values[cover < LEAST_COVER - PIXEL_TOLERANCE] = np.nan
        return values

    def _stored(self, bands: Sequence[int], window: Tile) -> NDArray[np.float32]:
        values = self.raster.read(bands, window, self._nodata, is_flag=self._way == "flags")
        if self._way == "smooth" and self.raster.filling:
            self.raster.filling.require_no_cliff(values[0])
        return values

    def _method(self, name: str) -> Resampling:
        if name == "flags":
            return Resampling.nearest
        if name not in ("auto", "classes", "smooth"):
            return Resampling[name]
        if name == "smooth" and self.fineness < FINER_SURFACE:
            return Resampling.bilinear
        if self.fineness < FINER:
            return Resampling.nearest
        return (
            Resampling.mode if name == "classes" or self.raster.has_classes else Resampling.average
        )

    def _pick(self, read: Callable[[Tile], NDArray], tile: Tile) -> NDArray:
        if place := self._place:
            return read(Tile(tile.row + place.row, tile.col + place.col, *tile.shape))
        rows, cols = (index.ravel() for index in self.cells(tile))
        window = Tile.around(rows, cols)
        return read(window).take(cols - window.col, axis=-1).take(rows - window.row, axis=-2)

    def _to_source(self, x: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        if self._same_crs:
            return x, y
        x, y = transformer(self.grid.crs, self._here.crs).transform(x, y)
        return x + turns_towards(self._here.centre[0], x, self._here.crs), y

    def _source_window(self, target: Grid) -> Tile | None:
        x, y = self._to_source(*np.array(target.outline.exterior.xy))
        known = np.isfinite(x) & np.isfinite(y)
        if not known.any():
            return None
        source = self.raster.grid
        margin = 2 * math.ceil(self.fineness) + 1
        reach = margin if self.resampling == Resampling.bilinear else 3
        window = source.covering(x[known], y[known]).padded(reach)
        # The rim of nodata stops the warper from stretching the raster's edge outwards.
        return window if source.columns_around else window.overlap(source.whole.padded(margin))


# Neighbouring plots, and the margins of neighbouring tiles, ask for the same blocks.
_warped = lru_cache(maxsize=32)(AlignedRaster.warp)


def _whole(positions: NDArray) -> NDArray[np.int64]:
    return np.floor(positions + PIXEL_TOLERANCE).astype(np.int64)


def _continued(surface: NDArray[np.float32]) -> NDArray[np.float32]:
    """A surface carried straight on into its gaps. GDAL alone levels the last half cell."""
    for axis, step in product((1, 2), (1, -1)):
        onward = 2 * np.roll(surface, step, axis) - np.roll(surface, 2 * step, axis)
        surface = np.where(np.isnan(surface), onward, surface)
    return surface


def _reproject(
    values: NDArray[np.float32], source: Grid, target: Grid, resampling: Resampling, **options: int
) -> NDArray[np.float32]:
    result = np.full((len(values), target.height, target.width), np.nan, np.float32)
    # GDAL follows degrees across the antimeridian, but not Web Mercator: each side is warped.
    half = turn(source.crs) / 2 if source.crs.is_projected else 0
    for side in dict.fromkeys(
        [source.near(-half / 2), source.near(half / 2)] if half else [source]
    ):
        reproject(
            values,
            result,
            src_transform=side.transform,
            src_crs=side.crs,
            src_nodata=np.nan,
            dst_transform=target.transform,
            dst_crs=target.crs,
            dst_nodata=np.nan,
            init_dest_nodata=False,
            resampling=resampling,
            UNIFIED_SRC_NODATA="NO",
            **options,
        )
    return result
