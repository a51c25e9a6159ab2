"""The posterior of scales and correlations, with all coefficients integrated out.

With y = Wθ + ε, θ ~ N(0, Σ) and ε ~ N(0, σ²), the coefficients given Σ and σ are normal with
precision P = W'W/σ² + Σ⁻¹ and mean m = P⁻¹W'y/σ². The likelihood of Σ and σ is then

    −n log σ − ½ log|Σ| − ½ log|P| − ½ (y'y − m'W'y)/σ²,

which costs the same for any number of plots. A point holds the log of σ above its floor, and then
each factor's numbers as `priors` has them.
"""

from typing import NamedTuple

import numpy as np

from gee_forest.bayes.priors import LEAST_SIGMA, PRIOR_SCALE, fill_root, half_t, root_prior
from gee_forest.bayes.sparse import backward, factorise, forward, partial_inverse
from gee_forest.frozen.compiling import kernel


class Problem(NamedTuple):
    """All that the posterior depends on.

    `parts` has a row for each factor: its first coefficient, its number of groups, the effects in
    a group, and where its numbers start in a point. The last row is for the population-level
    coefficients, each as a group of one effect with a fixed prior.
    """

    gram: np.ndarray  # W'W
    moment: np.ndarray  # W'y
    squares: float  # y'y
    plots: int
    parts: np.ndarray
    starts: np.ndarray
    links: np.ndarray
    lkj: float

    @classmethod
    def of(
        cls, W: np.ndarray, y: np.ndarray, shapes: list[tuple[int, int]], lkj: float
    ) -> "Problem":
        """`shapes` gives the groups and the effects in a group of each part, in the order of W."""
        groups, width = np.array(shapes).T
        sizes, numbers = groups * width, width * (width + 1) // 2
        parts = np.c_[sizes.cumsum() - sizes, groups, width, 1 + numbers.cumsum() - numbers]
        # No plot is in two groups of the first factor, so they meet only through later columns.
        column = np.arange(W.shape[1])
        group, is_later = column // width[0], column >= (sizes[0] if len(sizes) > 1 else 0)
        rows, links = np.triu((group[:, None] == group) | is_later, 1).nonzero()
        # numba indexes faster with unsigned numbers.
        pattern = np.searchsorted(rows, np.arange(len(column) + 1)), links
        starts, links = (part.astype(np.uint32) for part in pattern)
        parts = np.ascontiguousarray(parts)
        return cls(W.T @ W, W.T @ y, float(y @ y), len(y), parts, starts, links, float(lkj))

    @property
    def dimensions(self) -> int:
        return int(self.parts[-1, 3])


@kernel
def log_density(point: np.ndarray, problem: Problem) -> tuple[float, np.ndarray]:
    """The log posterior, up to a constant, and its gradient."""
    sigma, roots, whiteners, upper = _prepare(point, problem)
    starts, links, parts = problem.starts, problem.links, problem.parts
    size, precision = len(upper), 1 / (sigma * sigma)
    mean = np.empty((1, size))
    for row in range(size):
        mean[0, row] = problem.moment[row] * precision
    forward(upper, starts, links, mean)
    misfit, total = problem.squares * precision, -problem.plots * np.log(sigma)
    for row in range(size):
        misfit -= mean[0, row] * mean[0, row]
        total -= np.log(upper[row, row])
    backward(upper, starts, links, mean)
    covariance = partial_inverse(upper, starts, links)

    gradient, slope = np.empty(len(point)), np.empty(roots.shape[1:])
    by_log_sigma = size - problem.plots + misfit
    for part in range(len(parts)):
        first, groups, width, at = parts[part, 0], parts[part, 1], parts[part, 2], parts[part, 3]
        by_log_sigma -= _root_slope(first, groups, width, mean, covariance, whiteners[part], slope)
        for row in range(width):
            total -= groups * np.log(roots[part, row, row])
        if part < len(parts) - 1:
            total += root_prior(point, at, width, problem.lkj, roots[part], slope, gradient)
    prior, change = half_t(sigma)
    gradient[0] = (by_log_sigma / sigma + change) * np.exp(point[0]) + 1
    return total - misfit / 2 + prior + point[0], gradient


