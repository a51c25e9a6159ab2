"""Regular points over the land that a study will map."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from geopandas import GeoSeries

from gee_forest.mapping.land import on_all
from gee_forest.study.inputs import Inputs
from gee_forest.validation.places import AREA_POINTS

# Scattered woods are looked for on ever finer lattices, up to this many points.
MOST_POINTS = 100_000


def area_points(inputs: Inputs, sampled: Mapping[str, Any]) -> GeoSeries | None:
    """About `AREA_POINTS` pixel centres, or None if the study has no land to map."""
    if not inputs.settings.makes_map:
        return None
    grid = inputs.grid
    pixels, count = grid.height * grid.width, AREA_POINTS
    while True:
        step = max(1, math.sqrt(pixels / count))
        axes = (np.arange(min(step, size) / 2, size, step) for size in (grid.height, grid.width))
        rows, cols = (axis.ravel().astype(np.int64) for axis in np.meshgrid(*axes))
        inside = on_all(inputs.lands, rows + 0.5, cols + 0.5)
        inside[inside] = _has_data(inputs, sampled, rows[inside], cols[inside])
        rows, cols = rows[inside], cols[inside]
        if len(rows) >= AREA_POINTS / 2 or count >= min(pixels, MOST_POINTS):
            break
        count = min(MOST_POINTS, count * AREA_POINTS // max(len(rows), 10))
    x, y = grid.to_world(rows + 0.5, cols + 0.5)
    return GeoSeries.from_xy(x, y, crs=grid.crs) if len(rows) else None


def _has_data(
    inputs: Inputs, sampled: Mapping[str, Any], rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """Rasters are often cut to the forest. One feature of each tells, and costs no download."""
    local = {one.source: one.name for one in reversed(inputs.features) if not one.is_remote}
    if not local or not len(rows):
        return np.ones(len(rows), bool)
    values = inputs.map_stack(list(local.values()), sampled).sample(rows, cols)
    return np.isfinite(values.sum(axis=0))
