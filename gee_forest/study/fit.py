"""The fit step: the model, and its accuracy on plots that it did not see."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gee_forest.files import write_json
from gee_forest.folds import shared_groups
from gee_forest.mapping.units import magnitudes
from gee_forest.plots.output import write_csv
from gee_forest.plots.status import OK
from gee_forest.study.class_notes import class_facts, require_class_target
from gee_forest.study.estimate.measure import ceiling
from gee_forest.study.groups import plot_links
from gee_forest.study.inputs import Inputs
from gee_forest.study.map_area import area_points
from gee_forest.study.results import Outcome
from gee_forest.study.sample import feature_table, read_pixels, read_samples
from gee_forest.study.steps import MAP_STYLE, MODEL, PREDICTIONS, VALIDATION
from gee_forest.validation.methods import matches_distances
from gee_forest.validation.training import Training, train

FACTS = ("task", "n", "method", "reason", "groups", "distances_m")
AMOUNT_FACTS = ("r2", "rmse", "rrmse", "bias", "outliers")


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    settings, sampled = inputs.settings, done["sample"].facts
    require_class_target(settings, sampled["has_classes"])
    samples = read_samples(done["sample"])
    used = (samples["status"] == OK).to_numpy()
    samples = samples[used].reset_index(drop=True)
    features, target = feature_table(samples, sampled), samples[sampled["target"]]
    training = _train(inputs, sampled, used, features, target, read_pixels(done["sample"]))

    about = {"title": inputs.title, "target": target.name, "unit": settings.plots.unit}
    summary: dict[str, Any] = training.summary | about | {"design": settings.design.kind}
    write_json(folder / VALIDATION, summary)
    table = pd.concat([samples[sampled["keys"]], training.table], axis=1)
    write_csv(table[training.fold > 0], folder / PREDICTIONS)

    kept = training.model.features
    replace(
        training.model,
        target=target.name,
        unit=settings.plots.unit,
        recipe=inputs.recipe(kept, sampled),
        training={
            "title": inputs.title,
            "plots": len(samples),
            "style": settings.output.model_dump(include=MAP_STYLE)
            | {"excluded": settings.region.exclude_class},
            "magnitudes": {name: magnitudes(features[name].to_numpy()) for name in kept},
        },
    ).save(folder / MODEL)
    facts = {name: summary[name] for name in FACTS} | {
        "model": summary["model"]["title"],
        "features": list(kept),
        "candidates": len(summary["comparison"]),
        "has_uncertainty": summary["uncertainty"] is not None,
    }
    if sampled["has_classes"]:
        return facts | class_facts(summary, facts)
    return facts | {name: summary[name] for name in AMOUNT_FACTS}


def _train(
    inputs: Inputs,
    sampled: Mapping[str, Any],
    used: np.ndarray,
    features: pd.DataFrame,
    target: pd.Series,
    pixels: pd.DataFrame | None,
) -> Training:
    settings, plots, described = inputs.settings, inputs.plots, sampled["features"]
    blocks: dict[str, list[str]] = {}
    for one in described:
        if one.get("block"):
            blocks.setdefault(one["block"], []).append(one["name"])
    needs_area = matches_distances(settings.validation.method, settings.design.kind)
    links = plot_links(inputs, used)
    if pixels is not None:
        plot = (np.cumsum(used) - 1)[pixels.index.get_level_values(0)]
        links.append(_overlaps(plot, pixels.index.droplevel(0).to_frame().to_numpy()))
        pixels = feature_table(pixels.set_axis(plot), sampled)
    return train(
        features,
        target,
        task="classification" if sampled["has_classes"] else "regression",
        hierarchy=settings.classes.hierarchy,
        node_models=settings.classes.models,
        compare_flat=settings.classes.compare_flat,
        pixels=pixels,
        model=settings.model.name,
        **settings.model.model_dump(exclude={"name"}),
        **settings.validation.model_dump(exclude={"by"}),
        categories={one["name"]: one["categories"] for one in described if one.get("categories")},
        blocks=list(blocks.values()),
        design=settings.design.kind,
        maximum=None if sampled["has_classes"] else ceiling(settings.plots.unit, plots.target),
        groups=shared_groups(*links),
        strata=None if plots.stratum is None else plots.stratum[used],
        weights=None if plots.weight is None else plots.weight[used],
        by={name: labels[used] for name, labels in plots.by.items()},
        places=None if plots.geometry is None else plots.geometry[used],
        area=area_points(inputs, sampled) if needs_area and plots.geometry is not None else None,
    )


def _overlaps(plot: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A number for each plot, the same for polygons that have a pixel in common."""
    group = shared_groups(plot, cells)
    return (plot if group is None else group)[np.unique(plot, return_index=True)[1]]
