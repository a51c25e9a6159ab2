"""The blend's kernel members. They follow smooth interactions; a low rank makes maps cheap."""

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dpstrf, dtrtri

from gee_forest.ensembles.relevance import BLOCK_PLOTS, JITTER, inverse_lengths
from gee_forest.ensembles.shrinkage import (
    TINY,
    Sample,
    linear_fit,
    plot_weights,
    robust_ridge,
    shrunk_ridge,
)
from gee_forest.ensembles.terms import Bumps, Plane, Term, similarities

PROCESS_CENTRES = 500
PROCESS_FEATURES = 64
DIRECTIONAL_CENTRES = 300
DIRECTIONS = 32
DIRECTION_ROUNDS = 2
DIRECTION_FLOOR = 0.05  # Of the mean squared gradient, so that no direction is ruled out early.
NEGLIGIBLE = 0.01  # Of the errors' standard deviation.
SPREAD = 0.5  # The plots' mean squared distance from their centre, in kernel widths: a wide kernel.


def gaussian_process(sample: Sample) -> list[Term]:
    """A trend and a Gaussian process, in which each feature has its own length scale."""
    plots, features = sample.Z.shape
    inverse = inverse_lengths(sample, linear_fit(sample)[1])
    # The lengths suit one block of plots. More plots resolve finer detail.
    inverse *= max(1, plots / BLOCK_PLOTS) ** 0.25
    projection = np.diag(inverse)[:, np.argsort(-inverse, kind="stable")[:PROCESS_FEATURES]]
    points = sample.Z @ projection
    centres, whitening = _centres(points, PROCESS_CENTRES, sample.seed)
    basis = np.hstack([sample.Z * inverse, similarities(points, centres) @ whitening])
    trend, heights = np.split(robust_ridge(basis, sample)[0].slopes, [features])
    return _pruned(Plane(trend * inverse), Bumps(projection, centres, whitening @ heights), sample)


def directional(sample: Sample) -> list[Term]:
    """A linear model, plus a kernel for what it leaves, stretched along the directions that matter.

    Those are the main directions of the kernel model's own gradients. They can be contrasts
    between correlated bands, which no length scale per feature could express.
    """
    Z, (fit, weight) = sample.Z, linear_fit(sample)
    plane = Plane(fit.slopes)
    rest = sample._replace(y=sample.y - plane.apply(Z))
    bumps = _wide_bumps(rest, np.eye(Z.shape[1]), weight)
    for _ in range(DIRECTION_ROUNDS):
        fitted = plane.apply(Z) + bumps.apply(Z)
        weight = plot_weights(sample.y, fitted + np.average(sample.y - fitted, weights=weight))
        bumps = _wide_bumps(rest, _steep_directions(bumps, Z), weight)
    return _pruned(plane, bumps, sample)


def _pruned(plane: Plane, bumps: Bumps, sample: Sample) -> list[Term]:
    """Both, without the last centres if the others can stand in for them. Maps cost by centres."""
    factor = cholesky(similarities(bumps.centres, bumps.centres))
    whitening, slopes = dtrtri(factor)[0], factor @ bumps.heights
    parts = similarities(sample.Z @ bumps.projection, bumps.centres) @ whitening * slopes
    error = (sample.y - plane.apply(sample.Z) - parts.sum(axis=1)).std()
    tails = np.maximum.accumulate(parts[:, ::-1].cumsum(axis=1).std(axis=0))
    kept = max(1, np.count_nonzero(tails > NEGLIGIBLE * error))
    heights = whitening[:kept, :kept] @ slopes[:kept]
    return [plane, Bumps(bumps.projection, bumps.centres[:kept], heights)]


def _wide_bumps(sample: Sample, directions: np.ndarray, weight: np.ndarray) -> Bumps:
    projection = directions * np.sqrt(SPREAD / ((sample.Z @ directions).var(axis=0).sum() + TINY))
    points = sample.Z @ projection
    centres, whitening = _centres(points, DIRECTIONAL_CENTRES, sample.seed)
    fit = shrunk_ridge(similarities(points, centres) @ whitening, sample, weight)
    return Bumps(projection, centres, whitening @ fit.slopes)


def _steep_directions(bumps: Bumps, Z: np.ndarray) -> np.ndarray:
    """As columns, longer where `bumps` is steeper at the plots."""
    points = Z @ bumps.projection
    shares = similarities(points, bumps.centres) * bumps.heights
    gradients = (shares @ bumps.centres - shares.sum(axis=1)[:, None] * points) @ bumps.projection.T
    squares, axes = np.linalg.eigh(gradients.T @ gradients)
    steepness = squares.clip(0) / (squares.mean() or 1) + DIRECTION_FLOOR
    return (axes * steepness**0.25)[:, -DIRECTIONS:]


def _centres(points: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Some plots, and the matrix that turns similarities to them into a basis (Nyström).

    Of `count` random plots, the one least like those taken is taken next (pivoted Cholesky), until
    the rest would add less variance than any plot has as noise.
    """
    drawn = np.random.default_rng(seed).permutation(points)[:count]
    alike = similarities(drawn, drawn)
    np.fill_diagonal(alike, 1)  # Or rounding would choose the first.
    factor, order, rank, _ = dpstrf(alike, tol=JITTER)
    return drawn[order[:rank] - 1], dtrtri(np.triu(factor[:rank, :rank]))[0]
