"""Prediction intervals from held-out errors: a smooth shape, then a size that covers them.

With few plots the shape stays near a constant, symmetric width. It follows the errors more
closely as plots are added.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.linear_model import GammaRegressor

from gee_forest.folds import k_fold, splits
from gee_forest.selection.ranking import correlations

LEVEL = 0.9
FEWEST_PLOTS = 10
KNOTS = 21
# How much the log of the spread is expected to tilt, arch and wave over the range.
BENDS = np.array([0.5, 0.3, 0.15, 0.1, 0.1])
# The squared coefficient of variation of the size of a normal error.
DISPERSION = np.pi / 2 - 1
# So many neighbouring errors have as much say on the skew as symmetry has.
SKEW_PLOTS = 60
DRIVER_SIGNIFICANCE = 0.01
CALIBRATION_FOLDS = 5
# Outliers are set against this quantile of the errors, which they hardly move themselves.
TYPICAL_SHARE = 0.8
# Errors below this share of the target's spread are rounding, however exact the others are.
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Shape:
    """The fields of `Uncertainty` of the same names."""

    knots: np.ndarray
    below: np.ndarray
    above: np.ndarray
    driver_knots: np.ndarray
    factors: np.ndarray

    def times(self, size: float) -> "Shape":
        return replace(self, below=size * self.below, above=size * self.above)

    def reach(self, predicted: np.ndarray, driver: np.ndarray) -> np.ndarray:
        """A row of distances down from the predictions, and one of distances up."""
        sides = [np.interp(predicted, self.knots, side) for side in (self.below, self.above)]
        return np.array(sides) * np.interp(driver, self.driver_knots, self.factors)


_NORMAL_REACH = ndtri([(1 + LEVEL) / 2])
# The interval of an error whose standard deviation is 1.
NORMAL = Shape(np.zeros(1), _NORMAL_REACH, _NORMAL_REACH, np.zeros(1), np.ones(1))


def fit_intervals(
    predicted: np.ndarray,
    error: np.ndarray,
    driver: np.ndarray,
    weight: np.ndarray,
    group: np.ndarray,
    seed: int,
) -> tuple[Shape, np.ndarray]:
    """Intervals for errors of observed less predicted, and each plot's own held-out reach."""
    # The size is set on errors that the shape has not seen, or it would come out too small.
    groups = group if len(np.unique(group)) >= CALIBRATION_FOLDS else None
    reach = np.empty((2, len(error)))
    for rest, held in splits(k_fold(len(error), groups, CALIBRATION_FOLDS, seed)):
        shape = _shape(predicted[rest], error[rest], driver[rest])
        reach[:, held] = shape.reach(predicted[held], driver[held])
    size = _covering(np.maximum(-error / reach[0], error / reach[1]), weight)
    return _shape(predicted, error, driver).times(size), size * reach


def widening(needed: np.ndarray, weight: np.ndarray, groups: int) -> float:
    """The factor on a model's own intervals: 1, unless they clearly hold too few errors.

    `needed` is each held-out error as a multiple of its interval's reach.
    """
    chance = 2 * np.sqrt(LEVEL * (1 - LEVEL) / groups)
    is_short = np.average(needed <= 1, weights=weight) < LEVEL - chance
    return _covering(needed, weight) if is_short else 1.0


def _covering(needed: np.ndarray, weight: np.ndarray) -> float:
    share = min(1, LEVEL * (len(needed) + 1) / len(needed))  # The conformal rank.
    return float(np.quantile(needed, share, weights=weight, method="inverted_cdf"))


def _standardised(predicted: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Errors in units of the typical error at their prediction."""
    return error / np.interp(predicted, *_spread(predicted, error))


def find_outliers(observed: np.ndarray, predicted: np.ndarray, limit_sd: float) -> np.ndarray:
    """Whether each error is far beyond those of plots with a like prediction."""
    error = observed - predicted
    sizes = np.abs(_standardised(predicted, error))
    sd = np.quantile(sizes, TYPICAL_SHARE) / ndtri((1 + TYPICAL_SHARE) / 2)
    return (sizes > limit_sd * sd) & (np.abs(error) > NEGLIGIBLE * observed.std())


def find_driver(
    candidates: np.ndarray, predicted: np.ndarray, error: np.ndarray, groups: int
) -> int | None:
    """The row of `candidates` that clearly tells more of the errors' size than the prediction."""
    sizes = rankdata(np.abs(_standardised(predicted, error)))
    strength = np.abs(correlations(rankdata(candidates, axis=1).T, sizes))
    limit = -ndtri(DRIVER_SIGNIFICANCE / 2 / len(candidates))
    return int(strength.argmax()) if strength.max() * np.sqrt(groups - 1) > limit else None


def _shape(predicted: np.ndarray, error: np.ndarray, driver: np.ndarray) -> Shape:
    driver_knots, factors = _spread(driver, _standardised(predicted, error))
    error = error / np.interp(driver, driver_knots, factors)
    knots, spread = _spread(predicted, error)
    below, above = _tails(predicted, error / np.interp(predicted, knots, spread), knots)
    return Shape(knots, below * spread, above * spread, driver_knots, factors)


def _spread(values: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots over `values`, and the typical size of an error at each, which is above 0."""
    knots = np.unique(np.quantile(values, np.linspace(0.025, 0.975, KNOTS), method="nearest"))
    sizes = np.abs(error)
    # A few wild errors must not bend the curve.
    sizes = np.minimum(sizes, np.quantile(sizes, 0.98, method="lower"))
    typical = sizes.mean()
    if typical == 0 or len(knots) == 1:
        return knots, np.full(len(knots), typical or 1.0)
    ordered = np.sort(values)

    def basis(at: np.ndarray) -> np.ndarray:
        rank = np.searchsorted(ordered, at, "left") + np.searchsorted(ordered, at, "right")
        return legvander(rank / len(ordered) - 1, len(BENDS))[:, 1:] * BENDS

    curve = GammaRegressor(alpha=DISPERSION / len(sizes), solver="newton-cholesky")
    curve.fit(basis(values), np.maximum(sizes / typical, 0.01))
    return knots, typical * curve.predict(basis(knots))


def _tails(predicted: np.ndarray, error: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How far standardised errors reach down and up near each knot, drawn towards symmetry."""
    order, tail = np.argsort(predicted, kind="stable"), (1 - LEVEL) / 2
    count = min(len(error), max(SKEW_PLOTS, len(error) // 5))
    starts = np.clip(np.searchsorted(predicted[order], knots) - count // 2, 0, len(error) - count)
    near = error[order][starts[:, None] + np.arange(count)]
    local = np.maximum(np.quantile(near, [tail, 1 - tail], axis=1) * [[-1], [1]], 0)
    trust = count / (count + SKEW_PLOTS)
    return trust * local + (1 - trust) * max(float(np.quantile(np.abs(error), LEVEL)), 1)
