"""What a training run found, as plain data for validation.json."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gee_forest.ensembles.recipes import MODELS
from gee_forest.folds import splits
from gee_forest.metrics import regression_scores
from gee_forest.selection.ranking import correlations
from gee_forest.validation.methods import Split


def describe_scores(
    observed: np.ndarray, predicted: np.ndarray, weight: np.ndarray, split: Split
) -> dict[str, Any]:
    def scores(rows: np.ndarray) -> dict[str, float | None]:
        found = regression_scores(observed[rows], predicted[rows], weight[rows])
        # Whether the target has a true zero is told by all plots, not by those of one fold.
        return found if observed.min() >= 0 else {**found, "rrmse": None}

    weighted = ", weighted by the design" if np.ptp(weight) > 0 else ""
    return {
        **scores(np.flatnonzero(split.fold)),
        "method": split.method,
        "explanation": f"{split.explanation} The scores pool these predictions{weighted}; "
        "the final model was then fitted on all plots.",
        "folds": [
            {"fold": number, **scores(held_out)}
            for number, (_, held_out) in enumerate(splits(split.fold), start=1)
        ],
    }


def describe_model(pipeline: Pipeline, requested: str, selection: str) -> dict[str, str]:
    name = getattr(pipeline["model"], "best_name_", requested)
    return {
        "name": name,
        "title": MODELS[name].title,
        "requested": requested,
        "selection": selection,
    }


def describe_sweep(pipeline: Pipeline) -> list[dict[str, float]]:
    sweep = getattr(pipeline.named_steps.get("selection"), "sweep_", {})
    return [{"k": k, "r2": r2} for k, r2 in sweep.items()]


def describe_features(
    pipeline: Pipeline, features: pd.DataFrame, observed: np.ndarray, folds_kept: Counter[str]
) -> list[dict[str, Any]]:
    """Every feature, best first; constant and duplicate columns come last."""
    kept, importance = kept_features(pipeline), _importances(pipeline)
    correlation = dict(zip(features, correlations(features, observed).tolist(), strict=True))
    ranked = _selection_order(pipeline) or sorted(kept, key=lambda name: -importance.get(name, 0))
    return [
        {
            "name": name,
            "kept": name in kept,
            "importance": importance.get(name),
            "correlation": correlation[name],
            "folds_kept": folds_kept[name],
        }
        for name in dict.fromkeys([*ranked, *features])
    ]


def kept_features(pipeline: Pipeline) -> list[str]:
    return pipeline[:-1].get_feature_names_out().tolist()


def _importances(pipeline: Pipeline) -> dict[str, float]:
    """Each kept feature's share of the final model's importance; empty if it has none."""
    values = np.asarray(getattr(pipeline["model"], "feature_importances_", []), dtype=float)
    if not values.sum() > 0:
        return {}
    return dict(zip(kept_features(pipeline), (values / values.sum()).tolist(), strict=True))


def _selection_order(pipeline: Pipeline) -> list[str]:
    order = getattr(pipeline.named_steps.get("selection"), "order_", [])
    return pipeline["distinct"].get_feature_names_out()[order].tolist()
