"""What is found only of a model of amounts: outliers, ranges, intervals and the plots needed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gee_forest.frozen.uncertainty import DISSIMILARITY, Uncertainty
from gee_forest.models.freeze import freeze_spread
from gee_forest.validation import intervals
from gee_forest.validation.comparison import Choice
from gee_forest.validation.held_out import Trial
from gee_forest.validation.intervals import LEVEL, NORMAL
from gee_forest.validation.scores import Scorer
from gee_forest.validation.summary import Training, thirds

MOST_PLOTS_NEEDED = 10**7


def conclude(trial: Trial, choice: Choice) -> Training:
    scorer, options = trial.scorer, trial.options
    predicted, rows, limit_sd = choice.predictions, scorer.held_out, options.outlier_sd
    outlier = np.zeros(len(rows), bool)
    outlier[rows] = intervals.find_outliers(trial.observed[rows], predicted[rows], limit_sd)
    columns = {"observed": trial.observed, "prediction": predicted, "fold": trial.split.fold}
    table = pd.DataFrame(columns).assign(outlier=outlier)
    uncertainty = about_uncertainty = None
    if options.uncertainty and rows.sum() >= intervals.FEWEST_PLOTS:
        uncertainty, limits, about_uncertainty = _uncertainty(trial, choice)
        table["lower"], table["upper"] = limits
    if options.drop_outliers:
        table["dropped"] = np.isin(table.index, choice.dropped)
    if choice.picked is not None:
        table["candidate"] = choice.picked
    findings = {
        "ranges": _by_range(scorer, predicted, options.ranges),
        "outliers": {
            "limit_sd": limit_sd,
            "flagged": int(outlier.sum()),
            "dropped": len(choice.dropped) if options.drop_outliers else None,
        },
        "plots_needed": _sample_size(trial, scorer.scores(predicted)["r2"]),
        "uncertainty": about_uncertainty,
    }
    return Training(replace(choice.model, uncertainty=uncertainty), table, findings)


def _uncertainty(trial: Trial, choice: Choice) -> tuple[Uncertainty, np.ndarray, dict[str, Any]]:
    """It, the lower and upper limits of each held-out prediction, and a summary of both.

    A model with a spread keeps its own normal intervals, unless held-out plots refute them.
    """
    model, spread = choice.model, freeze_spread(choice.pipeline)
    stack, rows = trial.stack(model), trial.split.fold > 0
    space, unlike = choice.applicability(trial)
    columns = choice.predictions, trial.observed, trial.scorer.weight, trial.split.group
    predicted, observed, weight, group = (column[rows] for column in columns)
    found, driver, widened = None, DISSIMILARITY, 1.0
    error, groups = observed - predicted, len(np.unique(group))
    if spread:
        reach = NORMAL.reach(predicted, predicted) * choice.spreads[rows]
        widened = intervals.widening(np.abs(error) / reach[0], weight, groups)
        shape, reach = NORMAL.times(widened), widened * reach
    else:
        # The last row makes DISSIMILARITY, which is -1, an index like the others.
        drivers = np.vstack([stack, unlike])[:, rows]
        found = intervals.find_driver(drivers, predicted, error, groups)
        driver = DISSIMILARITY if found in (None, len(stack)) else int(found or 0)
        values = np.zeros(len(error)) if found is None else drivers[driver]
        shape, reach = intervals.fit_intervals(predicted, error, values, weight, group, trial.seed)

    limits = np.full((2, len(rows)), np.nan)
    limits[:, rows] = np.clip(predicted + reach * [[-1], [1]], *model.limits)
    lower, upper = limits[:, rows]
    covered, width = (lower <= observed) & (observed <= upper), upper - lower
    summary = {
        "level": LEVEL,
        "source": "posterior" if spread else "held-out errors",
        "widened": widened,
        "covered": float(np.average(covered, weights=weight)),
        "mean_width": float(np.average(width, weights=weight)),
        "widens_with": None if found is None else (*model.features, "dissimilarity")[driver],
        "thirds": thirds(predicted, weight, covered=covered, mean_width=width),
        "threshold": space["threshold"],
    }
    uncertainty = Uncertainty(level=LEVEL, driver=driver, spread=spread, **vars(shape), **space)
    return uncertainty, limits, summary


def _by_range(scorer: Scorer, predicted: np.ndarray, cuts: Sequence[float]) -> list[dict[str, Any]]:
    """Classes of the observed target. Each holds its lower limit; None is an open end."""
    observed = scorer.observed
    quartiles = (float(f"{cut:.3g}") for cut in np.quantile(observed, [0.25, 0.5, 0.75]))
    edges = [None, *sorted(set(cuts or quartiles)), None]
    number = np.searchsorted(np.array(edges[1:-1]), observed, "right")
    return [
        {"from": low, "to": high, **scorer.with_intervals(predicted, number == at)}
        for at, (low, high) in enumerate(pairwise(edges))
        if (scorer.held_out & (number == at)).any()
    ]


def _sample_size(trial: Trial, r2: float | None) -> dict[str, Any] | None:
    """The plots that would give the area's mean to the wanted precision, if a share makes sense."""
    observed, count = trial.observed, len(trial.observed)
    if r2 is None or observed.min() < 0:
        return None
    mean = np.average(observed, weights=trial.scorer.weight)
    variance = np.average((observed - mean) ** 2, weights=trial.scorer.weight) * count / (count - 1)
    variation = float(np.sqrt(variance) / mean)
    wanted = {"precision": trial.options.precision, "confidence": trial.options.confidence}
    return {
        **wanted,
        "with_model": plots_needed(variation * (1 - r2) ** 0.5, **wanted),
        "field_only": plots_needed(variation, **wanted),
    }


def plots_needed(relative_sd: float, precision: float, confidence: float) -> int | None:
    """The least n for which t * relative_sd / sqrt(n) is within `precision`; None if absurd."""
    tail = (1 + confidence) / 2
    count = max(2, int((stdtrit(np.inf, tail) * relative_sd / precision) ** 2))
    while count < min((stdtrit(count - 1, tail) * relative_sd / precision) ** 2, MOST_PLOTS_NEEDED):
        count += 1
    return count if count < MOST_PLOTS_NEEDED else None
