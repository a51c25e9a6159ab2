"""Support vector regression."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVR

from gee_forest.folds import splits
from gee_forest.frozen.forms import Form
from gee_forest.models.base import StandardisedRegressor, best_row, table
from gee_forest.models.freeze_smooth import freeze_svm
from gee_forest.models.parameters import (
    TUNED,
    estimator_class,
    require_choice,
    require_positive,
    require_whole,
)
from gee_forest.models.tuning import INNER_FOLDS, whole_seed

# For each kernel, the values of C and of gamma × the number of features, smoothest first.
GRIDS = {
    "linear": ((0.01, 0.03, 0.1, 0.3, 1.0), (1.0,)),
    "poly": ((0.1, 0.5, 2.5), (1 / 32, 1 / 8, 1 / 2)),
    "rbf": ((0.5, 2.0, 8.0, 32.0), (1 / 32, 1 / 8, 1 / 2, 2.0)),
}
TUNING_PLOTS = 800  # A fit's cost grows with the square of the plots, so a sample chooses.


@estimator_class
class SVMRegressor(StandardisedRegressor):
    """ε-insensitive regression on standardised features and a standardised target.

    `kernel` is "rbf", "poly" (`(gamma x·z + 1) ** degree`) or "linear". `C` and `gamma` are
    numbers, or "tuned" on inner folds; they end up in `C_` and `gamma_`.
    """

    kernel: str = "rbf"
    C: float | str = TUNED
    gamma: float | str = TUNED
    epsilon: float = 0.1
    degree: int = 3

    def check_parameters(self) -> None:
        require_choice("kernel", self.kernel, GRIDS)
        require_positive("C", self.C, TUNED)
        require_positive("gamma", self.gamma, TUNED)
        require_positive("epsilon", self.epsilon)
        require_whole("degree", self.degree)

    def _choose(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> tuple[float, float]:
        costs, reaches = GRIDS[self.kernel]
        all_C = costs if self.C == TUNED else [float(self.C)]
        all_gamma = np.divide(reaches, Z.shape[1]) if self.gamma == TUNED else [float(self.gamma)]
        pairs = [(C, float(gamma)) for gamma, C in product(all_gamma, all_C)]
        if len(pairs) == 1:
            return pairs[0]
        shuffled = np.random.default_rng(whole_seed(self.random_state)).permutation(len(y))
        rows = np.sort(shuffled[:TUNING_PLOTS])
        trials = [self._held_out(Z[rows], y[rows], group[rows], all_C, one) for one in all_gamma]
        return pairs[best_row(np.vstack(trials), y[rows])]

    def _held_out(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray, all_C: Sequence[float], gamma: float
    ) -> np.ndarray:
        """A row of predictions for each C. They share one kernel matrix."""
        settings = {"gamma": gamma, "degree": self.degree, "coef0": 1.0}
        similar = pairwise_kernels(Z, metric=self.kernel, filter_params=True, **settings)
        predicted = np.empty((len(all_C), len(y)))
        for train, test in splits(self._folds(group, INNER_FOLDS)):
            inside, outside = similar[np.ix_(train, train)], similar[np.ix_(test, train)]
            for row, C in enumerate(all_C):
                # On few plots, scikit-learn's checks take longer than the fit and the prediction.
                with config_context(skip_parameter_validation=True, assume_finite=True):
                    svr = SVR(kernel="precomputed", C=C, epsilon=self.epsilon).fit(inside, y[train])
                weighted = outside[:, svr.support_] * svr.dual_coef_
                predicted[row, test] = weighted.sum(axis=1) + svr.intercept_
        return predicted

    def _fit(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> None:
        self.C_, self.gamma_ = self._choose(Z, y, group)
        settings = {"degree": self.degree, "coef0": 1.0, "epsilon": self.epsilon}
        self.machine_ = SVR(kernel=self.kernel, C=self.C_, gamma=self.gamma_, **settings).fit(Z, y)

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.machine_.predict(Z)

    def _form(self) -> Form:
        return freeze_svm(self.machine_)

    def _sweep(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        rows = []
        for size in sizes:
            C, gamma = self._choose(Z[:, :size], y, group)
            rows.append(self._held_out(Z[:, :size], y, group, [C], gamma))
        return np.vstack(rows)

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """The settings in use."""
        rows = [["kernel", self.kernel], ["C", self.C_], ["epsilon", self.epsilon]]
        rows += [["gamma", self.gamma_]] if self.kernel != "linear" else []
        rows += [["degree", self.degree]] if self.kernel == "poly" else []
        rows += [["support vectors", len(self.machine_.support_)]]
        note = "The features and the target are standardised."
        return [table("Settings", ["setting", "value"], rows, note)]
