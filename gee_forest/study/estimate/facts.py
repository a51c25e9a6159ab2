"""What the estimates say, for the console and the report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gee_forest.errors import listing
from gee_forest.estimation.methods import NO_LAND
from gee_forest.estimation.survey import Estimates
from gee_forest.metrics import LEVEL
from gee_forest.plots.output import records
from gee_forest.report.numbers import figure, percent, with_limits
from gee_forest.study.estimate.units import ALL
from gee_forest.study.settings import Settings

Row = Mapping[str, Any]

MOSTLY = 0.5
MUCH_UNMAPPED = 0.05


def describe(settings: Settings, found: Estimates) -> dict[str, Any]:
    table = found.table
    whole, units = records(table[table["unit"] == ALL]), table[table["unit"] != ALL]
    units, unit = units.drop_duplicates("unit"), whole[0]["target_unit"]
    answer = _class_areas(whole) if "class" in table else _amount(whole[0])
    how = f"{100 * LEVEL:.0f} % intervals, " if whole[0]["mean_se"] is not None else ""
    count = f"; {len(units):,} unit" + "s" * (len(units) > 1) if len(units) else ""
    return {
        "headline": f"{answer}; {how}{whole[0]['method']}{count}",
        "notes": found.notes + _whole_cautions(whole[0]) + _unit_cautions(units),
        "whole": whole,
        "units": len(units),
        "methods": table["method"].value_counts(sort=False).to_dict(),
        "target_unit": unit or None,
        "total_unit": None if whole[0]["total"] is None else whole[0]["total_unit"],
        "population": _population(settings),
        "accuracy": _accuracies(found.accuracy),
    }


def _amount(row: Row) -> str:
    mean = f"mean {with_limits(row, 'mean', row['target_unit'])}"
    land = "" if row["area_ha"] is None else f" on {figure(row['area_ha'])} ha"
    if row["total"] is None:
        return mean + land
    return f"{with_limits(row, 'total', row['total_unit'])}{land}, {mean}"


def _class_areas(rows: list[dict[str, Any]]) -> str:
    largest = sorted(rows, key=lambda row: -(row["total"] or 0))
    areas = listing((f"{row['class']} {with_limits(row, 'total', 'ha')}" for row in largest), 4)
    return f"{areas}, of {figure(rows[0]['area_ha'])} ha"


def _whole_cautions(whole: Row) -> list[str]:
    unmapped = whole["unmapped_ha"]
    if unmapped and unmapped > MUCH_UNMAPPED * whole["area_ha"]:
        # The plots' own error would then flatter them, as they may never have reached that land.
        return [
            f"The estimates include {figure(unmapped)} ha ({percent(unmapped / whole['area_ha'])} "
            "of the land) that the map leaves empty. Without plots there, it is taken to be like "
            "the rest, so go by the interval."
        ]
    if whole["gain"] is None or whole["gain"] >= 1:
        return []
    return [
        "The model adds no precision to the whole's estimate. The plots alone give a mean of "
        f"{figure(whole['field_mean'])}, with a standard error of {figure(whole['field_mean_se'])}."
    ]


def _unit_cautions(units: pd.DataFrame) -> list[str]:
    doubts = {
        "Units that hold none of the estimated land": units["method"] == NO_LAND,
        "Units that are mostly unmapped": units["unmapped_ha"] > MOSTLY * units["area_ha"],
        "Units mostly outside the area of applicability": units["outside_aoa"] > MOSTLY,
    }
    return [
        f"{doubt} ({applies.sum():,} of {len(units):,}): {listing(units['unit'][applies], 5)}."
        for doubt, applies in doubts.items()
        if applies.any()
    ]


def _population(settings: Settings) -> str:
    path = settings.region.path or (settings.units and settings.units.path)
    if settings.estimate.has_first_phase:
        within = f" in the units of {path.name}" if path else ""
        return f"the land that the points of {settings.plots.path.name} sample{within}"
    words = [f"the land of {path.name if path else ''}"]
    for mask in settings.region.masks:
        if mask.key == "mask":
            words.append(f"within the mask {mask.path.name}")
        elif not settings.region.exclude_class:
            words.append(f"without {mask.path.name}")
    return ", ".join(words)


def _accuracies(accuracy: pd.DataFrame) -> dict[str, Any] | None:
    found: dict[str, Any] = {"users": {}, "producers": {}}
    for row in records(accuracy):
        numbers = {name: row[name] for name in ("estimate", "se", "lower", "upper")}
        if row["measure"] == "overall":
            found["overall"] = numbers
        else:
            found[row["measure"]][row["class"]] = numbers
    return found if "overall" in found else None
