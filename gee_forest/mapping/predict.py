"""A saved model applied to feature rasters or to a table."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gee_forest.cog import class_names, is_own_map
from gee_forest.earthengine.connection import Connection
from gee_forest.errors import InputError, listing
from gee_forest.features.expression import Expression
from gee_forest.features.feature import Feature
from gee_forest.features.sources import RasterBand
from gee_forest.files import require_free, together, unchanged
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.grid import Grid
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from gee_forest.local.raster import Raster, band_features
from gee_forest.mapping.export_files import as_rasters
from gee_forest.mapping.extent import common_extent, crop_to, finest
from gee_forest.mapping.legend import Legend
from gee_forest.mapping.magnitudes import require_same_units
from gee_forest.mapping.maps import ClassStyle, Coverage, write_map
from gee_forest.mapping.recipe_schema import Recipe, Style, kept_in
from gee_forest.mapping.saved_recipe import SAME_SIZE, recomputed
from gee_forest.mapping.stack import Stack

logger = logging.getLogger(__name__)

File = str | PathLike[str]

COLUMN, PROBABILITY = "prediction", "probability"
MAX_RESIZING = 100  # How many times finer than its input a map may be.
UNITS_REMEDY = "Scale the input as the study did, or pass --extrapolate if it is right."


def predict(
    model: FrozenModel | File,
    inputs: File | Sequence[File],
    output: File,
    *,
    overwrite: bool = False,
    extrapolate: bool = False,
    allow_gaps: bool = False,
    connection: Connection | None = None,
) -> Coverage:
    """Write a map (`.tif`) or a table with predictions (`.csv`), and count what got one.

    Bands and columns are matched to the model's features by name. `overwrite` allows replacing
    a file that `predict` did not write; `extrapolate` allows values that look like other units.

    An input may be a folder or a gs:// prefix with the pieces of one export, all of which must be
    there unless `allow_gaps`. `connection` says how to sign in to Cloud Storage.
    """
    names = [fspath(one) for one in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    paths, output = list(map(Path, names)), Path(output)
    if not isinstance(model, FrozenModel):
        model = load_model(Path(model))
    recipe, style = kept_in(model)
    if extrapolate:
        model = replace(model, training={**model.training, "magnitudes": {}})
    if not paths:
        raise InputError("Give the rasters, or the table, that hold the model's features.")
    if output.suffix.lower() == ".csv" and len(paths) == 1:
        return _predict_table(model, paths[0], output, overwrite, extrapolate)
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise InputError("The output must be a .tif for rasters, or a .csv for one table.")
    may_replace = overwrite or (output.exists() and is_own_map(output, command="predict"))
    require_free(output, paths, may_replace=may_replace)
    with together(output) as scratch:
        paths = as_rasters(names, scratch, connection or Connection(), allow_gaps=allow_gaps)
        files = Files(Path())
        rasters = [files.raster(path) for path in dict.fromkeys(paths)]
        parts = [part for raster in rasters for part in raster.files]
        require_free(output, parts, may_replace=True)
        with unchanged(parts):
            stack = _stack(model, recipe, rasters, files)
            return write_map(
                model,
                stack,
                scratch / output.name,
                style=_class_style(model, style) if model.classes else None,
                command="predict",
                check=partial(_check_sample, model),
            )


def _stack(model: FrozenModel, recipe: Recipe, rasters: list[Raster], files: Files) -> Stack:
    features = _features(model, recomputed(recipe, rasters), rasters)
    read = {n.path for one in features for n in one.expression.walk() if isinstance(n, RasterBand)}
    used = [raster for raster in rasters if str(raster.path) in read] or rasters
    pixels = _pixels([raster.grid for raster in used], recipe.pixel_size_m)
    return Stack(features, LocalEngine(crop_to(pixels, common_extent(used, pixels.crs)), files))


def _class_style(model: FrozenModel, style: Style) -> ClassStyle:
    if style.excluded is not None:
        logger.warning(
            "The study showed the land outside its masks as '%s'. A model file holds no masks, so "
            "this map classifies that land too.",
            style.excluded,
        )
    return ClassStyle(Legend.of(model.classes, style.colours, style.excluded), style.min_area_ha)


def _check_sample(model: FrozenModel, sample: NDArray[np.float32]) -> None:
    for name, values in zip(model.features, sample, strict=True):
        if (learned := model.categories.get(name)) is None:
            require_same_units(name, values, model.training, UNITS_REMEDY)
        elif len(unseen := np.setdiff1d(values[~np.isnan(values)], list(learned.values()))):
            logger.warning(
                "%s has the values %s, which the model does not know. It learned %s.",
                name,
                listing(f"{value:g}" for value in unseen),
                listing(f"{code} for {label!r}" for label, code in learned.items()),
            )


def _pixels(grids: list[Grid], learned_m: float | None) -> Grid:
    """The input's pixels of the size that the model learned from, or else new ones of that size."""
    best = finest(grids)
    if not learned_m:
        return best
    alike = [grid for grid in grids if 1 / SAME_SIZE < grid.pixel_size_m / learned_m < SAME_SIZE]
    if alike:
        return alike[0]
    factor = float(f"{learned_m / best.pixel_size_m:.4g}")
    if not 1 / MAX_RESIZING <= factor <= MAX_RESIZING**2:
        raise InputError(
            f"The rasters have pixels of {best.pixel_size_m:.4g} m, but the model learned from "
            f"{learned_m:.4g} m. Check their CRS, or give rasters of about that resolution."
        )
    logger.warning("The map has pixels of %.4g m, as the model was trained on those.", learned_m)
    return best.coarsened(factor)


