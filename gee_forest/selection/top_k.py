"""Greedy selection: rank the features, try the top k for each k, keep the best."""

from dataclasses import field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from gee_forest.folds import splits
from gee_forest.models.base import is_ungrouped, table
from gee_forest.models.catalogue import random_forest
from gee_forest.models.forests import ForestRegressor
from gee_forest.models.parameters import estimator_class, require_choice
from gee_forest.models.tuning import (
    cautious_choice,
    draft,
    fit_copy,
    inner_folds,
    predict_fold,
    whole_seed,
)
from gee_forest.selection.base import Plots, UnitSelector
from gee_forest.selection.ranking import best_first, by_correlation

RANKINGS = ("correlation", "importance")
SIZE_GROWTH = 1.3
# With fewer trees, some plots would be in every tree's bag and have no prediction.
OUT_OF_BAG_TREES = 50
SIZE_DIVISOR = 3
LEAST_GROUPS = 3  # Fewer can show nothing clearly, and leave an inner fit no groups to tune on.


@estimator_class
class TopKSelector(UnitSelector):
    """Keeps the k best-ranked features, for the k from 2 up that gives the highest R².

    A model that offers its own held-out predictions is scored on those, and our forest on ungrouped
    plots out of bag. Anything else is scored on inner folds, which rank the features afresh.

    Parameters
    ----------
    estimator : the model that judges each k; by default a random forest.
    ranking : "correlation" (absolute, Pearson) or "importance" (the estimator's own, or a
        forest's if it has none).
    random_state : seeds the inner folds and the forest.

    Attributes
    ----------
    sweep_ : the R² of each k tried. The best was picked for being high, so it is no accuracy.
    """

    _score = "R²"
    _every_size_up_to = 36

    estimator: BaseEstimator | None = field(default=None, kw_only=False)
    ranking: str = "importance"
    random_state: int | None = 0

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        require_choice("ranking", self.ranking, RANKINGS)
        seed, sizes = whole_seed(self.random_state), self._sizes(plots.units)
        model = self._forest(seed) if self.estimator is None else self.estimator
        order = self._rank(model, plots, seed)
        predicted = self._shortcut(model, plots, order, sizes)
        if predicted is None:
            predicted = self._out_of_fold(model, plots, sizes, seed)
        losses = (predicted - plots.y) ** 2
        scores = 1 - losses.mean(axis=1) / (plots.y.var() or 1)
        self.sweep_ = dict(zip(sizes, scores.tolist(), strict=True))
        return order, sizes[self._choose(losses, plots.group)]

    def _sizes(self, features: int) -> list[int]:
        """Every k at first, then ever wider steps up to all of them."""
        sizes = list(range(min(2, features), min(features, self._every_size_up_to) + 1))
        while sizes[-1] < features:
            sizes.append(min(features, round(sizes[-1] * SIZE_GROWTH)))
        return sizes

    def _choose(self, losses: np.ndarray, group: np.ndarray) -> int:
        return int(losses.sum(axis=1).argmin())

    def _forest(self, seed: int) -> BaseEstimator:
        return draft(random_forest(seed))

    def _rank(self, model: BaseEstimator, plots: Plots, seed: int) -> np.ndarray:
        if self.ranking == "correlation" or len(plots.y) == 1:
            return by_correlation(plots)
        if not hasattr(type(model), "feature_importances_"):
            model = self._forest(seed)
        importances = fit_copy(model, plots.X, plots.y, plots.group).feature_importances_
        return best_first(np.bincount(plots.unit, importances))

    def _shortcut(
        self, model: BaseEstimator, plots: Plots, order: np.ndarray, sizes: list[int]
    ) -> np.ndarray | None:
        """A row of predictions for each size, if the model can give them without inner folds."""
        if hasattr(model, "sweep_predictions"):
            place = np.argsort(order)[plots.unit]
            columns, widths = np.argsort(place, kind="stable"), np.bincount(place).cumsum()
            chosen = widths[np.array(sizes) - 1]
            return model.sweep_predictions(plots.X, plots.y, plots.group, columns, chosen)
        # A bag splits groups, so a grouped plot would be predicted from its own neighbours.
        if _has_bags(model) and is_ungrouped(plots.group):
            tops = (plots.columns(order[:k]) for k in sizes)
            return np.array([clone(model).out_of_bag(top, plots.y) for top in tops])
        return None

    def _out_of_fold(
        self, model: BaseEstimator, plots: Plots, sizes: list[int], seed: int
    ) -> np.ndarray:
        predicted = np.empty((len(sizes), len(plots.y)))
        for train, test in splits(inner_folds(plots.group, seed)):
            order = self._rank(model, plots.rows(train), seed)
            for row, k in enumerate(sizes):
                top = plots.columns(order[:k])
                predicted[row, test] = predict_fold(model, top, plots.y, plots.group, train, test)
        return predicted

    def _table(self, names: list[str]) -> dict[str, Any]:
        rows = [
            [rank, names[unit], self.sweep_.get(rank)]
            for rank, unit in enumerate(self.ranked_units_[: self.k_], start=1)
        ]
        note = (
            f"The top {self.k_} of {len(names)} were kept. "
            "These scores guided that choice, so they are not an accuracy."
        )
        columns = ["rank", "feature", f"{self._score} with those above"]
        return table(f"Top features by {self.ranking}", columns, rows, note)


def _has_bags(model: BaseEstimator) -> bool:
    return (
        isinstance(model, ForestRegressor)
        and model.bootstrap
        and model.n_estimators >= OUT_OF_BAG_TREES
    )


class CautiousSelector(TopKSelector):
    """Keeps every feature, unless the top third, ninth and so on predict clearly better.

    It takes the parameters of `TopKSelector`, and has the same attributes.
    """

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        if plots.group.max() + 1 >= LEAST_GROUPS:
            return super()._select(plots)
        self.sweep_ = {}
        return np.arange(plots.units), plots.units

    def _sizes(self, features: int) -> list[int]:
        sizes = [features]
        while (smaller := round(sizes[0] / SIZE_DIVISOR)) >= 2:
            sizes.insert(0, smaller)
        return sizes

    def _choose(self, losses: np.ndarray, group: np.ndarray) -> int:
        return cautious_choice(losses, default=len(losses) - 1, group=group)

    def _shortcut(
        self, model: BaseEstimator, plots: Plots, order: np.ndarray, sizes: list[int]
    ) -> None:
        """None: all plots helped to rank the features, which flatters small sets even of noise."""
