"""Translates expressions into an Earth Engine image."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import ee

from gee_forest.earthengine.catalogue import day_count, load_scenes
from gee_forest.earthengine.operations import OPERATIONS, blank, constant
from gee_forest.features.expression import Constant, Expression, Operation
from gee_forest.features.sources import Composite, Reducer, SceneBand, Scenes

# Sentinel-2 passes daily in the far north, and up to four of its tiles overlap. This is twice that.
MAX_SCENES_PER_DAY = 8

# Each is given the most values that a pixel can have. Past `maxRaw` a median is approximate.
REDUCERS: dict[Reducer, Callable[[int], ee.Reducer]] = {
    "median": lambda most: ee.Reducer.median(maxRaw=max(most, 64)),
    "mean": lambda most: ee.Reducer.mean(),
}


def to_image(expressions: Sequence[Expression], area: ee.Geometry) -> ee.Image:
    """A band of doubles for each expression, right within `area`. See `band_names`."""
    groups: dict[tuple[Scenes, Reducer], list[Composite]] = defaultdict(list)
    for node in dict.fromkeys(node for expression in expressions for node in expression.walk()):
        if isinstance(node, Composite):
            groups[node.scenes, node.reducer].append(node)
    known: dict[Expression, ee.Image] = {}
    for composites in groups.values():
        image = _reduce_together(composites, area)
        known |= {composite: image.select([band]) for band, composite in enumerate(composites)}
    return _stack(expressions, known)


def band_names(count: int) -> list[str]:
    return [f"f{band}" for band in range(count)]


def _reduce_together(composites: Sequence[Composite], area: ee.Geometry) -> ee.Image:
    """One pass over the scenes for composites that share them and a reducer."""
    scenes = composites[0].scenes
    per_scene = [composite.per_scene for composite in composites]
    bands = {node for each in per_scene for node in each.walk() if isinstance(node, SceneBand)}

    def evaluate(scene: ee.Image) -> ee.Image:
        return _stack(per_scene, {band: scene.select([band.name]).toDouble() for band in bands})

    reducer = REDUCERS[composites[0].reducer](MAX_SCENES_PER_DAY * day_count(scenes))
    # At a scene's edge its mask can be a fraction, which must not act as a weight.
    reduced = load_scenes(scenes, area).map(evaluate).reduce(reducer.unweighted())
    # Where no scene reaches, the result has no bands, and blank ones move up into their places.
    return reduced.addBands(blank(len(composites)))


def _stack(expressions: Sequence[Expression], known: dict[Expression, ee.Image]) -> ee.Image:
    bands = [_translate(expression, known) for expression in expressions]
    # The service infers a range for each band; the cast gives every scene the same type.
    return ee.Image.cat(*bands).rename(band_names(len(bands))).toDouble()


def _translate(node: Expression, known: dict[Expression, ee.Image]) -> ee.Image:
    if node not in known:
        match node:
            case Constant(value):
                known[node] = constant(value)
            case Operation(operator, operands):
                known[node] = OPERATIONS[operator](*(_translate(each, known) for each in operands))
            case _:
                raise TypeError(f"Earth Engine cannot evaluate {node} here.")
    return known[node]
