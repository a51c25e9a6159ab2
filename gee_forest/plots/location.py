"""Whether the plots lie where the study's region or rasters are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import shapely

from gee_forest.errors import InputError
from gee_forest.grid import unwrapped
from gee_forest.plots.plots import Plots
from gee_forest.plots.shapes import crs_name

if TYPE_CHECKING:
    from geopandas import GeoSeries

# Where x and y have like ranges, a few plots fall inside by chance either way.
SWAP_RATIO = 3
SWAP_MIN_SHARE = 0.2

EXCHANGED = [0, 1, 1, 0, 0, 0]
MIRRORED = {
    "the sign of x (a longitude west of Greenwich is negative)": [-1, 0, 0, 1, 0, 0],
    "the sign of y (a latitude south of the equator is negative)": [1, 0, 0, -1, 0, 0],
    "the signs of x and y (west and south are negative)": [-1, 0, 0, -1, 0, 0],
}


def require_overlap(plots: Plots, area: GeoSeries, area_name: str) -> None:
    """Refuse plots whose x and y look swapped, or of which none lies in the area."""
    if plots.geometry is None:
        raise InputError(f"The plots need coordinates to be placed in {area_name}. Set x and y.")
    shapes = plots.geometry.dropna()
    inside = _count_inside(shapes, area)
    if inside * SWAP_RATIO < len(shapes):
        exchanged = _count_inside(shapes.affine_transform(EXCHANGED), area)
        if exchanged > SWAP_RATIO * inside and exchanged >= SWAP_MIN_SHARE * len(shapes):
            raise InputError(
                f"The plots' x and y look swapped: {inside} of {len(shapes)} plots fall in "
                f"{area_name}, but {exchanged} would with x and y exchanged. x is the longitude "
                "or easting, and y the latitude or northing: exchange them in [plots] or the file."
            )
    if not inside:
        raise InputError(
            f"No plot falls in {area_name}. In degrees, the plots span {_extent(shapes)}, and "
            f"{area_name} spans {_extent(area)}. Check {_likely_cause(shapes, area)}."
        )


def _count_inside(shapes: GeoSeries, area: GeoSeries) -> int:
    placed = shapes.to_crs(area.crs).to_numpy()
    placed = placed[np.isfinite(shapely.bounds(placed)).all(axis=1)]
    near = area.iloc[0].centroid.x
    placed, outlines = (unwrapped(one, area.crs, near) for one in (placed, area.to_numpy()))
    hits = shapely.STRtree(placed).query(outlines, predicate="intersects")
    return len(np.unique(hits[1]))


def _extent(shapes: GeoSeries) -> str:
    west, south, east, north = shapes.to_crs(4326).total_bounds
    return f"longitude {west:.4f} to {east:.4f} and latitude {south:.4f} to {north:.4f}"


def _likely_cause(shapes: GeoSeries, area: GeoSeries) -> str:
    for cause, matrix in MIRRORED.items():
        if _count_inside(shapes.affine_transform(matrix), area):
            return cause
    return f"that the plots' CRS is really {crs_name(shapes.crs)}, and that the files are right"
