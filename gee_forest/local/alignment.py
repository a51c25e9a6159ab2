"""A raster as seen on the study's grid."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pyproj import Transformer
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning
from rasterio.warp import reproject

from gee_forest.grid import Grid, Tile
from gee_forest.local.raster import Raster
from gee_forest.tiles import blocks

# rasterio hides this false alarm itself, but in a way that fails under threads.
warnings.filterwarnings("ignore", "", NotGeoreferencedWarning, r"rasterio\.(warp|features)")

LARGEST_BLOCK = 256
# A source with this many pixels across one of the grid's is averaged, not picked from.
FINER = 1.25


class AlignedRaster:
    """Reads tiles of `grid` from a raster on any grid.

    GDAL's warper gives slightly different values for different windows. So it is only ever asked
    for fixed blocks, and a pixel is the same at a plot and in a map tile of any size.
    """

    def __init__(self, raster: Raster, grid: Grid, resampling: str, nodata: float | None) -> None:
        self.raster, self.grid, self.nodata = raster, grid, nodata
        self._place = grid.place_in(raster.grid)
        self.block_size = LARGEST_BLOCK
        self.fineness = 1.0
        if self._place is None:
            self._to_source = Transformer.from_crs(grid.crs, raster.grid.crs, always_xy=True)
            self.fineness = grid.pixel_size_m / raster.grid.pixel_size_m
            # Smaller blocks keep what is read from a fine source near 1,000 pixels a side.
            self.block_size = min(LARGEST_BLOCK, 2 ** max(0, int(math.log2(1024 / self.fineness))))
        if resampling == "auto":
            pooled = "mode" if raster.has_classes else "average"
            resampling = pooled if self.fineness >= FINER else "nearest"
        self.resampling = Resampling[resampling]

    def read(self, bands: Sequence[int], tile: Tile) -> NDArray[np.float32]:
        if place := self._place:
            shifted = Tile(tile.row + place.row, tile.col + place.col, *tile.shape)
            return self.raster.read(bands, shifted, self.nodata)
        values = np.empty((len(bands), *tile.shape), np.float32)
        for block in blocks(tile, self.block_size):
            if part := block.overlap(tile):
                values[:, *part.within(tile)] = self._warp(bands, block)[:, *part.within(block)]
        return values

    def _warp(self, bands: Sequence[int], block: Tile) -> NDArray[np.float32]:
        target = self.grid.crop(block)
        values = np.full((len(bands), *block.shape), np.nan, np.float32)
        window = self._source_window(target)
        if window is None:
            return values
        source = self.raster.grid.crop(window)
        reproject(
            self.raster.read(bands, window, self.nodata),
            values,
            src_transform=source.transform,
            src_crs=source.crs,
            src_nodata=np.nan,
            dst_transform=target.transform,
            dst_crs=target.crs,
            dst_nodata=np.nan,
            resampling=self.resampling,
            UNIFIED_SRC_NODATA="NO",
        )
        return values

    def _source_window(self, target: Grid) -> Tile | None:
        x, y = np.array(self._to_source.transform(*target.outline.exterior.xy))
        known = np.isfinite(x) & np.isfinite(y)
        if not known.any():
            return None
        x, y, source = x[known], y[known], self.raster.grid
        margin = 2 * math.ceil(self.fineness) + 1
        window = source.covering((x.min(), y.min(), x.max(), y.max())).padded(margin)
        # The rim of nodata stops the warper from stretching the raster's edge outwards.
        return window.overlap(source.whole.padded(margin))
