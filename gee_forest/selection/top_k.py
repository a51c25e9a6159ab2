"""Greedy selection: rank the features, try the top k for each k, keep the best."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.errors import InputError, suggestion
from gee_forest.folds import group_numbers, splits
from gee_forest.models.trees import random_forest
from gee_forest.models.tuning import draft, fit_copy, inner_folds, whole_seed
from gee_forest.selection.ranking import best_first, correlations

RANKINGS = ("correlation", "importance")
EVERY_SIZE_UP_TO = 36
SIZE_GROWTH = 1.3
# With fewer trees, some plots would be in every tree's bag and have no prediction.
OUT_OF_BAG_TREES = 50


class TopKSelector(SelectorMixin, BaseEstimator):
    """Keeps the k best-ranked features, for the k from 2 up that gives the highest R².

    A forest on ungrouped plots is scored out of bag. Anything else is scored on inner folds,
    which keep groups whole and rank the features afresh.

    Parameters
    ----------
    estimator : the model that judges each k; by default a random forest.
    ranking : "correlation" (absolute, Pearson) or "importance" (the estimator's own).
    random_state : seeds the inner folds and the default estimator.

    Attributes
    ----------
    order_ : column numbers, best first.
    sweep_ : the R² of each k tried. The best was picked for being high, so it is no accuracy.
    k_ : the number of features kept.
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        ranking: str = "importance",
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.ranking = ranking
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        if self.ranking not in RANKINGS:
            hint = suggestion(str(self.ranking), RANKINGS)
            raise InputError(f"There is no ranking '{self.ranking}'. {hint}")
        table, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        group, seed = group_numbers(len(target), groups), whole_seed(self.random_state)
        model = draft(random_forest(seed)) if self.estimator is None else self.estimator
        sizes = self._sizes(table.shape[1])

        self.order_ = self._rank(fit_copy(model, table, target, group), table, target)
        if self._scores_out_of_bag(model, group):
            predicted = self._out_of_bag(model, table, target, sizes)
        else:
            predicted = self._out_of_fold(model, table, target, group, sizes, seed)
        scores = [float(r2_score(target, row)) for row in predicted]
        self.sweep_ = dict(zip(sizes, scores, strict=True))
        self.k_ = sizes[self._choose((predicted - target) ** 2, group)]
        return self

    def _sizes(self, features: int) -> list[int]:
        """Every k for a few dozen features, then ever wider steps up to all of them."""
        sizes = list(range(min(2, features), min(features, EVERY_SIZE_UP_TO) + 1))
        while sizes[-1] < features:
            sizes.append(min(features, round(sizes[-1] * SIZE_GROWTH)))
        return sizes

    def _choose(self, losses: np.ndarray, group: np.ndarray) -> int:
        return int(losses.sum(axis=1).argmin())

    def _scores_out_of_bag(self, model: BaseEstimator, group: np.ndarray) -> bool:
        # A bag splits groups, so a grouped plot would be predicted from its own neighbours.
        return (
            isinstance(model, RandomForestRegressor)
            and model.bootstrap
            and model.n_estimators >= OUT_OF_BAG_TREES
            and len(np.unique(group)) == len(group)
        )

    def _rank(self, fitted: BaseEstimator, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.ranking == "correlation":
            return best_first(np.abs(correlations(X, y)))
        importances = getattr(fitted, "feature_importances_", None)
        if importances is None:
            raise InputError(f"{type(fitted).__name__} has no importances; rank by correlation.")
        return best_first(importances)

    def _out_of_bag(
        self, model: BaseEstimator, X: np.ndarray, y: np.ndarray, sizes: list[int]
    ) -> np.ndarray:
        forest = clone(model).set_params(oob_score=True, warm_start=False)
        return np.array([forest.fit(X[:, _top(self.order_, k)], y).oob_prediction_ for k in sizes])

    def _out_of_fold(
        self,
        model: BaseEstimator,
        X: np.ndarray,
        y: np.ndarray,
        group: np.ndarray,
        sizes: list[int],
        seed: int,
    ) -> np.ndarray:
        predicted = np.empty((len(sizes), len(y)))
        for train, test in splits(inner_folds(group, seed)):
            # The last size is all features, so that fit serves the ranking too.
            full = fit_copy(model, X[train], y[train], group[train])
            predicted[-1, test] = full.predict(X[test])
            order = self._rank(full, X[train], y[train])
            for row, k in enumerate(sizes[:-1]):
                top = X[:, _top(order, k)]
                fitted = fit_copy(model, top[train], y[train], group[train])
                predicted[row, test] = fitted.predict(top[test])
        return predicted

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return _top(self.order_, self.k_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _top(order: np.ndarray, k: int) -> np.ndarray:
    """A mask of the first k columns of `order`."""
    return np.isin(np.arange(len(order)), order[:k])
