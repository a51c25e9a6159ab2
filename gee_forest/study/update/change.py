"""The table of changes between two periods' maps."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.cog import class_names
from gee_forest.estimation.change import estimate_change, response_of
from gee_forest.estimation.change_noise import MOST_PIXELS, WINDOW, image_noise
from gee_forest.estimation.survey import WHOLE
from gee_forest.estimation.zonal import read_bands, zonal_sums
from gee_forest.estimation.zonal_zones import M2_PER_HA
from gee_forest.grid import Grid, Tile
from gee_forest.plots.output import read_written_csv
from gee_forest.report.numbers import figure, percent
from gee_forest.study.estimate.maps import is_wild
from gee_forest.study.estimate.measure import per_hectare
from gee_forest.study.estimate.plots import FieldPlots
from gee_forest.study.estimate.table import TEXT_COLUMNS
from gee_forest.study.estimate.units import zones_of
from gee_forest.study.results import Facts
from gee_forest.study.steps import ESTIMATES, MAP
from gee_forest.study.update.estimate import SHIFT
from gee_forest.study.update.model import SavedModel

MUCH_UNCOMPARED = 0.1
CHANGE = ["change", "change_se", "change_lower", "change_upper"]
COUNTED = "pixel count of the maps, not an estimate of change"

Span = tuple[float, float]


def changes(saved: SavedModel, before: Path, after: Path) -> tuple[pd.DataFrame | None, Facts]:
    """Compare two periods' folders, on the land that is mapped in both."""
    compare = _class_changes if saved.model.classes else _value_changes
    table, facts = compare(saved, before, after)
    if table is not None:
        whole = table.iloc[WHOLE]
        if (share := 1 - whole.compared_ha / whole.area_ha) > MUCH_UNCOMPARED:
            facts["notes"].append(
                f"{percent(share)} of the land is unmapped in one of the two periods. The change "
                "leaves it out."
            )
    return table, facts


def _in_both(
    before: Path, after: Path, tile: Tile, span: Span | None = None
) -> NDArray[np.float32]:
    """Both maps where both have a value, and none that is wild beside the plots' `span`."""
    values = np.concatenate([read_bands(folder / MAP, tile) for folder in (before, after)])
    lacking = np.isnan(values) | (is_wild(values, span) if span else False)
    return np.where(lacking.any(axis=0), np.float32("nan"), values)


def _value_changes(
    saved: SavedModel, before: Path, after: Path
) -> tuple[pd.DataFrame | None, Facts]:
    grid, unit = saved.inputs.grid, saved.model.unit
    thinned = math.ceil(math.sqrt(grid.height * grid.width / MOST_PIXELS))
    field = FieldPlots(saved.inputs, saved.done)
    read, held_out = partial(_in_both, before, after, span=field.span), field.validated.dropna()
    old, new = _windows(read, grid, thinned)
    if (noise := image_noise(old, new, thinned)) is None:
        return None, {"notes": ["The two maps share too few pixels to measure change."]}
    sums = zonal_sums(zones_of(saved.inputs, saved.units), read)
    compared_ha, (old_mean, new_mean) = sums.known_ha[:, 0], sums.means.T
    found = estimate_change(
        old_mean,
        new_mean,
        compared_ha * M2_PER_HA / grid.pixel_size_m**2,
        noise,
        model_se=_model_se(before, after),
        map_sd=float(np.nanstd(old)),
        response=response_of(field.plots.target[held_out.index].to_numpy(), held_out.to_numpy()),
    )
    areas = {"unit": saved.units.names, "area_ha": sums.area_ha, "compared_ha": compared_ha}
    table = pd.DataFrame(areas | {"before": old_mean, "after": new_mean}).join(found)
    per_area = per_hectare(unit)
    factor = per_area.factor if per_area else np.nan
    table = table.join((table[CHANGE].mul(compared_ha, axis=0) * factor).add_prefix("total_"))
    table = table.assign(
        target_unit=unit, total_unit=per_area and per_area.total_unit, method="model-based"
    )
    return table, {"headline": _headline(table, unit), "notes": _suspects(table.drop(WHOLE))}


