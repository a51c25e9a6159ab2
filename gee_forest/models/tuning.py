"""What selectors and automatic models share: inner folds, cheap trial models, a fair comparison."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from gee_forest.errors import InputError
from gee_forest.folds import k_fold

INNER_FOLDS = 3
SIGNIFICANCE = 0.05
DRAFT_TREES = 100
DRAFT_LEARNING_RATE = 0.1
_threads = cache(ThreadpoolController)  # Finding the libraries is slow.


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS rounds differently on more threads, and an optimiser would magnify the difference."""
    return _threads().limit(limits=1, user_api="blas")


def fit_copy(
    estimator: BaseEstimator, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None
) -> BaseEstimator:
    """A fitted copy of `estimator`. The groups reach it, or each of its steps, if it takes them."""
    return clone(estimator).fit(X, y, **dict.fromkeys(_group_parameters(estimator), groups))


def predict_fold(
    model: BaseEstimator,
    X: np.ndarray,
    y: np.ndarray,
    group: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
) -> np.ndarray:
    """What a copy of `model`, fitted on the rows `train`, predicts for the rows `test`."""
    if len(train) == 1:  # Holding out one of two groups can leave a plot that no model would fit.
        return y[train].repeat(len(test))
    return fit_copy(model, X[train], y[train], group[train]).predict(X[test])


def _group_parameters(estimator: BaseEstimator) -> list[str]:
    if isinstance(estimator, Pipeline):
        steps = estimator.steps
        return [f"{name}__{inner}" for name, step in steps for inner in _group_parameters(step)]
    return ["groups"] if has_fit_parameter(estimator, "groups") else []


def whole_seed(random_state: int | np.random.RandomState | None) -> int:
    """Any of scikit-learn's forms of `random_state`, as one number."""
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31 - 1))


def inner_folds(group: np.ndarray, seed: int, most: int = INNER_FOLDS) -> np.ndarray:
    """Folds for comparing candidates, within the plots that an estimator was given."""
    count = len(np.unique(group))
    if count < 2:
        raise InputError(
            "Choosing features or tuning a model needs 2 or more groups of plots, not 1."
        )
    return k_fold(len(group), group, min(most, count), seed)


def draft(model: BaseEstimator) -> BaseEstimator:
    """A cheaper copy for comparisons: fewer trees, and steps as much longer if it boosts."""
    settings = model.get_params()
    trees, rate = settings.get("n_estimators"), settings.get("learning_rate")
    if trees is None or trees <= DRAFT_TREES:
        return clone(model)
    if not rate:
        return clone(model).set_params(n_estimators=DRAFT_TREES)
    distance = trees * rate
    steps = min(trees, max(DRAFT_TREES, round(distance / DRAFT_LEARNING_RATE)))
    return clone(model).set_params(n_estimators=steps, learning_rate=distance / steps)


def cautious_choice(losses: np.ndarray, default: int, group: np.ndarray) -> int:
    """The candidate of least loss among those that clearly beat the default, or else the default.

    `losses` has a row for each candidate and a column for each plot. With few plots the least
    loss is mostly luck, so a gain must pass a one-sided paired t test, whose units are the groups.
    The challengers share the significance level, so that having more of them buys no more luck.
    """
    gains = np.array([np.bincount(group, weights=losses[default] - loss) for loss in losses])
    count = gains.shape[1]
    mean, error = gains.mean(axis=1), gains.std(axis=1, ddof=1) / np.sqrt(count)
    level = SIGNIFICANCE / max(1, len(losses) - 1)
    clear = mean > stdtrit(count - 1, 1 - level) * error
    return int(np.where(clear, mean, -np.inf).argmax()) if clear.any() else default
