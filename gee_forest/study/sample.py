"""The sample step: each plot's features and status, in samples.csv."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from gee_forest.errors import InputError, listing
from gee_forest.features.feature import Feature
from gee_forest.plots.attributes import MAX_CATEGORIES
from gee_forest.plots.output import read_written_csv, write_csv
from gee_forest.plots.status import OK
from gee_forest.study.export.samples import sample_in_batch
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.sample_notes import column_notes, source_notes
from gee_forest.study.sampling import PLACE, Sampled, sample_sources
from gee_forest.study.steps import POLYGON_PIXELS, SAMPLES
from gee_forest.study.years import plot_years


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    plots, notes = inputs.plots, list(inputs.plots.notes)
    sources = {feature.name: feature for feature in inputs.features}
    columns = _named_as_sources(plots.predictors, inputs)
    sampled = Sampled(pd.DataFrame(index=columns.index), plots.status)
    if sources and plots.geometry is not None:
        sample_in_batch(inputs)
        sampled = sample_sources(inputs, plots.geometry)
        notes += source_notes(inputs)
    counts = sampled.status.value_counts().to_dict()
    if OK not in counts:
        raise InputError(_why_no_plot(counts, sampled.gaps))

    values = {name: _labelled(one, sources[name]) for name, one in sampled.values.items()}
    notes += column_notes(inputs, columns, values)
    # What the map will see is what the model must learn from.
    own = columns.drop(columns=list(values), errors="ignore")
    features = pd.concat([own, pd.DataFrame(values, index=own.index)], axis=1)
    keys = [plots.ids] if plots.dates is None else [plots.ids, plots.dates]
    table = pd.concat([*keys, plots.target, features, sampled.status.rename("status")], axis=1)
    if twice := list(table.columns[table.columns.duplicated()]):
        raise InputError(
            f"{listing(twice)} would name two columns of {SAMPLES}. Rename the plot file's "
            "column, or give the source of that feature a `name`."
        )
    write_csv(table, folder / SAMPLES)
    if sampled.pixels:
        features = _write_pixels(sampled, own, sources, folder / POLYGON_PIXELS)
    years = plot_years(inputs.settings, plots)
    used_years = [] if years is None else years[(sampled.status == OK) & ~np.isnan(years)]
    return {
        "notes": notes,
        "statuses": counts,
        "gaps": sampled.gaps,
        "scenes": sampled.scenes,
        "years": sorted(set(map(int, used_years))),
        "keys": [str(key.name) for key in keys],
        "target": str(plots.target.name),
        "has_classes": plots.has_classes,
        "pixels": len(features) if sampled.pixels else None,
        "predictors": list(own),
        "features": [_describe(one, sources.get(name), inputs) for name, one in features.items()],
        "constants": inputs.calibration.constants,
    }


def read_samples(outcome: Outcome) -> pd.DataFrame:
    facts = outcome.facts
    labels = [facts["target"]] if facts["has_classes"] else []
    text_columns = [*facts["keys"], *labels, *_factors(facts), "status"]
    return read_written_csv(outcome.folder / SAMPLES, text_columns=text_columns)


def read_pixels(outcome: Outcome) -> pd.DataFrame | None:
    """The pixels that stand for polygons of classes, indexed by `PLACE`, counted from 0."""
    if not outcome.facts["pixels"]:
        return None
    pixels = read_written_csv(outcome.folder / POLYGON_PIXELS, text_columns=_factors(outcome.facts))
    return pixels.set_index(PLACE)


def _factors(sampled: Mapping[str, Any]) -> list[str]:
    return [one["name"] for one in sampled["features"] if one.get("categories")]


def _write_pixels(
    sampled: Sampled, own: pd.DataFrame, sources: Mapping[str, Feature], path: Path
) -> pd.DataFrame:
    """The usable plots' pixels. Each has its plot's values of the file's `own` predictors."""
    pixels = pd.concat(sampled.pixels).sort_index()
    pixels = pixels[(sampled.status == OK).to_numpy()[pixels.index.get_level_values(0)]]
    own = own.iloc[pixels.index.get_level_values(0)].set_axis(pixels.index)
    table = pd.concat(
        [own, *(_labelled(one, sources[name]) for name, one in pixels.items())], axis=1
    )
    if taken := [name for name in PLACE if name in table]:
        raise InputError(f"{path.name} needs the name {listing(taken)}. Rename that feature.")
    write_csv(table.reset_index(), path)
    return table


def feature_table(samples: pd.DataFrame, sampled: Mapping[str, Any]) -> pd.DataFrame:
    """The features as numbers, with each category's code for its label."""
    columns = {}
    for feature in sampled["features"]:
        name, codes = feature["name"], feature.get("categories")
        columns[name] = samples[name].map(codes).astype(float) if codes else samples[name]
    return pd.DataFrame(columns)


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


def _labelled(codes: pd.Series, feature: Feature) -> pd.Series:
    if feature.categories is None:
        return codes
    found = codes.dropna().unique()
    if len(found) > MAX_CATEGORIES:
        raise InputError(
            f"{feature.name} has {len(found):,} different values at the plots, so it cannot be "
            f"categorical; the limit is {MAX_CATEGORIES}."
        )
    named = {np.float32(code): label for label, code in feature.categories.items()}
    return codes.map(named or {code: f"{code:.9g}" for code in found}).astype(object)


def _describe(values: pd.Series, source: Feature | None, inputs: Inputs) -> dict[str, Any]:
    about: dict[str, Any] = {"name": values.name, "source": inputs.settings.plots.path.name}
    about["formula"] = "column"
    if source:
        about |= {"source": source.source, "formula": inputs.calibration.spell(source.formula)}
        about |= {"block": source.block} if source.block else {}
    if source and (source.categories is None) != is_numeric_dtype(values):
        raise InputError(
            f"{values.name} holds categories in one of the plot file and its source, and numbers "
            "in the other. List it in [plots] categories, or make its source `categorical`."
        )
    if not is_numeric_dtype(values):
        about["categories"] = _codes(sorted(values.dropna().unique()), source)
    return about


def _codes(labels: list[str], source: Feature | None) -> Mapping[str, float]:
    """Each label's code: on the map, if the feature has a source."""
    if source is None:
        return {label: float(code) for code, label in enumerate(labels)}
    known = (
        source.categories or pd.to_numeric(pd.Series(labels, labels), "coerce").dropna().to_dict()
    )
    if unknown := [label for label in labels if label not in known]:
        raise InputError(f"The source of {source.name} has no category {listing(unknown)}.")
    return {label: float(code) for label, code in known.items()}


def _why_no_plot(counts: Mapping[str, int], gaps: Mapping[str, int]) -> str:
    message = f"No plot can be used: {', '.join(f'{n} {why}' for why, n in counts.items())}."
    if gaps:
        message += (
            f" There is cloud or nodata under them in {listing(gaps)}. Check that each source "
            "covers the plots and each formula is defined there, or lengthen the imagery's period."
        )
    return message
