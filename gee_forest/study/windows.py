"""From a [[windows]] entry to features: which cells a window counts, and how many."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import shapely

from gee_forest.errors import InputError
from gee_forest.features import derived
from gee_forest.features.expression import Constant, Operation
from gee_forest.features.feature import Feature
from gee_forest.features.sources import RasterBand
from gee_forest.local.alignment import FINER
from gee_forest.local.polygons import in_pixels
from gee_forest.study.settings.derived import MAX_WINDOW, WindowSettings

if TYPE_CHECKING:
    from gee_forest.study.inputs import Inputs


def window_features(of: Feature, settings: WindowSettings, inputs: Inputs) -> list[Feature]:
    finer_m = _finer_cell_m(of, inputs)
    cell_m = finer_m or inputs.grid.pixel_size_m
    if settings.window == "plot":
        across_m, is_round = _plot_width_m(inputs)
        size, label = 2 * round((across_m / cell_m - 1) / 2) + 1, "plot"
        if not 3 <= size <= MAX_WINDOW:
            raise InputError(
                f"A plot is {across_m:.3g} m across and {of.name} has cells of {cell_m:.3g} m, "
                f"but a window takes 3 to {MAX_WINDOW} cells. Give `window` as a number."
            )
    else:
        size, is_round, label = settings.window, False, None
    return derived.windows(
        of,
        size,
        settings.statistics,
        cell_m=cell_m,
        is_fine=bool(finer_m),
        is_round=is_round,
        label=label,
    )


def _finer_cell_m(of: Feature, inputs: Inputs) -> float | None:
    """The cell size of the feature's rasters, if they share a grid that is finer than the map's."""
    leaves = [node for node in of.expression.walk() if not isinstance(node, Constant | Operation)]
    sources = [inputs.local.aligned(n) for n in leaves if isinstance(n, RasterBand)]
    if len(sources) < len(leaves) or len({one.raster.grid for one in sources}) > 1:
        return None
    return inputs.grid.pixel_size_m / sources[0].fineness if sources[0].fineness >= FINER else None


def _plot_width_m(inputs: Inputs) -> tuple[float, bool]:
    """A plot's width, and whether it is round."""
    plots = inputs.settings.plots
    if plots.radius_m or plots.side_m:
        return plots.side_m or 2 * (plots.radius_m or 0), not plots.side_m
    geometry = inputs.plots.geometry
    shapes = np.array([]) if geometry is None else in_pixels(geometry.dropna(), inputs.grid)
    shapes = shapes[shapely.area(shapes) > 0]
    if not len(shapes):
        raise InputError('window = "plot" needs polygons, or `radius_m` or `side_m` in [plots].')
    area, length = shapely.area(shapes), shapely.length(shapes)
    # A circle's ratio is 1, and a square's 0.79.
    is_round = bool(np.median(4 * math.pi * area / length**2) > 0.9)
    width = math.sqrt(np.median(area) * (4 / math.pi if is_round else 1))
    return width * inputs.grid.pixel_size_m, is_round
