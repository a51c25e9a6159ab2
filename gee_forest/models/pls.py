"""Partial least squares, on the features or on their spline expansions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import SplineTransformer

from gee_forest.folds import splits
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.folding import folded
from gee_forest.frozen.forms import Form
from gee_forest.models.base import Standard, StandardisedRegressor, best_row, table
from gee_forest.models.freeze_smooth import freeze_splines
from gee_forest.models.linear import WeightedSum
from gee_forest.models.parameters import TUNED, estimator_class, require_whole

Q2_LIMIT = 0.0975  # 1 - 0.95²: the held-out error must be 5 % below the last fit's own error.
MOST_COMPONENTS = 15
FOLDS = 10


class Components(NamedTuple):
    """A row for each component. Row h of `slopes` is the model of the first h + 1."""

    weights: np.ndarray
    scores: np.ndarray
    slopes: np.ndarray
    explained_x: np.ndarray
    explained_y: np.ndarray


def components(Z: np.ndarray, y: np.ndarray, count: int) -> Components:
    """NIPALS for one target, on centred data. Components beyond the data's rank are all 0."""
    weights, loadings, rotations = np.zeros((3, count, Z.shape[1]))
    scores, effects, rest = np.zeros((count, len(y))), np.zeros(count), Z.copy()
    for at in range(count):
        covariances = y @ rest
        if (length := np.linalg.norm(covariances)) <= 1e-9 * len(y):
            break
        weights[at] = covariances / length
        scores[at] = score = rest @ weights[at]
        loadings[at], effects[at] = score @ rest / (score @ score), score @ y / (score @ score)
        rotations[at] = weights[at] - (loadings[:at] @ weights[at]) @ rotations[:at]
        rest -= np.outer(score, loadings[at])
    slopes, squares = (effects[:, None] * rotations).cumsum(axis=0), (scores**2).sum(axis=1)
    explained_x = squares * (loadings**2).sum(axis=1) / ((Z**2).sum() or 1)
    return Components(weights, scores, slopes, explained_x, squares * effects**2 / (y @ y or 1))


