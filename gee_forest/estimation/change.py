"""The change of each unit between two maps of one model, with its error.

Where the land is as it was, the model makes the same error in both maps, and it cancels. So image
noise alone decides whether there is a change. The model's error enters the size of a change.
"""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gee_forest.estimation.change_noise import BULK, Noise, Values, spread
from gee_forest.metrics import LEVEL

# Units are compared among themselves in up to so many classes of size, each of at least so many.
SIZE_CLASSES, FEWEST_UNITS = 4, 30
QUIET_BULK = 0.7
# A model that follows the truth less than this says nothing about the size of a change.
LEAST_RESPONSE = 0.1


def estimate_change(
    before: Values,
    after: Values,
    pixels: Values,
    noise: Noise,
    *,
    model_se: Values,
    map_sd: float,
    response: float,
) -> pd.DataFrame:
    """A row for each unit, from its two means over the `pixels` that both maps have.

    `model_se` is the error of a unit's mean in one map, `map_sd` the spread of the map's pixels,
    and `response` the slope of held-out predictions on observed values.
    """
    change, level = after - before, (after + before) / 2
    # A unit that stays at the model's least value, as open land does, has no part in the shift.
    shift = np.where(change == 0, 0, noise.shift(level))
    relative = change - shift
    sd = noise.sd(pixels, level)
    scores = -noise.direction * relative / sd
    # Noise that follows the units' own borders, as a stand's leaf-out does, shows less in blocks.
    # The units reveal it on the side away from real change.
    relative_se = sd * _inflation(scores, scores > 0, QUIET_BULK, pixels)
    # Many faint differences may be one forest type's look, or damage. So they stand out, but
    # are not claimed as change.
    is_faint = (np.abs(relative) < noise.faint) & (change != 0)
    faint_se = sd * _inflation(scores, is_faint, BULK, pixels)
    t = stdtrit(noise.df(pixels), (1 + LEVEL) / 2)
    # Two maps cannot tell a shift of the imagery from growth everywhere, so all of it is error.
    noise_se = np.hypot(np.maximum(relative_se, faint_se), shift)
    size, detectable = np.abs(change), t * noise_se

    # The model pulls high and low values towards the mean, and so shrinks a real change.
    stretch = 1 / np.clip(response, LEAST_RESPONSE, 1)
    shrinkage = np.abs(relative) * (stretch - 1)
    # Var = 2 V (1 - r). The errors' correlation r falls to 0 as the unit comes to differ from its
    # old self as much as two pixels taken at random do.
    per_change = model_se / map_sd if map_sd > 0 else np.zeros_like(model_se)
    unshared_se = np.minimum(per_change * stretch * np.abs(relative), np.sqrt(2) * model_se)
    reach = t * np.hypot(noise_se, unshared_se)
    far = size + shrinkage + stretch * reach
    # A smaller true change would leave more of the error shared, and no change all of it.
    beyond = size - detectable
    least = np.maximum(size - reach, beyond / (1 + t * per_change))
    near = np.where(beyond > 0, least, stretch * beyond)
    bounds = np.where(change < 0, -1, 1) * np.array([near, far])
    return pd.DataFrame(
        {
            "change": change,
            "change_se": np.sqrt(noise_se**2 + unshared_se**2 + shrinkage**2),
            "change_lower": bounds.min(axis=0),
            "change_upper": bounds.max(axis=0),
            "detectable": detectable,
            "exceeds_error": _exceeds(size, detectable),
            "relative_change": relative,
            "relative_detectable": t * relative_se,
            "stands_out": _exceeds(np.abs(relative), t * relative_se),
        }
    )


def response_of(observed: Values, predicted: Values) -> float:
    """How much of a difference between plots the held-out predictions show."""
    covariance = np.cov(observed, predicted)
    return float(covariance[0, 1] / covariance[0, 0]) if covariance[0, 0] > 0 else 1.0


def _inflation(scores: Values, is_quiet: np.ndarray, bulk: float, pixels: Values) -> Values:
    """How much more the quiet units of each class of size vary than blocks of that size do."""
    factors = np.ones(len(scores))
    known = np.flatnonzero(np.isfinite(scores))
    if classes := min(SIZE_CLASSES, len(known) // FEWEST_UNITS):
        for members in np.array_split(known[np.argsort(pixels[known], kind="stable")], classes):
            if len(quiet := scores[members][is_quiet[members]]) >= FEWEST_UNITS / 3:
                factors[members] = max(1, spread(quiet, bulk))
    return factors


def _exceeds(size: Values, limit: Values) -> pd.Series:
    """Unknown, and not false, for a unit that one of the maps lacks."""
    return pd.Series(size > limit, dtype="boolean").mask(np.isnan(size + limit))
