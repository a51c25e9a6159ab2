"""What the map, or a first phase of points, says of each unit before plots correct it."""

from dataclasses import dataclass

import numpy as np

from gee_forest.errors import InputError
from gee_forest.estimation.design import Layout, Pairs, design_mean, ratio
from gee_forest.estimation.survey import WHOLE, Points, Sample, Units

FEW_POINTS = 10


@dataclass(frozen=True)
class Mapped:
    """An entry for each unit."""

    known_mean: np.ndarray  # Of its mapped part, or NaN.
    mean: np.ndarray  # Which also stands for the unmapped part; else the whole's.
    unmapped: np.ndarray  # As a share.
    spread: float  # The variance of predictions from place to place.
    first_phase: tuple[np.ndarray, np.ndarray]  # The mean's variance, and its df.
    clusters: np.ndarray | None  # Of first-phase points.

    def gap_variance(self, share: np.ndarray) -> np.ndarray:
        """What it adds to the variance of a mean that this share of the unit is a guess.

        Cloud does not fall at random, so the gap counts as one patch, which differs from the rest
        as a place does from the mean. The rest's own mean is less sure, the smaller that is.
        """
        return share**2 * self.spread * np.where(np.isnan(self.known_mean), 1, 1 + share)

    def gap_shift(self, sample: Sample, layout: Layout, level: float) -> np.ndarray:
        """How far the plots on unmapped land would move each mean, beyond the `level` of all.

        They are pooled in two sets: against the whole's mean, and against their own unit's.
        """
        has_own = ~np.isnan(self.known_mean) & (np.arange(len(self.mean)) != WHOLE)
        pairs = layout.pairs.where(np.isnan(sample.predicted[layout.pairs.plot]))
        pairs = pairs.where(has_own[pairs.unit] | (pairs.unit == WHOLE))
        residuals = sample.observed[pairs.plot] - self.mean[pairs.unit] - level
        pooled = Pairs(has_own[pairs.unit].astype(np.int64), pairs.plot, 2)
        count = layout.clusters_in(pooled)
        # A gap differs from the rest about as much as a plot does from its gap.
        offset = np.nan_to_num(design_mean(pooled, residuals, layout).mean) * count / (count + 1)
        return self.unmapped * offset[has_own.astype(int)]


def read_map(units: Units, sample: Sample, points: Points | None) -> Mapped:
    spread = _spread(sample, points)
    if units.map_mean is not None:
        known, clusters = np.asarray(units.map_mean, float), None
        first_phase = np.zeros(len(units)), np.ones(len(units))
        gap = ratio(units.unmapped_ha, units.area_ha, 0)
    elif points is not None:
        known, gap, first_phase, clusters = _first_phase(points, spread)
    else:
        raise InputError("Estimates need each unit's map mean, or first-phase points.")
    regional = sample.observed.mean() if np.isnan(known[WHOLE]) else known[WHOLE]
    is_blank = np.isnan(known)
    gap = np.where(is_blank, 1, np.clip(gap, 0, 1))
    return Mapped(known, np.where(is_blank, regional, known), gap, spread, first_phase, clusters)


def _spread(sample: Sample, points: Points | None) -> float:
    """The larger of the plots' and the points', as either may lack some kind of forest."""
    sets = [sample.predicted] if points is None else [sample.predicted, points.predicted]
    spreads = [np.nanvar(one) for one in sets if np.isfinite(one).sum() > 1]
    return float(max(spreads, default=np.var(sample.observed)))


def _first_phase(
    points: Points, spread: float
) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray], np.ndarray]:
    points.design.require_weights()
    layout = Layout.of(points.design, points.members)
    pairs = layout.pairs
    is_known = np.isfinite(points.predicted[pairs.plot])
    gap = design_mean(pairs, 1.0 - is_known, layout).mean
    known = pairs.where(is_known)
    mean, variance, df = design_mean(known, points.predicted[known.plot], layout)
    # A few points cannot tell their own variance, so it is at least what the region's suggests.
    clusters = layout.clusters_in(known)
    is_few = clusters < FEW_POINTS
    variance = np.where(is_few, np.fmax(variance, ratio(spread, clusters, 0)), variance)
    return mean, gap, (variance, np.where(is_few, np.inf, df)), layout.clusters_in(pairs)
