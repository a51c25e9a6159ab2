"""The posterior without each plot, from the draws that were made with all of them.

Given the scales and correlations, removing a plot from the coefficients is exact. Only those few
numbers are reweighted, so the weights are far steadier than on the whole model.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gee_forest.bayes.density import Problem, condition
from gee_forest.bayes.sampler import smoothed_weights

MOST_PARETO_K = 0.7


class LeftOut(NamedTuple):
    """A row for each plot, on the standardised scale."""

    coefficients: np.ndarray  # Their posterior mean without the plot.
    variance: np.ndarray  # Of its own posterior predictive distribution.
    pareto_k: np.ndarray


def leave_out(
    problem: Problem, points: np.ndarray, W: np.ndarray, y: np.ndarray, held_out: np.ndarray
) -> LeftOut:
    """`W` has each plot's row of the design as it was fitted, and `held_out` as it is predicted.

    They differ where a group is too small without the plot.
    """
    log_ratios = np.empty((len(y), len(points)))
    for at, (noise, mean, pulls) in enumerate(_conditioned(problem, points, W)):
        free = noise - np.vecdot(pulls, W)
        log_ratios[:, at] = np.log(noise / np.sqrt(free)) + (y - W @ mean) ** 2 / free / 2
    weights, pareto_k = smoothed_weights(log_ratios)

    coefficients, squares = np.zeros(W.shape), np.zeros(len(y))
    differs = (held_out != W).any(axis=1)
    sides = np.r_[W, held_out[differs]]
    for weight, (noise, mean, solved) in zip(
        weights.T, _conditioned(problem, points, sides), strict=True
    ):
        pulls = solved[: len(y)]
        free, shared = noise - np.vecdot(pulls, W), np.vecdot(pulls, held_out)
        without = mean - pulls * ((y - W @ mean) / free)[:, None]
        own = shared.copy()
        own[differs] = np.vecdot(solved[len(y) :], sides[len(y) :])
        coefficients += weight[:, None] * without
        squares += weight * (noise + own + shared**2 / free + np.vecdot(without, held_out) ** 2)
    return LeftOut(coefficients, squares - np.vecdot(coefficients, held_out) ** 2, pareto_k)


def _conditioned(
    problem: Problem, points: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """At each point: σ², the coefficients' mean, and their covariance times each of `rows`."""
    sides, no_draws = np.vstack([problem.moment, rows]), np.empty((0, rows.shape[1]))
    for point in points:
        solved = np.array(sides, order="C")
        sigma, _ = condition(point, problem, solved, no_draws)
        yield sigma**2, solved[0] / sigma**2, solved[1:]
