"""A saved model applied to feature rasters or to a table."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from gee_forest.cog import is_own_map
from gee_forest.errors import InputError, listing
from gee_forest.features.feature import Feature
from gee_forest.features.sources import RasterBand
from gee_forest.files import set_sidecars_aside
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.grid import Grid
from gee_forest.local.bands import band_features
from gee_forest.local.engine import LocalEngine
from gee_forest.local.raster import Raster
from gee_forest.mapping.extent import common_extent, crop_to, finest
from gee_forest.mapping.maps import Coverage, write_map
from gee_forest.mapping.saved_recipe import SAME_SIZE, recomputed
from gee_forest.mapping.stack import Stack
from gee_forest.mapping.units import require_same_units

logger = logging.getLogger(__name__)

File = str | PathLike[str]

COLUMN = "prediction"
UNITS_REMEDY = "Scale the input as the study did, or pass --extrapolate if it is right."


def predict(
    model: FrozenModel | File,
    inputs: File | Sequence[File],
    output: File,
    *,
    overwrite: bool = False,
    extrapolate: bool = False,
) -> Coverage:
    """Write a map (`.tif`) or a table with predictions (`.csv`), and count what got one.

    Bands and columns are matched to the model's features by name. `overwrite` allows replacing
    a file that `predict` did not write; `extrapolate` allows values that look like other units.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else list(map(Path, inputs))
    output = Path(output)
    if not isinstance(model, FrozenModel):
        model = load_model(Path(model))
    if extrapolate:
        model = replace(model, training={**model.training, "magnitudes": {}})
    if not paths:
        raise InputError("Give the rasters, or the table, that hold the model's features.")
    if output.exists() and any(path.exists() and path.samefile(output) for path in paths):
        raise InputError(f"{output} is an input. Choose another name for the output.")
    match output.suffix.lower():
        case ".tif" | ".tiff":
            return _predict_rasters(model, paths, output, overwrite)
        case ".csv" if len(paths) == 1:
            return _predict_table(model, paths[0], output, overwrite, extrapolate)
    raise InputError("The output must be a .tif for rasters, or a .csv for one table.")


def _predict_rasters(
    model: FrozenModel, paths: list[Path], output: Path, overwrite: bool
) -> Coverage:
    if output.exists() and not overwrite and not is_own_map(output, command="predict"):
        raise _occupied(output)
    rasters = [Raster(path) for path in dict.fromkeys(paths)]
    features = _features(model, rasters)
    read = {n.path for one in features for n in one.expression.walk() if isinstance(n, RasterBand)}
    used = [raster for raster in rasters if str(raster.path) in read]
    pixels = _pixels([raster.grid for raster in used], model.recipe.get("pixel_size_m"))
    grid = crop_to(pixels, common_extent(used, pixels.crs))

    def check(glimpse: NDArray[np.float32]) -> None:
        for name, values in zip(model.features, glimpse, strict=True):
            if name not in model.categories:
                require_same_units(name, values, model.training, UNITS_REMEDY)

    stack = Stack(features, LocalEngine(grid, Path()))
    coverage = write_map(model, stack, output, command="predict", check=check)
    set_sidecars_aside(output)
    return coverage


def _pixels(grids: list[Grid], learned_m: float | None) -> Grid:
    """The input's pixels of the size that the model learned from, or else new ones of that size."""
    best = finest(grids)
    if not learned_m:
        return best
    alike = [grid for grid in grids if 1 / SAME_SIZE < grid.pixel_size_m / learned_m < SAME_SIZE]
    if alike:
        return alike[0]
    t, factor = best.transform, round(learned_m / best.pixel_size_m, 3)
    logger.warning("The map has pixels of %.4g m, as the model was trained on those.", learned_m)
    transform = Affine(t.a * factor, t.b * factor, t.c, t.d * factor, t.e * factor, t.f)
    return replace(best, transform=transform)


def _features(model: FrozenModel, rasters: list[Raster]) -> list[Feature]:
    """Each feature made by the model's recipe if the rasters allow, or else read by its name."""
    made = recomputed(model.recipe, rasters)
    bands = [(one, band) for one in rasters for band in band_features(one, str(one.path))]
    features, lacking = [], []
    for name in model.features:
        found = [Feature(name, made[name], "", "")] if name in made else _called(name, bands)
        if len(found) > 1:
            files = listing(band.source for band in found)
            raise InputError(f"Several bands are called {name} (in {files}). Give only one.")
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
    if COLUMN in map(str.casefold, table.columns):
        raise InputError(f"{path.name} already has a column '{COLUMN}'. Rename or remove it.")
    factors = {
        name: known_labels(table, name, list(codes), allow_others=extrapolate)
        for name, codes in model.categories.items()
    }
    numbers = {name: table.numbers(name) for name in model.features if name not in factors}
    for name, values in numbers.items():
        require_same_units(name, values, model.training, UNITS_REMEDY)
    predictions = model.predict(factors | numbers)
    frame = table.to_frame().assign(**{COLUMN: predictions})
    if output.exists() and not overwrite:
        raise _occupied(output)
    write_csv(frame, output)
    return Coverage(len(predictions), int(np.isfinite(predictions).sum()))


def _occupied(output: Path) -> InputError:
    return InputError(f"{output} already exists. Choose another name, or pass --overwrite.")
