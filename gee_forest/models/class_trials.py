"""Comparing classifiers on inner folds, where a class may be rare or absent."""

from collections.abc import Callable, Sequence

import numpy as np

from gee_forest.folds import k_fold, splits
from gee_forest.models.tuning import INNER_FOLDS

# From the training rows, their classes renumbered from 0 and the test rows, to each candidate's
# probabilities of those classes.
Predictor = Callable[[np.ndarray, np.ndarray, np.ndarray], Sequence[np.ndarray]]
RARE_ROWS = 20


class InnerFolds:
    """Inner folds of whole groups, over which each class is spread.

    A row is `scored` if its class and another are among the rows that predict it. The others
    would say nothing about any candidate.
    """

    def __init__(self, y: np.ndarray, group: np.ndarray, seed: int) -> None:
        self.y, self.truth = y, np.eye(y.max() + 1)[y]
        self.group = np.unique(group, return_inverse=True)[1]
        folds = min(INNER_FOLDS, self.group.max() + 1)
        fold = k_fold(len(y), group, folds, seed, classes=y) if folds > 1 else np.zeros(len(y), int)
        self.splits = [(train, test) for train, test in splits(fold) if len(set(y[train])) > 1]
        self.scored = np.zeros(len(y), bool)
        for train, test in self.splits:
            self.scored[test] = np.isin(y[test], y[train])

    def held_out(self, predict: Predictor, candidates: int) -> np.ndarray:
        """Probabilities in the shape (candidates, rows, classes)."""
        found = np.zeros((candidates, *self.truth.shape))
        for train, test in self.splits:
            present, y = np.unique(self.y[train], return_inverse=True)
            found[:, test[:, None], present] = predict(train, y, test)
        return found

    def errors(self, held_out: np.ndarray) -> np.ndarray:
        """Each probability less the truth; 0 in the rows that are not scored."""
        return (held_out - self.truth) * self.scored[:, None]

    def losses(self, held_out: np.ndarray) -> np.ndarray:
        """Each candidate's Brier score for each row. It is far less noisy than right or wrong."""
        return (self.errors(held_out) ** 2).sum(axis=2)

    def accuracies(self, held_out: np.ndarray) -> np.ndarray:
        """Each candidate's share of right answers; NaN if no row is scored."""
        right = (held_out.argmax(axis=2) == self.y)[:, self.scored]
        return right.mean(axis=1) if right.size else np.full(len(right), np.nan)


def fair_sample(y: np.ndarray, most: int, seed: int) -> np.ndarray:
    """About `most` rows, ascending, in the classes' own shares. A rare class keeps its rows."""
    if len(y) <= most:
        return np.arange(len(y))
    order = np.random.default_rng(seed).permutation(len(y))
    members = [order[y[order] == code] for code in np.unique(y)]
    kept = [own[: max(RARE_ROWS, len(own) * most // len(y))] for own in members]
    return np.sort(np.concatenate(kept))
