"""The sources' features at the plots, and the plots that they rule out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from gee_forest.errors import InputError
from gee_forest.features.feature import Feature
from gee_forest.features.neighbourhoods import FineWindow
from gee_forest.features.sources import AssetBand, Composite, PolygonField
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
# More pixels of one polygon add little, as they are alike. Many polygons share the larger number.
PIXELS_PER_POLYGON, PIXELS_IN_ALL = 32, 5000
# A polygon's label holds for the pixels that it covers to this share of its best covered one.
MOSTLY_INSIDE = 0.5
# A polygon of more joined pixels than this is a stand, for which no one of them can speak.
PLOT_SIZED = 2
PLACE = ["plot_row", "pixel_row", "pixel_col"]

Read = Callable[[Inputs, int, Sequence[Feature], Footprints], np.ndarray]


@dataclass
class Sampled:
    # A row per plot; a category is its code.
    values: pd.DataFrame
    status: pd.Series
    # How many scenes each composite had, and how many plots each feature's gaps cost.
    scenes: dict[str, int] = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)
    # For classes in polygons, the features of single pixels, indexed by `PLACE`.
    pixels: list[pd.DataFrame] = field(default_factory=list)

    def flag(self, where: np.ndarray, reason: str) -> None:
        """A plot keeps the first reason found against it."""
        self.status[where & (self.status == statuses.OK)] = reason


def sample_sources(inputs: Inputs, places: GeoSeries, read: Read | None = None) -> Sampled:
    """`read` replaces the reading of pixels, for a caller that wants to know which are read."""
    names = [feature.name for feature in inputs.features]
    empty = pd.DataFrame(np.nan, index=places.index, columns=names, dtype=np.float32)
    sampled = Sampled(empty, inputs.plots.status.copy())
    shapes = _place(inputs, places, sampled)
    shifts = plot_shifts(inputs.settings, inputs.plots)
    sampled.flag(np.isnan(shifts), statuses.NO_DATE)
    by_pixel = inputs.plots.has_classes and (shapely.get_dimensions(shapes) == 2).any()
    for shift in np.unique(shifts[sampled.status == statuses.OK]).astype(int).tolist():
        members, counts = shifts == shift, inputs.scene_counts(shift)
        sampled.scenes |= counts
        if shift and 0 in counts.values():
            sampled.flag(members, statuses.NO_IMAGERY)
        else:
            sample = _sample_pixels if by_pixel else _sample_means
            sample(inputs, sampled, shapes, members, partial(read or _read, inputs, shift))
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


def _sample_means(
    inputs: Inputs, sampled: Sampled, shapes: np.ndarray, members: np.ndarray, read: Callable
) -> None:
    centres = _middles(np.where(members, shapes, np.array(None)))
    is_pixel_sized = inputs.layout.joined > 1 and not (shapely.area(shapes) > PLOT_SIZED).any()
    on_plot = [one for one in inputs.features if _is_read_on_plot(one, is_pixel_sized)]
    others = [one for one in inputs.features if not _is_read_on_plot(one, is_pixel_sized)]
    for is_at_centre, under in ((False, shapes[members]), (True, centres[members])):
        if features := [one for one in others if one.is_at_centre == is_at_centre]:
            footprints = Footprints.of(under, inputs.grid)
            pixels = read(features, footprints)
            names = [one.name for one in features]
            sampled.values.loc[members, names] = _per_plot(features, footprints, pixels)
    if on_plot and (placed := shapely.is_geometry(centres)).any():
        cols, rows = shapely.get_coordinates(centres).T

        def sample(features: Sequence[Feature]) -> np.ndarray:
            expressions = [one.expression for one in inputs.stack(features).features]
            return inputs.local.sample_centred(expressions, rows, cols)

        sampled.values.loc[placed, [one.name for one in on_plot]] = _checked(on_plot, sample).T


def _middles(shapes: np.ndarray) -> np.ndarray:
    """The centroid where it is inside, as `point_on_surface` misses even a circle's by metres."""
    centroids = shapely.centroid(shapes)
    return np.where(shapely.covers(shapes, centroids), centroids, shapely.point_on_surface(shapes))


def _is_read_on_plot(feature: Feature, is_pixel_sized: bool) -> bool:
    """A plot lies up to half a pixel off its pixel, which finer rasters can make up for."""
    if not is_pixel_sized:
        return feature.is_at_centre and isinstance(feature.expression, FineWindow)
    nodes = feature.expression.walk()
    return not any(isinstance(node, AssetBand | Composite | PolygonField) for node in nodes)


def _sample_pixels(
    inputs: Inputs, sampled: Sampled, shapes: np.ndarray, members: np.ndarray, read: Callable
) -> None:
    """A map classifies pixels, and a polygon's mean is purer than any of them."""
    usable = (sampled.status == statuses.OK).to_numpy()
    under = Footprints.of(np.where(members & usable, shapes, np.array(None)), inputs.grid)
    under = under.subset(under.weights >= MOSTLY_INSIDE * under.best(under.weights))
    # A plot is on the land if its middle is, even where the middle of its only pixel is not.
    on_land = on_all(inputs.lands, *np.add([under.rows, under.cols], 0.5))
    under = under.subset(on_land == under.best(on_land))
    pixels = read(inputs.features, under)
    # A polygon without a clear pixel keeps its others, which tell what it lacks.
    is_clear = np.isfinite(pixels).all(axis=0)
    kept = is_clear == under.best(is_clear)
    under, pixels = under.subset(kept), pixels[:, kept]
    chosen = under.spread(np.clip(PIXELS_IN_ALL // usable.sum(), 1, PIXELS_PER_POLYGON), seed=0)
    under, pixels = under.subset(chosen), pixels[:, chosen]
    values = _per_plot(inputs.features, under, pixels)
    plots, first = np.unique(under.plots, return_index=True)
    is_single = np.array([one.is_bearing for one in inputs.features]) | np.isnan(pixels.T[first])
    values[plots] = np.where(is_single, pixels.T[first], values[plots])
    sampled.values.loc[members] = values[members]
    place = pd.MultiIndex.from_arrays([under.plots, under.rows, under.cols], names=PLACE)
    sampled.pixels.append(pd.DataFrame(pixels.T, place, sampled.values.columns))


def _read(
    inputs: Inputs, years_later: int, features: Sequence[Feature], footprints: Footprints
) -> np.ndarray:
    rows, cols = footprints.rows, footprints.cols
    return _checked(features, lambda some: inputs.stack(some, years_later).sample(rows, cols))


def _checked(features: Sequence[Feature], sample: Callable[..., np.ndarray]) -> np.ndarray:
    used = dict.fromkeys(band for feature in features for band in feature.reflectances)
    bands = [band for band in used if not band.is_remote]
    pixels = sample([*features, *bands])
    _require_reflectance(bands, pixels[len(features) :])
    for feature, values in zip(features, pixels, strict=False):
        _require_named_codes(feature, values)
    return pixels[: len(features)]


def _per_plot(features: Sequence[Feature], under: Footprints, pixels: np.ndarray) -> np.ndarray:
    pairs = zip(features, pixels, strict=True)
    return np.column_stack(
        [(under.mean if f.categories is None else under.mode)(v) for f, v in pairs]
    )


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
