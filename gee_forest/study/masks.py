"""From the masks of [region] to the land that they stand for."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from gee_forest.cog import class_names
from gee_forest.errors import InputError, listing, suggestion
from gee_forest.features.sources import RasterBand
from gee_forest.local.fills import NO_OTHER_FILL
from gee_forest.local.polygons import PolygonLand
from gee_forest.mapping.land import Land, OtherLand, PixelLand
from gee_forest.mapping.legend import Legend
from gee_forest.plots.cells import class_key
from gee_forest.study.settings.region import Mask

if TYPE_CHECKING:
    from gee_forest.study.inputs import Inputs

logger = logging.getLogger(__name__)

# Outlines that are meant to coincide differ by less than this share of their area.
SLIVER = 0.01


def mask_land(mask: Mask, inputs: Inputs) -> Land:
    land = _polygons(mask, inputs) if mask.is_layer else _pixels(mask, inputs)
    return land if mask.key == "mask" else OtherLand(land)


def excluded_lands(inputs: Inputs) -> list[Land]:
    """The lands whose overlap the map shows as `exclude_class`; none without that key."""
    region = inputs.settings.region
    if region.exclude_class is None:
        return []
    masks = zip(region.masks, inputs.mask_lands, strict=True)
    kept = [land if mask.key == "mask" else OtherLand(land) for mask, land in masks]
    return inputs.region_lands + kept


def map_legend(inputs: Inputs, classes: Mapping[str, int]) -> Legend:
    """All that the map of a model with these `classes` can show."""
    settings = inputs.settings
    return Legend.of(classes, settings.output.colours, settings.region.exclude_class)


def _polygons(mask: Mask, inputs: Inputs) -> Land:
    layer = inputs.files.layer(mask.path, mask.layer)
    polygons = layer.polygons
    if mask.field and mask.values:
        labels = layer.table.text(mask.field)
        keys = labels.map(class_key)
        for value in mask.values:
            if class_key(value) not in set(keys):
                hint = suggestion(value, labels.unique())
                raise InputError(
                    f"No polygon of {mask.path.name} has {labels.name} '{value}'. {hint}"
                )
        polygons = polygons[keys.isin(list(map(class_key, mask.values)))[polygons.index]]
    land = PolygonLand(polygons, inputs.grid)
    if not land.touch(inputs.grid.whole):
        logger.warning("No polygon of %s lies in the study's area.", mask.path.name)
    return land


def _pixels(mask: Mask, inputs: Inputs) -> Land:
    remedy = f"List those meant for {mask.path.name} in [region], as in `{mask.key}_values = [10]`."
    if cover := mask.land_cover:
        codes = _codes(mask, cover.classes) or cover.forest
        return PixelLand(cover.band, inputs.earth_engine, codes, remedy=remedy)
    path = mask.path.as_posix()
    if (count := len(inputs.files.raster(path).band_names)) > 1:
        raise InputError(f"The mask {mask.path.name} has {count} bands; it must have one.")
    classes = class_names(inputs.folder / path)
    if classes and not mask.values:
        raise InputError(
            f"{mask.path.name} is a map of the classes {listing(classes, 20)}. List those meant in "
            f'[region], as in `{mask.key}_values = ["{next(iter(classes))}"]`.'
        )
    band = RasterBand(path, 1, "nearest", NO_OTHER_FILL)
    return PixelLand(band, inputs.local, _codes(mask, classes), remedy=remedy)


def _codes(mask: Mask, classes: dict[str, int]) -> list[float] | None:
    codes, by_key = [], {class_key(label): code for label, code in classes.items()}
    for value in mask.values or ():
        try:
            codes.append(float(by_key.get(class_key(value), value)))
        except ValueError:
            codes.append(np.nan)
        if np.isnan(codes[-1]) or (classes and codes[-1] not in classes.values()):
            hint = suggestion(value, classes) if classes else "Give the raster's own numbers."
            raise InputError(f"{mask.path.name} has no class '{value}'. {hint}")
    return codes or None
