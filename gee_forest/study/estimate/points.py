"""Estimates without a map: from first-phase points, or from a table of unit means."""

from dataclasses import replace

import numpy as np
import pandas as pd
from affine import Affine
from scipy.sparse import csr_array, diags_array, vstack

from gee_forest.errors import InputError, listing
from gee_forest.estimation.means import estimate_means
from gee_forest.estimation.survey import WHOLE, Estimates, Points, Units, in_whole, membership
from gee_forest.estimation.zonal_zones import Zones, centres_in_pixels
from gee_forest.grid import Grid
from gee_forest.mapping.magnitudes import require_same_units
from gee_forest.plots import status
from gee_forest.plots.cells import class_key, label_key
from gee_forest.plots.layers import LAYER_SUFFIXES
from gee_forest.plots.layout import is_summary_label
from gee_forest.plots.table import Table, read_table
from gee_forest.study.estimate.plots import FieldPlots
from gee_forest.study.estimate.strata import positive_numbers, stratum_areas
from gee_forest.study.estimate.units import NamedUnits, read_units, unit_labels, units_table
from gee_forest.study.inputs import Inputs
from gee_forest.study.settings.units import UnitSettings

# Rounding bends a linear model's predictions by less than this share of their spread.
BEND = 1e-3


def first_phase_means(field: FieldPlots) -> tuple[Estimates, NamedUnits]:
    """Every row of the plot file is a point, and those of the field phase are plots as well."""
    inputs, settings = field.inputs, field.inputs.settings.estimate
    rows, (units, table) = _plot_table(inputs), _listed_units(inputs)
    units, members = _members(field, rows, units, table)
    is_point = field.nearest_visits((field.plots.status != status.REPEATED).to_numpy())
    if settings.phase:
        _keep_field_phase(field, rows.text(settings.phase))
    if np.count_nonzero(is_point) <= np.count_nonzero(field.is_measured):
        raise InputError(
            f"Every row of {rows.path.name} is a field plot, so there is no first phase. Add the "
            "points that have predictors only."
        )
    area_ha = _hectares(inputs, table, len(units.labels))
    strata = stratum_areas(inputs, units, area_ha[WHOLE])
    design = field.design(is_point, strata)
    if field.lacks_design()[is_point].any():
        raise InputError(
            f"Some first-phase points of {rows.path.name} lack their stratum, cluster or weight. "
            "Give them to every row, as to the field plots."
        )
    if settings.boundary_weight:
        shares = positive_numbers(rows, settings.boundary_weight)[is_point]
        design = replace(design, weight=shares * (1 if design.weight is None else design.weight))
    points = Points(
        predicted=field.fitted[is_point],
        members=members[:, is_point],
        deviations=lambda: field.refits.deviations(field.features[is_point]),
        design=replace(design, kind="random"),
    )
    sample = field.sample(members, strata)
    found = estimate_means(Units(area_ha=area_ha), sample, points, **settings.options)
    return found, units


def table_means(field: FieldPlots) -> tuple[Estimates, NamedUnits]:
    """The model at each unit's mean features, which is its mean only if the model is linear."""
    inputs, (units, table) = field.inputs, _listed_units(field.inputs)
    settings = inputs.settings.units
    assert settings and table
    _require_linear(field)
    means = _unit_means(field, table, settings)
    sizes = positive_numbers(table, str(settings.area_ha or settings.size))
    units, members = _members(field, _plot_table(inputs), units, table)
    area_ha = _hectares(inputs, table, len(sizes))
    if not settings.area_ha:
        area_ha[1:] = area_ha[WHOLE] * sizes / sizes.sum()
    # The limits of the predictions are not linear, so both sides do without them.
    predicted = field.model.form.predict(np.ascontiguousarray(means.to_numpy(np.float32).T))
    free = replace(field.model, minimum=None, maximum=None)
    beyond = free.predict_pixels(field.features.to_numpy().T) - field.fitted
    field.held_out = field.held_out + np.where(field.held_out == field.fitted, beyond, 0)
    points = Points(
        predicted=predicted,
        members=csr_array(vstack([csr_array(sizes[None]), diags_array(np.ones(len(sizes)))])),
        deviations=lambda: field.refits.deviations(means),
    )
    found = estimate_means(
        Units(area_ha=area_ha, map_mean=np.append(np.average(predicted, weights=sizes), predicted)),
        field.sample(members, stratum_areas(inputs, units, area_ha[WHOLE])),
        points,
        **inputs.settings.estimate.options,
    )
    return found, units


def _plot_table(inputs: Inputs) -> Table:
    """The plot file, for the columns that only the estimates use."""
    plots = inputs.settings.plots
    wanted = [name for name in (plots.target, plots.id, *plots.predictors) if name]
    how = plots.model_dump(include={"sheet", "layer", "encoding", "decimal"})
    return read_table(inputs.folder / plots.path, wanted=wanted, **how)


def _listed_units(inputs: Inputs) -> tuple[NamedUnits, Table | None]:
    settings = inputs.settings.units
    if settings is None or settings.path is None:
        return NamedUnits([]), None
    units = read_units(inputs) if settings.path.suffix.lower() in LAYER_SUFFIXES else None
    table = units_table(inputs, settings, settings.layer)
    labels = unit_labels(table, settings.id)
    fault = table.fault(str(settings.id))
    if (twice := labels.duplicated()).any():
        raise fault(twice.idxmax(), "is there twice. Give a unit one row.")
    if (is_sum := labels.map(is_summary_label)).any():
        raise fault(is_sum.idxmax(), "looks like a summary. Delete the row.")
    return units or NamedUnits(list(labels), notes=list(table.notes)), table


