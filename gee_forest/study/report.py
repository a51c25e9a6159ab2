"""The report step: one page from the files of the steps before it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gee_forest.features.products import PRODUCTS
from gee_forest.features.sensors import SENSORS
from gee_forest.files import read_json
from gee_forest.plots.output import read_written_csv
from gee_forest.plots.status import OK
from gee_forest.report.figures import agreement_figure, interval_figure, sweep_figure
from gee_forest.report.maps import map_figure, uncertainty_figures
from gee_forest.report.page import write_page
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.sample import read_samples
from gee_forest.study.settings import Settings
from gee_forest.study.steps import MAP, PREDICTIONS, REPORT, UNCERTAINTY, VALIDATION
from gee_forest.study.summary import cautions


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    settings, sampled = inputs.settings, done["sample"].facts
    samples = read_samples(done["sample"])
    used = samples["status"] == OK
    validation = read_json(done["fit"].folder / VALIDATION)
    held_out = read_written_csv(done["fit"].folder / PREDICTIONS, text_columns=sampled["keys"])
    label = sampled["target"] + (f" ({settings.plots.unit})" if settings.plots.unit else "")
    # By position, as the plots' own id or date column may bear one of these names.
    first = len(sampled["keys"])
    observed, predicted, _, is_outlier = (
        held_out.iloc[:, first + at].to_numpy() for at in range(4)
    )
    figures = {"agreement": agreement_figure(observed, predicted, is_outlier, label)}
    if len(validation["sweep"]) > 2:
        figures["sweep"] = sweep_figure(validation["sweep"], len(done["fit"].facts["features"]))
    for at, table in enumerate(validation["tables"]):
        if "intervals" in table:
            figures[f"table {at}"] = interval_figure(table["intervals"])
    if "map" in done:
        places = inputs.plots.geometry
        figures["map"] = map_figure(
            done["map"].folder / MAP,
            title=inputs.title,
            label=label,
            plots=None if places is None else places[used],
            region=inputs.region,
        )
        if (path := done["map"].folder / UNCERTAINTY).name in done["map"].record.files:
            figures |= uncertainty_figures(path, label=label, region=inputs.region)
    facts = {step: outcome.facts for step, outcome in done.items()}
    write_page(
        folder / REPORT,
        title=inputs.title,
        note=settings.note,
        cautions=cautions(settings, facts),
        validation=validation,
        sampled=sampled,
        mapped=facts.get("map"),
        figures=figures,
        outliers=_worst_first(held_out[is_outlier].iloc[:, : first + 2]),
        unused=samples.loc[~used, [*sampled["keys"], "status"]].fillna("").to_numpy().tolist(),
        imagery=[(SENSORS[one.sensor], one) for one in settings.imagery],
        credits=_credits(settings),
    )
    return {}


def _credits(settings: Settings) -> list[str]:
    names = [asset.id for asset in settings.assets] + [mask.path for mask in settings.region.masks]
    names += [settings.terrain.dem] if settings.terrain else []
    products = filter(None, (PRODUCTS.get(str(name).lower()) for name in names))
    credits = [SENSORS[one.sensor].credit for one in settings.imagery]
    return list(dict.fromkeys(credits + [product.credit for product in products]))


def _worst_first(plots: pd.DataFrame) -> list[list[Any]]:
    """Rows that end in the observed and the predicted value."""
    return sorted(plots.to_numpy().tolist(), key=lambda row: -abs(row[-1] - row[-2]))
