"""The report step: one page from the files of the steps before it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from gee_forest.estimation.methods import METHODS
from gee_forest.features.products import PRODUCTS
from gee_forest.features.sensors import SENSORS
from gee_forest.files import read_json
from gee_forest.mapping.legend import Legend
from gee_forest.plots.output import read_written_csv, records
from gee_forest.plots.status import OK
from gee_forest.report import figures, maps
from gee_forest.report.numbers import labelled
from gee_forest.report.page import write_page
from gee_forest.study.estimate.table import TEXT_COLUMNS
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.sample import read_samples
from gee_forest.study.settings import Settings
from gee_forest.study.steps import (
    ESTIMATES,
    ESTIMATES_LAYER,
    MAP,
    PREDICTIONS,
    REPORT,
    UNCERTAINTY,
    VALIDATION,
    versions,
)
from gee_forest.study.summary import cautions

# Beyond these, a page is too long to read or too slow to draw. The result files hold all.
LISTED_ROWS = 300
EXCERPT_ROWS = 40
DRAWN_UNITS = 10_000
CORRELATED = 14


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    settings, sampled = inputs.settings, done["sample"].facts
    facts = {step: outcome.facts for step, outcome in done.items()}
    samples = read_samples(done["sample"])
    used = samples["status"] == OK
    validation = read_json(done["fit"].folder / VALIDATION)
    label = labelled(sampled["target"], settings.plots.unit)
    held_out = read_written_csv(done["fit"].folder / PREDICTIONS, text_columns=sampled["keys"])
    drawn = _model_figures(validation, _fitted_ids(samples.loc[used, sampled["keys"]], held_out))
    outliers: list[list[Any]] = []
    if not sampled["has_classes"]:
        drawn["agreement"], outliers = _agreement(held_out, sampled["keys"], label)
    if "map" in done:
        drawn |= _maps(inputs, done, used, label)
    estimated = facts["estimate"] if ESTIMATES in done["estimate"].record.files else None
    write_page(
        folder / REPORT,
        title=inputs.title,
        note=settings.note,
        cautions=cautions(settings, facts),
        validation=validation,
        sampled=sampled,
        mapped=facts.get("map"),
        estimated=estimated,
        unit_rows=_unit_rows(done["estimate"]) if estimated else [],
        formulas=METHODS,
        is_two_phase=bool(estimated) and settings.estimate.has_first_phase,
        figures=drawn,
        correlations=_correlations(samples[used], sampled["target"], validation["features"]),
        outliers=outliers,
        unused=samples.loc[~used, [*sampled["keys"], "status"]].fillna("").to_numpy().tolist(),
        plot_file=settings.plots.path.name,
        seed=settings.model.seed,
        imagery=[(SENSORS[one.sensor], one) for one in settings.imagery],
        credits=_credits(settings),
        versions=versions(),
    )
    return {}


def _fitted_ids(keys: pd.DataFrame, held_out: pd.DataFrame) -> pd.Series:
    """The usable plots' ids, without those known to be dropped as outliers."""
    if "dropped" in held_out.columns[keys.shape[1] :]:
        dropped = held_out.loc[held_out["dropped"], list(keys)]
        keys = keys[~pd.MultiIndex.from_frame(keys).isin(pd.MultiIndex.from_frame(dropped))]
    return keys.iloc[:, 0]


def _agreement(held_out: pd.DataFrame, keys: list[str], label: str) -> tuple[str, list[list[Any]]]:
    """The figure, and the outliers' keys, observed and predicted values, worst first."""
    # By position, as the plots' own id or date column may bear one of these names.
    observed, predicted, _, is_outlier = (
        held_out.iloc[:, len(keys) + at].to_numpy() for at in range(4)
    )
    outliers = held_out[is_outlier].iloc[:, : len(keys) + 2].to_numpy().tolist()
    outliers.sort(key=lambda row: -abs(row[-1] - row[-2]))
    return figures.agreement_figure(observed, predicted, is_outlier, label), outliers


