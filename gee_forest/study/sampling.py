"""The sources' features at the plots, and the plots that they rule out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from gee_forest.errors import InputError
from gee_forest.features.feature import Feature
from gee_forest.local.polygons import in_pixels
from gee_forest.mapping.footprints import Footprints
from gee_forest.mapping.land import on_all
from gee_forest.plots import status as statuses
from gee_forest.plots.location import require_overlap
from gee_forest.study.inputs import Inputs
from gee_forest.study.years import plot_shifts

logger = logging.getLogger(__name__)

# Wider than any real surface. Beyond it lie whole numbers, and an offset taken off twice.
REFLECTANCE_RANGE = (-0.03, 1.2)
# Sentinel-2's offset, which no band of a vegetated plot is this bright without.
OFFSET = 0.1


@dataclass
class Sampled:
    # A row per plot; a category is its code.
    values: pd.DataFrame
    status: pd.Series
    # How many scenes each composite had, and how many plots each feature's gaps cost.
    scenes: dict[str, int] = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)

    def flag(self, where: np.ndarray, reason: str) -> None:
        """A plot keeps the first reason found against it."""
        self.status[where & (self.status == statuses.OK)] = reason


def sample_sources(inputs: Inputs, places: GeoSeries) -> Sampled:
    names = [feature.name for feature in inputs.features]
    empty = pd.DataFrame(np.nan, index=places.index, columns=names, dtype=np.float32)
    sampled = Sampled(empty, inputs.plots.status.copy())
    shapes = _place(inputs, places, sampled)
    shifts = plot_shifts(inputs.settings, inputs.plots)
    sampled.flag(np.isnan(shifts), statuses.NO_DATE)
    for shift in np.unique(shifts[sampled.status == statuses.OK]).astype(int).tolist():
        members, counts = shifts == shift, inputs.scene_counts(shift)
        sampled.scenes |= counts
        if shift and 0 in counts.values():
            sampled.flag(members, statuses.NO_IMAGERY)
        else:
            centres = shapely.point_on_surface(shapes[members])
            for is_at_centre, under in ((False, shapes[members]), (True, centres)):
                if features := [one for one in inputs.features if one.is_at_centre == is_at_centre]:
                    values = _values(inputs, features, Footprints.of(under, inputs.grid), shift)
                    sampled.values.loc[members, [one.name for one in features]] = values
    gaps = sampled.values[sampled.status == statuses.OK].isna().sum()
    gaps = gaps[gaps > 0].sort_values(ascending=False, kind="stable")
    sampled.gaps = {str(name): int(count) for name, count in gaps.items()}
    sampled.flag(sampled.values.isna().any(axis=1).to_numpy(), statuses.MASKED_PIXEL)
    return sampled


def _place(inputs: Inputs, places: GeoSeries, sampled: Sampled) -> np.ndarray:
    """The plots' shapes in pixels, with None for those outside the region."""
    grid, region = inputs.grid, inputs.region
    if region is not None:
        require_overlap(inputs.plots, region, "the region")
    else:
        require_overlap(inputs.plots, GeoSeries([grid.outline], crs=grid.crs), "the imagery")
    shapes = in_pixels(places, grid)
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    centres = shapely.point_on_surface(shapes)
    rows, cols = shapely.get_y(centres), shapely.get_x(centres)
    on_grid = (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
    inside = on_all(inputs.region_lands, rows, cols) & (on_grid | (region is not None))
    asked, masked = inside & on_grid, np.zeros(len(shapes), bool)
    masked[asked] = ~on_all(inputs.mask_lands, rows[asked], cols[asked])
    sampled.flag(places.isna().to_numpy(), statuses.NO_COORDINATES)
    sampled.flag(~inside, statuses.OUTSIDE_REGION)
    sampled.flag(masked, statuses.MASKED_OUT)
    shapes[~inside] = None
    return shapes


def _values(
    inputs: Inputs, features: list[Feature], footprints: Footprints, years_later: int
) -> np.ndarray:
    used = dict.fromkeys(band for feature in features for band in feature.reflectances)
    bands = [band for band in used if not band.is_remote]
    pixels = inputs.stack([*features, *bands], years_later).sample(footprints.rows, footprints.cols)
    _require_reflectance(bands, pixels[len(features) :])
    columns = []
    for feature, values in zip(features, pixels, strict=False):
        _require_named_codes(feature, values)
        columns.append((footprints.mean if feature.categories is None else footprints.mode)(values))
    return np.column_stack(columns)


def _require_named_codes(feature: Feature, values: np.ndarray) -> None:
    if feature.categories:
        strays = np.setdiff1d(values[~np.isnan(values)], list(feature.categories.values()))
        if strays.size:
            raise InputError(
                f"{feature.name} has the code {strays[0]:g} at a plot. Add it to `classes`."
            )


def _require_reflectance(bands: Sequence[Feature], pixels: np.ndarray) -> None:
    low, high = REFLECTANCE_RANGE
    known = pixels[~np.isnan(pixels)]
    if len(bands) > 1 and known.size and OFFSET < known.min() < 2 * OFFSET:
        logger.warning(
            "No band of %s is darker than 0.1 at any plot. If it still holds Sentinel-2's offset "
            "of 1000, its indices are wrong: set `offset = -0.1`.",
            bands[0].source,
        )
    for band, values in zip(bands, pixels, strict=True):
        known = values[~np.isnan(values)]
        if known.size and not low <= (typical := np.median(known)) <= high:
            raise InputError(
                f"Indices need reflectance from 0 to 1, but {band.name} of {band.source} is about "
                f"{typical:g} at the plots. Set `scale` and `offset` for it: 0.0001 and 0 for "
                "reflectance x 10,000; 0.0001 and -0.1 for Sentinel-2 that still has 1000 "
                "added; 0.0000275 and -0.2 for Landsat Collection 2."
            )
