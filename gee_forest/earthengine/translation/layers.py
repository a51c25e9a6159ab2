"""A whole model as an image: its prediction, and its bands of uncertainty."""

from collections.abc import Sequence

import ee
import numpy as np

from gee_forest.earthengine.masks import finite
from gee_forest.earthengine.translation.arrays import (
    column,
    every,
    joined,
    matched,
    matrix,
    numbers,
    picked,
    weighted,
)
from gee_forest.earthengine.translation.choices import value_and_probability
from gee_forest.earthengine.translation.distances import nearest_distance
from gee_forest.earthengine.translation.forms import translate
from gee_forest.earthengine.translation.tree_text import LARGEST
from gee_forest.earthengine.translation.trees import Classifiers, classifiers_of
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.uncertainty import DISSIMILARITY, FARTHEST, Uncertainty


def layers_image(model: FrozenModel, features: ee.Image, tables: Sequence[str] = ()) -> ee.Image:
    """What `model.predict_layers` gives, for an image of the model's features in their order."""
    stack, classifiers = as_inputs(features).toDouble(), classifiers_of(model, tables)

    def clipped(image: ee.Image) -> ee.Image:
        image = image if model.minimum is None else image.max(float(model.minimum))
        return image if model.maximum is None else image.min(float(model.maximum))

    outputs = translate(model.form, stack, classifiers)
    if model.classes:
        predicted, probability = value_and_probability(outputs, list(model.classes.values()))
        layers = {"probability": probability}
    else:
        predicted, layers = clipped(outputs), {}
    if about := model.uncertainty:
        unlike, is_applicable = _applicability(about, stack)
        layers |= {"dissimilarity": unlike, "applicable": is_applicable}
        if about.level is not None:
            lower, upper = _interval(about, stack, predicted, unlike, classifiers)
            layers |= {"lower": clipped(lower), "upper": clipped(upper)}
    image = joined([predicted, *(layers[name] for name in model.bands)], 1 + len(model.bands))
    # Nothing is assumed of how a classifier treats a masked input.
    return image.updateMask(every(stack.mask().gt(0)))


def as_inputs(features: ee.Image) -> ee.Image:
    """In float32, as a model reads them, and all masked where any is missing or infinite."""
    usable = every(finite(features.toDouble(), LARGEST).mask().gt(0))
    return features.updateMask(usable).toFloat()


def _applicability(about: Uncertainty, stack: ee.Image) -> tuple[ee.Image, ee.Image]:
    """The bands `dissimilarity` and `applicable`."""
    is_category, used = about.is_category != 0, np.flatnonzero(about.scales)
    features = picked(stack, about.rows)
    axes = matched(features, about.centres, is_category)
    places = axes.subtract(numbers(about.centres * ~is_category)).multiply(numbers(about.scales))
    places = picked(places, used).max(-FARTHEST).min(FARTHEST).toFloat()
    unlike = nearest_distance(about.points[:, used], places)

    is_within = features.gte(numbers(about.lows)).And(features.lte(numbers(about.highs)))
    tests = [unlike.lte(about.threshold), is_within.Or(numbers(is_category))]
    if is_category.any():
        of_factor = (about.rows == np.unique(about.rows[is_category])[:, None]) & is_category
        tests.append(weighted(column(axes), of_factor, np.zeros(len(of_factor))).gt(0))
    return unlike, every(ee.Image.cat(*tests))


def _interval(
    about: Uncertainty,
    stack: ee.Image,
    predicted: ee.Image,
    unlike: ee.Image,
    classifiers: Classifiers,
) -> tuple[ee.Image, ee.Image]:
    """The bands `lower` and `upper`, before the model's limits apply."""
    driver = unlike if about.driver == DISSIMILARITY else stack.select([about.driver])
    factor = _interpolated(driver, about.driver_knots, about.factors)
    if about.spread:
        factor = factor.multiply(translate(about.spread, stack, classifiers).abs())
    below = factor.multiply(_interpolated(predicted, about.knots, about.below))
    above = factor.multiply(_interpolated(predicted, about.knots, about.above))
    return predicted.subtract(below), predicted.add(above)


def _interpolated(value: ee.Image, knots: np.ndarray, heights: np.ndarray) -> ee.Image:
    """`np.interp` as a sum of ramps. `Image.interpolate` does not state its precision."""
    if len(knots) == 1:
        return numbers(heights)
    shares = value.subtract(matrix(knots[:-1])).divide(matrix(np.diff(knots))).max(0).min(1)
    return weighted(shares, np.diff(heights)[None], heights[:1])
