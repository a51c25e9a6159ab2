"""Means and their variances under a sampling design, for many units at once.

Clusters count as drawn with replacement within strata, which is right for the tiny sampling
fractions of forest inventories, and cautious for a systematic sample.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from gee_forest.errors import InputError, listing
from gee_forest.estimation.survey import Design, in_whole
from gee_forest.folds import group_numbers
from gee_forest.metrics import LEVEL, checked_weights
from gee_forest.validation.options import DESIGNS

DOMINANT = 0.2  # A cluster's share of the weight, beyond which the usual variance is too small.
FEWEST_DF = 3  # With fewer, a t distribution has no variance, which a modelled error does have.


class Estimate(NamedTuple):
    """An entry for each unit."""

    mean: np.ndarray
    variance: np.ndarray
    df: np.ndarray

    def margin(self) -> np.ndarray:
        """Half the width of the t interval."""
        return stdtrit(self.df, (1 + LEVEL) / 2) * np.sqrt(self.variance)

    def limits(self, skew: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The t interval, with the side of a long tail stretched by Cornish and Fisher's term.

        The other side is not drawn in, as a sample often shows a skew that the land lacks.
        """
        # With fewer degrees of freedom the term outgrows the interval that it corrects.
        t = stdtrit(np.maximum(self.df, FEWEST_DF), (1 + LEVEL) / 2)
        stretch = skew * (2 * t**2 + 1) / 6 * np.sqrt(self.variance)
        lower, upper = self.mean - self.margin(), self.mean + self.margin()
        return lower + np.minimum(stretch, 0), upper + np.maximum(stretch, 0)


class Pairs(NamedTuple):
    """Each time that a plot lies in a unit."""

    unit: np.ndarray
    plot: np.ndarray
    units: int

    @classmethod
    def of(cls, members: csr_array) -> "Pairs":
        unit, plot = members.nonzero()
        return cls(unit.astype(np.int64), plot, members.shape[0])

    def where(self, keep: np.ndarray) -> "Pairs":
        return Pairs(self.unit[keep], self.plot[keep], self.units)

    def sum(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.unit, values, self.units)


@dataclass(frozen=True)
class Layout:
    """A design as numbers. A plot that is in no cluster is a cluster of its own."""

    weight: np.ndarray  # Of each plot.
    cluster: np.ndarray  # Of each plot.
    stratum: np.ndarray  # Of each cluster.
    pairs: Pairs

    @classmethod
    def of(cls, design: Design, members: csr_array) -> "Layout":
        if design.kind not in DESIGNS:
            raise InputError(f"A design is one of {listing(DESIGNS)}, not '{design.kind}'.")
        count = members.shape[1]
        cluster = group_numbers(count, design.cluster)
        # A cluster that straddles strata stays whole, as its plots were not drawn apart.
        first = np.unique(cluster, return_index=True)[1]
        stratum = np.zeros(count, int)
        if design.stratum is not None:
            stratum = pd.factorize(np.asarray(design.stratum), use_na_sentinel=False)[0]
        return cls(_weights(design, in_whole(members)), cluster, stratum[first], Pairs.of(members))

    @property
    def has_clusters(self) -> bool:
        return len(self.stratum) < len(self.cluster)

    def clusters_in(self, pairs: Pairs) -> np.ndarray:
        return np.bincount(cells(pairs.unit, self.cluster[pairs.plot])[0], minlength=pairs.units)

    def unstratified(self) -> "Layout":
        return replace(self, stratum=np.zeros_like(self.stratum))

    def notes(self) -> list[str]:
        if lonely := int((np.bincount(self.stratum) == 1).sum()):
            return [
                f"Strata with a single plot or cluster: {lonely}. Their variance is taken about "
                "the overall mean, which tends to overstate it."
            ]
        return []


def _weights(design: Design, inside: np.ndarray) -> np.ndarray:
    weight = checked_weights(design.weight, len(inside))
    if not design.stratum_areas:
        return weight
    if design.stratum is None:
        raise InputError("The strata's areas are given, but not each plot's stratum. Add it.")
    areas = {str(name): area for name, area in design.stratum_areas.items()}
    names = pd.Series(np.asarray(design.stratum)).astype(str)
    if unsized := sorted(name for name in set(names[inside]) if not areas.get(name, 0) > 0):
        raise InputError(f"The strata {listing(unsized)} have plots, but no area. Give it.")
    if empty := sorted({name for name in areas if areas[name] > 0} - set(names[inside])):
        raise InputError(
            f"The strata {listing(empty)} have an area, but no plot in the region. Merge each "
            "with a similar stratum."
        )
    sums = pd.Series(weight * inside).groupby(names).transform("sum").to_numpy()
    return np.where(inside, weight * ratio(names.map(areas).to_numpy(float), sums), 0)


