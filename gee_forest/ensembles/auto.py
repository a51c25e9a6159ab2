"""The default model, which needs no settings."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import cross_val_predict
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.ensembles.recipes import MODELS
from gee_forest.folds import group_numbers, splits
from gee_forest.models.tuning import cautious_choice, draft, fit_copy, inner_folds, whole_seed

# The first is kept unless another clearly beats it.
CANDIDATES = ("rf", "gbrt", "xgboost")


class AutoRegressor(RegressorMixin, BaseEstimator):
    """A random forest, unless boosted trees predict clearly better on inner folds.

    Plots with the same label in `groups` share an inner fold.

    Attributes
    ----------
    best_name_ : "rf", "gbrt" or "xgboost".
    best_estimator_ : that model, fitted on all plots.
    """

    def __init__(self, *, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        table, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        group, seed = group_numbers(len(target), groups), whole_seed(self.random_state)
        models = [MODELS[name].build(seed) for name in CANDIDATES]
        folds = list(splits(inner_folds(group, seed)))
        predicted = np.array(
            [cross_val_predict(draft(model), table, target, cv=folds) for model in models]
        )
        best = cautious_choice((predicted - target) ** 2, default=0, group=group)
        self.best_name_ = CANDIDATES[best]
        self.best_estimator_ = fit_copy(models[best], table, target, group)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        table = validate_data(self, X, dtype=float, reset=False)
        return self.best_estimator_.predict(table).astype(float)

    @property
    def feature_importances_(self) -> np.ndarray:
        return self.best_estimator_.feature_importances_