def _features(
    model: FrozenModel, made: Mapping[str, Expression], rasters: list[Raster]
) -> list[Feature]:
    """Each feature made by the model's recipe if the rasters allow, or else read by its name."""

    def read_as(way: str) -> list[tuple[Raster, Feature]]:
        return [
            (r, band) for r in rasters for band in band_features(r, str(r.path), resampling=way)
        ]

    bands, codes = read_as("auto"), read_as("classes")  # The mean of two codes is neither.
    features, lacking = [], []
    for name in model.features:
        among = codes if name in model.categories else bands
        found = [Feature(name, made[name], "", "")] if name in made else _called(name, among)
        if len(found) > 1:
            files = listing(band.source for band in found)
            raise InputError(f"Several bands are called {name} (in {files}). Give only one.")
        if found and name in model.categories:
            _require_same_codes(found[0], model.categories[name])
        features += found
        lacking += [] if found else [name]
    if lacking:
        raise InputError(
            f"The model needs {listing(lacking)}, but the rasters hold "
            f"{listing(band.name for _, band in bands)}. Bands are matched by their description, "
            "or by the file's name where they have none. Indices and the like are made only from "
            "bands of the name and data type that the study had."
        )
    return features


def _require_same_codes(feature: Feature, learned: Mapping[str, int]) -> None:
    """A class map of ours names its values, and another study may number them otherwise."""
    if isinstance(band := feature.expression, RasterBand):
        found = class_names(Path(band.path), band.band)
        labels = {code: label for label, code in learned.items()}
        for label, code in found.items():
            # A model may have learned the bare values, without their names.
            is_its_label = labels.get(code, label) in (label, f"{code}")
            if learned.get(label, code) != code or not is_its_label:
                raise InputError(
                    f"{Path(band.path).name} has the value {code} for '{label}', but the model "
                    f"learned {listing(f'{n} for {text!r}' for text, n in learned.items())} in "
                    f"{feature.name}. Recode the raster, or fit the model on it."
                )


def _called(name: str, bands: list[tuple[Raster, Feature]]) -> list[Feature]:
    """A band also answers in another letter case, and with its file's name before its own."""
    return [band for _, band in bands if band.name == name] or [
        band
        for raster, band in bands
        if name.casefold() in (band.name.casefold(), f"{raster.path.stem}_{band.name}".casefold())
    ]


def _predict_table(
    model: FrozenModel, path: Path, output: Path, overwrite: bool, extrapolate: bool
) -> Coverage:
    # Imported here, since rasters need none of the table libraries.
    from gee_forest.plots.attributes import known_labels
    from gee_forest.plots.output import write_csv
    from gee_forest.plots.table import read_table

    table = read_table(path, wanted=model.features)
    for note in table.notes:
        logger.warning(note)
    for added in [COLUMN, PROBABILITY] if model.classes else [COLUMN]:
        if added in map(str.casefold, table.columns):
            raise InputError(f"{path.name} already has a column '{added}'. Rename or remove it.")
    factors = {
        name: known_labels(table, name, list(codes), allow_others=extrapolate)
        for name, codes in model.categories.items()
    }
    numbers = {name: table.numbers(name) for name in model.features if name not in factors}
    for name, values in numbers.items():
        require_same_units(name, values, model.training, UNITS_REMEDY)
    predictions = model.predict(factors | numbers)
    frame = table.to_frame().assign(**{COLUMN: predictions})
    if model.classes:
        frame[PROBABILITY] = _probabilities(model, factors | numbers, predictions)
    require_free(output, [path], may_replace=overwrite)
    write_csv(frame, output)
    return Coverage(len(predictions), int(frame[COLUMN].notna().sum()))


def _probabilities(model: FrozenModel, table: Mapping[str, Any], labels: NDArray) -> NDArray:
    """That of each row's own class, which after a vote or a hierarchy need not be the greatest."""
    in_order = model.labels(np.array([*model.classes.values()], float))
    return np.sum(model.predict_proba(table) * (labels[:, None] == in_order), axis=1)
