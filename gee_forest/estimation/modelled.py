"""Estimates whose error rests on a model: for small units, and where no design supports any.

The error has three parts: the model's own, from refits; the residuals', which average out only as
far as they are uncorrelated; and that of the unmapped land.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack
from scipy.spatial import KDTree

from gee_forest.errors import InputError
from gee_forest.estimation.blocks import Blocks, block_variance, evenly
from gee_forest.estimation.design import Estimate, Layout, Pairs, combined, design_mean, ratio
from gee_forest.estimation.jackknife import ROUNDS
from gee_forest.estimation.mapped import Mapped
from gee_forest.estimation.nested import NestedModel
from gee_forest.estimation.stands import Stands, find_stands
from gee_forest.estimation.survey import WHOLE, Points, Sample, Units, in_whole
from gee_forest.estimation.variogram import fit_variogram, nearby_factor, variance_at

FEWEST_PLOTS = 5
USUAL_PLOT_HA = 0.04
NEAREST_POINTS = 8
WHOLE_POSITIONS = 1000

Part = tuple[np.ndarray, np.ndarray | float]  # A variance for each unit, and its df.


@dataclass(frozen=True)
class ErrorModel:
    units: Units
    mapped: Mapped
    sample: Sample
    layout: Layout
    points: Points | None

    @cached_property
    def is_spatial(self) -> bool:
        if self.units.positions is None or self.sample.positions is None:
            return False
        is_placed = np.isfinite(self.sample.positions).all(axis=1)
        return bool(is_placed.mean() >= 0.5 and np.isfinite(self.units.area_ha).all())

    def uncorrected(self) -> Estimate:
        """The map's means as they are. What the plots would correct counts as a bias."""
        variance, df, *_ = self._spatial_variance() if self.is_spatial else self._nested_variance()
        variance = np.maximum(variance, self._level.variance) + self._level.mean**2
        return self._conclude(self.mapped.mean, (variance, df), np.ones(len(variance)))

    def small_area(self) -> Estimate:
        """For a probability sample, whose plots lie at random in each unit that has any."""
        return self._shrunk() if self.is_spatial else self._eblup()

    def _shrunk(self) -> Estimate:
        variance, df, spread = self._spatial_variance()
        variance = np.maximum(variance, self._level.variance)
        # A plot differs from its unit's mean by whatever variance the unit does not share.
        # Even a plot as large as its unit is measured and placed with some error.
        noise = np.maximum(spread - variance, variance / 3)
        worth = self._worth()
        trust = ratio(worth * variance, worth * variance + noise, 0)
        correction = trust * self._plot_means(self._residuals) + (1 - trust) * self._level.mean
        mean = self.mapped.mean + correction + self._gap_shift
        return self._conclude(mean, ((1 - trust) * variance, df), (1 - trust) ** 2)

    def _worth(self) -> np.ndarray:
        """How many plots of equal weight would tell as much of each unit as its own do.

        Light plots count in full only where they are dense enough to stand for the unit's land.
        """
        pairs, area_ha = self._pairs, self.units.area_ha
        weight, plots = self.layout.weight[pairs.plot], pairs.sum()
        sums, squares = pairs.sum(weight), pairs.sum(weight**2)
        own = ratio(squares, sums, 0)  # The weight of the plot that stands for a typical hectare.
        due = ratio(sums[WHOLE] * area_ha / area_ha[WHOLE], plots, 0)
        return ratio(sums * self._counts, plots * np.maximum(own, np.minimum(due, own[WHOLE])), 0)

    def _eblup(self) -> Estimate:
        predicted, n = self.sample.predicted, self._counts
        covariates = self._covariates(predicted[self._usable])
        model = NestedModel(covariates, self.sample.observed[self._usable], self._stands.of_plots)
        on_plots = self._covariates(self._plot_means(predicted))
        mean, error, trust = model.eblup(
            self._covariates(self.mapped.mean), on_plots, self._plot_means(self.sample.observed), n
        )
        mean += (1 - trust) * self._weighting(model) + self._gap_shift
        between, within, df = model.plausible
        cautious = (1 - trust) ** 2 * (between + within / self._cells + self._level.variance)
        cautious += trust**2 * ratio(within, n, 0)
        return self._conclude(mean, (np.maximum(error, cautious), df), (1 - trust) ** 2)

    def _weighting(self, model: NestedModel) -> float:
        """The mixed model knows no weights, so unequal ones must set its level."""
        weight = (self.layout.weight * in_whole(self.sample.members))[self._usable]
        residuals = model.observed - model.covariates @ model.fit.coefficients
        return np.average(residuals, weights=weight) if len(set(weight[weight > 0])) > 1 else 0

    def _conclude(self, mean: np.ndarray, residual: Part, reliance: np.ndarray) -> Estimate:
        """`reliance` is the share of the model's variance that the unit's own plots leave."""
        model, model_df = self._model_variance()
        unmapped = self.mapped.gap_variance(self.mapped.unmapped) + self._gap_shift**2
        residual = residual[0], np.minimum(residual[1], self._level.df)
        parts = (reliance * model, model_df), residual, (unmapped, np.inf), self.mapped.first_phase
        return Estimate(mean, *combined(*parts))

    @cached_property
    def _usable(self) -> np.ndarray:
        """The plots that have a residual, and a place if that is used."""
        usable = np.isfinite(self.sample.predicted)
        if self.is_spatial and self.sample.positions is not None:
            usable &= np.isfinite(self.sample.positions).all(axis=1)
        if usable.sum() < FEWEST_PLOTS or len(set(self.layout.cluster[usable])) < 2:
            raise InputError(
                f"A model-based estimate needs {FEWEST_PLOTS} or more plots with a held-out "
                f"prediction, in 2 or more clusters, but there are {usable.sum()}. Add plots."
            )
        return usable

    @cached_property
    def _residuals(self) -> np.ndarray:
        return self.sample.observed - self.sample.predicted

    @cached_property
    def _pairs(self) -> Pairs:
        return self.layout.pairs.where(self._usable[self.layout.pairs.plot])

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.layout.clusters_in(self._pairs)

    def _plot_means(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(design_mean(self._pairs, values[self._pairs.plot], self.layout).mean)

    @cached_property
    def _level(self) -> Estimate:
        """The mean residual: of the plots in the whole, or else of all."""
        is_used, layout = self._usable & in_whole(self.sample.members), self.layout
        if len(set(layout.cluster[is_used])) < FEWEST_PLOTS:
            is_used = self._usable
            layout = replace(layout.unstratified(), weight=np.ones(len(is_used)))
        plots = np.flatnonzero(is_used)
        return design_mean(Pairs(np.zeros_like(plots), plots, 1), self._residuals[plots], layout)

    @cached_property
    def _gap_shift(self) -> np.ndarray:
        return self.mapped.gap_shift(self.sample, self.layout, self._level.mean[0])

    @cached_property
    def _cells(self) -> np.ndarray:
        """How many independent residuals a unit has room for. None is smaller than a plot."""
        room = self.units.area_ha / (self.sample.plot_ha or USUAL_PLOT_HA)
        return np.fmax(np.fmin(room, self.units.pixels), 1)

    @cached_property
    def _stands(self) -> Stands:
        area_ha, plots = self.units.area_ha, np.flatnonzero(self._usable)
        if self.points is None:
            sizes = np.nan_to_num(area_ha[None, 1:], nan=1)
            land = vstack([csr_array(sizes), eye_array(sizes.size)], format="csr")
        else:
            land = self.points.members.astype(float)
        return find_stands(self.sample.members[:, plots], self.layout.cluster[plots], land, area_ha)

    def _spread(self, predictions: np.ndarray) -> np.ndarray:
        predicted, residuals = self.sample.predicted[self._usable], self._residuals[self._usable]
        return variance_at(predictions, predicted, residuals)

    def _unit_spread(self) -> np.ndarray:
        """The mean variance of a unit's residuals. Its points tell if it mixes young and old."""
        overall = self._spread(self.sample.predicted[self._usable]).mean()
        spread = self._spread(self.mapped.mean)
        if self.points is not None and self.points.positions is not None:
            known = np.flatnonzero(np.isfinite(self.points.predicted))
            members = self.points.members[:, known].astype(float)
            spread += members @ self._spread(self.points.predicted[known])
            spread /= 1 + members.sum(axis=1)
        else:
            spread[WHOLE] = overall
        return spread + self.mapped.unmapped * (overall - spread)

    def _spatial_variance(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The variance of each unit's mean residual, its df, and the variance of a single one."""
        assert self.sample.positions is not None and self.units.positions is not None
        plots, residuals = self.sample.positions[self._usable], self._residuals[self._usable]
        spreads = self._spread(self.sample.predicted[self._usable])
        area_m2, cells, stands = self.units.area_ha * 10_000, self._cells, self._stands
        whole = Blocks(self._whole_positions()[None], area_m2[:1], cells[:1], stands.variance[:1])
        others = Blocks(self.units.positions[1:], area_m2[1:], cells[1:], stands.variance[1:])
        cell_m = max(1.0, np.sqrt(area_m2[WHOLE] / cells[WHOLE]))
        places = np.vstack([plots, whole.positions[0]])
        extent_m = float(np.linalg.norm(np.nanmax(places, axis=0) - np.nanmin(places, axis=0)))
        standard = ratio(residuals - residuals.mean(), np.sqrt(spreads), 0)
        variogram = fit_variogram(plots, stands.of_plots, standard, cell_m, extent_m)
        share, df = block_variance([whole, others], plots, stands.among_plots, variogram)

        # The plots near one place speak for a unit only as far as it is a small part of the land.
        local = 1 - np.sqrt(ratio(area_m2, area_m2[:1], 1)).clip(0, 1)
        factor = nearby_factor(self.units.positions[:, 0], plots, standard)
        spread = self._unit_spread() * (1 + local * (factor - 1))
        return share * spread, df, spread

    def _whole_positions(self) -> np.ndarray:
        """The whole's error is a small difference of large terms, so it takes more positions."""
        assert self.units.positions is not None
        if self.points is not None and self.points.positions is not None:
            places = self.points.positions[in_whole(self.points.members)]
            if len(places) > self.units.positions.shape[1]:
                return evenly(places, WHOLE_POSITIONS)
        return self.units.positions[WHOLE]

    def _covariates(self, predicted: np.ndarray) -> np.ndarray:
        """An intercept, and the standardised prediction unless that is constant."""
        on_plots, ones = self.sample.predicted[self._usable], np.ones((len(predicted), 1))
        if np.ptp(on_plots) <= 1e-9 * np.abs(on_plots).max():
            return ones
        return np.column_stack([ones, (predicted - on_plots.mean()) / on_plots.std()])

    def _nested_variance(self) -> Part:
        ones, stands = np.ones((self._usable.sum(), 1)), self._stands
        model = NestedModel(ones, self._residuals[self._usable], stands.of_plots)
        between, within, df = model.plausible
        noise = within / self._cells + self._level.variance
        return combined((stands.variance * between, df), (noise, self._level.df))

    def _model_variance(self) -> Part:
        """How each unit's mean varies between refits, at its points or else the nearest."""
        points = self.points
        if points is None or points.deviations is None:
            return np.zeros(len(self.units)), np.inf
        deviations = points.deviations().T
        known = np.flatnonzero(np.isfinite(deviations).all(axis=1))
        if not len(known):
            return np.zeros(len(self.units)), np.inf
        members, deviations = points.members[:, known].astype(float), deviations[known]
        means = ratio(members @ deviations, members.sum(axis=1)[:, None])
        if points.positions is not None and self.units.positions is not None:
            centres = self.units.positions[:, 0]
            is_sparse = (np.diff(members.indptr) < NEAREST_POINTS) & np.isfinite(centres[:, 0])
            ranks = range(1, min(NEAREST_POINTS, len(known)) + 1)
            nearest = KDTree(points.positions[known]).query(centres[is_sparse], list(ranks))[1]
            means[is_sparse] = deviations[nearest].mean(axis=1)
        variance = np.nan_to_num((means**2).mean(axis=1), nan=(deviations**2).mean())
        return variance, max(1, deviations.shape[1] - ROUNDS)
