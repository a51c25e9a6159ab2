"""What a scene gives to an expression, and how scenes are reduced over time."""

import math
from collections.abc import Sequence

import ee

from gee_forest.earthengine.assets import mosaic
from gee_forest.earthengine.catalogue import SCENE_INDEX, SCENE_TIME, day_count
from gee_forest.earthengine.masks import HUGE, filled, finite, or_blank
from gee_forest.features.expression import Expression, Operation, walk
from gee_forest.features.sources import Reducer, SceneBand, SceneConstant, SceneProperty, Scenes

SceneLeaf = SceneBand | SceneProperty | SceneConstant

# Properties that the join of a day's scenes adds.
DAY, SAME_DAY = "day", "same_day"


def scene_leaf(node: SceneLeaf, scene: ee.Image, collection: str) -> ee.Image:
    match node:
        case SceneBand(name):
            return scene.select([name]).toDouble()
        case SceneProperty(name):
            return ee.Image.constant(scene.get(name)).toDouble()
    numbers = {
        name.removeprefix(f"{collection}/"): _sendable(value)
        for name, value in node.values
        if name.startswith(f"{collection}/")
    }
    number = ee.Dictionary(numbers).get(scene.get(SCENE_INDEX), _sendable(node.default))
    return finite(ee.Image.constant(number).toDouble())


def _sendable(value: float) -> float:
    return float(value) if math.isfinite(value) else HUGE


def ending_with_scene(expressions: Sequence[Expression]) -> set[Expression]:
    """The expressions that are sure to be missing outside the scene's footprint."""
    ends: dict[Expression, bool] = {}
    for node in walk(expressions):
        combine = all if isinstance(node, Operation) and node.operator == "fill" else any
        ends[node] = isinstance(node, SceneBand) or combine(ends[each] for each in node.inputs)
    return {expression for expression in expressions if ends[expression]}


def reduce_scenes(
    images: ee.ImageCollection, reducer: Reducer, scenes: Scenes, bands: int
) -> ee.Image:
    def by(function: ee.Reducer) -> ee.Image:
        # At a scene's edge its mask can be a fraction, which must not act as a weight.
        return or_blank(_one_a_day(images).reduce(function.unweighted()), bands)

    match reducer:
        case "median":
            # Past `maxRaw` values a median is approximate.
            return by(ee.Reducer.median(maxRaw=max(day_count(scenes), 64)))
        case "mean":
            return by(ee.Reducer.mean())
        case "count":
            return filled(by(ee.Reducer.count()), 0)
        case "last":
            return mosaic(images.sort(SCENE_TIME), bands)


def _one_a_day(images: ee.ImageCollection) -> ee.ImageCollection:
    """Each day's smallest values, so that an overpass counts once where its tiles overlap."""

    def with_day(image: ee.Image) -> ee.Image:
        return ee.Image(image.set(DAY, ee.Date(image.get(SCENE_TIME)).format("yyyy-MM-dd")))

    def smallest(first: ee.Image) -> ee.Image:
        return ee.ImageCollection.fromImages(first.get(SAME_DAY)).min().toDouble()

    dated = images.map(with_day)
    is_same_day = ee.Filter.equals(leftField=DAY, rightField=DAY)
    days = ee.Join.saveAll(SAME_DAY).apply(dated.distinct(DAY), dated, is_same_day)
    return ee.ImageCollection(days).map(smallest)
