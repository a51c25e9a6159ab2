"""What a fitted pipeline found, in terms of the features that it was given."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from gee_forest.models.freeze import freeze


def kept_features(pipeline: Pipeline) -> list[str]:
    """The features that the prediction depends on, in the table's order."""
    return list(freeze(pipeline).features)


def ranked_features(pipeline: Pipeline) -> list[str]:
    """All features, best first; constant and duplicate columns come last.

    The selector ranks them, or else the model's importances. Failing both, they keep their order.
    """
    names = _names_into(pipeline, 1)
    if "selection" in pipeline.named_steps:
        ranked = [names[column] for column in pipeline["selection"].order_]
    else:
        importance = _importances(pipeline)
        ranked = sorted(names, key=lambda name: -importance.get(name, 0))
    return list(dict.fromkeys([*ranked, *_names_into(pipeline, 0)]))


def sweep(pipeline: Pipeline) -> dict[int, float]:
    """The R² of each number of features that the selector tried; empty if it tries none."""
    return dict(getattr(pipeline.named_steps.get("selection"), "sweep_", {}))


def tables(pipeline: Pipeline) -> list[dict[str, Any]]:
    """The tables that the steps offer for the report."""
    return [
        table
        for position, (_, step) in enumerate(pipeline.steps)
        if hasattr(step, "details")
        for table in step.details(_names_into(pipeline, position))
    ]


def _importances(pipeline: Pipeline) -> dict[str, float]:
    """The model's own importances, summed over a category's levels; empty if it has none."""
    values = getattr(pipeline["model"], "feature_importances_", None)
    if values is None:
        return {}
    names = _names_into(pipeline, -1)
    if "indicators" in pipeline.named_steps:
        names, values = _names_into(pipeline, -2), np.bincount(pipeline[-2].origin_, values)
    return dict(zip(names, values.tolist(), strict=True))


def _names_into(pipeline: Pipeline, position: int) -> list[str]:
    """The names of the columns that reach a step."""
    unnamed = [f"x{column}" for column in range(pipeline.n_features_in_)]
    names = getattr(pipeline, "feature_names_in_", unnamed)
    for _, step in pipeline.steps[:position]:
        names = step.get_feature_names_out(names)
    return [str(name) for name in names]
