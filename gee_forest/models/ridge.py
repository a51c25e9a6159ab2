"""Ridge regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gee_forest.folds import splits
from gee_forest.models.base import best_row, is_ungrouped, table
from gee_forest.models.linear import WeightedSum
from gee_forest.models.parameters import TUNED, require_positive

PENALTIES_PER_PLOT = np.logspace(2, -5, 29)


class RidgeRegressor(WeightedSum):
    """Least squares plus `alpha` times the sum of the squared standardised coefficients.

    A "tuned" `alpha` has the least held-out error; it ends up in `alpha_`.
    """

    def __init__(self, *, alpha: float | str = TUNED, random_state: int | None = 0) -> None:
        self.alpha = alpha
        self.random_state = random_state

    def check_parameters(self) -> None:
        require_positive("alpha", self.alpha, TUNED)

    def _alphas(self, plots: int) -> np.ndarray:
        return plots * PENALTIES_PER_PLOT if self.alpha == TUNED else np.array([self.alpha], float)

    def _fit(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> None:
        alphas = self._alphas(len(y))
        best = best_row(_held_out(Z, y, self._plan(group), alphas), y) if len(alphas) > 1 else 0
        self.alpha_ = float(alphas[best])
        self.slopes_ = _slopes(Z, y, alphas[[best]])[0]

    def _plan(self, group: np.ndarray) -> np.ndarray | None:
        """The folds, or None where each plot is left out in closed form."""
        return None if is_ungrouped(group) else self._folds(group)

    def _sweep(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        folds, alphas = self._plan(group), self._alphas(len(y))
        trials = (_held_out(Z[:, :size], y, folds, alphas) for size in sizes)
        return np.array([predicted[best_row(predicted, y)] for predicted in trials])

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """The penalty and the coefficients."""
        rows = zip(feature_names, self.coef_, self._by_feature(self.slopes_), strict=True)
        return [
            table("Settings", ["setting", "value"], [["alpha", self.alpha_]], ""),
            table(
                "Coefficients",
                ["term", "coefficient", "standardised"],
                [["(intercept)", self.intercept_, None], *rows],
                "The penalty shrinks these towards 0, and correlated features share an effect.",
            ),
        ]


def _slopes(Z: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """A row of coefficients for each penalty, from centred data."""
    left, lengths, right = np.linalg.svd(Z, full_matrices=False)
    return lengths * (y @ left) / (lengths**2 + alphas[:, None]) @ right


def _held_out(
    Z: np.ndarray, y: np.ndarray, folds: np.ndarray | None, alphas: np.ndarray
) -> np.ndarray:
    """A row of held-out predictions for each penalty."""
    if folds is None:
        left, lengths, _ = np.linalg.svd(Z, full_matrices=False)
        shares = lengths**2 / (lengths**2 + alphas[:, None])
        residuals = y - (shares * (y @ left)) @ left.T
        return y - residuals / (1 - 1 / len(y) - shares @ (left**2).T)
    predicted = np.empty((len(alphas), len(y)))
    for train, test in splits(folds):
        centre, mean = Z[train].mean(axis=0), y[train].mean()
        slopes = _slopes(Z[train] - centre, y[train] - mean, alphas)
        predicted[:, test] = mean + slopes @ (Z[test] - centre).T
    return predicted
