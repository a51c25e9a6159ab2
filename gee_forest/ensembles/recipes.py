"""The models and selections that a study can name. A new one is an entry in a table here.

Settings are checked against these names, so the slow libraries load only when something is built.
"""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from gee_forest.errors import InputError, suggestion
from gee_forest.models.catalogue import SINGLE_MODELS, ModelRecipe
from gee_forest.models.parameters import with_parameters

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline


class SelectorRecipe(NamedTuple):
    path: str  # Of the class, within gee_forest.selection.
    settings: tuple[str, ...] = ()  # Its parameters that a study may set; all are numbers.
    ranking: str | None = None  # For a selector that tries the model on the top features.


def _auto_model(seed: int) -> "BaseEstimator":
    from gee_forest.ensembles.auto import AutoRegressor

    return AutoRegressor(random_state=seed)


def _bayes_model(seed: int) -> "BaseEstimator":
    from gee_forest.bayes.regressor import BayesRegressor

    return BayesRegressor(random_state=seed)


MODELS = {
    "auto": ModelRecipe("automatic blend", _auto_model),
    **SINGLE_MODELS,
    "bayes": ModelRecipe("hierarchical Bayesian model", _bayes_model),
}
# These are too slow to try on every number of features; the default judge is a forest.
SLOW_MODELS = ("auto", "bayes")
SELECTIONS = {
    "none": None,
    "correlation": SelectorRecipe("top_k:TopKSelector", ranking="correlation"),
    "importance": SelectorRecipe("top_k:TopKSelector", ranking="importance"),
    "pearson": SelectorRecipe("pearson:PearsonSelector", ("alpha",)),
    "stepwise": SelectorRecipe(
        "stepwise:StepwiseSelector", ("enter", "remove", "max_vif", "screen")
    ),
    "bootstrap": SelectorRecipe("bootstrap:BootstrapSelector", ("alpha", "resamples", "share")),
}
_CAUTIOUS = SelectorRecipe("cautious:CautiousSelector", ranking="importance")
# What selection = "auto" means. The others shrink or choose features themselves, and get all.
AUTO_SELECTIONS = {
    **dict.fromkeys(("rf", "gbrt", "xgboost", "svm", "knn"), _CAUTIOUS),
    "mlr": SELECTIONS["stepwise"],
}
MODEL_NAMES = tuple(MODELS)
SELECTION_NAMES = ("auto", *SELECTIONS)


def build_pipeline(
    model: str,
    selection: str,
    parameters: Mapping[str, object] | None,
    seed: int,
    *,
    categorical: Sequence[int] = (),
    blocks: Sequence[Sequence[int]] = (),
    selection_parameters: Mapping[str, object] | None = None,
) -> "Pipeline":
    """The unfitted steps "distinct", "selection" and "indicators" where needed, and "model".

    `categorical` and `blocks` are column numbers in the table that it will be fitted on.
    """
    from gee_forest.ensembles.pipeline import PlotPipeline, reads_codes
    from gee_forest.models.indicators import Indicators
    from gee_forest.selection.distinct import DistinctSelector

    _check_names(model, selection, parameters)
    recipe = AUTO_SELECTIONS.get(model) if selection == "auto" else SELECTIONS[selection]
    _check_settings(selection, recipe, selection_parameters or {})
    estimator = with_parameters(MODELS[model].build(seed), parameters or {})
    steps = [
        ("distinct", DistinctSelector(keep_copies=getattr(estimator, "names_features", False)))
    ]
    if recipe:
        selector = _selector(recipe, None if model in SLOW_MODELS else estimator, seed)
        steps.append(("selection", selector.set_params(**selection_parameters or {})))
    if len(categorical) and not reads_codes(estimator):
        steps.append(("indicators", Indicators()))
    pipeline = PlotPipeline([*steps, ("model", estimator)], categorical=categorical, blocks=blocks)
    # Steps pass on bare arrays, so XGBoost never sees the feature names, some of which it refuses.
    return pipeline.set_output(transform="default")


def _selector(recipe: SelectorRecipe, judge: "BaseEstimator | None", seed: int) -> Any:
    from gee_forest.models.tuning import draft

    selector = resolve_name(f"gee_forest.selection.{recipe.path}")()
    if "random_state" in selector.get_params():
        selector.set_params(random_state=seed)
    if recipe.ranking:
        selector.set_params(ranking=recipe.ranking)
    if recipe.ranking and judge is not None:
        selector.set_params(estimator=draft(judge))
    return selector


def _check_names(model: str, selection: str, parameters: Mapping[str, object] | None) -> None:
    if model not in MODELS:
        raise InputError(f"There is no model '{model}'. {suggestion(model, MODELS)}")
    if selection not in SELECTION_NAMES:
        hint = suggestion(selection, SELECTION_NAMES)
        raise InputError(f"There is no selection '{selection}'. {hint}")
    if parameters and model == "auto":
        raise InputError(
            '[model] parameters belong to one model. Name it, as in name = "rf", or remove them.'
        )


def _check_settings(
    selection: str, recipe: SelectorRecipe | None, settings: Mapping[str, object]
) -> None:
    known = recipe.settings if recipe and selection != "auto" else ()
    for name, value in settings.items():
        if name not in known:
            hint = suggestion(name, known) if known else "It takes none."
            raise InputError(f"The selection '{selection}' has no parameter '{name}'. {hint}")
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"The selection's parameter {name} must be a number, not {value!r}.")
