"""The default model, which needs no settings."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.ensembles.members import Member, members
from gee_forest.ensembles.smooth import SmoothMember, joint_form
from gee_forest.folds import group_numbers, splits
from gee_forest.frozen.combinators import Blend
from gee_forest.models.base import table
from gee_forest.models.freeze import form_of
from gee_forest.models.tuning import (
    fit_copy,
    inner_folds,
    one_blas_thread,
    predict_fold,
    whole_seed,
)

FOLDS, FOLDS_OF_MANY = 5, 3
MANY_GROUPS = 1000  # From here on, members learn almost as much from two thirds of the plots.
PRIOR_STRENGTH = 3.0
LEAST_WEIGHT = 0.02


class AutoRegressor(RegressorMixin, BaseEstimator):
    """A weighted mean of linear, spline, kernel and tree models, made for 50 to 5,000 plots.

    The weights minimise the error on inner folds, in which each member is tuned afresh, and lean
    towards the simple members when plots are few. Plots with the same label in `groups` are always
    held out together.

    Attributes
    ----------
    members_, weights_ : the blend. Members without weight are left out.
    held_out_ : the blend's prediction for each training plot, from members that did not see it.
        The same plots chose the weights, so its error is slightly optimistic.
    """

    def __init__(self, *, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        with one_blas_thread():
            self._fit(np.ascontiguousarray(X), np.asarray(y, dtype=float), groups)
        return self

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: ArrayLike | None) -> None:
        group, seed = group_numbers(len(y), groups), whole_seed(self.random_state)
        fold = inner_folds(group, seed, FOLDS if group.max() < MANY_GROUPS else FOLDS_OF_MANY)
        candidates = members(len(y), X.shape[1], seed)
        held_out = np.column_stack([_held_out(one, X, y, group, fold) for one in candidates])
        errors = held_out - y[:, None]
        weights = blend_weights(
            errors, np.array([one.prior for one in candidates]), group.max() + 1
        )
        kept = np.flatnonzero(weights)
        self.members_ = [fit_copy(candidates[at].model, X, y, group) for at in kept]
        self.weights_, self.held_out_ = weights[kept], held_out @ weights
        titles, rmse = [one.title for one in candidates], np.sqrt((errors**2).mean(axis=0))
        self.scores_ = list(zip(titles, weights, rmse, strict=True))

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        with one_blas_thread():
            return self.weights_ @ np.array([member.predict(X) for member in self.members_])

    def frozen_form(self) -> Blend:
        pairs = list(zip(self.members_, self.weights_, strict=True))
        parts = [(form_of(one), size) for one, size in pairs if not isinstance(one, SmoothMember)]
        if smooth := [pair for pair in pairs if isinstance(pair[0], SmoothMember)]:
            parts.append((joint_form(smooth), 1.0))
        forms, weights = zip(*parts, strict=True)
        return Blend(forms, np.array(weights), 0.0)

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """Each member's weight and error."""
        note = "The errors are from inner folds and set the weights. They are not the accuracy."
        return [table("Members of the blend", ["member", "weight", "RMSE"], self.scores_, note)]


def _held_out(
    member: Member, X: np.ndarray, y: np.ndarray, group: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    model, predicted = member.model if member.trial is None else member.trial, np.empty(len(y))
    for train, test in splits(fold):
        predicted[test] = predict_fold(model, X, y, group, train, test)
    return predicted


def blend_weights(errors: np.ndarray, prior: np.ndarray, groups: float) -> np.ndarray:
    """Weights that are not negative and sum to 1, for held-out errors with a column per member.

    They minimise groups × (squared error / the best member's) + PRIOR_STRENGTH × their squared
    distance from `prior`, so the prior fades as independent evidence grows.
    """
    squares, prior = (errors**2).sum(axis=0), prior / prior.sum()
    if squares.min() == 0:
        return np.eye(len(prior))[squares.argmin()]
    evidence = errors * np.sqrt(groups / squares.min())
    distance = np.sqrt(PRIOR_STRENGTH) * (np.eye(len(prior)) - prior[:, None])
    # The loss is homogeneous, so asking loosely for a sum of 1 and then rescaling is exact.
    system = np.vstack([evidence, distance, np.ones(len(prior))])
    weights, _ = nnls(system, np.r_[np.zeros(len(system) - 1), 1])
    weights[weights < LEAST_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
