"""From a study's sections to its features."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gee_forest.cog import class_names
from gee_forest.errors import InputError, suggestion
from gee_forest.features import derived
from gee_forest.features.expression import rescale
from gee_forest.features.feature import Feature
from gee_forest.features.products import ELEVATION_MODELS, PRODUCTS
from gee_forest.features.recipe import Recipe, Source
from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import AssetBand, PolygonField, engines_of
from gee_forest.features.spectral import Spectrum
from gee_forest.features.terrain import Terrain
from gee_forest.grid import METRES, map_unit_m
from gee_forest.local.fills import NO_OTHER_FILL
from gee_forest.local.raster import band_features
from gee_forest.plots.attributes import holds_labels, read_categories
from gee_forest.study.imagery import imagery_source, spectral_source
from gee_forest.study.settings.sources import (
    AssetSettings,
    PolygonSettings,
    RasterSettings,
    TerrainSettings,
)
from gee_forest.study.windows import window_features

if TYPE_CHECKING:
    from gee_forest.study.inputs import Inputs


def study_features(inputs: Inputs) -> tuple[Feature, ...]:
    settings = inputs.settings
    terrain = _terrain(settings.terrain, inputs) if settings.terrain else None
    sources = [
        imagery_source(one, inputs.grid, inputs.layout.scenes(one), terrain)
        for one in settings.imagery
    ]
    sources += [raster_source(one, inputs) for one in settings.rasters]
    sources += [_asset(one, inputs) for one in settings.assets]
    sources += [_polygons(one, inputs) for one in settings.polygons]
    if terrain and settings.terrain:
        shapes = terrain.features(settings.terrain.features, settings.terrain.aspect_classes)
        sources.append(Source(tuple(shapes), "terrain"))
    recipe = Recipe(sources)
    for name, formula in settings.features.formulas.items():
        recipe.add([derived.formula_feature(name, formula, recipe.find)])
    # Patterns are matched first, so that B* does not go on to match the textures of B2.
    textures = [(of, one) for one in settings.textures for of in recipe.select(one.of)]
    windows = [(of, one) for one in settings.windows for of in recipe.select(one.of)]
    for of, texture in textures:
        recipe.add(derived.textures(of, texture.window, texture.levels, texture.measures))
    for of, window in windows:
        recipe.add(window_features(of, window, inputs))
    recipe.drop(settings.features.drop)
    if settings.has_sources and not recipe.features:
        raise InputError("The sources give no feature. List some `bands` or `indices`.")
    if any(len(engines_of(feature.expression)) > 1 for feature in recipe.features):
        raise InputError(
            "`correction` needs the scenes and the [terrain] dem in one place: a file for a "
            f"`folder`, and otherwise one of {', '.join(ELEVATION_MODELS)}."
        )
    return tuple(recipe.features)


def raster_bands(settings: RasterSettings, inputs: Inputs) -> list[Feature]:
    return [band for path in settings.path for band in _bands_of(path, settings, inputs)]


def _bands_of(path: Path, settings: RasterSettings, inputs: Inputs) -> list[Feature]:
    """A class map of ours is a factor with its own labels, unless the study gives others."""
    raster = inputs.files.raster(path)
    named = class_names(raster.path) if len(raster.band_names) == 1 else {}
    if named and settings.resampling in ("bilinear", "average"):
        raise InputError(
            f"{settings.resampling} resampling would blend the classes of {path.name}."
        )
    categories = settings.categories or named or settings.categories
    options = settings.model_dump(include={"scale", "offset", "nodata", "resampling"})
    if settings.nodata == "none":
        options["nodata"] = NO_OTHER_FILL
    if categories is not None and settings.resampling == "auto":
        options["resampling"] = "classes"
    bands = band_features(raster, path.as_posix(), **options)
    return [replace(band, categories=categories) for band in bands]


def raster_source(settings: RasterSettings, inputs: Inputs) -> Source:
    bands = raster_bands(settings, inputs)
    if names := settings.band_names:
        if len(names) != len(bands):
            raise InputError(
                f"`band_names` lists {len(names)} names for the {len(bands)} bands of "
                f"{bands[0].source}. Name every band, in order."
            )
        bands = [replace(band, name=name) for band, name in zip(bands, names, strict=True)]
    spectrum = Spectrum(bands, SENSORS[settings.sensor] if settings.sensor else None)
    source = spectral_source(spectrum, settings, settings.path[0].stem, default_bands=bands)
    return source.named(settings.name)


def _asset(settings: AssetSettings, inputs: Inputs) -> Source:
    if product := PRODUCTS.get(settings.id.lower()):
        if settings.model_fields_set & {"bands", "resampling"}:
            raise InputError(f"{settings.id} takes no `bands` or `resampling`. Remove them.")
        nodes, title = {product.feature: product.band}, product.title
        categories = settings.categories or dict(product.classes) or None
    else:
        is_collection, names, updated = inputs.earth_engine.asset(settings.id)
        for name in set(settings.bands or ()) - set(names):
            raise InputError(f"{settings.id} has no band '{name}'. {suggestion(name, names)}")
        nodes = {
            name: AssetBand(settings.id, name, is_collection, settings.resampling, updated)
            for name in settings.bands or names
        }
        title, categories = settings.id, settings.categories
    features = tuple(
        Feature(
            name,
            rescale(node, settings.scale, settings.offset),
            title,
            derived.scaled_formula(f"band {node.band}", settings.scale, settings.offset),
            categories=categories,
        )
        for name, node in nodes.items()
    )
    return Source(features, settings.id.rsplit("/", 1)[-1]).named(settings.name)


def _polygons(settings: PolygonSettings, inputs: Inputs) -> Source:
    table = inputs.files.layer(settings.path, settings.layer).table
    factors, features = [table.find(name) for name in settings.categories], []
    for field in dict.fromkeys([*map(table.find, settings.fields), *factors]):
        labels, codes = None, None
        if field in factors or holds_labels(table, field):
            labels = tuple(sorted(read_categories(table, field).dropna().unique()))
            codes = {label: float(code) for code, label in enumerate(labels)}
        node = PolygonField(settings.path.as_posix(), settings.layer, field, labels)
        features.append(Feature(field, node, settings.path.name, "attribute", categories=codes))
    return Source(tuple(features), settings.path.stem).named(settings.name)


def dem_band(settings: TerrainSettings, inputs: Inputs) -> Feature | None:
    """The elevation model's band, if it is a file."""
    if not (path := settings.dem_file):
        return None
    dem = inputs.files.raster(path)
    fill = dem.untagged_fill()
    band, *others = band_features(dem, path.as_posix(), nodata=fill, resampling="smooth")
    if others:
        raise InputError(f"The elevation model {path.name} has several bands; it must have one.")
    return band


def _terrain(settings: TerrainSettings, inputs: Inputs) -> Terrain:
    if not (band := dem_band(settings, inputs)):
        product = ELEVATION_MODELS[str(settings.dem).lower()]
        return Terrain(product.band, product.title)
    dem = inputs.files.raster(settings.dem)
    unit_m = METRES[settings.unit] if settings.unit else dem.height_unit_m
    if not unit_m and map_unit_m(dem.grid.crs) != 1:
        raise InputError(
            f"{dem.path.name} has x and y in feet, but does not state the unit of its heights. "
            'Set `unit = "ft"` or `unit = "m"` in [terrain].'
        )
    return Terrain(rescale(band.expression, unit_m or 1, 0), band.source)