def _model_figures(validation: Mapping[str, Any], plot_ids: pd.Series) -> dict[str, str]:
    drawn, sweeps = {}, {}
    score = "accuracy" if "overall_accuracy" in validation else "r2"
    kept = [one for one in validation["features"] if one["kept"]]
    whole = {"name": "", "sweep": validation["sweep"], "features": kept}
    for node in validation.get("nodes") or [whole]:
        if len(node["sweep"]) > 2:
            scores = {one["k"]: one[score] for one in node["sweep"]}
            sweeps[node["name"]] = scores, len(node["features"])
    if sweeps:
        drawn["sweep"] = figures.sweep_figure(sweeps, "R²" if score == "r2" else "Accuracy")
    for at, table in enumerate(validation["tables"]):
        if "intervals" in table:
            drawn[f"table {at}"] = figures.interval_figure(table["intervals"])
        elif table.get("by_plot"):
            # The model knows its plots by number only, which must not pass for their ids.
            rows = table["rows"]
            names = plot_ids if len(rows) == len(plot_ids) else [f"fitted #{r[0]}" for r in rows]
            table["rows"] = [[name, *row[1:]] for name, row in zip(names, rows, strict=True)]
            drawn[f"table {at}"] = figures.contribution_figure(table["columns"], table["rows"])
    return drawn


def _maps(
    inputs: Inputs, done: Mapping[str, Outcome], used: pd.Series, label: str
) -> dict[str, str]:
    places, mapped = inputs.plots.geometry, done["map"]
    overlay = maps.Overlay(None if places is None else places[used], inputs.region)
    if legend := mapped.facts["legend"]:
        drawn = {"map": maps.class_map_figure(mapped.folder / MAP, Legend(**legend), overlay)}
    else:
        drawn = {"map": maps.map_figure(mapped.folder / MAP, label, overlay)}
    if UNCERTAINTY in mapped.record.files:
        drawn |= maps.uncertainty_figures(mapped.folder / UNCERTAINTY, label, overlay)
    estimated = done["estimate"]
    has_shapes = ESTIMATES_LAYER in estimated.record.files
    if has_shapes and not legend and 1 < estimated.facts["units"] <= DRAWN_UNITS:
        units = gpd.read_file(estimated.folder / ESTIMATES_LAYER)
        if units["mean"].notna().any():
            drawn["units"] = maps.unit_figure(inputs.grid, units, label, inputs.region)
    return drawn


def _unit_rows(estimated: Outcome) -> list[dict[str, Any]]:
    """Those of all units, or else of the largest. A unit has a row for each class."""
    table = read_written_csv(estimated.folder / ESTIMATES, text_columns=TEXT_COLUMNS)
    each = len(estimated.facts["whole"])
    rows = table[each:]
    if len(rows) > LISTED_ROWS:
        rows = rows.sort_values("area_ha", ascending=False, kind="stable")
        rows = rows.head(max(EXCERPT_ROWS // each, 10) * each)
    return records(rows)


def _correlations(
    samples: pd.DataFrame, target: str, features: list[dict[str, Any]]
) -> dict[str, list[float]]:
    numbers = samples[[target, *(one["name"] for one in features)]].select_dtypes("number")
    matrix = numbers.loc[:, numbers.nunique() > 1].iloc[:, :CORRELATED].corr()
    return matrix.to_dict("list") if len(matrix) > 2 else {}


def _credits(settings: Settings) -> list[str]:
    names = [asset.id for asset in settings.assets] + [mask.path for mask in settings.region.masks]
    names += [settings.terrain.dem] if settings.terrain else []
    products = filter(None, (PRODUCTS.get(str(name).lower()) for name in names))
    credits = [SENSORS[one.sensor].credit for one in settings.imagery]
    return list(dict.fromkeys(credits + [product.credit for product in products]))
