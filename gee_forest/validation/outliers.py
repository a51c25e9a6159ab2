"""Plots whose held-out error is far beyond that of plots with a like prediction."""

import numpy as np
from scipy.special import ndtri

from gee_forest.validation.intervals import standardised

# The standard deviation is read from this quantile, which the outliers themselves hardly move.
TYPICAL_SHARE = 0.8
# Errors below this share of the target's spread are rounding, however exact the others are.
NEGLIGIBLE = 1e-3


def find_outliers(observed: np.ndarray, predicted: np.ndarray, limit_sd: float) -> np.ndarray:
    error = observed - predicted
    sizes = np.abs(standardised(predicted, error))
    sd = np.quantile(sizes, TYPICAL_SHARE) / ndtri((1 + TYPICAL_SHARE) / 2)
    return (sizes > limit_sd * sd) & (np.abs(error) > NEGLIGIBLE * observed.std())
