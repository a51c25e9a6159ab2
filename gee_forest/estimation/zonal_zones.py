"""The land that gets estimates, and its units, cut into pixels a tile at a time."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gee_forest.errors import InputError
from gee_forest.estimation.survey import WHOLE, membership
from gee_forest.estimation.zonal_cover import cover
from gee_forest.grid import Grid, Tile
from gee_forest.local.polygons import PolygonLand, in_pixels
from gee_forest.mapping.land import Land, OtherLand, covered, on_all
from gee_forest.tiles import blocks

if TYPE_CHECKING:
    from geopandas import GeoSeries

Shapes = NDArray[np.object_]
Reader = Callable[[Tile], NDArray[np.floating]]

TILE_SIZE = 1024
MOST_PIXELS_BEYOND = 1_000_000_000
M2_PER_HA = 10_000
# Nearest first.
NEIGHBOURS = ((0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1))


class Outlines:
    """The single polygons of a layer in pixels, each with the number of its row."""

    def __init__(self, polygons: "GeoSeries", grid: Grid) -> None:
        # A long edge that is straight in one CRS is a curve in another.
        step = 0.01 if polygons.crs.is_geographic else 1000
        shapes = in_pixels(polygons.segmentize(step), grid)
        self.unplaced = shapely.is_geometry(shapes) & ~np.isfinite(shapely.length(shapes))
        shapes[self.unplaced] = None
        broken = ~shapely.is_valid(shapes)
        shapes[broken] = shapely.make_valid(shapes[broken], method="structure")
        self.parts, self.rows = _polygons_of(shapes)
        self.index = shapely.STRtree(self.parts)

    def within(self, land: shapely.Geometry) -> tuple[Shapes, NDArray[np.intp]]:
        """The pieces on `land`, and the row of each."""
        near = np.sort(self.index.query(land))
        pieces = self.parts[near]
        shapely.prepare(land)
        crosses = ~shapely.contains_properly(land, pieces)
        pieces[crosses] = shapely.intersection(pieces[crosses], land)
        pieces, source = _polygons_of(pieces)
        return pieces, self.rows[near[source]]

    def union_within(self, land: shapely.Geometry) -> shapely.Geometry:
        return shapely.union_all(self.within(land)[0])

    def meeting(self, points: Shapes) -> tuple[NDArray, NDArray]:
        """Pairs of a row and a point within it. One on a line between two goes to the first."""
        point, part = self.index.query(points)
        shapely.prepare(self.parts)
        x, y = shapely.get_x(points)[point], shapely.get_y(points)[point]
        meets = shapely.intersects_xy(self.parts[part], x, y)
        point, part = point[meets], part[meets]
        is_kept = shapely.contains_xy(self.parts[part], x[meets], y[meets])
        order = np.lexsort((self.rows[part], ~is_kept, point))
        is_kept[order[np.unique(point[order], return_index=True)[1]]] = True
        return self.rows[part[is_kept]], point[is_kept]


class Patch(NamedTuple):
    """What one tile holds of the zones."""

    whole: Shapes
    pieces: Shapes  # Of the units.
    zones: NDArray[np.intp]  # Of each piece.
    pixel_ha: NDArray[np.float64]  # Zero where a raster mask leaves the pixel out.
    values: NDArray[np.floating]


class Zones:
    """Zone 0 is the whole: the region or else all units together. Zone 1 is the first unit.

    Every zone is cut to the region and the masks: to polygons exactly, to rasters by the pixel.
    """

    def __init__(
        self,
        grid: Grid,
        units: "GeoSeries | None" = None,
        *,
        region: "GeoSeries | None" = None,
        masks: Sequence[Land] = (),
        tile_size: int = TILE_SIZE,
    ) -> None:
        self.grid, self.count = grid, 1 + (0 if units is None else len(units))
        self._tile_size, self._has_region = tile_size, region is not None
        self._units = None if units is None else Outlines(units, grid)
        extent = self._units if region is None else Outlines(region, grid)
        if extent is None:
            raise InputError("Zones need a region or units.")
        if extent.unplaced.any():
            raise InputError(
                f"Some of the area to estimate lies beyond what {grid.crs.name} can show. Check "
                "the CRS of the region and the units."
            )
        self._extent = extent
        self._drawn: list[Land] = [] if region is None else [PolygonLand(region, grid)]
        self._rasters: list[Land] = []
        self._cuts: list[tuple[Outlines, bool]] = []
        for mask in masks:
            inner = mask.land if isinstance(mask, OtherLand) else mask
            if isinstance(inner, PolygonLand):
                self._cuts.append((Outlines(inner.polygons, grid), inner is mask))
            (self._drawn if isinstance(inner, PolygonLand) else self._rasters).append(mask)

    @cached_property
    def tiles(self) -> list[Tile]:
        """Those that the whole touches, also beyond the grid, ready to be read."""
        found: set[Tile] = set()
        left, top, right, bottom = shapely.total_bounds(self._extent.parts)
        top, left = int(np.floor(top)), int(np.floor(left))
        reach = Tile(top, left, int(np.ceil(bottom)) - top, int(np.ceil(right)) - left)
        edges = shapely.bounds(self._extent.parts)
        boxed = min((edges[:, 2:] - edges[:, :2]).prod(axis=1).sum(), reach.height * reach.width)
        if boxed > 2 * self.grid.height * self.grid.width + MOST_PIXELS_BEYOND:
            raise InputError(
                f"The area to estimate spans {boxed:,.0f} pixels, nearly all beyond the rasters. "
                "Set [region] path to the part that they cover."
            )
        for corners in np.unique(edges // self._tile_size, axis=0).astype(int) * self._tile_size:
            col, row, last_col, last_row = corners.tolist()
            touched = Tile(row, col, last_row - row + 1, last_col - col + 1)
            found.update(blocks(touched, self._tile_size))
        near = [part for tile in sorted(found) if (part := tile.overlap(reach))]
        hits = self._extent.index.query([_box(tile) for tile in near], predicate="intersects")[0]
        tiles = [near[at] for at in np.unique(hits)]
        for mask in self._rasters:
            mask.prepare(tiles)
        return tiles

    def patch(self, tile: Tile, read: Reader) -> Patch:
        land = self._extent.union_within(_box(tile)) if self._has_region else _box(tile)
        for outlines, is_kept in self._cuts:
            cut = outlines.union_within(_box(tile))
            land = land.intersection(cut) if is_kept else land.difference(cut)
            land = shapely.multipolygons(_polygons_of(np.array([land]))[0])
        pieces, rows = np.empty(0, object), np.empty(0, np.intp)
        if self._units:
            pieces, rows = self._units.within(land)
        whole = np.array([land if self._has_region else shapely.union_all(pieces)])
        pixel_ha = self.grid.pixel_areas_m2(tile) / M2_PER_HA
        for mask in self._rasters:
            pixel_ha *= mask.covers(tile)
        values = read(tile)
        if self._drawn and 0 < land.area < tile.height * tile.width:
            self._fill_fringe(values, tile, land, read)
        return Patch(_polygons_of(whole)[0], pieces, rows + 1, pixel_ha, values)

    def holding(self, rows: NDArray, cols: NDArray, *, on_land: bool = False) -> csr_array:
        """The zones' membership of positions in pixels. `on_land` vouches for the masks."""
        points = shapely.points(cols, rows)
        points[~(np.isfinite(rows) & np.isfinite(cols))] = None
        inside = np.unique(self._extent.meeting(points)[1])
        if not on_land:
            inside = inside[on_all([*self._drawn, *self._rasters], rows[inside], cols[inside])]
        zones, found = np.full(len(inside), WHOLE), inside
        if self._units:
            unit, point = self._units.meeting(points[inside])
            zones, found = np.r_[zones, unit + 1], np.r_[inside, inside[point]]
        return membership(zones, found, (self.count, len(rows)))

    def _fill_fringe(
        self, values: NDArray, tile: Tile, land: shapely.Geometry, read: Reader
    ) -> None:
        """No map holds a pixel whose centre an outline leaves out, so it takes a neighbour's."""
        shares = cover(np.array([land]), tile, np.ones(tile.shape), values[:0], np.empty(0)).pixels
        rows, cols = np.nonzero((shares > 0) & ~covered(self._drawn, tile))
        values[:, rows, cols] = _nearest(values, rows, cols)
        # Reading beyond the tile decodes more blocks, so it is done only where nothing else helps.
        for side in (rows == 0, rows == tile.height - 1, cols == 0, cols == tile.width - 1):
            if (lacking := side & np.isnan(values[0, rows, cols])).any():
                down, across = tile.row + rows[lacking], tile.col + cols[lacking]
                strip = Tile.around(down, across).padded(1)
                found = _nearest(read(strip), down - strip.row, across - strip.col)
                values[:, rows[lacking], cols[lacking]] = found


