"""A period's estimates, whose errors allow for a shift of the imagery."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gee_forest.estimation.methods import MODEL_ASSISTED
from gee_forest.estimation.survey import Estimates
from gee_forest.metrics import LEVEL
from gee_forest.study.estimate.measure import per_hectare
from gee_forest.study.estimate.step import estimate
from gee_forest.study.estimate.table import MEANS, TOTALS
from gee_forest.study.results import Outcome
from gee_forest.study.update.model import SavedModel
from gee_forest.study.update.periods import Period

SHIFT = "map_shift"
SHIFTED = (
    "Without new plots, growth cannot be told from a difference in the imagery. So the map's shift "
    f"from the model's own period, the column {SHIFT}, is added to every error."
)
RESAMPLED = (
    "Its scenes have changed since the plots were sampled, so the plots cannot correct its map. "
    "Run `gee-forest fit` again to let them."
)


def period_estimates(saved: SavedModel, period: Period, mapped: Outcome, shift: float) -> Estimates:
    """As for the study's map of that year, which only plots of the same year can correct.

    `shift` is how much higher the typical pixel is mapped than in the model's own period.
    """
    inputs, is_year = copy(saved.inputs), period.years_later is not None
    if is_year:
        output = inputs.settings.output.model_copy(update={"year": int(period.label)})
        inputs.settings = inputs.settings.model_copy(update={"output": output})
    is_resampled = is_year and mapped.facts["is_as_sampled"] is False
    model_based = is_resampled or not is_year
    found, _ = estimate(inputs, saved.done | {"map": mapped}, model_based=model_based)
    if is_resampled:
        found.notes.append(RESAMPLED)
    if saved.model.classes:
        return found
    if not shift or found.table["method"].iloc[0] == MODEL_ASSISTED:
        return replace(found, table=found.table.assign(**{SHIFT: 0.0}))
    table = _widened(found.table, shift, saved.model.limits, saved.model.unit)
    return Estimates(table, [*found.notes, SHIFTED])


def _widened(
    table: pd.DataFrame, shift: float, limits: tuple[float, float], unit: str | None
) -> pd.DataFrame:
    mean, margin = table["mean"], ndtri((1 + LEVEL) / 2) * shift
    table = table.assign(
        mean_se=np.hypot(table["mean_se"], shift),
        mean_lower=(mean - np.hypot(mean - table["mean_lower"], margin)).clip(*limits),
        mean_upper=(mean + np.hypot(table["mean_upper"] - mean, margin)).clip(*limits),
        **{SHIFT: shift},
    )
    if per_area := per_hectare(unit):
        table[TOTALS] = table[MEANS].mul(table["area_ha"] * per_area.factor, axis=0).to_numpy()
    return table
