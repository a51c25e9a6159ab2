"""Scores of predictions against field observations."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from gee_forest.errors import InputError

LEVEL = 0.95  # Of every confidence interval.


def regression_scores(
    observed: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None
) -> dict[str, float | None]:
    """`r2`, `rmse`, `rrmse`, `mae`, `bias` and `n`, as plain numbers.

    Bias is predicted minus observed. `rrmse` is in percent of the observed mean, and None unless
    that mean is positive and no observation is negative. `r2` is None if observations do not vary.
    """
    truth, estimate = np.asarray(observed, dtype=float), np.asarray(predicted, dtype=float)
    if truth.ndim != 1 or truth.shape != estimate.shape or truth.size == 0:
        raise ValueError("Scores need one prediction for each of one or more observations.")
    if not (np.isfinite(truth).all() and np.isfinite(estimate).all()):
        raise ValueError("Scores need finite observations and predictions.")
    weight = checked_weights(weights, len(truth))

    def average(values: np.ndarray) -> float:
        return float(np.average(values, weights=weight))

    error = estimate - truth
    mean, mse = average(truth), average(error**2)
    return {
        "r2": 1 - mse / average((truth - mean) ** 2) if np.ptp(truth) > 0 else None,
        "rmse": mse**0.5,
        "rrmse": 100 * mse**0.5 / mean if mean > 0 and truth.min() >= 0 else None,
        "mae": average(np.abs(error)),
        "bias": average(error),
        "n": len(truth),
    }


def class_scores(correct: ArrayLike, observed: ArrayLike, predicted: ArrayLike) -> dict[str, Any]:
    """Accuracies from a confusion matrix's diagonal and its two sets of totals, by class.

    `producers_accuracy`, `users_accuracy` and `f1` have an entry for each class. What is undefined
    is NaN. Further axes of the arguments stand for further matrices.
    """
    hits, truth, mapped = (np.asarray(one, dtype=float) for one in (correct, observed, predicted))
    total = truth.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        overall, chance = hits.sum(axis=0) / total, (truth * mapped).sum(axis=0) / total**2
        f1 = 2 * hits / (truth + mapped)
        return {
            "overall_accuracy": overall,
            "kappa": (overall - chance) / np.where(chance < 1 - 1e-12, 1 - chance, np.nan),
            "macro_f1": np.nansum(f1, axis=0) / np.isfinite(f1).sum(axis=0),
            "chance": chance,
            "producers_accuracy": hits / truth,
            "users_accuracy": hits / mapped,
            "f1": f1,
        }


def binomial_limits(share: np.ndarray | float, plots: np.ndarray | float) -> np.ndarray:
    """The lower and upper limit of Clopper and Pearson's interval for a share of so many plots."""
    share, tail = np.clip(share, 0, 1), (1 - LEVEL) / 2
    hits, misses = share * plots, (1 - share) * plots
    lower = np.where(hits == 0, 0, betaincinv(hits, misses + 1, tail))
    return np.array([lower, np.where(misses == 0, 1, betaincinv(hits + 1, misses, 1 - tail))])


def checked_weights(weights: ArrayLike | None, plots: int) -> np.ndarray:
    """One positive weight for each plot: all equal if none are given."""
    weight = np.ones(plots) if weights is None else np.asarray(weights, dtype=float)
    if weight.shape != (plots,):
        raise InputError(f"There are {weight.size} weights for {plots} plots.")
    unusable = weight[~(np.isfinite(weight) & (weight > 0))]
    if unusable.size:
        raise InputError(f"Every plot's weight must be a number above 0, but one is {unusable[0]}.")
    return weight
