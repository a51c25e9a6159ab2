"""Checks and repairs that plots, regions and masks have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import shapely

from gee_forest.errors import InputError

if TYPE_CHECKING:
    from geopandas import GeoSeries
    from pyproj import CRS

# Global rasters turned into polygons overshoot the antimeridian by a rounding error.
MAX_LONGITUDE, MAX_LATITUDE = 180.001, 90.001


def parse_crs(crs: str | int) -> CRS:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    advice = 'Give a code such as "EPSG:32650", or "EPSG:4326" for longitude and latitude.'
    try:
        parsed = CRS.from_user_input(crs)
    except CRSError as error:
        raise InputError(f"crs = {crs!r} is not a known CRS. {advice}") from error
    if not is_on_earth(parsed):
        raise InputError(f"crs = {crs!r} gives no position on a map. {advice}")
    return parsed


def is_on_earth(crs: CRS) -> bool:
    """False for local grids, and for the placeholders of a GeoPackage without a CRS."""
    return (crs.is_projected or crs.is_geographic) and not crs.name.lower().startswith("undefined")


def crs_name(crs: CRS) -> str:
    authority = crs.to_authority()
    return ":".join(authority) if authority else crs.name


def beyond_degrees(geometry: GeoSeries) -> np.ndarray:
    """Which shapes have coordinates that cannot be longitude and latitude."""
    limits = [MAX_LONGITUDE, MAX_LATITUDE] * 2
    return (np.abs(shapely.bounds(geometry.to_numpy())) > limits).any(axis=1)


def require_possible(geometry: GeoSeries, place: Callable[[int], str]) -> None:
    """Refuse coordinates that their CRS, if they have one, cannot have."""
    present = (~geometry.is_empty & ~geometry.isna()).to_numpy()
    if geometry.crs is None or not present.any():
        return
    if geometry.crs.is_geographic:
        # Longitudes may also run from 0 to 360.
        wrong = (np.abs(geometry.bounds.to_numpy()) > [360, MAX_LATITUDE] * 2).any(axis=1)
        advice = _advice_on_degrees(geometry[wrong])
    elif not beyond_degrees(geometry).any():
        wrong = present
        advice = 'They look like longitude and latitude, whose CRS is usually "EPSG:4326".'
    else:
        wrong = present & ~np.isfinite(geometry.to_crs(4326).bounds.to_numpy()).all(axis=1)
        advice = "Check the CRS, the order of x and y, and any zone number in front of x."
    if wrong.any():
        row = int(wrong.argmax())
        x, y = shapely.get_coordinates(geometry.iloc[row])[0]
        raise InputError(
            f"{place(row)}: the coordinates x = {x:.10g}, y = {y:.10g} do not suit "
            f"{crs_name(geometry.crs)}. {advice}"
        )


def _advice_on_degrees(beyond: GeoSeries) -> str:
    x, y = np.abs(shapely.get_coordinates(beyond.to_numpy())).max(axis=0, initial=0)
    if x <= MAX_LATITUDE and y <= MAX_LONGITUDE:
        return "They look swapped: x is the longitude and y the latitude. Exchange them."
    return "They are not degrees. Correct them, or give the projected CRS that they are in."


def valid_polygons(geometry: GeoSeries) -> GeoSeries:
    """The repaired area of each shape, or None where it has none."""
    from gee_forest.grid import unwrapped  # loads pyproj, which a plain table does not need

    shapes = geometry.to_numpy().copy()
    if geometry.crs is not None and is_on_earth(geometry.crs):
        shapes = unwrapped(shapes, geometry.crs)
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    for row in np.flatnonzero(
        shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    ):
        parts = shapely.get_parts(shapes[row])
        shapes[row] = shapely.union_all(parts[shapely.area(parts) > 0])
    shapes[~(shapely.area(shapes) > 0)] = None
    return type(geometry)(shapes, index=geometry.index, crs=geometry.crs)
