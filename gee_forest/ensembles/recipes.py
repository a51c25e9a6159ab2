"""The models and selections that a study can name. A new one is an entry in a table here.

Settings are checked against these names, so the slow libraries load only when something is built.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.models.catalogue import SINGLE_CLASSIFIERS, SINGLE_MODELS, ModelRecipe, seeded
from gee_forest.models.parameters import with_parameters

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline

    from gee_forest.ensembles.hierarchy import Nodes


class SelectorRecipe(NamedTuple):
    path: str  # Of the class, within gee_forest.selection.
    settings: tuple[str, ...] = ()  # Its parameters that a study may set; all are numbers.
    ranking: str | None = None  # For a selector that tries the model on the top features.


def _recipe(title: str, path: str) -> ModelRecipe:
    return ModelRecipe(title, partial(seeded, path))


MODELS = {
    "auto": _recipe("automatic blend", "ensembles.auto:AutoRegressor"),
    **SINGLE_MODELS,
    "bayes": _recipe("hierarchical Bayesian model", "bayes.regressor:BayesRegressor"),
}
CLASSIFIERS = {
    "auto": _recipe("automatic vote", "ensembles.vote:AutoClassifier"),
    "vote": _recipe("vote", "ensembles.vote:VoteClassifier"),
    **SINGLE_CLASSIFIERS,
}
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
_CAUTIOUS = SelectorRecipe("top_k:CautiousSelector", ranking="importance")
# What selection = "auto" means. The others shrink or choose features themselves, and get all.
AUTO_SELECTIONS = {
    **dict.fromkeys(("rf", "gbrt", "xgboost", "svm", "knn"), _CAUTIOUS),
    "mlr": SELECTIONS["stepwise"],
}
CLASS_SELECTIONS = {
    "none": None,
    "importance": SelectorRecipe("classes:ClassSelector", ranking="importance"),
}
_CAUTIOUS_FOR_CLASSES = SelectorRecipe("classes:CautiousClassSelector", ranking="importance")
MODEL_NAMES = tuple(MODELS)
SELECTION_NAMES = ("auto", *SELECTIONS)
CLASSIFIER_NAMES = tuple(CLASSIFIERS)


class Task(NamedTuple):
    """What a study can name for one kind of target."""

    target: str
    models: Mapping[str, ModelRecipe]
    selections: Mapping[str, SelectorRecipe | None]
    auto_selections: Mapping[str, SelectorRecipe | None]
    slow_models: tuple[str, ...]  # The selector's default judge stands in for these.


TASKS = {
    "regression": Task("amounts", MODELS, SELECTIONS, AUTO_SELECTIONS, ("auto", "bayes")),
    "classification": Task(
        "classes",
        CLASSIFIERS,
        CLASS_SELECTIONS,
        dict.fromkeys(CLASSIFIERS, _CAUTIOUS_FOR_CLASSES),
        ("auto", "vote", "network", "svm"),
    ),
}


def build_pipeline(
    model: str,
    selection: str,
    parameters: Mapping[str, object] | None,
    seed: int,
    *,
    categorical: Sequence[int] = (),
    blocks: Sequence[Sequence[int]] = (),
    selection_parameters: Mapping[str, object] | None = None,
    task: str = "regression",
    hierarchy: "Nodes | None" = None,
    node_models: Mapping[str, str] | None = None,
) -> "Pipeline":
    """The unfitted steps "distinct", "selection" and "indicators" where needed, and "model".

    `categorical` and `blocks` are column numbers in the table that it will be fitted on. With a
    `hierarchy` of classes, "model" repeats those steps at each node. The nodes in `node_models`
    have that model instead, with its default parameters.
    """
    from gee_forest.ensembles.hierarchy import HierarchyClassifier
    from gee_forest.selection.distinct import DistinctSelector

    names, has_tree = TASKS[task], hierarchy is not None or bool(node_models)
    if has_tree and names.models is not CLASSIFIERS:
        raise InputError("A hierarchy is for classes, but the target holds amounts.")
    if selection == "auto" and hierarchy is not None and len(hierarchy) > 1:
        selection = "importance"
    shared = names, selection, selection_parameters or {}, seed, len(categorical) > 0
    steps = _steps(model, parameters or {}, *shared)
    if has_tree:
        own = {node: _piped(_steps(one, {}, *shared)) for node, one in (node_models or {}).items()}
        tree = HierarchyClassifier(_piped(steps), hierarchy=hierarchy, node_estimators=own)
        tree.check_parameters()
        steps = [("distinct", DistinctSelector()), ("model", tree)]
    return _piped(steps, categorical=categorical, blocks=blocks)


def _steps(
    model: str,
    parameters: Mapping[str, object],
    task: Task,
    selection: str,
    selection_parameters: Mapping[str, object],
    seed: int,
    has_categories: bool,
) -> list[tuple[str, Any]]:
    from gee_forest.ensembles.pipeline import reads_codes
    from gee_forest.models.indicators import Indicators
    from gee_forest.selection.distinct import DistinctSelector

    _check_name("model", model, task.target, tuple(task.models), MODELS | CLASSIFIERS)
    _check_name("selection", selection, task.target, ("auto", *task.selections), SELECTIONS)
    if parameters and model == "auto":
        raise InputError(
            '[model] parameters belong to one model. Name it, as in name = "rf", or remove them.'
        )
    recipe = task.auto_selections.get(model) if selection == "auto" else task.selections[selection]
    _check_settings(selection, recipe, selection_parameters)
    estimator = with_parameters(task.models[model].build(seed), parameters)
    steps = [
        ("distinct", DistinctSelector(keep_copies=getattr(estimator, "names_features", False)))
    ]
    if recipe:
        selector = _selector(recipe, None if model in task.slow_models else estimator, seed)
        steps.append(("selection", selector.set_params(**selection_parameters)))
    if has_categories and not reads_codes(estimator):
        steps.append(("indicators", Indicators()))
    return [*steps, ("model", estimator)]


def _piped(steps: list[tuple[str, Any]], **layout: Any) -> "Pipeline":
    from gee_forest.ensembles.pipeline import PlotPipeline

    # Steps pass on bare arrays, so XGBoost never sees the feature names, some of which it refuses.
    return PlotPipeline(steps, **layout).set_output(transform="default")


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


def _check_name(
    kind: str, name: str, target: str, suitable: Sequence[str], known: Collection[str]
) -> None:
    if name in suitable:
        return
    if name in known:
        choices = listing(suitable, 20)
        raise InputError(f"The {kind} '{name}' is not for {target}. Choose from: {choices}.")
    raise InputError(f"There is no {kind} '{name}'. {suggestion(name, suitable)}")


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
