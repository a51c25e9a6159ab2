"""Selecting features for classes, by their Gini importance."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gee_forest.models.class_trials import InnerFolds, fair_sample
from gee_forest.models.classifier import encoded
from gee_forest.models.parameters import require_choice
from gee_forest.models.smooth_classifiers import SVMClassifier
from gee_forest.models.tree_classifiers import ForestClassifier
from gee_forest.models.tuning import fit_copy, whole_seed
from gee_forest.selection.base import Plots
from gee_forest.selection.top_k import CautiousSelector, TopKSelector

MOST_ROWS = 1500
RANKING_TREES = 30


class ClassSelector(TopKSelector):
    """Keeps the k most important features, for the k from 2 up with the best Brier score.

    Inner folds rank the features afresh. If they can score nothing, as when each class is one
    polygon, all features are kept.

    Parameters
    ----------
    estimator : the classifier that judges each k; by default an untuned SVM, which is quick.

    Attributes
    ----------
    sweep_ : the accuracy of each k tried, on the inner folds.
    """

    _score = "accuracy"
    _every_size_up_to = 12

    def _validated(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        table, _, codes = encoded(self, X, y)
        return table, codes

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        require_choice("ranking for classes", self.ranking, ("importance",))
        seed, sizes = whole_seed(self.random_state), self._sizes(plots.units)
        plots = plots.rows(fair_sample(plots.y, MOST_ROWS, seed))
        folds, self.sweep_ = InnerFolds(plots.y, plots.group, seed), {}
        judge = self.estimator
        if judge is None:
            judge = SVMClassifier(**{name: own[0] for name, own in SVMClassifier.grid.items()})
        order = self._rank(judge, plots, seed)
        if not folds.scored.any():
            return order, plots.units

        def predict(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
            own = self._rank(judge, plots.rows(train), seed)
            tops, group = (plots.columns(own[:k]) for k in sizes), plots.group[train]
            return [fit_copy(judge, top[train], y, group).predict_proba(top[test]) for top in tops]

        held_out = folds.held_out(predict, len(sizes))
        self.sweep_ = dict(zip(sizes, folds.accuracies(held_out).tolist(), strict=True))
        return order, sizes[self._choose(folds.losses(held_out), folds.group)]

    def _forest(self, seed: int) -> BaseEstimator:
        return ForestClassifier(n_estimators=RANKING_TREES, random_state=seed)


class CautiousClassSelector(CautiousSelector, ClassSelector):
    """Keeps every feature, unless the top third, ninth and so on classify clearly better."""
