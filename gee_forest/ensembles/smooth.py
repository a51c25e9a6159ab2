"""The blend's smooth members, and the two of them that add up one curve for each feature."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from gee_forest.ensembles.shrinkage import TINY, Sample, linear_fit, plot_weights, shrunk_ridge
from gee_forest.ensembles.terms import Bends, Clamp, Plane, Term, excesses
from gee_forest.folds import group_numbers
from gee_forest.frozen.combinators import Blend, chain
from gee_forest.frozen.forms import Form
from gee_forest.models.base import Standard

ROWS_AT_ONCE = 2048
MOST_KNOTS = 7
KNOTS_IN_ALL = 600  # Bounds the cost with hundreds of features.
CURVATURE = 0.5  # The size expected of a feature's bends, relative to its straight trend.
RELEVANCE_ROUNDS = 4
RELEVANCE_PRIOR = 0.3  # How hard relevances are drawn together, relative to a feature's evidence.


class SmoothMember(RegressorMixin, BaseEstimator):
    """The sum of the terms that `learn` finds. The blend has checked the arrays already."""

    def __init__(self, learn: Callable[[Sample], list[Term]], random_state: int) -> None:
        self.learn = learn
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        self.n_features_in_ = X.shape[1]
        self.clamp_, standard = Clamp.of(X), Standard.of(y, precision=1e-14)
        Z, group = self.clamp_.apply(X), group_numbers(len(y), groups)
        self.terms_ = self.learn(Sample(Z, standard.apply(y), group, self.random_state))
        self.scale_ = float(standard.scale)
        # Giving outliers less weight must not bias a total, so the mean error is made 0.
        self.intercept_ = float((y - self._sum(X)).mean())
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.intercept_ + self._sum(X)

    def _sum(self, X: np.ndarray) -> np.ndarray:
        parts = map(self.clamp_.apply, np.split(X, range(ROWS_AT_ONCE, len(X), ROWS_AT_ONCE)))
        return self.scale_ * np.concatenate([sum(t.apply(Z) for t in self.terms_) for Z in parts])

    def frozen_form(self) -> Form:
        return joint_form([(self, 1.0)])


def joint_form(members: Sequence[tuple[SmoothMember, float]]) -> Form:
    """The weighted sum of members fitted on the same plots: one clamp and one plane serve all."""
    terms = [(term, weight * one.scale_) for one, weight in members for term in one.terms_]
    slopes = np.sum([size * term.slopes for term, size in terms if isinstance(term, Plane)], axis=0)
    rest = [(term, size) for term, size in terms if not isinstance(term, Plane)]
    kept, sizes = zip((Plane(slopes), 1.0), *rest, strict=True)
    offset = sum(weight * one.intercept_ for one, weight in members)
    total = Blend(tuple(term.form() for term in kept), np.array(sizes), offset)
    return chain(members[0][0].clamp_.form(), total)


def linear(sample: Sample) -> list[Term]:
    return [Plane(linear_fit(sample)[0].slopes)]


def additive(sample: Sample) -> list[Term]:
    """A broken line for each feature, shrunk the more, the less the feature matters."""
    Z = sample.Z

    count = np.clip(KNOTS_IN_ALL // Z.shape[1], 2, MOST_KNOTS)
    knots = np.quantile(Z, (np.arange(count) + 0.5) / count, axis=0).T
    # Bends lose their straight trend, so that the two can be penalised apart.
    bends = excesses(Z, knots)
    trend = (bends * Z[:, :, None]).mean(axis=0)
    bends -= trend * Z[:, :, None]
    variance = bends.var(axis=0).sum(axis=1, keepdims=True)
    size = CURVATURE * (variance > TINY) / np.sqrt(variance + TINY)
    slopes = _relevant_slopes(np.dstack([Z, bends * size]), sample)
    turns = slopes[:, 1:] * size
    return [Plane(slopes[:, 0] - (turns * trend).sum(axis=1)), Bends(knots, turns)]


def _relevant_slopes(basis: np.ndarray, sample: Sample) -> np.ndarray:
    """Ridge slopes for a basis of shape (plots, features, columns), with a penalty per feature.

    A feature's prior variance follows its squared slopes per degree of freedom (MacKay's update),
    drawn towards that of all features.
    """
    plots, features, _ = basis.shape
    relevance, weight = np.ones((features, 1)), np.ones(plots)
    for _ in range(RELEVANCE_ROUNDS + 1):
        scaled = (basis * relevance).reshape(plots, -1)
        fit = shrunk_ridge(scaled, sample, weight)
        slopes = fit.slopes.reshape(features, -1) * relevance
        weight = plot_weights(sample.y, scaled @ fit.slopes + fit.offset)
        squares = (slopes**2).sum(axis=1, keepdims=True) + TINY
        freedom = fit.freedom.reshape(features, -1).sum(axis=1, keepdims=True) + TINY
        relative = squares / squares.mean() + RELEVANCE_PRIOR
        relevance = np.sqrt(relative / (freedom / freedom.mean() + RELEVANCE_PRIOR))
    return slopes
