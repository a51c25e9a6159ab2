"""Means and totals of a number, for the whole and each unit, by the best method that holds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee_forest.estimation import methods
from gee_forest.estimation.design import Estimate, Layout, cells, combined, design_mean, ratio
from gee_forest.estimation.mapped import Mapped, read_map
from gee_forest.estimation.modelled import ErrorModel
from gee_forest.estimation.survey import WHOLE, Estimates, Points, Sample, Units

MIN_PLOTS = 10
ROUNDING = 1e-12


def estimate_means(
    units: Units,
    sample: Sample,
    points: Points | None = None,
    *,
    model_based: bool = False,
    min_plots: int = MIN_PLOTS,
) -> Estimates:
    """Each unit's mean and total, with standard errors and 95 % intervals.

    In a probability sample, a unit with `min_plots` plots or clusters is model-assisted, and the
    others borrow from the region. `model_based` sets the design aside, as for a year in which the
    plots were not measured. docs/reference/estimators.md has the formulas.
    """
    observed, predicted = (np.asarray(one, float) for one in (sample.observed, sample.predicted))
    observed, predicted = (np.where(np.isinf(one), np.nan, one) for one in (observed, predicted))
    sample = replace(sample, observed=observed, predicted=predicted)
    sample.check(len(units))
    is_probability = sample.design.kind != "purposive"
    if is_probability and not model_based:
        sample.design.require_weights()
    layout, mapped = Layout.of(sample.design, sample.members), read_map(units, sample, points)
    pairs, clusters = layout.pairs, layout.clusters_in(layout.pairs)
    enough = max(2, min(min_plots, len(layout.stratum)))
    by_design = is_probability and not model_based and clusters[WHOLE] >= enough
    estimate, skew = _assisted(mapped, sample, layout)
    # Plots that all have one residual, as on bare land, would claim an exact mean for their unit.
    is_exact = estimate.variance <= ROUNDING * sample.observed.var()
    is_assisted = by_design & (clusters >= min_plots) & ~is_exact
    is_assisted[WHOLE] = by_design
    has_land = units.area_ha != 0

    name = methods.MODEL_ASSISTED if mapped.clusters is None else methods.TWO_PHASE
    method = np.full(len(units), name, dtype=object)
    notes = layout.notes() if by_design else [_why_model_based(sample, model_based, clusters)]
    if (is_modelled := has_land & ~is_assisted).any():
        model = ErrorModel(units, mapped, sample, layout, points)
        modelled = model.small_area() if by_design else model.uncorrected()
        estimate = Estimate(*np.where(is_modelled, modelled, estimate))
        method[is_modelled] = _modelled_name(by_design, is_probability, model.is_spatial)
        method[is_modelled & np.isnan(mapped.known_mean)] = methods.REGIONAL_MEAN
    method[~has_land] = methods.NO_LAND

    field = design_mean(pairs, sample.observed[pairs.plot], layout)
    columns = {
        "area_ha": units.area_ha,
        "plots": pairs.sum(),
        **_with_limits(estimate, np.where(is_assisted, skew, 0), units.area_ha, sample),
        "df": np.where(has_land, estimate.df, np.nan),
        "method": method,
        "map_mean": mapped.known_mean,
        "field_mean": np.where(by_design, field.mean, np.nan),
        "field_mean_se": np.where(by_design, np.sqrt(field.variance), np.nan),
        "gain": np.where(is_assisted, ratio(field.variance, estimate.variance), np.nan),
    }
    return Estimates(pd.DataFrame(columns), notes)


def _assisted(mapped: Mapped, sample: Sample, layout: Layout) -> tuple[Estimate, np.ndarray]:
    """The map's means corrected by a probability sample's residuals, and their skewness.

    A unit with under two plots or clusters has no variance.
    """
    pairs = layout.pairs
    predicted = sample.predicted[pairs.plot]
    lacks_features = np.isnan(predicted)
    # Unmapped land counts with the unit's mean, so that is the prediction for its plots too.
    predicted = np.where(lacks_features, mapped.mean[pairs.unit], predicted)
    residuals = sample.observed[pairs.plot] - predicted
    residual = design_mean(pairs, residuals, layout)
    variance, df = residual.variance, residual.df
    if mapped.clusters is not None:  # Mandallaz's external variances for two phases.
        # Within a unit, residuals may follow the predictions, which only the field values show.
        field = design_mean(pairs, sample.observed[pairs.plot], layout.unstratified()).variance
        measured = np.minimum(ratio(layout.clusters_in(pairs), mapped.clusters, 1), 1)
        variance = measured * field + (1 - measured) * variance
        variance[WHOLE] = residual.variance[WHOLE] + mapped.first_phase[0][WHOLE]
    unseen = _unseen_share(mapped.unmapped, lacks_features, layout)
    variance, blended = combined((variance, df), (mapped.gap_variance(unseen), np.inf))
    estimate = Estimate(mapped.mean + residual.mean, variance, np.where(variance > 0, blended, df))
    cubes = _third_moment(residuals - residual.mean[pairs.unit], layout)
    return estimate, ratio(cubes, variance**1.5, 0).clip(-1, 1)


def _third_moment(deviation: np.ndarray, layout: Layout) -> np.ndarray:
    """Of each unit's weighted mean, from its clusters' scores about their stratum's mean."""
    pairs, weight = layout.pairs, layout.weight[layout.pairs.plot]
    unit, cluster, of_pair = cells(pairs.unit, layout.cluster[pairs.plot])
    score = np.bincount(of_pair, deviation * ratio(weight, pairs.sum(weight)[pairs.unit], 0))
    *_, cell = cells(unit, layout.stratum[cluster])
    centred = score - (np.bincount(cell, score) / np.bincount(cell))[cell]
    return np.bincount(unit, centred**3, pairs.units)


