"""Ridge regression that sets its own penalty, which fits every smooth member of the blend."""

from typing import NamedTuple

import numpy as np

from gee_forest.folds import splits
from gee_forest.models.base import is_ungrouped
from gee_forest.models.tuning import inner_folds

TINY = 1e-12
PENALTIES = np.logspace(-4, 2.5, 40)  # Relative to the summed variance of the columns.
TILT_FLOOR = 0.01  # Of the mean variance. Slighter axes may be mere rounding, and gain no more.
FOLDS = 5
REWEIGHTINGS = 2
OUTLIER_SDS = 2.0
SD_PER_MEAN_DEVIATION = np.sqrt(np.pi / 2)
SPREAD_RANGE = (0.5, 2.0)

Tilts = tuple[float, ...]


class Sample(NamedTuple):
    """Plots with standardised features and target, and groups numbered from 0."""

    Z: np.ndarray
    y: np.ndarray
    group: np.ndarray
    seed: int


class Ridge(NamedTuple):
    slopes: np.ndarray
    offset: np.ndarray
    freedom: np.ndarray  # Of each column: 0 if the penalty sets its slope, 1 if the data do.


def robust_ridge(
    basis: np.ndarray, sample: Sample, tilts: Tilts = (0,)
) -> tuple[Ridge, np.ndarray]:
    """`shrunk_ridge`, refitted a few times with `plot_weights`; and the last of those weights."""
    weight = np.ones(len(basis))
    fit = shrunk_ridge(basis, sample, weight, tilts)
    for _ in range(REWEIGHTINGS):
        weight = plot_weights(sample.y, basis @ fit.slopes + fit.offset)
        fit = shrunk_ridge(basis, sample, weight, tilts)
    return fit, weight


def linear_fit(sample: Sample) -> tuple[Ridge, np.ndarray]:
    """`robust_ridge` on the features. Contrasts between correlated bands may say the most."""
    return robust_ridge(sample.Z, sample, tilts=(0, 0.5, 1))


def plot_weights(y: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The inverse of each plot's error variance, with a mean of 1.

    Errors in forests usually grow with the stock, so their spread is taken as linear in the fitted
    value, within bounds. An outlier is taken to have the variance that would make it none.
    """
    size, level = np.abs(y - fitted) + TINY, (fitted - fitted.mean()) / (fitted.std() + TINY)
    spread = np.clip(1 + level * (level * size).mean() / size.mean(), *SPREAD_RANGE)
    limit = OUTLIER_SDS * SD_PER_MEAN_DEVIATION * (size / spread).mean()
    weight = np.maximum(spread, size / limit) ** -2
    return weight / weight.mean()


def shrunk_ridge(
    basis: np.ndarray, sample: Sample, weight: np.ndarray, tilts: Tilts = (0,)
) -> Ridge:
    """The mean of the ridge fits over all penalties, weighted by how well the plots support each.

    That is steadier than the best single penalty. Support is the marginal likelihood, which
    assumes independent plots; for grouped plots it is the error on held-out groups.
    A principal axis is penalised in proportion to its variance to the power of a tilt. A tilt of 0
    is plain ridge, which expects little of the minor axes; 1 expects as much of each.
    """
    fits, log_support = _ridge_path(basis, sample.y, weight, tilts)
    if not is_ungrouped(sample.group) and sample.group.max() > 0:
        log_support = _held_out_support(basis, sample, weight, tilts)
    support = np.exp(log_support - log_support.max())
    return Ridge(*(support @ part / support.sum() for part in fits))


def _held_out_support(
    basis: np.ndarray, sample: Sample, weight: np.ndarray, tilts: Tilts
) -> np.ndarray:
    y, groups, error = sample.y, sample.group.max() + 1, np.full(len(PENALTIES) * len(tilts), TINY)
    for train, test in splits(inner_folds(sample.group, sample.seed, FOLDS)):
        fits, _ = _ridge_path(basis[train], y[train], weight[train], tilts)
        error += weight[test] @ (basis[test] @ fits.slopes.T + fits.offset - y[test, None]) ** 2
    return -groups / 2 * np.log(error)


def _ridge_path(
    basis: np.ndarray, y: np.ndarray, weight: np.ndarray, tilts: Tilts
) -> tuple[Ridge, np.ndarray]:
    """A fit with a row for each penalty, and the log marginal likelihood of each."""
    centre, mean = np.average(basis, 0, weight), np.average(y, weights=weight)
    design, target = (basis - centre) * np.sqrt(weight)[:, None], (y - mean) * np.sqrt(weight)
    squares, axes = _principal_axes(design)
    powers = (squares + TILT_FLOOR * squares.sum() / design.shape[1]) ** np.array(tilts)[:, None]
    penalties = np.vstack(
        [np.outer(PENALTIES, row) * (squares / row).sum() / len(y) for row in powers]
    )
    products = target @ design @ axes
    slopes = products / (squares + penalties) @ axes.T
    freedom = squares / (squares + penalties) @ (axes**2).T
    misfit = np.maximum(target @ target - (products**2 / (squares + penalties)).sum(axis=1), TINY)
    complexity = np.log1p(squares / penalties).sum(axis=1)
    log_likelihood = -(complexity + (len(y) - 1) * np.log(misfit)) / 2
    return Ridge(slopes, mean - slopes @ centre, freedom), log_likelihood


def _principal_axes(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared singular values and right singular vectors, several times faster than by an SVD."""
    wide = design.shape[1] > len(design)
    squares, axes = np.linalg.eigh(design @ design.T if wide else design.T @ design)
    real = squares > TINY * max(squares[-1], TINY)
    squares, axes = squares[real], axes[:, real]
    return squares, design.T @ axes / np.sqrt(squares) if wide else axes
