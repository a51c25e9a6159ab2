"""A polygon layer as seen on the study's grid."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from gee_forest.grid import Grid, Tile, to_crs, turn, unwrapped

if TYPE_CHECKING:
    from geopandas import GeoSeries

# Outlines often run exactly through pixel centres. This shift, in pixels, settles each such tie
# before rounding can settle it differently in different tiles.
TIE_BREAK = (3.1e-7, 1.7e-7)
NONE = -1
# Polygons are kept up to this share of a turn of the Earth beyond the grid.
IN_SIGHT = 15 / 360


def in_crs(shapes: "GeoSeries", grid: Grid) -> NDArray[np.object_]:
    """Geometries in the grid's CRS, and on its side of the antimeridian."""
    return unwrapped(shapes.to_crs(grid.crs).to_numpy(), grid.crs, grid.centre[0])


def in_pixels(shapes: "GeoSeries", grid: Grid) -> NDArray[np.object_]:
    """Geometries with the grid's columns as x and its rows as y."""
    return shapely.transform(
        in_crs(shapes, grid), lambda x, y: grid.to_pixels(x, y)[::-1], interleaved=False
    )


def in_sight(polygons: "GeoSeries", grid: Grid) -> "GeoSeries":
    """A layer without the far side of the Earth, which a map projection cannot show."""
    if not (period := turn(polygons.crs)):
        return polygons
    west, south, east, north = unwrapped(
        to_crs(grid.outline, grid.crs, polygons.crs), polygons.crs, 0
    ).bounds
    shifts, margin = period * np.array([-1, 0, 1]), period * IN_SIGHT
    sight = shapely.union_all(
        shapely.box(west - margin + shifts, south - margin, east + margin + shifts, north + margin)
    )
    shapely.prepare(sight)
    shapes = polygons.to_numpy().copy()
    crosses = ~shapely.covers(sight, shapes)
    shapes[crosses] = shapely.intersection(shapes[crosses], sight)
    return type(polygons)(shapes, polygons.index, polygons.crs)[shapely.area(shapes) > 0]


class Land(ABC):
    """A region or a mask."""

    def __init__(self) -> None:
        # A tile is asked for to count its pixels and again to map them. Packed, it is tiny.
        self._drawn: dict[Tile, bytes] = {}

    def prepare(self, tiles: Sequence[Tile]) -> None:  # noqa: B027
        """Fetch whatever `draw` will need for these tiles."""

    @abstractmethod
    def draw(self, tile: Tile) -> NDArray[np.bool_]:
        """Whether the centre of each pixel of the tile is on this land."""

    @abstractmethod
    def holds(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each position, in fractional pixels, is on this land."""

    def covers(self, tile: Tile) -> NDArray[np.bool_]:
        """What `draw` gives, remembered."""
        if tile not in self._drawn:
            self._drawn[tile] = zlib.compress(np.packbits(self.draw(tile)).data, 1)
        bits = np.frombuffer(zlib.decompress(self._drawn[tile]), np.uint8)
        return np.unpackbits(bits, count=tile.height * tile.width).view(bool).reshape(tile.shape)


class PolygonLand(Land):
    """Finds polygons by their whole-number index labels. Of several, the smallest part wins."""

    def __init__(self, polygons: "GeoSeries", grid: Grid) -> None:
        super().__init__()
        self.polygons = in_sight(polygons, grid)
        parts = self.polygons.explode(index_parts=False)
        # A long edge that is straight in one CRS is a curve in another.
        step = 0.01 if parts.crs.is_geographic else 1000
        shapes = in_pixels(parts.segmentize(step), grid)
        order = np.argsort(-shapely.area(shapes), kind="stable")
        self._parts, self._labels = shapes[order], parts.index.to_numpy()[order]
        self._index = shapely.STRtree(self._parts)

    def draw(self, tile: Tile) -> NDArray[np.bool_]:
        return self.at_centres(tile) != NONE

    def touch(self, tile: Tile) -> bool:
        box = shapely.box(tile.col, tile.row, tile.col + tile.width, tile.row + tile.height)
        return bool(self._index.query(box, predicate="intersects").size)

    def at_centres(self, tile: Tile) -> NDArray[np.int32]:
        """The polygon at each pixel's centre, or NONE."""
        row, col, height, width = tile.padded(1)
        bounds = col, row, col + width, row + height
        near = np.sort(self._index.query(shapely.box(*bounds)))
        pieces = shapely.clip_by_rect(self._parts[near], *bounds)
        kept = ~shapely.is_empty(pieces)
        if not kept.any():
            return np.full(tile.shape, NONE, np.int32)
        corner = Affine.translation(tile.col + TIE_BREAK[0], tile.row + TIE_BREAK[1])
        labelled = zip(pieces[kept], self._labels[near[kept]].tolist(), strict=True)
        return rasterize(labelled, tile.shape, NONE, transform=corner, dtype="int32")

    def holds(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        points = shapely.STRtree(shapely.points(cols, rows))
        inside = np.zeros(len(rows), bool)
        inside[points.query(self._parts, predicate="intersects")[1]] = True
        return inside
