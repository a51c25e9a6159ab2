"""The fit step: the model, and its accuracy on plots that it did not see."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from gee_forest.files import fingerprint, read_json, write_json
from gee_forest.folds import shared_groups
from gee_forest.frozen.archive import MANIFEST
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.mapping.magnitudes import magnitudes
from gee_forest.plots.output import write_csv
from gee_forest.plots.status import OK
from gee_forest.study.class_notes import class_facts, require_class_target
from gee_forest.study.estimate.measure import ceiling
from gee_forest.study.estimate.strata import score_weights
from gee_forest.study.groups import plot_links
from gee_forest.study.inputs import Inputs
from gee_forest.study.map_area import area_points
from gee_forest.study.results import Outcome
from gee_forest.study.sample import feature_table, read_pixels, read_samples
from gee_forest.study.steps import IDENTITY, MAP_STYLE, MODEL, PREDICTIONS, STEPS, VALIDATION
from gee_forest.validation.methods import matches_distances
from gee_forest.validation.survey import Survey
from gee_forest.validation.training import Training, train

FACTS = ("task", "n", "method", "reason", "groups", "distances_m")
AMOUNT_FACTS = ("r2", "rmse", "rrmse", "bias", "outliers")


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    """`done` may hold an earlier fit, which spares the training if that would be the same."""
    settings, earlier = inputs.settings, done.get("fit")
    require_class_target(settings, done["sample"].facts["has_classes"])
    own = settings.model_dump_json(include=STEPS["fit"].sections, exclude={"title", "output"})
    key = fingerprint(done["sample"].record.mark, own)
    if earlier and earlier.facts["training_key"] == key:
        shutil.copyfile(earlier.folder / PREDICTIONS, folder / PREDICTIONS)
        model, summary = load_model(earlier.folder / MODEL), read_json(earlier.folder / VALIDATION)
        _save(inputs, model, summary, folder)
        return earlier.facts
    facts = _fit(inputs, done, folder)
    return facts | {"training_key": key, IDENTITY: _identity(folder / MODEL)}


def _save(inputs: Inputs, model: FrozenModel, summary: dict[str, Any], folder: Path) -> None:
    """Write the files that carry the study's title and style."""
    style = inputs.settings.output.model_dump(include=MAP_STYLE)
    style["excluded"] = inputs.settings.region.exclude_class
    training = model.training | {"title": inputs.title, "style": style}
    replace(model, training=training).save(folder / MODEL)
    write_json(folder / VALIDATION, summary | {"title": inputs.title})


def _identity(path: Path) -> str:
    """A fingerprint of all that a model file holds, but for its notes on the training."""
    with ZipFile(path) as archive:
        arrays = [one.CRC for one in archive.infolist() if one.filename != MANIFEST]
        return fingerprint(json.loads(archive.read(MANIFEST)) | {"training": None}, arrays)


def _fit(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    settings, sampled = inputs.settings, done["sample"].facts
    samples = read_samples(done["sample"])
    used = (samples["status"] == OK).to_numpy()
    samples = samples[used].reset_index(drop=True)
    features, target = feature_table(samples, sampled), samples[sampled["target"]]
    training = _train(inputs, sampled, used, features, target, read_pixels(done["sample"]))

    about = {"target": target.name, "unit": settings.plots.unit, "design": settings.design.kind}
    summary: dict[str, Any] = training.summary | about
    table = pd.concat([samples[sampled["keys"]], training.table], axis=1)
    write_csv(table[training.fold > 0], folder / PREDICTIONS)

    kept = training.model.features
    model = replace(
        training.model,
        target=target.name,
        unit=settings.plots.unit,
        recipe=inputs.recipe(kept, sampled),
        training={
            "plots": len(samples),
            "magnitudes": {name: magnitudes(features[name].to_numpy()) for name in kept},
        },
    )
    _save(inputs, model, summary, folder)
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
    survey = Survey(
        design=settings.design.kind,
        groups=shared_groups(*links),
        strata=None if plots.stratum is None else plots.stratum[used],
        weights=score_weights(inputs, used),
        by={name: labels[used] for name, labels in plots.by.items()},
        places=None if plots.geometry is None else plots.geometry[used],
        area=area_points(inputs, sampled) if needs_area and plots.geometry is not None else None,
    )
    return train(
        features,
        target,
        survey,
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
        maximum=None if sampled["has_classes"] else ceiling(settings.plots.unit, plots.target),
    )


def _overlaps(plot: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A number for each plot, the same for polygons that have a pixel in common."""
    group = shared_groups(plot, cells)
    return (plot if group is None else group)[np.unique(plot, return_index=True)[1]]
