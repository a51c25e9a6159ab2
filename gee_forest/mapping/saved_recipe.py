"""The recipe that a model file keeps, and computing its features again from other rasters."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import ValidationError

from gee_forest.features.expression import Constant, Expression, Operation, walk
from gee_forest.features.feature import Feature
from gee_forest.features.neighbourhoods import FineWindow, reach
from gee_forest.features.sources import RasterBand
from gee_forest.files import fingerprint
from gee_forest.local.arithmetic import OPERATIONS
from gee_forest.local.engine import LocalEngine
from gee_forest.local.raster import Raster, band_features
from gee_forest.mapping.recipe_schema import NODES, Recipe, StoredBand, damaged

# Pixels whose sizes differ by less than this factor are as good as the same.
SAME_SIZE = 1.1
MAX_REACH = 512  # Pixels around a tile that a feature may read.
MAX_DEPTH = 300


def saved_recipe(
    described: Sequence[Mapping[str, Any]],
    expressions: Mapping[str, Expression],
    constants: Mapping[str, float],
    bands: Sequence[tuple[Feature, Mapping[str, float | None]]],
    engine: LocalEngine,
) -> dict[str, Any]:
    """`bands` are the study's raster bands, each with the `scale` and `offset` set for it."""
    nodes = {node.key: node.to_json() for node in walk(expressions.values())}
    keys = {name: expression.key for name, expression in expressions.items()}
    names = [band.name for band, _ in bands]
    return {
        "grid": engine.grid.to_json(),
        "pixel_size_m": engine.grid.pixel_size_m,
        "features": [{**one, "expression": keys.get(one["name"])} for one in described],
        "nodes": nodes,
        "constants": {key: value for key, value in constants.items() if key in nodes},
        "bands": {
            band.expression.key: _how_stored(band, settings, engine)
            | {"is_repeated": names.count(band.name) > 1}
            for band, settings in bands
            if band.expression.key in nodes
        },
    }


def recomputed(recipe: Recipe, rasters: Sequence[Raster]) -> dict[str, Expression]:
    """The features that can be made as the study made them, from rasters stored like its own."""
    reaches: dict[Expression, int] = {}

    @cache
    def build(key: str, cell_size_matters: bool = False) -> Expression | None:
        if key in recipe.bands:
            return _counterpart(recipe.bands[key], rasters, cell_size_matters)
        if key in recipe.constants:
            return Constant(recipe.constants[key])
        saved = recipe.nodes[key]
        if fingerprint(saved) != key:
            raise KeyError(key)
        if saved["node"] not in NODES or saved.get("axis") in ("x", "y"):
            return None
        kind, schema = NODES[saved["node"]]
        parts = schema.model_validate(saved, strict=True).model_dump()
        inputs = [parts["input"]] if "input" in parts else parts.get("operands", [])
        built = [build(one, cell_size_matters or kind is FineWindow) for one in inputs]
        if None in built:
            return None
        if inputs:
            parts |= {"input": built[0]} if "input" in parts else {"operands": tuple(built)}
        node = kind(**parts)
        reaches[node] = reach(node) + max((reaches.get(one, 0) for one in node.inputs), default=0)
        if reaches[node] > MAX_REACH or node.depth > MAX_DEPTH or not _is_computable(node):
            raise KeyError(key)
        return node

    made = {}
    for feature in recipe.features:
        try:
            if feature.expression and (found := build(feature.expression)):
                made[feature.name] = found
        except (KeyError, TypeError, ValidationError, RecursionError) as error:
            raise damaged(feature.name) from error
    return made


def _is_computable(node: Expression) -> bool:
    """What the engine takes for granted of the nodes that a study builds."""
    if isinstance(node, Operation):
        return len(node.operands) == getattr(OPERATIONS[node.operator], "nin", 2)
    if isinstance(node, FineWindow):
        return {*map(type, node.input.walk())} - {Constant, Operation} == {RasterBand}
    # A constant has no neighbours.
    return all(
        any(not isinstance(n, Constant | Operation) for n in one.walk()) for one in node.inputs
    )


def _how_stored(
    band: Feature, settings: Mapping[str, float | None], engine: LocalEngine
) -> dict[str, Any]:
    stored = next(node for node in band.expression.walk() if isinstance(node, RasterBand))
    raster = engine.files.raster(stored.path)
    return {
        "name": band.name,
        "file": raster.path.stem,
        "dtype": raster.dtypes[stored.band - 1],
        "pixel_size_m": raster.grid.pixel_size_m,
        "options": {**settings, "nodata": stored.nodata, "resampling": stored.resampling},
    }


def _counterpart(
    stored: StoredBand, rasters: Sequence[Raster], cell_size_matters: bool
) -> Expression | None:
    """The one band of that name and data type, read with the study's settings."""
    found = [
        (raster, feature.expression)
        for raster in rasters
        for number, feature in zip(
            raster.band_names,
            band_features(raster, str(raster.path), **stored.options.model_dump()),
            strict=True,
        )
        if feature.name == stored.name and raster.dtypes[number - 1] == stored.dtype
    ]
    # Where the study had that name in several files, as for two years, the file tells which.
    if stored.is_repeated:
        found = [one for one in found if one[0].path.stem == stored.file]
    if len(found) != 1:
        return None
    raster, expression = found[0]
    ratio = raster.grid.pixel_size_m / stored.pixel_size_m
    return None if cell_size_matters and not 1 / SAME_SIZE < ratio < SAME_SIZE else expression
