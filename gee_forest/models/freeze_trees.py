"""Fitted trees of scikit-learn and XGBoost, as the form `Trees`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from gee_forest.errors import listing
from gee_forest.frozen.trees import LEAF, Trees
from gee_forest.models.refusal import refusal, require_one_target

# The objectives whose prediction is the plain sum of the trees, with no link function.
XGBOOST_OBJECTIVES = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
    "reg:squaredlogerror",
)
XGBOOST_CLASS_OBJECTIVES = ("binary:logistic", "multi:softprob", "multi:softmax")


class _Nodes(NamedTuple):
    """One tree as the libraries hold it. The root is node 0, and a leaf's children are -1."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    leaf: np.ndarray


def _join(trees: Sequence[_Nodes], offset: float = 0.0, divisor: float = 1.0, **more: Any) -> Trees:
    left, right, feature, threshold, leaf = map(np.concatenate, zip(*trees, strict=True))
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf, shift = left < 0, np.repeat(roots, sizes)
    order = _depth_first(roots, left + shift, right + shift, is_leaf)
    feature = np.where(is_leaf, LEAF, feature).astype(np.int32)
    value = np.where(is_leaf, leaf, _round_down(threshold))
    return Trees(feature[order], value[order], offset, divisor, **more)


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
    require_one_target(model, tree.n_outputs)
    if np.any(getattr(model, "is_categorical_", False)):
        raise refusal(model, "it has categorical features. Encode them as numeric columns")
    return _nodes_of(tree, weight * tree.value[:, 0, 0])


def _nodes_of(tree: Any, leaves: np.ndarray) -> _Nodes:
    return _Nodes(tree.children_left, tree.children_right, tree.feature, tree.threshold, leaves)


def freeze_tree(model: Any) -> Trees:
    return _join([_sklearn_nodes(model)])


def freeze_forest(model: Any) -> Trees:
    trees = [_sklearn_nodes(tree) for tree in model.estimators_]
    return _join(trees, divisor=float(len(trees)))


def freeze_boosting(model: Any) -> Trees:
    if type(model.init_).__name__ == "DummyRegressor":
        offset = float(np.ravel(model.init_.constant_)[0])
    elif model.init_ == "zero":
        offset = 0.0
    else:
        raise refusal(model, "its init is a model of its own. Use the default, or 'zero'")
    trees = [_sklearn_nodes(tree, model.learning_rate) for tree in model.estimators_[:, 0]]
    return _join(trees, offset)


def class_shares(members: Sequence[Any]) -> Trees:
    """The mean of the class shares in the leaves of classification trees."""
    nodes = [_sklearn_nodes(tree) for tree in members]
    return _shares(nodes, np.concatenate([tree.tree_.value[:, 0] for tree in members]))


def indicator_shares(members: Sequence[Any]) -> Trees:
    """The same for regression trees that were fitted on a column of 0 and 1 for each class."""
    nodes = [_nodes_of(tree.tree_, tree.tree_.value[:, 0, 0]) for tree in members]
    return _shares(nodes, np.concatenate([tree.tree_.value[:, :, 0] for tree in members]))


def _shares(nodes: Sequence[_Nodes], shares: np.ndarray) -> Trees:
    is_leaf = np.concatenate([tree.left for tree in nodes]) < 0
    # Most leaves hold one class and share that class's row. The others get a row each.
    is_mixed = is_leaf & (np.count_nonzero(shares, axis=1) > 1)
    table = np.concatenate([np.eye(shares.shape[1]), shares[is_mixed]])
    row = np.where(is_mixed, shares.shape[1] + np.cumsum(is_mixed) - 1, shares.argmax(axis=1))
    rows = np.split(
        row.astype(float), np.cumsum([len(tree.left) for tree in nodes[:-1]], dtype=int)
    )
    trees = [tree._replace(leaf=own) for tree, own in zip(nodes, rows, strict=True)]
    return _join(trees, divisor=float(len(trees)), table=table)


def boosted_scores(model: Any) -> tuple[Trees, ...]:
    """The trees of each class of a boosted classifier; of two classes, only the second's."""
    if model.init not in (None, "zero"):
        raise refusal(model, "its init is a model of its own. Use the default, or 'zero'")
    offsets = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    to_odds = 2.0 if model.loss == "exponential" else 1.0
    return tuple(
        _join([_sklearn_nodes(tree, model.learning_rate) for tree in own], offset, 1 / to_odds)
        for own, offset in zip(model.estimators_.T, offsets.tolist(), strict=True)
    )


def freeze_xgboost(model: Any) -> Trees:
    learner = _xgboost_learner(model, XGBOOST_OBJECTIVES)
    require_one_target(model, int(learner["learner_model_param"]["num_class"]))
    return _xgboost_sums(model, learner)[0]


def xgboost_scores(model: Any) -> tuple[Trees, ...]:
    """As `boosted_scores`. They are added in float32 like XGBoost's, which decides close calls."""
    learner = _xgboost_learner(model, XGBOOST_CLASS_OBJECTIVES)
    return tuple(replace(trees, single=True) for trees in _xgboost_sums(model, learner))


def _xgboost_sums(model: Any, learner: dict[str, Any]) -> tuple[Trees, ...]:
    booster, shape = learner["gradient_booster"], learner["learner_model_param"]
    forest = booster.get("gbtree", booster)["model"]
    trees = forest["trees"]
    # After early stopping the booster keeps later rounds, which predict ignores.
    if (best := learner["attributes"].get("best_iteration")) is not None:
        trees = trees[: forest["iteration_indptr"][int(best) + 1]]
    if not trees:
        raise refusal(model, "it has no trees")
    if int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
        raise refusal(model, "its multi_strategy must be one_output_per_tree")
    weights = booster.get("weight_drop") or forest.get("weight_drop") or [1.0] * len(trees)
    nodes, owner = list(map(_xgboost_nodes, trees, weights)), np.array(forest["tree_info"])
    start = np.array(shape["base_score"].strip("[]").split(","), np.float32)
    if learner["objective"]["name"] == "binary:logistic":
        start = -np.log(1 / start - 1)
    offsets = np.broadcast_to(start, max(1, int(shape["num_class"]))).tolist()
    return tuple(
        _join(list(compress(nodes, owner == output)), offset)
        for output, offset in enumerate(offsets)
    )


def _xgboost_learner(model: Any, objectives: Sequence[str]) -> dict[str, Any]:
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    objective = learner["objective"]["name"]
    if learner["gradient_booster"]["name"] not in ("gbtree", "dart"):
        raise refusal(model, "its booster is not made of trees. Use gbtree or dart")
    if objective not in objectives:
        raise refusal(model, f"its objective is {objective}. Use one of {listing(objectives)}")
    require_one_target(model, int(learner["learner_model_param"]["num_target"]))
    if "c" in learner["feature_types"]:
        raise refusal(model, "it has categorical features. Encode them as numeric columns")
    if model.missing is not None and not np.isnan(model.missing):
        raise refusal(model, f"it takes {model.missing} for a missing value. Use NaN instead")
    return learner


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
