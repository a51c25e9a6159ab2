"""Drawing from the posterior, and refusing draws that have not converged."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gee_forest.bayes.density import Problem, condition, log_density
from gee_forest.errors import GeeForestError, missing_extra

try:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        import arviz
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc
except ModuleNotFoundError as error:
    raise missing_extra("The Bayesian model", "bayes") from error

CHAINS = 4
WARM_UP = 300
ACCEPTANCE = (0.9, 0.97, 0.99, 0.999)  # Of each attempt. A higher rate means smaller steps.
MOST_RHAT = 1.01
LEAST_ESS = 400


class ConvergenceError(GeeForestError):
    """The sampler's draws cannot be trusted."""


class Diagnostics(NamedTuple):
    """Of one attempt, at the worst of its scales and correlations."""

    acceptance: float
    draws: int
    rhat: float
    bulk_ess: float
    tail_ess: float
    divergences: int

    @property
    def mixed(self) -> bool:
        return self.rhat <= MOST_RHAT and self.bulk_ess >= LEAST_ESS and self.tail_ess >= LEAST_ESS

    @property
    def converged(self) -> bool:
        return self.mixed and not self.divergences


@dataclass(frozen=True)
class Draws:
    """The posterior on the standardised scale. Arrays have a row for each draw, chain by chain."""

    points: np.ndarray
    sigma: np.ndarray
    roots: np.ndarray  # Of each factor's covariance, padded with zeros.
    coefficients: np.ndarray
    mean: np.ndarray  # Of the coefficients, from their exact means at each point.


def sample_points(problem: Problem, draws: int, seed: int) -> tuple[np.ndarray, list[Diagnostics]]:
    """Converged draws of the scales and correlations, and how each attempt went."""
    attempts, effort = [], 1
    for number, acceptance in enumerate(ACCEPTANCE):
        points, divergences = _run_chains(problem, draws, acceptance, effort, seed + number)
        rhat, bulk, tail = np.transpose([mixing(values) for values in points.T])
        worst = float(rhat.max()), float(bulk.min()), float(tail.min())
        attempts.append(last := Diagnostics(acceptance, len(points), *worst, divergences))
        if last.converged:
            return points, attempts
        effort *= 1 if last.mixed else 2
    raise ConvergenceError(
        f"The Bayesian model did not converge in {len(attempts)} attempts. The last had R-hat "
        f"{last.rhat:.3f} (at most {MOST_RHAT}), {min(last.bulk_ess, last.tail_ess):.0f} effective "
        f"draws (at least {LEAST_ESS}) and {last.divergences} divergences (none allowed). In "
        "[model] parameters, let fewer terms vary, name fewer factors, or raise draws or lkj."
    )


def draw_coefficients(problem: Problem, points: np.ndarray, seed: int) -> Draws:
    """One draw of the coefficients from their normal distribution at each point."""
    noise = np.random.default_rng(seed).standard_normal((len(points), 1, len(problem.moment)))
    solved = np.tile(problem.moment, (len(points), 1, 1))
    found = [condition(point, problem, solved[at], noise[at]) for at, point in enumerate(points)]
    sigma, roots = map(np.array, zip(*found, strict=True))
    means = solved[:, 0] / sigma[:, None] ** 2
    return Draws(points, sigma, roots[:, :-1], means + noise[:, 0], means.mean(axis=0))


def mixing(values: np.ndarray) -> tuple[float, float, float]:
    """The rank-normalised split R-hat, and the effective draws of the bulk and the tails."""
    chains = values.reshape(CHAINS, -1)
    return arviz.rhat(chains), arviz.ess(chains, method="bulk"), arviz.ess(chains, method="tail")


def smoothed_weights(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pareto-smoothed importance weights that sum to 1 in each row, and each row's Pareto k."""
    log_weights, shape = arviz.psislw(log_ratios)
    return np.exp(log_weights), shape


def _run_chains(
    problem: Problem, draws: int, acceptance: float, effort: int, seed: int
) -> tuple[np.ndarray, int]:
    size = problem.dimensions
    log_density(np.zeros(size), problem)  # Compiled here, where Ctrl-C works.
    model = from_pyfunc(
        size,
        lambda: partial(log_density, problem=problem),
        lambda *_: _as_trace,
        [np.dtype(float)],
        [(size,)],
        ["point"],
        make_initial_point_fn=lambda start: np.random.default_rng(start).uniform(-2, 1, size),
    )
    # Calls hold the GIL, so more cores gain nothing. When blocking, nutpie swallows Ctrl-C.
    trace = nutpie.sample(
        model,
        draws=draws * effort,
        tune=WARM_UP * effort,
        chains=CHAINS,
        cores=1,
        seed=seed,
        target_accept=acceptance,
        progress_bar=False,
        save_warmup=False,
        blocking=False,
    ).wait()
    points = np.array(trace.posterior["point"].to_numpy().reshape(-1, size), order="C")
    return points, int(trace.sample_stats["diverging"].sum())


def _as_trace(point: np.ndarray) -> dict[str, Any]:
    return {"point": point.copy()}
