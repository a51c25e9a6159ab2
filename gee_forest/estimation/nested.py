"""The nested-error model of Battese, Harter and Fuller, for units whose places are unknown.

A plot's value is linear in its covariates, plus an effect of its unit, plus noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from gee_forest.estimation.design import df_of

# The units' share of the variance, in even steps of their standard deviation.
GRID = ((np.arange(100) + 0.5) / 100) ** 2


class Fit(NamedTuple):
    coefficients: np.ndarray
    covariance: np.ndarray  # Of the coefficients.
    between: float  # The variance of the units' effects.
    within: float
    deviance: float


@dataclass(frozen=True)
class NestedModel:
    covariates: np.ndarray  # A row for each plot, with the intercept's 1.
    observed: np.ndarray
    group: np.ndarray  # Each plot's unit, numbered from 0 without gaps.

    @cached_property
    def fit(self) -> Fit:
        """By restricted maximum likelihood."""
        best = minimize_scalar(
            lambda share: self._given(share).deviance, bounds=(0, 0.999), options={"xatol": 1e-8}
        )
        return self._given(best.x)

    @cached_property
    def plausible(self) -> tuple[float, float, float]:
        """The variances between and within units, averaged over all splits by their likelihood,
        and the first one's degrees of freedom. The best fit often puts it at zero by chance.
        """
        fits = [self._given(share) for share in GRID]
        between, within, deviance = np.array([fit[2:] for fit in fits]).T
        weights = softmax(-deviance / 2)
        mean = weights @ between
        doubt = weights @ (between - mean) ** 2
        return mean, weights @ within, float(df_of(mean, doubt))

    def eblup(
        self, unit_means: np.ndarray, plot_means: np.ndarray, observed: np.ndarray, n: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's estimate, its mean squared error, and the weight of its plots.

        It takes the covariates' means over each unit and over its `n` plots, and those plots'
        mean value. The last two are zero for a unit without plots.
        """
        coefficients, covariance, between, within, _ = self.fit
        spread = within + n * between
        trust = n * between / spread
        residual = observed - plot_means @ coefficients
        mean = unit_means @ coefficients + trust * residual
        lever = unit_means - trust[:, None] * plot_means
        error = (1 - trust) * between + np.vecdot(lever @ covariance, lever)
        # Prasad and Rao's term for estimating the variances, and its form for the unit's residual.
        estimating = n / spread**3 * self._doubt_of_variances() * (1 + n * residual**2 / spread)
        return mean, error + estimating, trust

    def _doubt_of_variances(self) -> float:
        """The variance of (between · within's estimate - within · between's estimate)."""
        between, within, n = self.fit.between, self.fit.within, np.bincount(self.group)
        spread = (within + n * between) ** -2.0
        cross, last = n @ spread, ((n - 1) / within**2 + spread).sum()
        information = np.array([[n**2 @ spread, cross], [cross, last]]) / 2
        contrast = np.array([within, -between])
        return contrast @ np.linalg.pinv(information, hermitian=True) @ contrast

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        columns = np.column_stack([self.covariates, self.observed])
        return columns.T @ columns, np.array([np.bincount(self.group, one) for one in columns.T])

    def _given(self, share: float) -> Fit:
        """The generalised least-squares fit, if units hold this share of the variance."""
        odds, n, (squares, sums) = share / (1 - share), np.bincount(self.group), self._moments
        moments = squares - (sums * odds / (1 + n * odds)) @ sums.T
        inverse = np.linalg.inv(moments[:-1, :-1])
        coefficients = inverse @ moments[:-1, -1]
        df = len(self.observed) - len(coefficients)
        # A perfect fit would leave only rounding, of either sign.
        left = moments[-1, -1] - coefficients @ moments[:-1, -1]
        left = max(left, 1e-14 * squares[-1, -1], 1e-30)
        deviance = df * np.log(left) + np.log1p(n * odds).sum() - np.linalg.slogdet(inverse)[1]
        return Fit(coefficients, inverse * left / df, odds * left / df, left / df, deviance)
