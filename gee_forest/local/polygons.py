"""A polygon layer as seen on the study's grid."""

from typing import TYPE_CHECKING

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from gee_forest.grid import Grid, Tile

if TYPE_CHECKING:
    from geopandas import GeoSeries

# Outlines often run exactly through pixel centres. This shift, in pixels, settles each such tie
# before rounding can settle it differently in different tiles.
TIE_BREAK = (3.1e-7, 1.7e-7)
NONE = -1


def in_pixels(shapes: "GeoSeries", grid: Grid) -> NDArray[np.object_]:
    """Geometries with the grid's columns as x and its rows as y."""
    return shapely.transform(
        shapes.to_crs(grid.crs).to_numpy(),
        lambda x, y: grid.to_pixels(x, y)[::-1],
        interleaved=False,
    )


class Polygons:
    """Finds polygons by their whole-number index labels. Of several, the smallest part wins."""

    def __init__(self, polygons: "GeoSeries", grid: Grid) -> None:
        parts = polygons.explode(index_parts=False)
        # A long edge that is straight in one CRS is a curve in another.
        step = 0.01 if parts.crs.is_geographic else 1000
        shapes = in_pixels(parts.segmentize(step), grid)
        order = np.argsort(-shapely.area(shapes), kind="stable")
        self._parts, self._labels = shapes[order], parts.index.to_numpy()[order]
        self._index = shapely.STRtree(self._parts)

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

    def hold(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether any polygon holds each position, given in fractional pixels."""
        points = shapely.STRtree(shapely.points(cols, rows))
        inside = np.zeros(len(rows), bool)
        inside[points.query(self._parts, predicate="intersects")[1]] = True
        return inside
