"""How much each feature matters, from the marginal likelihood of a Gaussian process.

The parameters are logarithms: each feature's inverse length, a factor common to those, and the
variances of the signal, of the noise, and of an effect that the plots of a group share.
"""

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize

from gee_forest.ensembles.shrinkage import TINY, Sample
from gee_forest.ensembles.terms import similarities
from gee_forest.models.base import is_ungrouped

# The cost is cubic in the plots, so the likelihood is summed over a few random blocks of them.
BLOCK_PLOTS = 250
MOST_BLOCKS = 4
STEPS = 20
JITTER = 1e-4
# Normal priors keep a few plots from singling out features by chance.
FEATURE_PRIOR_SD = 0.8
OTHER_PRIOR_MEANS = (-0.5, 0.0, -1.5, -1.5)
OTHER_PRIOR_SDS = (1.0, 1.0, 2.0, 2.0)
BOUND_SDS = 6


def inverse_lengths(sample: Sample, weight: np.ndarray) -> np.ndarray:
    """The most probable inverse length scale of each feature. Noise varies as 1 / `weight`."""
    plots, features = sample.Z.shape
    centred = sample.y - np.average(sample.y, weights=weight)
    sample = sample._replace(y=centred / np.sqrt(np.average(centred**2, weights=weight) + TINY))
    shuffled = np.random.default_rng(sample.seed).permutation(plots)
    blocks = np.array_split(shuffled, -(-plots // BLOCK_PLOTS))[:MOST_BLOCKS]
    mean = np.r_[np.zeros(features), OTHER_PRIOR_MEANS]
    sd = np.r_[np.full(features, FEATURE_PRIOR_SD), OTHER_PRIOR_SDS]

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = zip(*(misfit(logs, sample, weight, b) for b in blocks), strict=True)
        departure = (logs - mean) / sd
        return sum(values) + departure @ departure / 2, sum(gradients) + departure / sd

    bounds = np.column_stack([mean - BOUND_SDS * sd, mean + BOUND_SDS * sd])
    options = {"maxiter": STEPS, "ftol": 1e-4}
    return _inverses(minimize(loss, mean, jac=True, bounds=bounds, options=options).x)


def misfit(
    logs: np.ndarray, sample: Sample, weight: np.ndarray, rows: np.ndarray
) -> tuple[float, np.ndarray]:
    """Minus the log marginal likelihood of `rows`, but for a constant, and its gradient."""
    points, y, group = sample.Z[rows] * _inverses(logs), sample.y[rows], sample.group[rows]
    variances = np.exp(logs[-3:])
    signal, noise = variances[0] * similarities(points, points), variances[1] / weight[rows]
    shared = 0 if is_ungrouped(sample.group) else variances[2] * (group[:, None] == group)
    covariance = signal + shared
    covariance[np.diag_indices(len(y))] += noise + JITTER
    whitening, _ = dtrtri(np.linalg.cholesky(covariance).T, overwrite_c=True)
    slope = whitening @ whitening.T  # The precision, so far.
    pull = slope @ y
    slope -= np.outer(pull, pull)  # Twice the slope with respect to each covariance.
    along = slope * signal
    lengths = 2 * (points * (along @ points - along.sum(axis=1)[:, None] * points)).sum(axis=0)
    others = lengths.sum(), along.sum(), slope.diagonal() @ noise, (slope * shared).sum()
    return y @ pull / 2 - np.log(whitening.diagonal()).sum(), np.r_[lengths, others] / 2


def _inverses(logs: np.ndarray) -> np.ndarray:
    own, common = logs[:-4], logs[-4]
    return np.exp(own + common) / np.sqrt(2 * len(own))