def _windows(read: Callable[[Tile], NDArray], grid: Grid, thinned: int) -> NDArray[np.float32]:
    """Both maps, with one in `thinned` of their windows along each axis."""
    kept = np.arange(grid.width) // WINDOW % thinned == 0
    strips = (
        read(Tile(row, 0, WINDOW, grid.width))[:, :, kept]
        for row in range(0, grid.height, WINDOW * thinned)
    )
    return np.concatenate(list(strips), axis=1)


def _model_se(*folders: Path) -> NDArray[np.float64]:
    """The larger of each unit's two errors, without the shift, which counts as image noise."""
    tables = (read_written_csv(one / ESTIMATES, text_columns=TEXT_COLUMNS) for one in folders)
    variance = np.fmax(*((one["mean_se"] ** 2 - one[SHIFT] ** 2).to_numpy() for one in tables))
    return np.sqrt(np.maximum(variance, 0))


def _headline(table: pd.DataFrame, unit: str | None) -> str:
    whole, units = table.iloc[WHOLE], table.drop(WHOLE)
    if np.isnan(whole.change):
        return "no land of the population is mapped in both"
    verdict = "beyond" if whole.exceeds_error else "which cannot be told from"
    text = " ".join(filter(None, ["+" * int(whole.change > 0) + figure(whole.change), unit]))
    text += f", {verdict} image noise (±{figure(whole.detectable)})"
    if len(units):
        text += f"; {units.exceeds_error.sum():,} of {units.change.count():,} units beyond it"
    return text


def _suspects(units: pd.DataFrame) -> list[str]:
    if not (count := (units.stands_out & ~units.exceeds_error).sum()):
        return []
    return [
        f"{count:,} of {units.change.count():,} units are within image noise, yet differ from "
        "undisturbed land (`stands_out` in changes.csv). One in twenty does so by chance. More may "
        "be thinning, storm or beetle damage, or one forest type that looks different: check them."
    ]


def _class_changes(saved: SavedModel, before: Path, after: Path) -> tuple[pd.DataFrame, Facts]:
    labels, zones = class_names(after / MAP), zones_of(saved.inputs, saved.units)

    def read(layers: str, tile: Tile) -> NDArray[np.float32]:
        old, new = _in_both(before, after, tile)
        return {"old": old, "new": new, "kept": np.where(old == new, new, np.nan)}[layers][None]

    old, new, kept = (
        zonal_sums(zones, partial(read, layers), classes=list(labels.values()))
        for layers in ("old", "new", "kept")
    )
    compared_ha = old.known_ha[:, 0]
    areas = {"unit": saved.units.names, "area_ha": old.area_ha, "compared_ha": compared_ha}
    table = pd.DataFrame(areas).merge(pd.Series(list(labels), name="class"), how="cross")
    by_class = {
        "before_ha": old.class_ha,
        "after_ha": new.class_ha,
        "change_ha": new.class_ha - old.class_ha,
        "gained_ha": new.class_ha - kept.class_ha,
        "lost_ha": old.class_ha - kept.class_ha,
    }
    for name, hectares in by_class.items():
        table[f"mapped_{name}"] = np.where(compared_ha[:, None] > 0, hectares, np.nan).ravel()
    differing, compared = compared_ha[WHOLE] - kept.known_ha[WHOLE, 0], compared_ha[WHOLE]
    wrong = 1 - saved.done["fit"].facts["overall_accuracy"]
    note = (
        f"The maps' differences are no estimate of change. The model misclassifies "
        f"{percent(wrong)} of held-out plots, and an error in either map passes for change. An "
        "area of change with its error needs a new sample of changed and unchanged land."
    )
    headline = (
        f"the maps differ on {figure(differing)} of {figure(compared)} ha (a pixel count, which "
        "includes both maps' errors)"
    )
    return table.assign(method=COUNTED), {"headline": headline, "notes": [note]}
