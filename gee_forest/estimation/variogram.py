"""How large residuals are, how they correlate with distance, and how unsure the plots leave that.

Plots are seldom close enough to show the correlation within a stand, and a single fitted curve
then tends to claim that there is none. So many curves are weighted by how well they fit, and
where the plots are silent the answer stays the average of all that are plausible.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax

CURVES = 10_000
SCALES = 4  # A map errs at several: by stands, and by crowns, slopes and landscapes.
BINS_PER_OCTAVE = 2
MISFIT = 0.04  # No curve of this family is expected to match a correlation more closely.
PAIRS_AT_ONCE = 50_000  # So many stay in the processor's cache.
KNOTS = 21
NEAREST_PLOTS = 10
PRIOR_PLOTS = 10  # A local variance is drawn towards the overall one as if by so many plots.


@dataclass(frozen=True)
class Variogram:
    """A nugget, an effect of the stand, and exponential curves whose ranges halve in turn."""

    ranges_m: np.ndarray
    shares: np.ndarray  # Of the variance: the nugget's, the stand's, then each range's.
    covariance: np.ndarray  # Of the shares.


def variance_at(
    predictions: np.ndarray, predicted: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """The residuals' variance at these `predictions`: a moving mean over the plots' ranks."""
    squares = (residuals - residuals.mean()) ** 2 * len(residuals) / (len(residuals) - 1)
    order, knots = np.argsort(predicted, kind="stable"), np.linspace(0, 1, KNOTS)
    gaps = np.linspace(0, 1, len(order)) - knots[:, None]
    near = np.exp(-((gaps / (0.4 * len(order) ** -0.2)) ** 2) / 2)
    local = near @ squares[order] + PRIOR_PLOTS * squares.mean()
    local /= near.sum(axis=1) + PRIOR_PLOTS
    return np.interp(predictions, np.quantile(predicted, knots), local)


def nearby_factor(places: np.ndarray, plots: np.ndarray, standard: np.ndarray) -> np.ndarray:
    """How much more the standardised residuals vary near each place than they do overall."""
    squares, factor = standard**2, np.ones(len(places))
    if squares.any():
        is_known, count = np.isfinite(places[:, 0]), min(NEAREST_PLOTS, len(plots))
        nearest = KDTree(plots).query(places[is_known], count)[1]
        local = squares[nearest].sum(axis=1) / squares.mean()
        factor[is_known] = (local + PRIOR_PLOTS) / (count + PRIOR_PLOTS)
    return factor


def mean_correlations(
    distances: np.ndarray, weights: np.ndarray, ranges_m: np.ndarray
) -> np.ndarray:
    """For each row of distances and each range, the weighted sum of exp(-distance / range)."""
    curve, sums = np.exp(-distances / ranges_m[0]), []
    for _ in ranges_m:
        sums.append(np.vecdot(curve, weights))
        curve *= curve  # Squaring halves the range.
    return np.stack(sums, axis=-1)


def in_chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, PAIRS_AT_ONCE // max(1, width))
    return (slice(start, start + step) for start in range(0, rows, step))


def fit_variogram(
    positions: np.ndarray, stand: np.ndarray, residuals: np.ndarray, cell_m: float, extent_m: float
) -> Variogram:
    """`cell_m` is the side of a pixel or plot, and `extent_m` the width of the land."""
    octaves = max(1, int(np.ceil(np.log2(max(extent_m, cell_m) / cell_m))))
    ranges_m = cell_m * 2.0 ** np.arange(octaves - 1, -2, -1)
    centred = residuals - residuals.mean()
    count, distance, same_stand, seen = _binned(positions, stand, centred, cell_m)
    shares = _plausible_shares(len(ranges_m))
    curves = shares[:, 1:] @ np.vstack([same_stand, np.exp(-distance / ranges_m[:, None])])

    # Residuals are seen about their own mean, which hides the correlation that all pairs share.
    plots, of_pairs = len(residuals), count / max(1, count.sum())
    shared = (1 / plots + (1 - 1 / plots) * curves @ of_pairs)[:, None]
    expected = (curves - shared) / (1 - shared + 1e-9)
    misfit = (_fisher(seen) - _fisher(expected)) ** 2
    # Pairs are independent only as far as the residuals are, which a first fit tells.
    first = softmax(-misfit @ count / 2) @ expected
    noise = 1 / count + 2 * first**2 @ of_pairs + MISFIT**2
    weights = softmax(-misfit @ (1 / noise) / 2)
    return Variogram(ranges_m, weights @ shares, np.cov(shares.T, aweights=weights, ddof=0))


def _fisher(correlation: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlation, -0.97, 0.97))


@cache
def _plausible_shares(ranges: int) -> np.ndarray:
    """A row for each curve: the nugget, a third on average, then the stand and a few ranges."""
    random, shares = np.random.default_rng(0), np.zeros((CURVES, 2 + ranges))
    splits = random.dirichlet([1, *[2 / SCALES] * SCALES], CURVES)
    shares[:, 0], shares[:, 1], *structured = splits.T
    for share in structured:
        shares[np.arange(CURVES), 2 + random.integers(ranges, size=CURVES)] += share
    return shares


def _binned(
    positions: np.ndarray, stand: np.ndarray, residuals: np.ndarray, cell_m: float
) -> tuple[np.ndarray, ...]:
    """Pairs by their distance, and by whether they share a stand.

    For each band: their number, mean distance, whether they do, and their correlation.
    """
    plots = np.arange(len(residuals))
    sums = np.zeros((5, 128 * BINS_PER_OCTAVE))
    for rows in in_chunks(len(plots), len(plots)):
        first, second = np.nonzero(plots[rows, None] > plots)
        distance = cdist(positions[rows], positions)[first, second]
        one, other = residuals[rows][first], residuals[second]
        band = np.round(BINS_PER_OCTAVE * np.log2(np.maximum(distance / cell_m, 1))).astype(int)
        is_same = stand[rows][first] == stand[second]
        terms = None, distance, is_same, one * other, (one**2 + other**2) / 2
        sums += [np.bincount(2 * band + is_same, term, sums.shape[1]) for term in terms]
    count, distance, same, product, square = sums[:, sums[-1] > 0]
    return count, distance / count, same / count, product / square