def _nearest(values: NDArray, rows: NDArray, cols: NDArray) -> NDArray:
    found, (_, height, width) = values[:, rows, cols], values.shape
    for down, across in NEIGHBOURS:
        beside = values[:, (rows + down).clip(0, height - 1), (cols + across).clip(0, width - 1)]
        found = np.where(np.isnan(found), beside, found)
    return found


def centres_in_pixels(places: "GeoSeries", grid: Grid) -> tuple[NDArray, NDArray]:
    """Fractional rows and columns: NaN without a place, infinite if the grid cannot show it."""
    shapes = in_pixels(places, grid)
    is_far = ~np.isfinite(shapely.bounds(shapes)).all(axis=1)
    shapes[is_far] = None
    centres = shapely.point_on_surface(shapes)
    centres[is_far & places.notna().to_numpy()] = shapely.Point(np.inf, np.inf)
    return shapely.get_y(centres), shapely.get_x(centres)


def _box(tile: Tile) -> shapely.Polygon:
    return shapely.box(tile.col, tile.row, tile.col + tile.width, tile.row + tile.height)


def _polygons_of(shapes: Shapes) -> tuple[Shapes, NDArray[np.intp]]:
    """Single polygons, without the lines and points that cutting leaves, and where each is from."""
    parts, outer = shapely.get_parts(shapes, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    has_area = shapely.area(parts) > 0
    return parts[has_area], outer[inner][has_area]
