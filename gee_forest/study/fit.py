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
from gee_forest.metrics import regression_scores
from gee_forest.plots.output import write_csv
from gee_forest.plots.plots import Plots
from gee_forest.plots.status import OK
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.sample import feature_table, read_samples
from gee_forest.study.steps import MODEL, PREDICTIONS, VALIDATION
from gee_forest.validation.training import Training, train


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    settings, plots, sampled = inputs.settings, inputs.plots, done["sample"].facts
    samples = read_samples(done["sample"])
    used = (samples["status"] == OK).to_numpy()
    samples = samples[used].reset_index(drop=True)
    features = feature_table(samples, sampled)
    target = samples[sampled["target"]]
    weights = None if plots.weight is None else plots.weight.to_numpy()[used]
    training = train(
        features,
        target,
        model=settings.model.name,
        **settings.model.model_dump(exclude={"name"}),
        **settings.validation.model_dump(exclude={"by"}),
        groups=shared_groups(*(label[used] for label in _group_labels(plots))),
        weights=weights,
    )
    about = {"title": inputs.title, "target": target.name, "unit": settings.plots.unit}
    summary = training.summary | about | {"design": settings.design.kind}
    if plots.stratum is not None:
        summary["strata"] = _by_stratum(plots.stratum[used], target, training, weights)
    write_json(folder / VALIDATION, summary)

    results = {"observed": target, "prediction": training.predictions, "fold": training.fold}
    table = pd.concat([samples[sampled["keys"]], pd.DataFrame(results)], axis=1)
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
            "magnitudes": {name: magnitudes(features[name].to_numpy()) for name in kept},
        },
    ).save(folder / MODEL)
    headline = {name: summary[name] for name in ("r2", "rmse", "rrmse", "n", "method")}
    return headline | {"model": training.summary["model"]["title"], "features": list(kept)}


def _group_labels(plots: Plots) -> list[np.ndarray]:
    """Plots share a fold if they have one id, lie at one spot or belong to one cluster."""
    labels = [plots.ids, plots.cluster]
    labels.append(None if plots.geometry is None else plots.geometry.to_wkb(hex=True))
    return [label.to_numpy() for label in labels if label is not None]


def _by_stratum(
    strata: pd.Series, target: pd.Series, training: Training, weights: np.ndarray | None
) -> dict[str, Any]:
    scores = {}
    for stratum in strata.unique():
        members = (strata.to_numpy() == stratum) & (training.fold > 0)
        if members.any():
            scores[stratum] = {"n": int(members.sum())} | regression_scores(
                target[members],
                training.predictions[members],
                None if weights is None else weights[members],
            )
    return scores