def _unseen_share(unmapped: np.ndarray, lacks_features: np.ndarray, layout: Layout) -> np.ndarray:
    """The unmapped share whose error the residuals cannot show, for want of plots on it."""
    seen = design_mean(layout.pairs, lacks_features.astype(float), layout).mean
    chance = 2 * np.sqrt(ratio(unmapped * (1 - unmapped), layout.clusters_in(layout.pairs), 0))
    return np.where(seen > 0, np.maximum(unmapped - seen - chance, 0), unmapped)


def _why_model_based(sample: Sample, is_forced: bool, clusters: np.ndarray) -> str:
    if sample.design.kind == "purposive":
        return (
            "The plots are not declared a probability sample, so the estimates are model-based. "
            "Their intervals cannot include any bias from how the plots were selected."
        )
    reason = f"Too few plots or clusters lie in the region ({clusters[WHOLE]})"
    if is_forced:
        reason = "No plots correct this map"
    return f"{reason}, so the estimates are model-based: they assume that the model holds."


def _modelled_name(by_design: bool, is_probability: bool, is_spatial: bool) -> str:
    if by_design:
        return methods.SMALL_AREA if is_spatial else methods.EBLUP
    return methods.MODEL_BASED if is_probability else methods.PURPOSIVE


def _with_limits(
    estimate: Estimate, skew: np.ndarray, area_ha: np.ndarray, sample: Sample
) -> dict[str, np.ndarray]:
    bounds = 0 if sample.observed.min() >= 0 else -np.inf, sample.maximum
    mean = estimate.mean.clip(*bounds)
    lower, upper = np.clip(estimate._replace(mean=mean).limits(skew), *bounds)
    values = {"": mean, "_se": np.sqrt(estimate.variance), "_lower": lower, "_upper": upper}
    is_bare = area_ha == 0
    means = {f"mean{end}": np.where(is_bare, np.nan, one) for end, one in values.items()}
    totals = {f"total{end}": np.where(is_bare, 0, one * area_ha) for end, one in values.items()}
    return means | totals
