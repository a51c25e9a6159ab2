"""The one grid on which a study samples its plots and draws its map."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS, Geod, Transformer
from pyproj.crs import GeographicCRS

Bounds = tuple[float, float, float, float]

# Coordinates that should be equal differ by far less than this share of a pixel.
PIXEL_TOLERANCE = 1e-6
# Interpolating pixel areas over this distance is right to about one part in a million.
AREA_STEP_M = 5000
WGS_84, WGS_84_3D, EARTH_CENTRED = CRS(4326), CRS(4979), CRS(4978)
METRES = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}


class Tile(NamedTuple):
    """A rectangle of a grid's pixels. It may reach beyond the grid."""

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @classmethod
    def around(cls, rows: NDArray, cols: NDArray) -> "Tile":
        """The smallest tile that holds these pixels."""
        row, col = int(rows.min()), int(cols.min())
        return cls(row, col, int(rows.max()) - row + 1, int(cols.max()) - col + 1)

    def overlap(self, other: "Tile") -> "Tile | None":
        row, col = max(self.row, other.row), max(self.col, other.col)
        height = min(self.row + self.height, other.row + other.height) - row
        width = min(self.col + self.width, other.col + other.width) - col
        return Tile(row, col, height, width) if height > 0 and width > 0 else None

    def within(self, outer: "Tile") -> tuple[slice, slice]:
        """Where this tile lies in an array that holds `outer`."""
        row, col = self.row - outer.row, self.col - outer.col
        return slice(row, row + self.height), slice(col, col + self.width)

    def padded(self, pixels: int) -> "Tile":
        row, col, height, width = self
        return Tile(row - pixels, col - pixels, height + 2 * pixels, width + 2 * pixels)


