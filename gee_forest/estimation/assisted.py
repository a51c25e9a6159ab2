"""Model-assisted estimates: the map's mean, corrected by a probability sample's residuals."""

import numpy as np

from gee_forest.estimation.design import Estimate, Layout, cells, combined, design_mean, ratio
from gee_forest.estimation.mapped import Mapped
from gee_forest.estimation.survey import WHOLE, Sample


def assisted_means(mapped: Mapped, sample: Sample, layout: Layout) -> tuple[Estimate, np.ndarray]:
    """The estimates and their skewness. A unit with under two plots or clusters has no variance."""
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
