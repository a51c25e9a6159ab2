"""Where each plot is: its layer's geometry, or a pair of columns and a CRS."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_forest.errors import InputError, listing
from gee_forest.plots.columns import is_lon_lat, usual_column
from gee_forest.plots.numbers import parse_numbers
from gee_forest.plots.shapes import beyond_degrees, crs_name, require_possible, valid_polygons
from gee_forest.plots.table import Table

if TYPE_CHECKING:
    from geopandas import GeoSeries
    from pyproj import CRS

_SIDES = {"东经": "E", "西经": "W", "北纬": "N", "南纬": "S", "−": "-"}
_PART = r"\d\d?(?:[.,]\d+)?"
_ANGLE = re.compile(
    r"(?P<before>[-NSEW]?) ?(?P<degrees>\d{1,3}(?:[.,]\d+(?![°º˚度: ]+\d))?)(?:[°º˚度: ]+"
    rf"(?:(?P<minutes>{_PART})(?:['′’´分: ]+(?:(?P<seconds>{_PART}) ?[\"″”˝秒'′’´]*)?)?)?)?"
    r" ?(?P<after>[NSEW]?)"
)
# A plot at 0, 0 this far from all others has no position, in metres or feet.
FAR_FROM_ORIGIN = 100_000


def coordinate_columns(
    table: Table, x: str | None = None, y: str | None = None, crs: CRS | None = None
) -> tuple[str, str] | None:
    """The columns that hold x and y: those named, or else those with the usual names."""
    if x is not None and y is not None:
        if table.find(x) == table.find(y):
            raise InputError(f"x and y both name the column '{x}'. Name one column for each.")
        return table.find(x), table.find(y)
    if x is not None or y is not None:
        raise InputError("Only one of x and y is set in [plots]. Set both.")
    if table.geometry is not None:
        return None
    pairs = [("lon", "lat"), ("x", "y")]
    for x_role, y_role in reversed(pairs) if crs and crs.is_projected else pairs:
        if (x := usual_column(table, x_role)) and (y := usual_column(table, y_role)):
            return x, y
    return None


def read_geometry(table: Table, columns: tuple[str, str] | None, crs: CRS | None) -> GeoSeries:
    """A point or polygon for each row, or None for a row without coordinates."""
    if columns:
        geometry = _from_columns(table, *columns, crs)
    elif table.geometry is not None:
        geometry = _points_and_polygons(_with_crs(table.geometry, crs, table), table)
    else:
        raise InputError(
            f"Cannot tell which columns of {table.path.name} hold the coordinates. Set x and y "
            f"in [plots] to two of: {listing(table.columns, 20)}."
        )
    # A GPS without a fix records 0, 0, which in degrees is open sea.
    reach = np.abs(shapely.bounds(geometry.to_numpy())).max(axis=1)
    if geometry.crs.is_geographic or (reach[reach > 0] > FAR_FROM_ORIGIN).all():
        geometry[reach == 0] = None
    if geometry.isna().all():
        raise InputError(f"No plot in {table.path.name} has coordinates. Fill them in.")
    require_possible(geometry, table.place)
    return geometry


def _from_columns(table: Table, x: str, y: str, crs: CRS | None) -> GeoSeries:
    if is_lon_lat(y, x):
        raise InputError(f'x and y are swapped in [plots]. Set x = "{y}" and y = "{x}".')
    if crs is None and not is_lon_lat(x, y):
        raise InputError(
            f"The columns '{x}' and '{y}' of {table.path.name} have no CRS. Set crs in [plots], "
            'as in crs = "EPSG:32650", or crs = "EPSG:4326" for longitude and latitude.'
        )
    from geopandas import GeoSeries

    xs, ys = _coordinates(table, x, "EW"), _coordinates(table, y, "NS")
    points = np.where(np.isnan(xs) | np.isnan(ys), np.array(None), shapely.points(xs, ys))
    return GeoSeries(points, crs=crs or "EPSG:4326")


def _coordinates(table: Table, name: str, hemispheres: str) -> NDArray[np.float64]:
    """A column of numbers, or of angles such as 117°15′30″E."""
    with suppress(InputError):
        return table.numbers(name)
    cells, fault = table.column(name).copy(), table.fault(name)
    for row, text in enumerate(table.texts(name)):
        for word, side in _SIDES.items():
            text = text.replace(word, side)
        if re.search(r"[^-\d.,]", text) and (angle := _ANGLE.fullmatch(text)):
            side = angle["before"] + angle["after"]
            if side not in ("", "-", *hemispheres):
                raise fault(row, f"should be {' or '.join(hemispheres)}. Are x and y swapped?")
            parts = angle.group("degrees", "minutes", "seconds")
            degrees, minutes, seconds = (float((part or "0").replace(",", ".")) for part in parts)
            if minutes >= 60 or seconds > 60:
                raise fault(row, "has 60 or more minutes or seconds. Correct it.")
            sign = -1 if side in ("-", "W", "S") else 1
            cells[row] = sign * (degrees + minutes / 60 + seconds / 3600)
    return parse_numbers(cells, table.notation, fault)


def _with_crs(geometry: GeoSeries, crs: CRS | None, table: Table) -> GeoSeries:
    own = geometry.crs
    if crs is None:
        if own is None:
            raise InputError(
                f'{table.path.name} has no CRS. Set crs in [plots], as in crs = "EPSG:32650"; '
                "a shapefile keeps its CRS in the .prj file beside it."
            )
        return geometry
    # GeoJSON that names no CRS claims degrees, even when its coordinates cannot be.
    if own is None or (own.is_geographic and beyond_degrees(geometry).any()):
        return geometry.set_crs(crs, allow_override=True)
    if not own.to_2d().equals(crs.to_2d(), ignore_axis_order=True) and (
        own.to_authority() is None or own.to_authority() != crs.to_authority()
    ):
        raise InputError(
            f"{table.path.name} is in {crs_name(own)}, but crs in [plots] says {crs_name(crs)}. "
            "Remove crs, or correct the file's CRS in a GIS."
        )
    return geometry


def _points_and_polygons(geometry: GeoSeries, table: Table) -> GeoSeries:
    shapes = geometry.to_numpy()
    present = np.isfinite(shapely.bounds(shapes)).all(axis=1)
    is_point = present & (shapely.get_num_coordinates(shapes) == 1)
    result = valid_polygons(geometry)
    result[is_point] = shapely.centroid(shapes[is_point])
    if (unusable := present & result.isna().to_numpy()).any():
        row = int(unusable.argmax())
        raise InputError(
            f"{table.place(row)} is a {shapes[row].geom_type} without area. "
            "Make each plot one point or a polygon."
        )
    return result
