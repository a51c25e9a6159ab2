"""Translates expressions into an Earth Engine image."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import ee

from gee_forest.earthengine.composites import (
    SCENE_INDEX,
    SCENE_TIME,
    SceneLeaf,
    asset_band,
    ending_with_scene,
    load_scenes,
    reduce_scenes,
    scene_leaf,
)
from gee_forest.earthengine.kernels import cell_mean, shift, texture, window
from gee_forest.earthengine.masks import constant
from gee_forest.earthengine.operations import OPERATIONS
from gee_forest.earthengine.projection import position
from gee_forest.earthengine.translation.layers import layers_image
from gee_forest.earthengine.translation.nodes import Layer, Prediction
from gee_forest.features.expression import Constant, Expression, Operation, walk
from gee_forest.features.neighbourhoods import CellMean, Shift, Texture, Window
from gee_forest.features.sources import AssetBand, Composite, Position, Reducer, Scenes
from gee_forest.grid import Grid

# The nodes that have been translated, each to one band of doubles, or a prediction to its layers.
Known = dict[Expression, ee.Image]


class Place(NamedTuple):
    """The pixels to work on, and the area in which to seek scenes and tiles."""

    lattice: Grid
    area: ee.Geometry


def to_image(expressions: Sequence[Expression], place: Place) -> ee.Image:
    """A band of doubles for each expression. See `band_names`."""
    groups: dict[tuple[Scenes, Reducer], list[Composite]] = defaultdict(list)
    for node in walk(expressions):
        if isinstance(node, Composite):
            groups[node.scenes, node.reducer].append(node)
    known = _extended({}, expressions, place)
    for composites in groups.values():
        image = _reduce_together(composites, known, place)
        known |= {composite: image.select([band]) for band, composite in enumerate(composites)}
    known = _extended(known, expressions, place)
    return _stack([known[expression] for expression in expressions])


def to_scene_image(
    scenes: Scenes, expressions: Sequence[Expression], names: Sequence[str], place: Place
) -> ee.Image:
    """A band for each expression in the first of the named scenes, then in the next, and so on.

    The scenes are of one collection.
    """
    collection = names[0].rpartition("/")[0]
    indexes = [name.rpartition("/")[2] for name in names]
    chosen = load_scenes(collection, scenes, place.area).filter(
        ee.Filter.inList(SCENE_INDEX, indexes)
    )
    each = _in_each(chosen, collection, expressions, _extended({}, expressions, place), place)
    wanted = [f"{index}_{band}" for index in indexes for band in band_names(len(expressions))]
    return each.toBands().select(wanted).rename(band_names(len(wanted)))


def band_names(count: int) -> list[str]:
    return [f"f{band}" for band in range(count)]


def _reduce_together(composites: Sequence[Composite], known: Known, place: Place) -> ee.Image:
    """One pass over the scenes for composites that share them and a reducer."""
    scenes, per_scene = composites[0].scenes, [composite.per_scene for composite in composites]
    # Links and constants go by a scene's index, which merging changes, so it comes last.
    parts = [
        _in_each(load_scenes(name, scenes, place.area), name, per_scene, known, place)
        for name in scenes.collections
    ]
    merged = reduce(ee.ImageCollection.merge, parts)
    return reduce_scenes(merged, composites[0].reducer, scenes, len(composites))


def _in_each(
    images: ee.ImageCollection,
    collection: str,
    expressions: Sequence[Expression],
    known: Known,
    place: Place,
) -> ee.ImageCollection:
    leaves = [node for node in walk(expressions) if isinstance(node, SceneLeaf)]
    ending = ending_with_scene(expressions)

    def evaluate(scene: ee.Image) -> ee.Image:
        own: Known = {leaf: scene_leaf(leaf, scene, collection) for leaf in leaves}
        own = _extended(known | own, expressions, place)
        # Beyond its footprint a scene would count or not, depending on the rest of the request.
        bands = [own[e] if e in ending else own[e].clip(scene.geometry()) for e in expressions]
        return ee.Image(_stack(bands).set(SCENE_TIME, scene.get(SCENE_TIME)))

    return images.map(evaluate)


def _stack(bands: Sequence[ee.Image]) -> ee.Image:
    # The service infers a range for each band; the cast gives every scene the same type.
    return ee.Image.cat(*bands).rename(band_names(len(bands))).toDouble()


def _extended(known: Known, expressions: Sequence[Expression], place: Place) -> Known:
    """`known`, and every further node that needs no other scene or composite than it holds."""
    known = dict(known)
    for node in walk(expressions):
        is_ready = all(each in known for each in node.inputs)
        if is_ready and node not in known and not isinstance(node, Composite | SceneLeaf):
            known[node] = _translate(node, known, place)
    return known


def _translate(node: Expression, known: Known, place: Place) -> ee.Image:
    match node:
        case Constant(value):
            return constant(value)
        case Operation(operator, operands):
            return OPERATIONS[operator](*(known[each] for each in operands))
        case Position(axis):
            return position(axis, place.lattice)
        case AssetBand():
            return asset_band(node, place.area)
        case Shift():
            return shift(node, known[node.input], place.lattice)
        case Window():
            return window(node, known[node.input], place.lattice)
        case Texture():
            return texture(node, known[node.input], place.lattice)
        case CellMean():
            return cell_mean(node, known[node.input], place.lattice)
        case Prediction(model, features, tables):
            return layers_image(model, _stack([known[each] for each in features]), tables)
        case Layer(prediction, band):
            return known[prediction].select([band])
    raise TypeError(f"Earth Engine cannot evaluate {node}.")
