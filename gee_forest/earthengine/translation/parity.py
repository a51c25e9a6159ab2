"""The check that Earth Engine's copy of a model gives the model's own numbers."""

import numpy as np

from gee_forest.earthengine.translation.nodes import parts_of
from gee_forest.errors import EarthEngineError
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.trees import Trees
from gee_forest.frozen.uncertainty import DISSIMILARITY

# Of a layer's largest value: a few roundings to float32.
TOLERANCE = 1e-6
# XGBoost's classifiers round after each of their hundreds of trees, and the service does not.
STEPWISE_TOLERANCE = 1e-5
# The local search rounds positions, of about 1, to float32, however small their distances are.
DISTANCE_TOLERANCE = 1e-5
# One wild pixel makes the largest dissimilarity so large that it would excuse all the others.
WITH_SLACK_ALONE = ("dissimilarity", "applicable")


class ParityError(EarthEngineError):
    """The translated model differs from the local one."""

    reason = "Earth Engine's copy failed the parity check"


def check_parity(model: FrozenModel, features: np.ndarray, found: np.ndarray) -> None:
    """`found` holds the service's layers at the pixels of `features`."""
    expected = model.predict_layers(features)
    is_stepwise = any(isinstance(part, Trees) and part.single for part in parts_of(model))
    tolerance = STEPWISE_TOLERANCE if is_stepwise else TOLERANCE
    layers = dict(zip(("prediction", *model.bands), expected, strict=True))
    slack = _distance_slack(model, layers)
    for (name, own), theirs in zip(layers.items(), found, strict=True):
        is_exact = name in WITH_SLACK_ALONE or (name == "prediction" and bool(model.classes))
        # A lower bound is a difference, which is rounded like the numbers that it comes from.
        sizes = np.abs([own, layers["upper"]] if name == "lower" else own)
        allowed = 0 if is_exact else tolerance * np.nanmax(sizes, initial=0)
        allowed = np.nan_to_num(allowed + slack.get(name, 0))
        wrong = np.flatnonzero(~np.isclose(theirs, own, rtol=0, atol=allowed, equal_nan=True))
        if len(wrong):
            raise ParityError(
                f"Earth Engine's copy of the model failed the parity check: '{name}' differs at "
                f"{len(wrong)} of {len(own)} pixels, such as {theirs[wrong[0]]:.9g} for "
                f'{own[wrong[0]]:.9g}. Nothing was made with it. [output] route = "local" needs '
                "no translation."
            )


def _distance_slack(model: FrozenModel, layers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """How far the rounding of each pixel's dissimilarity can move the bands that follow it."""
    if not (about := model.uncertainty):
        return {}
    error = DISTANCE_TOLERANCE * np.maximum(layers["dissimilarity"], 1)
    is_borderline = np.abs(layers["dissimilarity"] - about.threshold) <= error
    slack = {"dissimilarity": error, "applicable": is_borderline}
    if about.level is not None and about.driver == DISSIMILARITY:
        # Each pixel's own stretch of the curve counts, or one steep one would excuse them all.
        nearby = layers["dissimilarity"] + np.outer([-1, 0, 1], error)
        factors = np.interp(nearby, about.driver_knots, about.factors)
        growth = np.ptp(factors, axis=0) / np.maximum(factors[1], 1e-3)
        slack |= dict.fromkeys(["lower", "upper"], growth * (layers["upper"] - layers["lower"]))
    return slack