def ratio(top: np.ndarray | float, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    """The quotient, or `otherwise` where the divisor is not positive."""
    out = np.full(np.broadcast(top, bottom).shape, otherwise, dtype=float)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def cells(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct combinations of two numbers, and which of them each entry is."""
    width = second.max(initial=0) + 1
    keys, cell = np.unique(first * width + second, return_inverse=True)
    return *np.divmod(keys, width), cell


def design_mean(pairs: Pairs, values: np.ndarray, layout: Layout) -> Estimate:
    """Each unit's weighted mean of `values`, which has an entry for each pair."""
    weight = layout.weight[pairs.plot]
    share = ratio(weight, pairs.sum(weight)[pairs.unit], 0)
    mean = np.where(pairs.sum(share) > 0, pairs.sum(share * values), np.nan)
    return Estimate(mean, *design_variance(pairs, share, values - mean[pairs.unit], layout))


def design_variance(
    pairs: Pairs, share: np.ndarray, deviation: np.ndarray, layout: Layout
) -> tuple[np.ndarray, np.ndarray]:
    """The variance of each unit's Σ share · deviation, and its degrees of freedom.

    Both are NaN with fewer than two clusters.
    """
    # Strata of one cluster become a single, last one.
    sizes = np.bincount(layout.stratum)
    pooled = np.where(sizes[layout.stratum] == 1, len(sizes), layout.stratum)
    unit, cluster, of_pair = cells(pairs.unit, layout.cluster[pairs.plot])
    score, mass = np.bincount(of_pair, share * deviation), np.bincount(of_pair, share)
    clusters = np.bincount(unit, minlength=pairs.units)

    # A cell is a stratum within a unit. The stratum's other clusters count with a score of zero.
    unit, stratum, cell = cells(unit, pooled[cluster])
    size, score = np.bincount(pooled)[stratum], score * _leverage_factor(mass, unit[cell], cell)
    centring = np.where(stratum == len(sizes), 0, np.bincount(cell, score) ** 2 / size)
    part = np.maximum(np.bincount(cell, score**2) - centring, 0) * ratio(size, size - 1, 1)
    # A few heavy clusters tell less about the variance than their number suggests.
    effective = ratio(np.bincount(cell, mass**2) ** 2, np.bincount(cell, mass**4), 1)
    doubt = part**2 / np.maximum(effective - 1, 1)
    variance, doubt, drawn = (np.bincount(unit, one, pairs.units) for one in (part, doubt, size))

    df = np.minimum(ratio(variance**2, doubt, np.inf), clusters - 1)
    # The unit's own mean was estimated from its clusters alone, not from all that were drawn.
    variance = variance * ratio(clusters * (drawn - 1), (clusters - 1) * drawn)
    return variance, np.where(clusters > 1, df, np.nan)


def _leverage_factor(mass: np.ndarray, unit: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """A cluster with much of the weight draws the mean to itself, and so hides its own error.

    This restores the deviation that it would show if its stratum's weights were equal.
    """

    def shown(mass: np.ndarray) -> np.ndarray:
        return (1 - mass) ** 2 + np.maximum(np.bincount(unit, mass**2)[unit] - mass**2, 0)

    even = (np.bincount(cell, mass) / np.bincount(cell))[cell]
    return np.where(mass > DOMINANT, np.sqrt(ratio(shown(even), shown(mass), 1)).clip(1), 1)


def combined(*parts: tuple[np.ndarray, np.ndarray | float]) -> tuple[np.ndarray, np.ndarray]:
    """The sum of independent (variance, df) parts, with Satterthwaite's degrees of freedom."""
    variance = np.sum([part for part, _ in parts], axis=0)
    doubt = np.sum([np.where(part > 0, part**2 / df, 0) for part, df in parts], axis=0)
    return variance, ratio(variance**2, doubt, np.inf)


def df_of(variance: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """The degrees of freedom of a variance whose own variance is `doubt`."""
    return np.maximum(2 * ratio(variance**2, doubt, np.inf), FEWEST_DF)