def _members(
    field: FieldPlots, rows: Table, units: NamedUnits, table: Table | None
) -> tuple[NamedUnits, csr_array]:
    """The whole and the units against the plot file's rows, by a column or else by position."""
    settings, places, count = field.inputs.settings.units, field.plots.geometry, len(rows)
    if settings is None:
        return units, csr_array(np.ones((1, count)))
    if units.shapes is not None and places is not None and not settings.plot_column:
        grid = Grid(units.shapes.crs, Affine.identity(), 1, 1)
        members = Zones(grid, units.shapes).holding(*centres_in_pixels(places, grid))
    elif column := settings.plot_column or settings.id:
        labels = rows.text(column)
        if table is None:
            units = NamedUnits(sorted(set(labels) - {""}))
        owners = _unit_numbers(labels, units)
        if table is not None and (strays := list(labels[owners == 0].unique())):
            field.notes.append(
                f"{table.path.name} has no unit {listing(map(repr, strays))}, so its rows in "
                f"{rows.path.name} are outside the estimated land."
            )
        placed = np.flatnonzero(owners)
        inside = np.arange(count) if table is None else placed
        pairs = np.append([WHOLE] * len(inside), owners[placed]), np.append(inside, placed)
        members = membership(*pairs, (len(units.labels) + 1, count))
    else:
        raise InputError("Set [units] id, and `plot_column` if the plot file names it otherwise.")
    if not field.is_measured[in_whole(members)].any():
        raise InputError(
            f"No plot of {rows.path.name} lies in any unit ({listing(units.labels, 4)}). Check "
            "[units] id and plot_column."
        )
    return units, members


def _unit_numbers(labels: pd.Series, units: NamedUnits) -> np.ndarray:
    """From 1, or 0 for no unit. One file may write 07 where the other has 7."""
    numbers = pd.Series(range(1, len(units.labels) + 1), units.labels)
    by_key = numbers.rename(class_key)
    alike = labels.map(class_key).map(by_key[~by_key.index.duplicated(keep=False)])
    return labels.map(numbers).fillna(alike).fillna(0).to_numpy(int)


def _keep_field_phase(field: FieldPlots, phases: pd.Series) -> None:
    wanted = str(field.inputs.settings.estimate.field_phase)
    in_field = (phases.map(label_key) == label_key(wanted)).to_numpy()
    if not (in_field & field.is_measured).any():
        raise InputError(
            f"No row with a target has {phases.name} = {wanted}. Set [estimate] field_phase to "
            f"one of {listing(phases[field.is_measured].unique())}."
        )
    if lost := np.count_nonzero(in_field & (field.plots.status == status.NO_TARGET)):
        field.notes.append(f"{lost:,} field plots have no target, so they count as points only.")
    field.is_measured = field.is_measured & in_field


def _hectares(inputs: Inputs, table: Table | None, count: int) -> np.ndarray:
    """Of the whole and each unit, or NaN where the study does not say."""
    settings, whole = inputs.settings.units, inputs.settings.estimate.area_ha
    if not (settings and table and settings.area_ha):
        return np.array([whole or np.nan] + [np.nan] * count)
    if whole:
        raise InputError("The units' areas add up to the whole. Remove [estimate] area_ha.")
    areas = positive_numbers(table, settings.area_ha)
    return np.append(areas.sum(), areas)


def _unit_means(field: FieldPlots, table: Table, settings: UnitSettings) -> pd.DataFrame:
    columns = {name.casefold(): column for name, column in settings.means.items()}
    if unknown := set(columns) - {name.casefold() for name in field.plots.predictors}:
        raise InputError(f"[units] means names {listing(sorted(unknown))}, which is no predictor.")
    means = {}
    for name in field.model.features:
        column = columns.get(name.casefold(), name)
        if name not in settings.means and column.casefold() not in map(str.casefold, table.columns):
            raise InputError(
                f"{table.path.name} has no column for the mean of {name}. Name it in [units], as "
                f'in: means = {{ "{name}" = "its column" }}'
            )
        means[name] = table.numbers(column)
        if (gaps := np.isnan(means[name])).any():
            raise table.fault(column)(int(gaps.argmax()), "is not a mean. Fill it in.")
        remedy = f"Give {table.path.name} the plot file's units."
        require_same_units(name, means[name], field.model.training, remedy)
    return pd.DataFrame(means)


def _require_linear(field: FieldPlots) -> None:
    """A linear model predicts, halfway between two plots, the mean of its two predictions."""
    ends = np.ascontiguousarray(field.features.dropna().to_numpy(np.float32).T)
    predict = field.model.form.predict
    straight = (predict(ends) + np.roll(predict(ends), 1)) / 2
    bends = predict((ends + np.roll(ends, 1, axis=1)) / 2) - straight
    has_categories = any(name in field.model.categories for name in field.model.features)
    if has_categories or not np.abs(bends).max() <= BEND * straight.std() + 1e-9:
        raise InputError(
            "A table of unit means serves only a model that is linear in them, and this one is "
            'not. Set [model] name = "mlr" and use no categories, or give rasters or first-phase '
            "points instead."
        )