@kernel
def condition(
    point: np.ndarray, problem: Problem, sides: np.ndarray, noise: np.ndarray
) -> tuple[float, np.ndarray]:
    """σ and the factors' roots at a point. Each row b of `sides` is replaced by P⁻¹b.

    `noise` has rows of standard normal numbers, which become draws from N(0, P⁻¹).
    """
    sigma, roots, _, upper = _prepare(point, problem)
    forward(upper, problem.starts, problem.links, sides)
    backward(upper, problem.starts, problem.links, sides)
    backward(upper, problem.starts, problem.links, noise)
    return sigma, roots


@kernel
def _prepare(
    point: np.ndarray, problem: Problem
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """σ, each part's root L and its inverse, and the Cholesky factor of P."""
    gram, parts, starts, links = problem.gram, problem.parts, problem.starts, problem.links
    sigma, widest = LEAST_SIGMA + np.exp(point[0]), 1
    upper, precision = np.empty(gram.shape), 1 / (sigma * sigma)
    for row in range(len(gram)):
        upper[row, row] = gram[row, row] * precision
        for at in range(starts[row], starts[row + 1]):
            upper[row, links[at]] = gram[row, links[at]] * precision
    for part in range(len(parts)):
        widest = max(widest, parts[part, 2])
    roots = np.zeros((len(parts), widest, widest))
    whiteners = np.zeros(roots.shape)
    roots[-1, 0, 0] = PRIOR_SCALE
    for part in range(len(parts)):
        first, groups, width = parts[part, 0], parts[part, 1], parts[part, 2]
        if part < len(parts) - 1:
            fill_root(point, parts[part, 3], width, roots[part])
        _invert(roots[part], width, whiteners[part])
        for row in range(width):
            for column in range(row, width):
                prior = 0.0
                for inner in range(column, width):
                    prior += whiteners[part, inner, row] * whiteners[part, inner, column]
                for group in range(groups):
                    upper[first + group * width + row, first + group * width + column] += prior
    factorise(upper, starts, links)
    return sigma, roots, whiteners, upper


@kernel
def _invert(lower: np.ndarray, width: int, inverse: np.ndarray) -> None:
    for row in range(width):
        for column in range(row + 1):
            rest = 1.0 if row == column else 0.0
            for inner in range(column, row):
                rest -= lower[row, inner] * inverse[inner, column]
            inverse[row, column] = rest / lower[row, row]


@kernel
def _root_slope(
    first: int,
    groups: int,
    width: int,
    mean: np.ndarray,
    covariance: np.ndarray,
    whitener: np.ndarray,
    slope: np.ndarray,
) -> float:
    """Fill `slope` with the likelihood's derivative by L, which is L⁻ᵀ(M − groups × I).

    M is the expected sum of vv' over the groups' whitened effects v = L⁻¹θ. Returns its trace.
    """
    slope[:] = 0.0
    for one in range(width):
        for other in range(width):
            second = 0.0
            for group in range(groups):
                a, b = first + group * width + one, first + group * width + other
                second += covariance[a, b] + mean[0, a] * mean[0, b]
            for row in range(one, width):
                for column in range(other, width):
                    slope[row, column] += whitener[row, one] * second * whitener[column, other]
    trace = 0.0
    for row in range(width):
        trace += slope[row, row]
        slope[row, row] -= groups
    for row in range(width):  # In place, as a row needs only itself and those below.
        for column in range(row + 1):
            total = 0.0
            for inner in range(row, width):
                total += whitener[inner, row] * slope[inner, column]
            slope[row, column] = total
    return trace
