"""Which pixels and plots lie in a region or a mask."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from gee_forest.errors import InputError, listing
from gee_forest.features.sources import RasterBand
from gee_forest.grid import Grid, Tile
from gee_forest.local.engine import LocalEngine
from gee_forest.local.raster import Raster

if TYPE_CHECKING:
    from geopandas import GeoSeries

# Outlines often run exactly through pixel centres. This shift, in pixels, settles each such tie
# before rounding can settle it differently in different tiles.
TIE_BREAK = np.array([3.1e-7, 1.7e-7])


class Land(Protocol):
    def covers(self, tile: Tile) -> NDArray[np.bool_]:
        """Whether the centre of each pixel of the tile is on this land."""

    def holds(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each position, in fractional pixels, is on this land."""


def in_pixels(shapes: "GeoSeries", grid: Grid) -> NDArray[np.object_]:
    """Geometries with the grid's columns as x and its rows as y."""
    return shapely.transform(
        shapes.to_crs(grid.crs).to_numpy(),
        lambda x, y: grid.to_pixels(x, y)[::-1],
        interleaved=False,
    )


class PolygonLand:
    def __init__(self, polygons: "GeoSeries", grid: Grid) -> None:
        parts = polygons.explode()
        # A long edge that is straight in one CRS is a curve in another.
        step = 0.01 if parts.crs.is_geographic else 1000
        self._polygons = in_pixels(parts.segmentize(step), grid)
        self._index = shapely.STRtree(self._polygons)

    def covers(self, tile: Tile) -> NDArray[np.bool_]:
        row, col, height, width = tile.padded(1)
        bounds = col, row, col + width, row + height
        near = self._polygons[self._index.query(shapely.box(*bounds))]
        pieces = shapely.clip_by_rect(near, *bounds)
        pieces = pieces[~shapely.is_empty(pieces)]
        if not len(pieces):
            return np.zeros(tile.shape, bool)
        corner = Affine.translation(*(TIE_BREAK + (tile.col, tile.row)))  # noqa: RUF005
        return rasterize(pieces, tile.shape, transform=corner, dtype="uint8").astype(bool)

    def holds(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        points = shapely.STRtree(shapely.points(cols, rows))
        inside = np.zeros(len(rows), bool)
        inside[points.query(self._polygons, predicate="intersects")[1]] = True
        return inside


class RasterLand:
    """The pixels that hold one of `values`. Without them, the raster must be a yes-or-no mask."""

    def __init__(self, path: Path, grid: Grid, values: Sequence[float] | None = None) -> None:
        if len(bands := Raster(path).band_names) > 1:
            raise InputError(f"The mask {path.name} has {len(bands)} bands; it must have one.")
        self._band = [RasterBand(path.name, 1, "nearest")]
        self._engine = LocalEngine(grid, path.parent)
        self._engine.prepare(self._band, [])
        self._name, self._values = path.name, values

    def covers(self, tile: Tile) -> NDArray[np.bool_]:
        return self._selects(self._engine.read(self._band, tile)[0])

    def holds(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        pixels = (np.floor(position).astype(np.int64) for position in (rows, cols))
        return self._selects(self._engine.sample(self._band, *pixels)[0])

    def _selects(self, codes: NDArray[np.float32]) -> NDArray[np.bool_]:
        if self._values is not None:
            return np.isin(codes, np.array(self._values, np.float32))
        others = codes[(codes != 0) & (codes != 1) & ~np.isnan(codes)]
        if others.size:
            found = listing(f"{code:g}" for code in np.unique(others))
            raise InputError(
                f"The mask {self._name} holds values other than 0 and 1 ({found}). "
                "List those to keep in [region], as in `mask_values = [10, 20]`."
            )
        return codes == 1
