"""The recipe that a model file keeps, and computing its features again from other rasters."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Expression, Operation, walk
from gee_forest.features.feature import Feature
from gee_forest.features.neighbourhoods import FineWindow, Shift, Texture, Window
from gee_forest.features.sources import Position, RasterBand
from gee_forest.files import fingerprint
from gee_forest.local.bands import band_features
from gee_forest.local.engine import LocalEngine
from gee_forest.local.raster import Raster

# What can be computed from rasters alone.
NODES: dict[str, type[Expression]] = {
    kind.__name__: kind
    for kind in (Constant, Operation, Position, Shift, Window, FineWindow, Texture)
}
# Pixels whose sizes differ by less than this factor are as good as the same.
SAME_SIZE = 1.1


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


def recomputed(recipe: Mapping[str, Any], rasters: Sequence[Raster]) -> dict[str, Expression]:
    """The features that can be made as the study made them, from rasters stored like its own."""

    @cache
    def build(key: str, cell_size_matters: bool = False) -> Expression | None:
        if key in recipe["bands"]:
            return _counterpart(recipe["bands"][key], rasters, cell_size_matters)
        if key in recipe["constants"]:
            return Constant(float(recipe["constants"][key]))
        parts = dict(recipe["nodes"][key])
        if fingerprint(parts) != key:
            raise KeyError(key)
        kind = NODES.get(parts.pop("node"))
        cell_size_matters |= kind is FineWindow
        inputs = [parts["input"]] if "input" in parts else parts.get("operands", [])
        built = tuple(build(one, cell_size_matters) for one in inputs)
        if kind is None or None in built:
            return None
        if built:
            parts |= {"input": built[0]} if "input" in parts else {"operands": built}
        return kind(**parts)

    try:
        keys = {one["name"]: one.get("expression") for one in recipe.get("features", ())}
        return {name: found for name, key in keys.items() if key and (found := build(key))}
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise InputError("The model's recipe is damaged. Fit the model again.") from error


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
    stored: Mapping[str, Any], rasters: Sequence[Raster], cell_size_matters: bool
) -> Expression | None:
    """The one band of that name and data type, read with the study's settings."""
    found = [
        (raster, feature.expression)
        for raster in rasters
        for number, feature in zip(
            raster.band_names,
            band_features(raster, str(raster.path), **stored["options"]),
            strict=True,
        )
        if feature.name == stored["name"] and raster.dtypes[number - 1] == stored["dtype"]
    ]
    # Where the study had that name in several files, as for two years, the file tells which.
    if stored["is_repeated"]:
        found = [one for one in found if one[0].path.stem == stored["file"]]
    if len(found) != 1:
        return None
    raster, expression = found[0]
    ratio = raster.grid.pixel_size_m / stored["pixel_size_m"]
    return None if cell_size_matters and not 1 / SAME_SIZE < ratio < SAME_SIZE else expression
