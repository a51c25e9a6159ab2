"""Local rasters as pictures that a web map can lay over its tiles, with no tile server."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import matplotlib as mpl
import numpy as np
import rasterio
from affine import Affine
from ipyleaflet import ImageOverlay
from matplotlib.colors import Normalize
from matplotlib.image import imsave
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from rasterio.warp import reproject

from gee_forest.errors import InputError
from gee_forest.features.expression import Expression
from gee_forest.grid import Grid, to_crs
from gee_forest.local.engine import LocalEngine
from gee_forest.mapping.legend import Legend
from gee_forest.plots.plots import Plots
from gee_forest.study.inputs import Inputs
from gee_forest.tiles import split

SIDE = 1024
# A picture's pixel may stand for very many of a raster's, so few are read at a time.
TILE = 128
COLOURS = mpl.colormaps["viridis"]
MARGIN_M = 100
EARTH_RADIUS_M = 6_378_137

Picture = NDArray[np.uint8]


class Canvas:
    """Web Mercator pixels over a grid. A web map stretches a picture evenly in that projection."""

    def __init__(self, grid: Grid) -> None:
        middle = grid.to_world(grid.height / 2, grid.width / 2)
        # Centred on the grid, so that one across the 180th meridian stays in one piece.
        self.longitude = Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(*middle)[0]
        crs = CRS(f"+proj=webmerc +datum=WGS84 +lon_0={self.longitude}")
        west, south, east, north = to_crs(grid.outline, grid.crs, crs).bounds
        size = max(east - west, north - south) / SIDE
        shape = math.ceil((north - south) / size), math.ceil((east - west) / size)
        self.grid = Grid(crs, Affine(size, 0, west, 0, -size, north), *shape)

    @classmethod
    def around(cls, plots: Plots) -> Self:
        if plots.geometry is None:
            raise InputError("There is nothing to show: give the plots coordinates and a `crs`.")
        crs = plots.geometry.estimate_utm_crs()
        west, south, east, north = plots.geometry.to_crs(crs).buffer(MARGIN_M).total_bounds
        return cls(Grid(crs, Affine(east - west, 0, west, 0, south - north, north), 1, 1))

    @property
    def corners(self) -> list[tuple[float, float]]:
        """The latitude and longitude of the south-west and the north-east corner."""
        west, south, east, north = self.grid.bounds
        return [self._degrees(west, south), self._degrees(east, north)]

    def zoom(self, screen_pixels: int) -> int:
        """The closest zoom level at which it fits a square of the screen."""
        share = SIDE * self.grid.transform.a / (math.tau * EARTH_RADIUS_M)
        return min(math.floor(math.log2(screen_pixels / 256 / share)), 18)

    def composite(self, inputs: Inputs, bands: Sequence[Expression]) -> Picture:
        """Red, green and blue, or one band in grey."""
        grid = inputs.grid if max(inputs.grid.whole.shape) <= SIDE else self.grid
        engine = LocalEngine(grid, inputs.files)
        own = np.empty((len(bands), *grid.whole.shape), np.float32)
        for tile in split(grid.whole, TILE):
            own[:, *tile.within(grid.whole)] = engine.read(bands, tile)
        values = self._warped(own, grid.transform, grid.crs)
        known = np.isfinite(values).all(axis=0)
        picture = np.zeros((*known.shape, 4), np.uint8)
        if known.any():
            low, high = np.percentile(values[:, known], [1, 99])
            picture[known, :3] = 255 * Normalize(low, high, clip=True)(values[:, known]).T
            picture[known, 3] = 255
        return picture

    def read(self, path: Path) -> NDArray[np.float64]:
        """A map's band, from its overviews if it is large. NaN is nodata."""
        with rasterio.open(path) as dataset:
            shrink = max(1, max(dataset.shape) / SIDE)
            height, width = (math.ceil(n / shrink) for n in dataset.shape)
            stored = dataset.read(1, out_shape=(height, width), masked=True)
            t, across, down = dataset.transform, dataset.width / width, dataset.height / height
            shrunk = Affine(t.a * across, t.b * down, t.c, t.d * across, t.e * down, t.f)
            return self._warped(stored.astype(float).filled(np.nan), shrunk, dataset.crs)

    def overlay(self, name: str, picture: Picture) -> ImageOverlay:
        imsave(content := io.BytesIO(), picture, format="png")
        url = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
        return ImageOverlay(name=name, url=url, bounds=self.corners)

    def _warped(self, values: NDArray, transform: Affine, crs: CRS) -> NDArray[np.float64]:
        warped = np.full((*values.shape[:-2], *self.grid.whole.shape), np.nan)
        source = {"src_transform": transform, "src_crs": crs}
        target = {"dst_transform": self.grid.transform, "dst_crs": self.grid.crs}
        reproject(values, warped, dst_nodata=np.nan, **source, **target)
        return warped

    def _degrees(self, x: float, y: float) -> tuple[float, float]:
        latitude = math.atan(math.sinh(y / EARTH_RADIUS_M))
        return math.degrees(latitude), self.longitude + math.degrees(x / EARTH_RADIUS_M)


def amount_picture(values: NDArray[np.float64], low: float, high: float) -> Picture:
    return COLOURS(Normalize(low, high)(np.ma.masked_invalid(values)), bytes=True)


def class_picture(values: NDArray[np.float64], legend: Legend) -> Picture:
    picture = np.zeros((*values.shape, 4), np.uint8)
    for value, colour in legend.palette.items():
        picture[values == value] = (*colour, 255)
    return picture
