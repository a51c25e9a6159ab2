"""The sample step: each plot's features and status, in samples.csv."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from gee_forest.errors import InputError, listing
from gee_forest.features.feature import Feature
from gee_forest.features.sources import Composite
from gee_forest.mapping.footprints import Footprints
from gee_forest.mapping.land import in_pixels
from gee_forest.plots import status as statuses
from gee_forest.plots.location import require_overlap
from gee_forest.plots.output import read_written_csv, write_csv
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.steps import SAMPLES

# Wider than any real surface, and far from reflectance stored as whole numbers.
REFLECTANCE_RANGE = (-0.1, 1.2)


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    plots = inputs.plots
    status, features = plots.status.copy(), _named_as_sources(plots.predictors, inputs)
    described = [_column_description(name, inputs) for name in features]
    facts: dict[str, Any] = {"predictors": list(features), "gaps": {}, "scenes": {}}
    if inputs.settings.has_sources and plots.geometry is not None:
        sampled = _sample_sources(inputs, plots.geometry, status)
        sampled = sampled.drop(columns=features.columns, errors="ignore")
        facts["gaps"] = _flag_gaps(sampled, status)
        facts["scenes"] = _scene_counts(inputs)
        features = pd.concat([features, sampled], axis=1)
        described += [one.describe() for one in inputs.features if one.name in sampled]
    counts = status.value_counts().to_dict()
    if statuses.OK not in counts:
        raise InputError(_why_no_plot(counts, facts["gaps"]))
    keys = [plots.ids] if plots.dates is None else [plots.ids, plots.dates]
    table = pd.concat([*keys, plots.target, features, status.rename("status")], axis=1)
    if twice := list(table.columns[table.columns.duplicated()]):
        raise InputError(
            f"{listing(twice)} would name two columns of {SAMPLES}. Rename the plot file's "
            "column, or give the source of that feature a `name`."
        )
    write_csv(table, folder / SAMPLES)
    return facts | {
        "notes": list(plots.notes),
        "statuses": counts,
        "keys": [str(key.name) for key in keys],
        "target": str(plots.target.name),
        "features": described,
    }


def _named_as_sources(predictors: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """The plot file's predictors, spelled as the features that stand for them on the map."""
    names = {feature.name.casefold(): feature.name for feature in inputs.features}
    lacking = [name for name in predictors if name.casefold() not in names]
    if lacking and inputs.settings.makes_map:
        raise InputError(
            f"The predictors {listing(lacking)} cannot be mapped: no imagery or raster gives a "
            "feature of that name. Add their source, or take them out of `predictors`. "
            f"The sources give: {listing(names.values(), 20)}."
        )
    return predictors.rename(columns=lambda name: names.get(name.casefold(), name))


def _column_description(name: str, inputs: Inputs) -> dict[str, str]:
    return {"name": name, "source": inputs.settings.plots.path.name, "formula": "column"}


def _sample_sources(inputs: Inputs, places: GeoSeries, status: pd.Series) -> pd.DataFrame:
    """Every source's features at the plots. Updates `status` of plots off the region or mask."""
    plots, grid = inputs.plots, inputs.grid
    if inputs.region is not None:
        require_overlap(plots, inputs.region, "the region")
    else:
        require_overlap(plots, GeoSeries([grid.outline], crs=grid.crs), "the rasters")
    shapes = in_pixels(places, grid)
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    centres = shapely.point_on_surface(shapes)
    rows, cols = shapely.get_y(centres), shapely.get_x(centres)
    on_grid = (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
    inside = inputs.region_land.holds(rows, cols) if inputs.region_land else on_grid
    _flag(status, places.isna().to_numpy(), statuses.NO_COORDINATES)
    _flag(status, ~inside, statuses.OUTSIDE_REGION)
    if inputs.mask_land:
        masked = np.zeros(len(status), bool)
        masked[on_grid] = ~inputs.mask_land.holds(rows[on_grid], cols[on_grid])
        _flag(status, masked, statuses.MASKED_OUT)

    shapes[~inside] = None
    footprints = Footprints.of(shapes, grid)
    used = dict.fromkeys(band for feature in inputs.features for band in feature.reflectances)
    bands = [band for band in used if not band.is_remote]
    values = inputs.stack([*inputs.features, *bands]).sample(footprints.rows, footprints.cols)
    for band, band_values in zip(bands, values[len(inputs.features) :], strict=True):
        _require_reflectance(band, band_values)
    pairs = zip(inputs.features, values, strict=False)
    return pd.DataFrame({feature.name: footprints.mean(row) for feature, row in pairs})


def _flag(status: pd.Series, where: np.ndarray, reason: str) -> None:
    """A plot keeps the first reason found against it."""
    status[where & (status == statuses.OK)] = reason


def _flag_gaps(sampled: pd.DataFrame, status: pd.Series) -> dict[str, int]:
    """Set aside plots that lack a feature, and count how many each feature cost."""
    gaps = sampled[status == statuses.OK].isna().sum().sort_values(ascending=False, kind="stable")
    _flag(status, sampled.isna().any(axis=1).to_numpy(), statuses.MASKED_PIXEL)
    return {str(name): int(count) for name, count in gaps.items() if count}


def _require_reflectance(band: Feature, values: np.ndarray) -> None:
    known = values[~np.isnan(values)]
    low, high = REFLECTANCE_RANGE
    if known.size and not low <= (typical := np.median(known)) <= high:
        raise InputError(
            f"Indices need reflectance from 0 to 1, but {band.name} of {band.source} is about "
            f"{typical:g} at the plots. Set `scale` and `offset` in its [[rasters]]: 0.0001 and 0 "
            "for reflectance x 10,000; 0.0001 and -0.1 for Sentinel-2 files of baseline 04.00 or "
            "later; 0.0000275 and -0.2 for Landsat Collection 2."
        )


def _scene_counts(inputs: Inputs) -> dict[str, int]:
    scenes = {
        feature.source: node.scenes
        for feature in inputs.features
        for node in feature.expression.walk()
        if isinstance(node, Composite)
    }
    return {source: inputs.earth_engine.scene_count(one) for source, one in scenes.items()}


def _why_no_plot(counts: Mapping[str, int], gaps: Mapping[str, int]) -> str:
    message = f"No plot can be used: {', '.join(f'{n} {why}' for why, n in counts.items())}."
    if gaps:
        message += (
            f" There is cloud or nodata under them in {listing(gaps)}. Lengthen the period of "
            "the imagery, or check that the rasters cover the plots."
        )
    return message


def read_samples(outcome: Outcome) -> pd.DataFrame:
    factors = [one["name"] for one in outcome.facts["features"] if one.get("categories")]
    text_columns = [*outcome.facts["keys"], *factors, "status"]
    return read_written_csv(outcome.folder / SAMPLES, text_columns=text_columns)


def feature_table(samples: pd.DataFrame, sampled: Mapping[str, Any]) -> pd.DataFrame:
    """The features as numbers, with each category's code for its label."""
    columns = {}
    for feature in sampled["features"]:
        name, codes = feature["name"], feature.get("categories")
        columns[name] = samples[name].map(codes).astype(float) if codes else samples[name]
    return pd.DataFrame(columns)