@estimator_class
class _PLS(StandardisedRegressor):
    """PLS on `_expand(Z)`, which has the same number of adjacent columns for every feature."""

    n_components: int | str = "q2"

    def check_parameters(self) -> None:
        require_whole("n_components", self.n_components, "q2", TUNED)

    def _expand(self, train: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns for two sets of plots, standardised by the first."""
        standard = Standard.of(train)
        return standard.apply(train), standard.apply(other)

    def _most(self, columns: np.ndarray) -> int:
        wanted = MOST_COMPONENTS if isinstance(self.n_components, str) else self.n_components
        return max(1, min(wanted, len(columns) - 1, int(columns.any(axis=0).sum())))

    def _trials(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Held-out predictions and Q² for each number of components, and the number to keep."""
        columns, _ = self._expand(Z, Z[:1])
        most = self._most(columns)
        predicted = np.empty((most, len(y)))
        for train, test in splits(self._folds(group, FOLDS)):
            (inside, outside), mean = self._expand(Z[train], Z[test]), y[train].mean()
            predicted[:, test] = mean + components(inside, y[train] - mean, most).slopes @ outside.T
        explained = np.cumsum([0, *components(columns, y, most).explained_y[:-1]])
        q2 = 1 - ((predicted - y) ** 2).mean(axis=1) / np.maximum(1 - explained, 1e-15)
        if self.n_components == "q2":
            return predicted, q2, 1 + int(np.cumprod(q2[1:] >= Q2_LIMIT).sum())
        return predicted, q2, best_row(predicted, y) + 1 if self.n_components == TUNED else most

    def _fit(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> None:
        columns, _ = self._expand(Z, Z[:1])
        count = self._most(columns)
        self.q2_ = np.full(count, np.nan)
        if isinstance(self.n_components, str):
            _, self.q2_, count = self._trials(Z, y, group)
        self.n_components_, self.components_ = count, components(columns, y, count)
        self.slopes_ = self.components_.slopes[-1]
        explained = self.components_.explained_y
        shares = explained @ self.components_.weights**2 / (explained.sum() or 1)
        self.vip_ = np.zeros(self.n_features_in_)
        self.vip_[self.columns_] = np.sqrt(Z.shape[1] * shares.reshape(Z.shape[1], -1).sum(axis=1))

    def _sweep(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        trials = (self._trials(Z[:, :size], y, group) for size in sizes)
        return np.array([predicted[count - 1] for predicted, _, count in trials])

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """VIP, the variance that each component explains, and each plot's contribution."""
        parts, numbers = self.components_, range(1, self.n_components_ + 1)
        squares = parts.scores**2
        shares = 100 * squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-300)
        x, y = 100 * parts.explained_x, 100 * parts.explained_y
        return [
            table(
                "Variable importance in projection",
                ["feature", "VIP"],
                [[feature_names[at], self.vip_[at]] for at in np.argsort(-self.vip_, stable=True)],
                "The mean square of VIP is 1, so a feature above 1 matters more than most.",
            )
            | {"bars": [1]},
            table(
                "Components",
                ["component", "features explained (%)", "target explained (%)", "Q²"],
                zip(numbers, x, y, self.q2_, strict=False),
                "Shares of the variance among the training plots. They are not an accuracy.",
            )
            | {"bars": [1, 2]},
            table(
                "Contribution of each plot",
                ["plot", *(f"component {number} (%)" for number in numbers)],
                [[plot, *row] for plot, row in enumerate(shares.T, start=1)],
                "Plots are in training order.",
            )
            | {"by_plot": True, "caption": "A plot with a large share steers that component."},
        ]


class PLSRegressor(_PLS, WeightedSum):
    """Linear PLS on standardised features.

    `n_components` is a number; "q2", which adds components while Q² = 1 - (held-out squared
    error) / (squared error of the fit with one fewer) is at least 0.0975; or "tuned", the number
    with the least held-out error.

    Attributes
    ----------
    n_components_, coef_, intercept_, vip_
    """


@estimator_class
class SplinePLSRegressor(_PLS):
    """PLS on cubic B-splines over equal `segments` of each feature's range: an additive model.

    Beyond the range of the plots a feature's curve stays level. A feature's squared VIP is summed
    over its splines. `n_components` is as in `PLSRegressor`.
    """

    segments: int = 2

    def check_parameters(self) -> None:
        super().check_parameters()
        require_whole("segments", self.segments)

    def _splines(self, Z: np.ndarray) -> SplineTransformer:
        low, span = Z.min(axis=0), np.ptp(Z, axis=0)
        knots = np.linspace(low, low + np.where(span > 1e-9, span, 1), self.segments + 1)
        return SplineTransformer(knots=knots).set_output(transform="default").fit(knots)

    def _standard(self, Z: np.ndarray, columns: np.ndarray) -> Standard:
        mean, scale, _ = Standard.of(columns)
        varies = (np.ptp(columns, axis=0) > 1e-6).reshape(Z.shape[1], -1)
        # All splines of an indicator say the same, and would give it several times the weight.
        is_indicator = ((Z.min(axis=0) == Z) | (Z.max(axis=0) == Z)).all(axis=0)
        varies[is_indicator, 1:] = False
        return Standard(mean, scale, varies.ravel())

    def _expand(self, train: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = self._splines(train).transform(np.vstack([train, other]))
        columns = self._standard(train, columns[: len(train)]).apply(columns)
        return columns[: len(train)], columns[len(train) :]

    def _fit(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> None:
        super()._fit(Z, y, group)
        self.splines_ = self._splines(Z)
        self.spline_standard_ = self._standard(Z, self.splines_.transform(Z))

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self.spline_standard_.apply(self.splines_.transform(Z)) @ self.slopes_

    def _form(self) -> Form:
        weights = self.slopes_[None] / self.spline_standard_.scale
        total = Affine(weights, -weights @ self.spline_standard_.mean)
        return folded(freeze_splines(self.splines_), total)
