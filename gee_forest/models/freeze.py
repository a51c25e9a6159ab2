"""Fitted scikit-learn and XGBoost estimators, turned into plain data."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gee_forest.errors import InputError, listing
from gee_forest.frozen.forms import Form
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.trees import LEAF, Trees

# The objectives whose prediction is the plain sum of the trees, with no link function.
XGBOOST_OBJECTIVES = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
    "reg:squaredlogerror",
)


def freeze(estimator: Any) -> FrozenModel:
    """A fast, portable model that predicts what a fitted regressor does.

    The regressor may follow feature selectors in a `Pipeline`, and may be the `best_estimator_`
    of a search. What cannot be reproduced exactly raises `InputError`.
    """
    *selectors, model = steps = list(_steps(estimator))
    freezer = _freezer(model)
    for selector in selectors:
        if not _only_selects(selector):
            raise _refusal(selector, "only feature selectors may precede the model in a pipeline")
    for step in steps:
        _require_fitted(step)
    width = steps[0].n_features_in_
    columns = np.arange(width)
    for selector in selectors:
        _require_width(selector, len(columns))
        columns = columns[selector.get_support()]
    _require_width(model, len(columns))
    form = freezer(model)
    names = _feature_names(estimator, steps[0])
    if names is None:
        features = tuple(f"x{column}" for column in columns)
        return FrozenModel(form, features, array_width=width, array_columns=tuple(columns.tolist()))
    return FrozenModel(form, tuple(str(names[column]) for column in columns))


def _steps(estimator: Any) -> Iterator[Any]:
    """The estimators that the data passes through, with searches and pipelines opened up."""
    if hasattr(estimator, "best_estimator_"):
        yield from _steps(estimator.best_estimator_)
    elif isinstance(estimator, Pipeline) and estimator.steps:
        *before, last = (step for _, step in estimator.steps)
        for step in [*(step for step in before if step not in (None, "passthrough")), last]:
            yield from _steps(step)
    else:
        yield estimator


def _feature_names(estimator: Any, first_step: Any) -> Sequence[str] | None:
    if hasattr(first_step, "feature_names_in_"):
        return first_step.feature_names_in_
    # A search may know the names although it gave its candidates bare arrays.
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        _require_width(first_step, len(names))
    return names


def _only_selects(step: Any) -> bool:
    return isinstance(step, SelectorMixin) and type(step).transform is SelectorMixin.transform


def _freezer(model: Any) -> Callable[[Any], Form]:
    # Classes are matched by name, so that XGBoost is imported only by those who use it.
    for base in type(model).__mro__:
        freezer = FREEZERS.get((base.__module__.partition(".")[0], base.__name__))
        if freezer and type(model).predict is base.predict:  # type: ignore[attr-defined]
            return freezer
    if hasattr(model, "refit"):
        raise _refusal(model, "it is not fitted with refit=True, so it has no best_estimator_")
    if isinstance(model, BaseEstimator):
        _require_fitted(model)
    raise _refusal(model, f"the supported models are {listing(name for _, name in FREEZERS)}")


def _require_fitted(estimator: Any) -> None:
    try:
        check_is_fitted(estimator)
    except NotFittedError as error:
        raise _refusal(estimator, "it is not fitted. Call its fit method first") from error


def _require_width(estimator: Any, width: int) -> None:
    if (fitted := estimator.n_features_in_) != width:
        raise _refusal(estimator, f"it was fitted on {fitted} features, but is given {width}")


def _refusal(estimator: Any, reason: str) -> InputError:
    return InputError(f"{type(estimator).__name__} cannot be frozen: {reason}.")


class _Nodes(NamedTuple):
    """One tree as the libraries hold it. The root is node 0, and a leaf's children are -1."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    leaf: np.ndarray


def _join(trees: Sequence[_Nodes], offset: float = 0.0, divisor: float = 1.0) -> Trees:
    left, right, feature, threshold, leaf = map(np.concatenate, zip(*trees, strict=True))
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf, shift = left < 0, np.repeat(roots, sizes)
    order = _depth_first(roots, left + shift, right + shift, is_leaf)
    feature = np.where(is_leaf, LEAF, feature).astype(np.int32)
    value = np.where(is_leaf, leaf, _round_down(threshold))
    return Trees(feature[order], value[order], offset, divisor)


