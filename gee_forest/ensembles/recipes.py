"""The models and selections that a study can name. A new one is an entry in a table here.

Settings are checked against these names, so the slow libraries load only when something is built.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from gee_forest.errors import InputError, suggestion
from gee_forest.models import trees
from gee_forest.models.parameters import with_parameters

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline


@dataclass(frozen=True)
class ModelRecipe:
    title: str
    build: Callable[[int], "BaseEstimator"]
    # The model that judges features in its place, if it is slow or has no importances.
    judge: str | None = None


def _auto_model(seed: int) -> "BaseEstimator":
    from gee_forest.ensembles.auto import AutoRegressor

    return AutoRegressor(random_state=seed)


def _top_k(judge: "BaseEstimator", seed: int, ranking: str) -> "BaseEstimator":
    from gee_forest.selection.top_k import TopKSelector

    return TopKSelector(judge, ranking=ranking, random_state=seed)


def _cautious(judge: "BaseEstimator", seed: int) -> "BaseEstimator":
    from gee_forest.selection.cautious import CautiousSelector

    return CautiousSelector(judge, random_state=seed)


MODELS = {
    "auto": ModelRecipe("automatic choice", _auto_model, judge="rf"),
    "rf": ModelRecipe("random forest", trees.random_forest),
    "gbrt": ModelRecipe("gradient-boosted trees", trees.gradient_boosting),
    "xgboost": ModelRecipe("XGBoost", trees.extreme_boosting),
}
SELECTIONS: dict[str, Callable[["BaseEstimator", int], "BaseEstimator"] | None] = {
    "auto": _cautious,
    "none": None,
    "correlation": partial(_top_k, ranking="correlation"),
    "importance": partial(_top_k, ranking="importance"),
}
MODEL_NAMES = tuple(MODELS)
SELECTION_NAMES = tuple(SELECTIONS)


def build_pipeline(
    model: str, selection: str, parameters: Mapping[str, object] | None, seed: int
) -> "Pipeline":
    """The unfitted steps "distinct", "selection" (unless there is none) and "model"."""
    from sklearn.pipeline import Pipeline

    from gee_forest.models.tuning import draft
    from gee_forest.selection.distinct import DistinctSelector

    _check_names(model, selection, parameters)
    recipe = MODELS[model]
    estimator = with_parameters(recipe.build(seed), parameters or {})
    steps = [("distinct", DistinctSelector())]
    if build_selector := SELECTIONS[selection]:
        judge = MODELS[recipe.judge].build(seed) if recipe.judge else estimator
        steps.append(("selection", build_selector(draft(judge), seed)))
    # Steps pass on bare arrays, so XGBoost never sees the feature names, some of which it refuses.
    return Pipeline([*steps, ("model", estimator)]).set_output(transform="default")


def _check_names(model: str, selection: str, parameters: Mapping[str, object] | None) -> None:
    if model not in MODELS:
        raise InputError(f"There is no model '{model}'. {suggestion(model, MODELS)}")
    if selection not in SELECTIONS:
        hint = suggestion(selection, SELECTIONS)
        raise InputError(f"There is no selection '{selection}'. {hint}")
    if parameters and model == "auto":
        raise InputError(
            '[model] parameters belong to one model. Name it, as in name = "rf", or remove them.'
        )
