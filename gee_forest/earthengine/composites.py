"""The scenes and assets of a place, what each gives to an expression, and their reduction."""

import math
from collections.abc import Sequence
from datetime import date, timedelta

import ee

from gee_forest.earthengine.masks import HUGE, blank, filled, finite, or_blank, present, solid
from gee_forest.features.expression import Expression, Operation, walk
from gee_forest.features.sources import (
    AssetBand,
    Reducer,
    SceneBand,
    SceneConstant,
    SceneProperty,
    Scenes,
)

# Unique within a collection. A scene's name is its asset id: the collection's, a slash, and this.
SCENE_INDEX = "system:index"
SCENE_TIME = "system:time_start"
SceneLeaf = SceneBand | SceneProperty | SceneConstant

# Properties that the join of a day's scenes adds.
DAY, SAME_DAY = "day", "same_day"


def load_scenes(collection: str, scenes: Scenes, area: ee.Geometry) -> ee.ImageCollection:
    """One collection's scenes that touch `area`, with their linked bands."""
    found = _found(collection, scenes, area)
    if link := scenes.link:
        return found.linkCollection(ee.ImageCollection(link.collection), list(link.bands))
    return found


def scene_counts(scenes: Scenes, area: ee.Geometry) -> ee.List:
    """For each collection, how many scenes there are and how many have their linked bands."""
    found = usable = [_found(name, scenes, area) for name in scenes.collections]
    if scenes.link:
        linked = _filtered(scenes.link.collection, scenes, area, spare_days=1)
        has_match = ee.Filter.inList(SCENE_INDEX, linked.aggregate_array(SCENE_INDEX))
        usable = [part.filter(has_match) for part in found]
    return ee.List([[a.size(), b.size()] for a, b in zip(found, usable, strict=True)])


def scene_indexes(scenes: Scenes, area: ee.Geometry) -> ee.List:
    """For each collection, a list of the scenes that touch `area`."""
    parts = [_found(name, scenes, area) for name in scenes.collections]
    return ee.List([part.aggregate_array(SCENE_INDEX) for part in parts])


def _found(collection: str, scenes: Scenes, area: ee.Geometry) -> ee.ImageCollection:
    found = _filtered(collection, scenes, area)
    for condition in scenes.conditions:
        test = ee.Filter.eq if condition.test == "equals" else ee.Filter.listContains
        found = found.filter(test(condition.property, condition.value))
    return found


def _filtered(
    collection: str, scenes: Scenes, area: ee.Geometry, spare_days: int = 0
) -> ee.ImageCollection:
    first = date.fromisoformat(scenes.start) - timedelta(spare_days)
    # The service leaves out the end of a range.
    after = date.fromisoformat(scenes.end) + timedelta(spare_days + 1)
    return ee.ImageCollection(collection).filterDate(str(first), str(after)).filterBounds(area)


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
            days = (date.fromisoformat(scenes.end) - date.fromisoformat(scenes.start)).days + 1
            # Past `maxRaw` values a median is approximate.
            return by(ee.Reducer.median(maxRaw=max(days, 64)))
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


def asset_band(node: AssetBand, area: ee.Geometry) -> ee.Image:
    def stored(image: ee.Image) -> ee.Image:
        return image.select([node.band]).toDouble()

    def interpolated(image: ee.Image) -> ee.Image:
        return stored(image).resample("bilinear")

    if node.is_collection:
        tiles = ee.ImageCollection(node.asset).filterBounds(area)
        nearest, smooth = mosaic(tiles.map(stored)), seamless(tiles.map(interpolated))
    else:
        nearest, smooth = stored(ee.Image(node.asset)), interpolated(ee.Image(node.asset))
    # Interpolation would reach half a pixel into what is missing.
    image = nearest if node.resampling == "nearest" else smooth.updateMask(present(nearest))
    # A stack of bands has the footprint of its first, which must not cut the others short.
    return image.unmask(blank(), sameFootprint=False)


def mosaic(images: ee.ImageCollection, bands: int = 1) -> ee.Image:
    """The last value that is not missing."""
    return or_blank(images.map(solid).mosaic(), bands)


def seamless(tiles: ee.ImageCollection) -> ee.Image:
    """The mosaic of tiles that were each interpolated alone.

    Near its edge a tile's mask is its share of the weights, so the weighted mean of the tiles
    that meet there is the interpolation across them. A plain mosaic would have a step.
    """
    inner = tiles.map(lambda tile: tile.updateMask(tile.mask().gte(1)))
    return filled(mosaic(inner), or_blank(tiles.reduce(ee.Reducer.mean())))
