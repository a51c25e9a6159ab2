"""Choosing how a study is estimated, and giving the results their units of measure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gee_forest.errors import InputError, listing
from gee_forest.estimation.survey import Estimates
from gee_forest.study.estimate.facts import describe
from gee_forest.study.estimate.maps import map_classes, map_means
from gee_forest.study.estimate.measure import PerArea, is_understood, per_hectare
from gee_forest.study.estimate.plots import FieldPlots
from gee_forest.study.estimate.points import first_phase_means, table_means
from gee_forest.study.estimate.table import TOTALS, tidy, write_estimates
from gee_forest.study.estimate.units import NamedUnits, read_units
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.settings.units import keys_without_use, why_no_estimates
from gee_forest.study.years import map_shift, plot_shifts

SHARE = "share of the area"


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    if reason := why_no_estimates(inputs.settings):
        return {"headline": "skipped", "notes": [reason], "skipped": True}
    found, units = estimate(inputs, done)
    write_estimates(found.table, units, folder)
    return describe(inputs.settings, found)


def estimate(
    inputs: Inputs, done: Mapping[str, Outcome], *, model_based: bool = False
) -> tuple[Estimates, NamedUnits]:
    """`model_based` leaves the design aside, as a map of another time than the plots must."""
    settings = inputs.settings
    if unused := keys_without_use(settings):
        raise InputError(f"The estimates come from the map, so remove {listing(unused)}.")
    field = FieldPlots(inputs, done)
    if settings.makes_map:
        units, from_map = read_units(inputs), map_classes if field.plots.has_classes else map_means
        model_based = model_based or _shows_another_year(field)
        found = from_map(field, units, done["map"].folder, model_based)
    elif field.plots.has_classes:
        raise InputError(
            "Areas of classes need a map. Add its sources, or remove the estimates' keys."
        )
    elif settings.estimate.has_first_phase:
        found, units = first_phase_means(field)
    else:
        found, units = table_means(field)
    field.notes += found.notes
    table = _with_units(field, found.table.join(pd.Series(units.names, name="unit")))
    return Estimates(table, [*units.notes, *field.notes], found.accuracy), units


def _shows_another_year(field: FieldPlots) -> bool:
    """Plots can correct only the map of imagery that they met."""
    settings = field.inputs.settings
    if not settings.imagery:
        return False
    shifts = set(plot_shifts(settings, field.plots)[field.is_measured & pd.notna(field.held_out)])
    is_other = map_shift(settings) not in shifts
    if field.is_probability and is_other:
        field.notes.append("No plot is of the map's year.")
    elif field.is_probability and len(shifts) > 1:
        field.notes.append(
            "Plots of several years correct the map of one. The estimates assume that the "
            "model's errors are alike in those years."
        )
    return is_other


def _with_units(field: FieldPlots, table: pd.DataFrame) -> pd.DataFrame:
    """Totals come as mean times hectares. They are converted, or dropped if they mean nothing."""
    unit, has_classes = field.inputs.settings.plots.unit, field.plots.has_classes
    per_area = PerArea(1, "ha") if has_classes else per_hectare(unit)
    if not (has_classes or is_understood(unit)):
        why = f"'{unit}' is not known as an amount per area" if unit else "the target has no unit"
        field.notes.append(
            f'There are no totals, as {why}. For totals, write [plots] unit like "m3/ha", '
            '"t/mu" or "kg/m2". For a share, "%" or "fraction" keeps the map within 100 or 1.'
        )
    elif per_area and table["area_ha"].isna().any():
        key = "[estimate] area_ha" if table["area_ha"].isna().all() else "[units] path and area_ha"
        field.notes.append(f"A total needs an area. Where one is missing, set {key}.")
    table[TOTALS] *= per_area.factor if per_area else float("nan")
    total_unit = per_area and per_area.total_unit
    return tidy(table.assign(target_unit=SHARE if has_classes else unit, total_unit=total_unit))
