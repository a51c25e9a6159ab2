"""Estimates from a map: means of its values, or the areas of its classes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.errors import listing
from gee_forest.estimation.classes import estimate_classes
from gee_forest.estimation.means import estimate_means
from gee_forest.estimation.survey import WHOLE, ClassAreas, Estimates, Points, Sample, Units
from gee_forest.estimation.zonal import Sums, read_bands, zonal_sums
from gee_forest.estimation.zonal_zones import Zones
from gee_forest.grid import Tile
from gee_forest.mapping.land import covered
from gee_forest.mapping.maps import EmptyMapError
from gee_forest.mapping.pixel_sample import PixelSample
from gee_forest.report.numbers import figure
from gee_forest.study.estimate.plots import FieldPlots
from gee_forest.study.estimate.strata import stratum_areas
from gee_forest.study.estimate.units import NamedUnits, mask_edge_notes, zones_of
from gee_forest.study.masks import excluded_lands, map_legend
from gee_forest.study.steps import MAP, PIXELS, UNCERTAINTY

PLACES = 16
PAINTED = -0.5  # No class has this value.
# Units that are meant to touch overlap by less than this share of the whole.
SLIVER = 0.001
NEGLIGIBLE = 0.005  # As a share of the plots' range.


def map_means(field: FieldPlots, units: NamedUnits, folder: Path, model_based: bool) -> Estimates:
    """A row for the whole and each unit, indexed by zone."""
    inputs, zones, span = field.inputs, zones_of(field.inputs, units), field.span

    def read(tile: Tile) -> NDArray[np.float32]:
        values = _read_map(folder, tile)
        wild = is_wild(values[:1], span)
        values[:1][wild] = np.nan
        return np.concatenate([values, wild, values[:1] - values[:1].clip(*span)])

    sums = zonal_sums(zones, read, places=PLACES, at=field.pixels)
    table = _areas(field, units, sums, folder)
    land = Units(
        area_ha=table["area_ha"].to_numpy(),
        map_mean=sums.means[:, 0],
        unmapped_ha=table["unmapped_ha"].to_numpy(),
        pixels=sums.pixels,
        positions=_in_space(zones, *np.moveaxis(sums.places, -1, 0)),
    )
    sample = _sample(field, units, zones, sums, sums.area_ha[WHOLE], model_based)
    tame = np.where(is_wild(sample.predicted, span), np.nan, sample.predicted)
    sample = replace(sample, predicted=tame)
    points, options = _pixel_points(field, zones, folder), inputs.settings.estimate.options
    found = estimate_means(land, sample, points, model_based=model_based, **options)
    shifts = pd.Series(sums.means[:, -1], units.names)
    harmless = np.maximum(found.table["mean_se"].to_numpy(), NEGLIGIBLE * (span[1] - span[0]))
    field.notes[:0] = _extrapolation_notes(shifts, harmless, span)
    if wild_ha := sums.totals[WHOLE, -2]:
        found.notes.append(
            f"On {figure(wild_ha)} ha the map is far beyond the plots' values, so the estimates "
            "treat that land as unmapped. Look for fill values, cloud or water in its features."
        )
    return replace(found, table=found.table.join(table.drop(columns="area_ha")))


def is_wild(predicted: NDArray, span: tuple[float, float]) -> NDArray[np.bool_]:
    """Whether each lies further from the plots' range than that is wide, as over a fill value.

    A sample seldom meets such pixels, so they would move a mean without widening its error.
    """
    low, high = span
    return (predicted < 2 * low - high) | (predicted > 2 * high - low)


def _extrapolation_notes(
    shifts: pd.Series, errors: NDArray, span: tuple[float, float]
) -> list[str]:
    """Extrapolation can move a mean by more than its error, which rests on the plots."""
    moved = [f"{unit} (by {figure(by)})" for unit, by in shifts[shifts.abs() > errors].items()]
    if not moved:
        return []
    return [
        f"Predictions beyond the plots' values ({figure(span[0])} to {figure(span[1])}) move some "
        f"means by more than their standard error. Do not rely on the rows {listing(moved, 5)}. "
        "Look for fill values, cloud or water in the features there, and mask them."
    ]


def map_classes(field: FieldPlots, units: NamedUnits, folder: Path, model_based: bool) -> Estimates:
    """The same with a row for each class, and the accuracies of the whole map."""
    inputs, painted = field.inputs, excluded_lands(field.inputs)
    legend = map_legend(inputs, field.model.classes)

    def read(tile: Tile) -> NDArray[np.float32]:
        values = _read_map(folder, tile)
        if painted:
            values[0][covered(painted, tile)] = PAINTED
        return values

    # Land that is painted as a class belongs to the population, though no plot stands for it.
    masks = zip(inputs.settings.region.masks, inputs.mask_lands, strict=True)
    kept = [land for mask, land in masks if mask.key == "mask" or not painted]
    values = [*legend.values.values(), PAINTED]
    sums = zonal_sums(zones_of(inputs, units, kept), read, classes=values, at=field.pixels)
    table = _areas(field, units, sums, folder)
    class_ha, labels = sums.class_ha, tuple(legend.values)
    areas = ClassAreas(
        labels=labels,
        mapped_ha=class_ha[:, :-1],
        unmapped_ha=table["unmapped_ha"].to_numpy(),
        painted_ha=class_ha[:, -1:] * [label == legend.excluded for label in labels],
    )
    sampled_ha = sums.area_ha[WHOLE] - class_ha[WHOLE, -1]
    sample = _sample(field, units, zones_of(inputs, units), sums, sampled_ha, model_based)
    found = estimate_classes(
        areas, sample, model_based=model_based, **inputs.settings.estimate.options
    )
    table = found.table.set_index("row").join(table)
    shares = table["mapped_ha"] / (table["area_ha"] - table["unmapped_ha"])
    return replace(found, table=table.assign(map_mean=shares))


def _read_map(folder: Path, tile: Tile) -> NDArray[np.float32]:
    """The map and, if it is known, whether each mapped pixel is applicable."""
    values = read_bands(folder / MAP, tile)
    if not (folder / UNCERTAINTY).exists():
        return values
    applicable = read_bands(folder / UNCERTAINTY, tile, ["applicable"])
    return np.concatenate([values, np.where(np.isnan(values), np.nan, applicable)])


def _areas(field: FieldPlots, units: NamedUnits, sums: Sums, folder: Path) -> pd.DataFrame:
    area, mapped = sums.area_ha, sums.known_ha[:, 0]
    if not mapped[WHOLE] > 0:
        raise EmptyMapError(
            "No mapped pixel lies in the units. Check their CRS, and that they overlap the "
            "rasters and the mask."
        )
    if sums.overlap_ha > SLIVER * area[WHOLE]:
        field.notes.append(
            f"The units overlap by about {figure(sums.overlap_ha)} ha. Land that they share "
            "counts in each of them, and once in `all`."
        )
    field.notes += mask_edge_notes(field.inputs, units)
    table = pd.DataFrame({"area_ha": area, "unmapped_ha": np.maximum(area - mapped, 0)})
    if (folder / UNCERTAINTY).exists():
        table["outside_aoa"] = (1 - sums.means[:, 1]).clip(0, 1)
    return table


def _sample(
    field: FieldPlots, units: NamedUnits, zones: Zones, sums: Sums, ha: float, model_based: bool
) -> Sample:
    """`ha` is the land that the plots stand for."""
    members, areas = field.in_zones(zones), None
    if not model_based and field.is_probability:
        areas = stratum_areas(field.inputs, units, ha)
        field.follow_map(sums.at_pixels, members)
    positions = None if np.isnan(field.pixels).all() else _in_space(zones, *field.pixels)
    return field.sample(members, areas, positions)


def _pixel_points(field: FieldPlots, zones: Zones, folder: Path) -> Points:
    pixels = PixelSample.load(folder / PIXELS)
    rows, cols = pixels.rows + 0.5, pixels.cols + 0.5
    predicted = field.model.predict_pixels(pixels.features)
    wild = is_wild(predicted, field.span)
    features = dict(zip(pixels.names, np.where(wild, np.nan, pixels.features), strict=True))
    return Points(
        predicted=np.where(wild, np.nan, predicted),
        members=zones.holding(rows, cols, on_land=True),
        positions=_in_space(zones, rows, cols),
        deviations=lambda: field.refits.deviations(features),
    )


def _in_space(zones: Zones, rows: NDArray, cols: NDArray) -> NDArray[np.float64]:
    points = zones.grid.to_space(rows, cols)
    return np.where(np.isfinite(points), points, np.nan)
