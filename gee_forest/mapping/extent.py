"""Choosing the grid: its pixels, and how far it reaches."""

from collections.abc import Sequence

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from gee_forest.errors import InputError, listing
from gee_forest.grid import Grid, map_unit_m, to_crs, unwrapped
from gee_forest.local.raster import Raster

MAX_PIXELS = 20_000_000_000
LEAST_PIXEL_M, DEGREE_M = 0.001, 111_000
SOUTHERN_FALSE_NORTHING_M = 10_000_000


def finest(grids: Sequence[Grid]) -> Grid:
    """The grid with the smallest pixels. Of those within 1 % of it, the first."""
    least_m = min(grid.pixel_size_m for grid in grids)
    return next(grid for grid in grids if grid.pixel_size_m <= 1.01 * least_m)


def lattice(crs: CRS, resolution: float, edge: tuple[float, float] = (0, 0)) -> Grid:
    """A grid of one pixel, to be cropped to size, with a pixel corner at `edge`."""
    return Grid(crs, Affine(resolution, 0, edge[0], 0, -resolution, edge[1]), 1, 1)


def sensor_lattice(crs: CRS, resolution_m: float, edge_m: float) -> Grid:
    """A sensor's own pixels. Landsat's are laid out in northern zones, also in the south."""
    southern = (crs.utm_zone or "").endswith("S")
    northing = (edge_m + southern * SOUTHERN_FALSE_NORTHING_M) % resolution_m
    return lattice(crs, resolution_m, (edge_m, northing))


def adjusted(pixels: Grid, crs: CRS | None, resolution: float | None) -> Grid:
    """`pixels` with the user's CRS or resolution. The resolution is in the CRS's own unit."""
    t = pixels.transform
    if crs is None or crs.equals(pixels.crs, ignore_axis_order=True):
        result = lattice(pixels.crs, resolution, (t.c, t.f)) if resolution else pixels
    elif resolution:
        result = lattice(crs, resolution)
    else:
        raise InputError("[grid] crs needs a `resolution` too, in the unit of that CRS.")
    if resolution and result.crs.is_geographic and resolution >= 1:
        raise InputError(
            f"[grid] resolution = {resolution:g} would be in degrees, the unit of "
            f"{result.crs.name}. Set [grid] crs to a projected one, such as the UTM zone."
        )
    unit_m = DEGREE_M if result.crs.is_geographic else map_unit_m(result.crs)
    if resolution and not LEAST_PIXEL_M <= resolution * unit_m <= DEGREE_M:
        raise InputError(
            f"[grid] resolution = {resolution:g} gives pixels of {resolution * unit_m:.3g} m. "
            f"Choose from {LEAST_PIXEL_M} to {DEGREE_M:,} m, in the unit of {result.crs.name}."
        )
    return result


def common_extent(
    rasters: Sequence[Raster], crs: CRS, within: shapely.Geometry | None = None
) -> shapely.Geometry:
    """The land that every raster covers, in `crs` as `within` is."""
    # Starting from the smallest matters, since a global outline fits no local CRS.
    rasters = sorted(rasters, key=lambda r: r.grid.height * r.grid.width * r.grid.pixel_size_m**2)
    smallest = rasters[0].grid
    extent, extent_crs = (smallest.outline, smallest.crs) if within is None else (within, crs)
    for raster in rasters:
        grid = raster.grid
        moved = grid.from_crs(extent, extent_crs)
        if not np.isfinite(moved.bounds).all():
            moved = shapely.Polygon()
        if not grid.reach.covers(moved):
            extent, extent_crs = shapely.make_valid(moved).intersection(grid.reach), grid.crs
        if not extent.area:
            others = [other.path.name for other in rasters[: rasters.index(raster)]]
            others += [] if within is None else ["the region"]
            raise InputError(
                f"{raster.path.name} has no area in common with {listing(others)}. Check their "
                "CRSs. If the files are pieces of one raster, join them first with gdalbuildvrt."
            )
    return unwrapped(to_crs(extent, extent_crs, crs), crs)


def crop_to(pixels: Grid, extent: shapely.Geometry, *, is_mapped: bool = True) -> Grid:
    """The part of the endless lattice of `pixels` that holds `extent`."""
    if not np.isfinite(extent.bounds).all():
        raise InputError(f"The study's area lies beyond what {pixels.crs.name} can show.")
    pixels = pixels.near(extent.envelope.centroid.x)
    grid = pixels.crop(pixels.covering(*shapely.get_coordinates(extent).T))
    if is_mapped and grid.height * grid.width > MAX_PIXELS:
        raise InputError(
            f"The grid would have {grid.width:,} x {grid.height:,} pixels; the limit is "
            f"{MAX_PIXELS:,}. Check the region, or set a coarser [grid] resolution."
        )
    return grid
