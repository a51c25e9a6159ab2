"""What a fitted pipeline found, in terms of its features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from gee_forest.ensembles.hierarchy import HierarchyClassifier
from gee_forest.ensembles.recipes import CLASSIFIERS
from gee_forest.frozen.forms import Form
from gee_forest.models.freeze import form_of, freeze


def ranked_features(pipeline: Pipeline) -> list[str]:
    """All features, best first; constant and duplicate columns come last.

    The selector ranks them, or else the model's importances. Failing both, they keep their order.
    In a hierarchy, each feature has its best rank at any node.
    """
    names = _names_into(pipeline, 1)
    if isinstance(model := pipeline["model"], HierarchyClassifier):
        orders = [ranked_features(node.model) for node in model.nodes_]
        ranked = [name for equals in zip(*orders, strict=True) for name in equals]
    elif "selection" in pipeline.named_steps:
        ranked = [names[column] for column in pipeline["selection"].order_]
    else:
        importance = _importances(pipeline)
        ranked = sorted(names, key=lambda name: -importance.get(name, 0))
    return list(dict.fromkeys([*ranked, *_names_into(pipeline, 0)]))


def sweep(pipeline: Pipeline) -> dict[int, float]:
    """The R² or accuracy of each number of features tried; empty if no single selector tries."""
    if len(own := getattr(pipeline["model"], "nodes_", [])) == 1:
        pipeline = own[0].model
    return dict(getattr(pipeline.named_steps.get("selection"), "sweep_", {}))


def tables(pipeline: Pipeline) -> list[dict[str, Any]]:
    """The tables that the steps offer for the report; in a hierarchy, those of each node."""
    if isinstance(model := pipeline["model"], HierarchyClassifier):
        return [
            table | {"title": f"{table['title']}: {node.name}"}
            for node in model.nodes_
            for table in tables(node.model)
        ]
    return [
        table
        for position, (_, step) in enumerate(pipeline.steps)
        if hasattr(step, "details")
        for table in step.details(_names_into(pipeline, position))
    ]


def nodes(pipeline: Pipeline) -> dict[str, dict[str, Any]]:
    """The model of each node of a hierarchy, the features that it reads, and its sweep."""
    titles = {type(recipe.build(0)): recipe.title for recipe in CLASSIFIERS.values()}
    found = {}
    for name, own, _ in pipeline["model"].nodes_:
        read = freeze(own).features
        found[name] = {
            "model": titles[type(own["model"])],
            "features": [feature for feature in ranked_features(own) if feature in read],
            "sweep": [{"k": k, "accuracy": accuracy} for k, accuracy in sweep(own).items()],
        }
    return found


def member_predictions(pipeline: Pipeline, X: ArrayLike) -> dict[str, np.ndarray]:
    """The labels that each member of a vote gives alone. Nothing is fitted.

    In a hierarchy the member decides at every node where it votes, and the other nodes keep
    their own models.
    """
    model, stack = pipeline["model"], np.asarray(pipeline[0].transform(X), float).T
    if isinstance(model, HierarchyClassifier):
        found = [(_member_forms(node.model.steps), form_of(node.model)) for node in model.nodes_]
        forms = {
            name: model.joined([members.get(name, whole) for members, whole in found])
            for name in dict.fromkeys(name for members, _ in found for name in members)
        }
    else:
        forms = _member_forms(pipeline.steps[1:])
    return {name: model.classes_[form.predict(stack).astype(int)] for name, form in forms.items()}


def _member_forms(steps: list[tuple[str, Any]]) -> dict[str, Form]:
    *before, (_, model) = steps
    members = getattr(model, "voters_", {})
    return {name: form_of(Pipeline([*before, ("model", one)])) for name, one in members.items()}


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
