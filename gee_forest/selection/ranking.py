"""Measures of how much each feature says about the target."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from gee_forest.models.base import Standard
from gee_forest.selection.base import Plots

PLOTS_PER_DIRECTION = 3
NEGLIGIBLE = 1e-9


def correlations(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each column's Pearson correlation with `y`; 0 where either is constant."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    columns, target = X - X.mean(axis=0), y - y.mean()
    # Sums, not matrix products, whose rounding depends on the number of threads.
    products = (columns * target[:, None]).sum(axis=0)
    scale = np.sqrt((columns**2).sum(axis=0) * (target**2).sum())
    varies = (np.ptp(X, axis=0) > 0) & (np.ptp(y) > 0) & (scale > 0)
    return np.divide(products, scale, out=np.zeros_like(scale), where=varies).clip(-1, 1)


def best_first(merits: np.ndarray) -> np.ndarray:
    """Positions by falling merit. Ties keep the table's order."""
    return np.argsort(-merits, kind="stable")


def standardised(X: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and SD 1; a constant one becomes exactly 0."""
    return Standard.of(X, precision=1e-14).apply(X)


def unit_bases(plots: Plots) -> list[np.ndarray]:
    """For each unit, centred orthonormal columns that span it; none if it is constant.

    A unit too wide to test on so few plots is represented by its leading principal components.
    """
    standard = standardised(plots.X)
    most = max(1, len(standard) // PLOTS_PER_DIRECTION)
    bases = []
    for unit in range(plots.units):
        basis, spread, _ = np.linalg.svd(standard[:, plots.unit == unit], full_matrices=False)
        bases.append(basis[:, spread > NEGLIGIBLE * spread.max(initial=0)][:, :most])
    return bases


def explained_shares(plots: Plots) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's R² as the only term of a linear regression, and its degrees of freedom."""
    if len(plots.unit) == plots.units:
        return np.bincount(plots.unit, correlations(plots.X, plots.y) ** 2), np.ones(plots.units)
    bases = unit_bases(plots)
    shares = [(correlations(basis, plots.y) ** 2).sum() for basis in bases]
    return np.minimum(shares, 1), np.array([max(1, basis.shape[1]) for basis in bases])


def by_correlation(plots: Plots) -> np.ndarray:
    """Units by falling absolute correlation. Adjusted R² keeps wide units from an unfair lead."""
    share, freedom = explained_shares(plots)
    return best_first((share - 1) / np.maximum(len(plots.y) - 1 - freedom, 1))


def correlation_tests(plots: Plots) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Units by rising p-value, then each unit's absolute (or multiple) correlation and p-value."""
    share, freedom = explained_shares(plots)
    p = f_test(share, freedom, 1 - share, len(plots.y) - 1 - freedom)
    return np.lexsort([-share, p]), np.sqrt(share), p


def f_test(gain: ArrayLike, freedom: ArrayLike, rest: ArrayLike, spare: ArrayLike) -> np.ndarray:
    """The p-value of a term that explains `gain`, and leaves `rest` on `spare` degrees of freedom.

    It is 1 where there is nothing to test.
    """
    total = np.add(gain, rest)
    left = np.divide(rest, total, out=np.ones_like(total), where=total > 0).clip(0, 1)
    p = betainc(np.maximum(spare, 1) / 2, np.maximum(freedom, 1) / 2, left)
    return np.where(np.minimum(spare, freedom) > 0, p, 1.0)