@dataclass(frozen=True)
class Grid:
    """A CRS, a transform from (column, row) to it, and a shape."""

    crs: CRS
    transform: Affine
    height: int
    width: int

    @property
    def whole(self) -> Tile:
        return Tile(0, 0, self.height, self.width)

    @property
    def is_upright(self) -> bool:
        """Whether rows and columns run along the axes of the CRS."""
        return self.transform.b == self.transform.d == 0

    @property
    def outline(self) -> shapely.Polygon:
        """The edge of the grid, with enough vertices to keep its shape in another CRS."""
        box = shapely.segmentize(shapely.box(0, 0, 1, 1), 1 / 32)
        return shapely.transform(
            box, lambda u, v: self.to_world(v * self.height, u * self.width), interleaved=False
        )

    @property
    def bounds(self) -> Bounds:
        return self.outline.bounds

    @property
    def centre(self) -> tuple[float, float]:
        x, y = self.to_world(self.height / 2, self.width / 2)
        return float(x), float(y)

    @cached_property
    def columns_around(self) -> int | None:
        """After how many columns the grid repeats itself, if it goes right round the Earth."""
        columns = turn(self.crs) / abs(self.transform.a) if self.is_upright else 0
        return round(columns) if 0 < columns < self.width + 0.01 else None

    @property
    def reach(self) -> shapely.Polygon:
        """The outline, continued on both sides where the grid repeats itself."""
        more = self.columns_around or 0
        return self.crop(Tile(0, -more, self.height, self.width + 2 * more)).outline

    def near(self, x: float) -> "Grid":
        """The same places, numbered so that they lie within half a turn of the Earth from `x`."""
        t, middle = self.transform, self.centre[0]
        west = t.c + float(turns_towards(x, middle, self.crs))
        return Grid(self.crs, Affine(t.a, t.b, west, t.d, t.e, t.f), self.height, self.width)

    def from_crs(self, shape: shapely.Geometry, crs: CRS) -> shapely.Geometry:
        """An outline in the grid's CRS, and on its side of the antimeridian."""
        return unwrapped(to_crs(shape, crs, self.crs), self.crs, self.centre[0])

    def pixel_at(self, other: "Grid") -> "Grid":
        """The pixel in the middle of `other`. In a wide grid, its size depends on the place."""
        x, y = self.from_crs(shapely.Point(other.centre), other.crs).coords[0]
        return self.crop(self.covering([x], [y])) if math.isfinite(x + y) else self

    @cached_property
    def pixel_sides_m(self) -> tuple[float, float]:
        """The width and height of the central pixel on the ground."""
        x, y = self.to_world(
            self.height / 2 + np.array([0, 0, 1]), self.width / 2 + np.array([0, 1, 0])
        )
        lon, lat = transformer(self.crs, WGS_84).transform(x, y)
        across, down = Geod(ellps="WGS84").inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])[2]
        return float(across), float(down)

    @property
    def pixel_size_m(self) -> float:
        return math.sqrt(math.prod(self.pixel_sides_m))

    def pixel_areas_m2(self, tile: Tile) -> NDArray[np.float64]:
        """The area on the ground of each pixel of a tile."""
        step = max(1, AREA_STEP_M / max(self.pixel_sides_m))
        rows, cols = (
            np.linspace(0, size - 1, min(size, 1 + math.ceil(size / step))) for size in tile.shape
        )
        top, left = np.meshgrid(tile.row + rows, tile.col + cols, indexing="ij")
        falling = self.to_space(top + 1, left + 1) - self.to_space(top, left)
        rising = self.to_space(top, left + 1) - self.to_space(top + 1, left)
        areas = np.linalg.norm(np.cross(falling, rising), axis=-1) / 2
        return _interpolator(rows, tile.height) @ areas @ _interpolator(cols, tile.width).T

    def to_space(self, rows: ArrayLike, cols: ArrayLike) -> NDArray[np.float64]:
        """Positions in pixels as Earth-centred metres, along a last axis of three."""
        lon, lat = _to_own_degrees(self.crs).transform(*self.to_world(rows, cols))
        to_space = transformer(WGS_84_3D, EARTH_CENTRED)
        return np.stack(to_space.transform(lon, lat, np.zeros_like(lon)), axis=-1)

    def to_world(self, rows: ArrayLike, cols: ArrayLike) -> tuple[NDArray, NDArray]:
        """The x and y of positions in pixels. A pixel's centre is at its index plus 0.5."""
        t, rows, cols = self.transform, np.asarray(rows), np.asarray(cols)
        return t.c + t.a * cols + t.b * rows, t.f + t.d * cols + t.e * rows

    def to_pixels(self, x: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:
        """The fractional row and column of coordinates."""
        t = self.transform
        # Subtracting the origin first keeps a point on a pixel's edge exactly on it.
        dx, dy = np.asarray(x) - t.c, np.asarray(y) - t.f
        return (t.a * dy - t.d * dx) / t.determinant, (t.e * dx - t.b * dy) / t.determinant

    def covering(self, x: ArrayLike, y: ArrayLike) -> Tile:
        """The smallest tile that holds these points."""
        rows, cols = self.to_pixels(x, y)
        row, col = (math.floor(edges.min() + PIXEL_TOLERANCE) for edges in (rows, cols))
        bottom, right = (math.ceil(edges.max() - PIXEL_TOLERANCE) for edges in (rows, cols))
        return Tile(row, col, max(bottom - row, 1), max(right - col, 1))

    def under(self, other: "Grid") -> Tile | None:
        """The tile that holds another grid, unless that lies beyond what this CRS can show."""
        x, y = shapely.get_coordinates(self.from_crs(other.outline, other.crs)).T
        return self.covering(x, y) if np.isfinite(x + y).all() else None

    def crop(self, tile: Tile) -> "Grid":
        t, (x, y) = self.transform, self.to_world(tile.row, tile.col)
        return Grid(self.crs, Affine(t.a, t.b, float(x), t.d, t.e, float(y)), *tile.shape)

    def coarsened(self, across: float, down: float | None = None) -> "Grid":
        """The same land from the same corner, in pixels that are so many times as large."""
        t, down = self.transform, down or across
        transform = Affine(t.a * across, t.b * down, t.c, t.d * across, t.e * down, t.f)
        return Grid(
            self.crs, transform, math.ceil(self.height / down), math.ceil(self.width / across)
        )

    def place_in(self, other: "Grid") -> Tile | None:
        """This grid as a tile of `other`, if their pixels coincide."""
        if not self.crs.equals(other.crs, ignore_axis_order=True):
            return None
        corners = np.array([[0, self.height, 0], [0, 0, self.width]])
        shifts = np.array(other.to_pixels(*self.to_world(*corners))) - corners
        row, col = np.round(shifts[:, 0])
        if np.abs(shifts - [[row], [col]]).max() > 1e-3:
            return None
        return Tile(int(row), int(col), self.height, self.width)

    def to_json(self) -> dict[str, Any]:
        return {
            "crs": self.crs.to_string(),
            "transform": list(self.transform)[:6],
            "height": self.height,
            "width": self.width,
        }


def grouped(keys: NDArray) -> list[NDArray[np.intp]]:
    """The positions of each distinct key, in order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _interpolator(knots: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """The matrix that takes values at `knots` to values at 0, 1, ... `size` - 1."""
    return np.column_stack([np.interp(np.arange(size), knots, one) for one in np.eye(len(knots))])


def to_crs(shape: shapely.Geometry, source: CRS, target: CRS) -> shapely.Geometry:
    """An outline in another CRS, with vertices added so that its edges bend as they should."""
    if source.equals(target, ignore_axis_order=True):
        return shape
    dense = shapely.segmentize(shape, shape.length / 128) if shape.length else shape
    return shapely.transform(dense, transformer(source, target).transform, interleaved=False)


def map_unit_m(crs: CRS) -> float:
    """The length of a unit of x and y, or 1 for degrees."""
    return crs.axis_info[0].unit_conversion_factor if crs.is_projected else 1.0


def height_unit_m(crs: CRS) -> float | None:
    """The length of a unit of height, if the CRS has heights."""
    return next((a.unit_conversion_factor for a in crs.axis_info if a.direction == "up"), None)


def utm_zone(lon: float, lat: float) -> CRS:
    return CRS.from_epsg((32601 if lat >= 0 else 32701) + math.floor(lon / 6 + 30) % 60)


@lru_cache
def transformer(source: CRS, target: CRS) -> Transformer:
    """With x first. Finding one takes milliseconds, and threads may share it."""
    return Transformer.from_crs(source, target, always_xy=True)


@lru_cache
def _to_own_degrees(crs: CRS) -> Transformer:
    """A change of datum may jump between neighbouring pixels, so this keeps that of the CRS."""
    return transformer(crs, GeographicCRS(datum=crs.datum))


@lru_cache
def turn(crs: CRS) -> float:
    """How much x grows once round the Earth, in degrees or a CRS such as Web Mercator; else 0."""
    if crs.is_geographic:
        return round(2 * math.pi / crs.axis_info[0].unit_conversion_factor, 6)
    lon, lat = [10, 11, 10], [10, 10, 50]
    west, east, north = _to_own_degrees(crs).transform(lon, lat, direction="INVERSE")[0]
    return 360 * (east - west) if math.isfinite(west) and abs(north - west) < 1e-6 else 0


def turns_towards(goal: float, x: ArrayLike, crs: CRS) -> NDArray[np.float64]:
    """What to add to `x`, in whole turns, to bring it nearest to `goal`."""
    gap, period = np.nan_to_num(np.subtract(goal, x), posinf=0, neginf=0), turn(crs)
    return period * np.round(gap / period) if period else np.zeros_like(gap)


def unwrapped(shapes: Any, crs: CRS, near: float | None = None) -> Any:
    """Shapes whose edges take the short way across the antimeridian, each part `near` an x."""
    if not (period := turn(crs)):
        return shapes
    points, part = shapely.get_coordinates(shapely.get_parts(shapes), return_index=True)
    if not len(points):
        return shapes
    x, firsts = points[:, 0], np.flatnonzero(np.diff(part, prepend=-1))
    sizes = np.diff(firsts, append=len(x))
    steps = np.diff(np.nan_to_num(x, posinf=0, neginf=0), prepend=0) / period
    # An edge of exactly one turn, as in a box round the world, is meant to be that long.
    jumps = np.where((np.abs(steps) > 0.9) & (np.abs(np.abs(steps) - 1) > 1e-9), np.sign(steps), 0)
    jumps[firsts] = 0
    # A ring round a pole crosses once, and would not close.
    jumps[np.add.reduceat(jumps, firsts).repeat(sizes) != 0] = 0
    x -= period * np.cumsum(jumps)
    if near is not None:
        middles = (np.minimum.reduceat(x, firsts) + np.maximum.reduceat(x, firsts)) / 2
        x += turns_towards(near, middles, crs).repeat(sizes)
    return shapely.transform(shapes, lambda _: points)
