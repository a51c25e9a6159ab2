"""Shares of classes, and a map's accuracies, from a probability sample of one piece of land.

The land is cut into parts of known size, and each part is shared out as its plots are. With the
map's classes as parts this is Olofsson's estimator, and with a single part it is Stehman's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gee_forest.estimation.design import Estimate, Layout, Pairs, design_variance, ratio
from gee_forest.metrics import LEVEL, binomial_limits

FEW_CASES = 10
UNSEEN_CASES = -np.log((1 - LEVEL) / 2)  # The upper limit of a Poisson mean, given no case.


@dataclass(frozen=True)
class Partition:
    """Its methods take conditions as arrays of (measures, plots)."""

    plots: np.ndarray  # Their numbers in the layout.
    part: np.ndarray  # Of each of them.
    sizes: np.ndarray  # Of the parts.
    layout: Layout

    def areas(self, is_class: np.ndarray) -> tuple[Estimate, np.ndarray]:
        """Each class's share of the land, and the margins below and above it."""
        estimate = self._ratio(is_class, np.ones_like(is_class))
        # The variance comes from the plots that differ from the rest of their part. With few of
        # them it is unreliable, and with none it is zero, so the parts' own intervals are joined.
        cases = sum(
            np.minimum(self._clusters(is_class & one), self._clusters(~is_class & one))
            for one in self._in_parts
        )
        masses = [np.bincount(self.layout.cluster[self.plots], one) for one in self._within]
        effective = ratio(1, np.square(masses).sum(axis=1))
        shares = is_class @ self._within.T
        margins = (binomial_limits(shares, effective) - shares) * self.sizes
        joined = np.sqrt(np.nansum(margins**2, axis=2)) / self.sizes.sum()
        margins = np.maximum(estimate.margin(), joined * (cases < FEW_CASES))
        return estimate, np.maximum(margins, self._missed(is_class, estimate))

    def _missed(self, is_class: np.ndarray, estimate: Estimate) -> np.ndarray:
        """The margins where one plot of another class would move a share by more than its error.

        A rare class then hides among thinly sampled land, which adds nothing to the variance.
        """
        weight = self.sizes @ self._within / self.sizes.sum()
        heaviest = (np.array([is_class, ~is_class]) * weight).max(axis=2)
        margins = np.hypot(estimate.margin(), UNSEEN_CASES * heaviest)
        return np.where(heaviest**2 > estimate.variance, margins, 0)

    def accuracies(self, is_right: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Rows of estimates, standard errors and limits."""
        mean, variance, _ = estimate = self._ratio(is_right & among, among)
        # As many independent plots as would give the t interval's width (Korn and Graubard).
        plots = ratio(mean * (1 - mean) * ndtri((1 + LEVEL) / 2) ** 2, estimate.margin() ** 2)
        plots = np.where(variance > 1e-20, plots, self._clusters(among))
        return np.array([mean, np.sqrt(variance), *binomial_limits(mean, plots)]).clip(0, 1)

    @cached_property
    def _in_parts(self) -> np.ndarray:
        return self.part == np.arange(len(self.sizes))[:, None]

    @cached_property
    def _within(self) -> np.ndarray:
        """(parts, plots): each plot's share of its part."""
        weights = self._in_parts * self.layout.weight[self.plots]
        return ratio(weights, weights.sum(axis=1, keepdims=True), 0)

    def _clusters(self, holds: np.ndarray) -> np.ndarray:
        measure, at = np.nonzero(holds)
        return self.layout.clusters_in(Pairs(measure, self.plots[at], len(holds)))

    def _ratio(self, top: np.ndarray, bottom: np.ndarray) -> Estimate:
        """The land where `top` holds, over that where `bottom` does."""
        weight = self.sizes @ self._within
        below = bottom @ weight
        mean = ratio(top @ weight, below)
        linear = ratio(top - mean[:, None] * bottom, below[:, None], 0)
        deviation = linear - (linear @ self._within.T)[:, self.part]
        if self.layout.has_clusters:  # The parts cannot be strata, which would correct for this.
            clusters = self._clusters(self._in_parts)[self.part]
            deviation *= np.sqrt(clusters / (clusters - 1))

        measure, at = np.indices(top.shape).reshape(2, -1)
        pairs = Pairs(measure, self.plots[at], len(top))
        variance, df = design_variance(pairs, weight[at], deviation.ravel(), self.layout)
        clusters = self._clusters(bottom)
        df = np.minimum(df, np.maximum(clusters - 1, 1))
        return Estimate(mean, np.where(clusters > 1, variance, np.nan), df)