def _depth_first(
    roots: np.ndarray, left: np.ndarray, right: np.ndarray, is_leaf: np.ndarray
) -> np.ndarray:
    """The nodes that a root leads to, depth first. It works on whole levels, for speed."""
    levels, nodes = [], roots
    while len(splits := nodes[~is_leaf[nodes]]):
        levels.append(splits)
        nodes = np.concatenate([left[splits], right[splits]])
    size = np.ones_like(left)
    for splits in reversed(levels):
        size[splits] += size[left[splits]] + size[right[splits]]
    place = np.full_like(left, -1)
    place[roots] = np.cumsum(size[roots]) - size[roots]
    for splits in levels:
        place[left[splits]] = place[splits] + 1
        place[right[splits]] = place[splits] + 1 + size[left[splits]]
    reached = np.flatnonzero(place >= 0)
    order = np.empty_like(reached)
    order[place[reached]] = reached
    return order


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """The largest float32 at or below each threshold, which splits float32 values the same way."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, _step_down(nearest), nearest)


def _step_down(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        return np.nextafter(values, np.float32(-np.inf))


def _sklearn_nodes(model: Any, weight: float = 1.0) -> _Nodes:
    tree = model.tree_
    if tree.n_outputs != 1:
        raise _refusal(model, f"it predicts {tree.n_outputs} targets. Fit one model for each")
    if np.any(getattr(model, "is_categorical_", False)):
        raise _refusal(model, "it has categorical features. Encode them as numeric columns")
    leaves = weight * tree.value[:, 0, 0]
    return _Nodes(tree.children_left, tree.children_right, tree.feature, tree.threshold, leaves)


def _freeze_tree(model: Any) -> Trees:
    return _join([_sklearn_nodes(model)])


def _freeze_forest(model: Any) -> Trees:
    trees = [_sklearn_nodes(tree) for tree in model.estimators_]
    return _join(trees, divisor=float(len(trees)))


def _freeze_boosting(model: Any) -> Trees:
    if type(model.init_) is DummyRegressor:
        offset = float(np.ravel(model.init_.constant_)[0])
    elif model.init_ == "zero":
        offset = 0.0
    else:
        raise _refusal(model, "its init is a model of its own. Use the default, or 'zero'")
    trees = [_sklearn_nodes(tree, model.learning_rate) for tree in model.estimators_[:, 0]]
    return _join(trees, offset)


def _freeze_xgboost(model: Any) -> Trees:
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    _check_xgboost(model, learner)
    booster = learner["gradient_booster"]
    forest = booster.get("gbtree", booster)["model"]
    trees = forest["trees"]
    # After early stopping the booster keeps later rounds, which predict ignores.
    if (best := learner["attributes"].get("best_iteration")) is not None:
        trees = trees[: forest["iteration_indptr"][int(best) + 1]]
    if not trees:
        raise _refusal(model, "it has no trees")
    weights = booster.get("weight_drop") or forest.get("weight_drop") or [1.0] * len(trees)
    offset = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    return _join(list(map(_xgboost_nodes, trees, weights)), float(offset))


def _check_xgboost(model: Any, learner: dict[str, Any]) -> None:
    objective = learner["objective"]["name"]
    if learner["gradient_booster"]["name"] not in ("gbtree", "dart"):
        raise _refusal(model, "its booster is not made of trees. Use gbtree or dart")
    if objective not in XGBOOST_OBJECTIVES:
        supported = listing(XGBOOST_OBJECTIVES)
        raise _refusal(model, f"its objective is {objective}. Use one of {supported}")
    shape = learner["learner_model_param"]
    if max(int(shape["num_target"]), int(shape["num_class"])) != 1:
        raise _refusal(model, "it predicts several targets. Fit one model for each")
    if "c" in learner["feature_types"]:
        raise _refusal(model, "it has categorical features. Encode them as numeric columns")
    if model.missing is not None and not np.isnan(model.missing):
        raise _refusal(model, f"it takes {model.missing} for a missing value. Use NaN instead")


def _xgboost_nodes(tree: dict[str, Any], weight: float) -> _Nodes:
    # One list holds the thresholds of splits and the values of leaves.
    numbers = np.array(tree["split_conditions"], np.float32)
    return _Nodes(
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        feature=np.array(tree["split_indices"]),
        threshold=_step_down(numbers),  # XGBoost goes left only below its threshold.
        leaf=numbers.astype(np.float64) * weight,
    )


FREEZERS: dict[tuple[str, str], Callable[[Any], Form]] = {
    ("sklearn", "DecisionTreeRegressor"): _freeze_tree,
    ("sklearn", "RandomForestRegressor"): _freeze_forest,
    ("sklearn", "ExtraTreesRegressor"): _freeze_forest,
    ("sklearn", "GradientBoostingRegressor"): _freeze_boosting,
    ("xgboost", "XGBRegressor"): _freeze_xgboost,
    ("xgboost", "XGBRFRegressor"): _freeze_xgboost,
}
