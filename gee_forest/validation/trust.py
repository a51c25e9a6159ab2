"""A model's `Uncertainty`, from its held-out errors or its own spread."""

from typing import Any

import numpy as np

from gee_forest.frozen.uncertainty import DISSIMILARITY, Uncertainty
from gee_forest.models.freeze import freeze_spread
from gee_forest.validation.applicability import fit_applicability
from gee_forest.validation.choice import Choice
from gee_forest.validation.held_out import Trial
from gee_forest.validation.intervals import LEVEL, NORMAL, find_driver, fit_intervals, widening


def applicability(trial: Trial, choice: Choice) -> tuple[dict[str, Any], np.ndarray]:
    """What `fit_applicability` gives for the model's features."""
    categorical = [at for at, name in enumerate(choice.model.features) if name in trial.categories]
    importance = np.array([*choice.importance.values()])
    return fit_applicability(trial.stack(choice.model), categorical, importance, trial.split.fold)


def fit_uncertainty(trial: Trial, choice: Choice) -> tuple[Uncertainty, np.ndarray, dict[str, Any]]:
    """It, the lower and upper limits of each held-out prediction, and a summary of both.

    A model with a spread keeps its own normal intervals, unless held-out plots refute them.
    """
    model, spread = choice.model, freeze_spread(choice.pipeline)
    stack, rows = trial.stack(model), trial.split.fold > 0
    space, unlike = applicability(trial, choice)
    columns = choice.predictions, trial.observed, trial.weight, trial.split.group
    predicted, observed, weight, group = (column[rows] for column in columns)
    found, driver, widened = None, DISSIMILARITY, 1.0
    error, groups = observed - predicted, len(np.unique(group))
    if spread:
        reach = NORMAL.reach(predicted, predicted) * choice.spreads[rows]
        widened = widening(np.abs(error) / reach[0], weight, groups)
        shape, reach = NORMAL.times(widened), widened * reach
    else:
        # The last row makes DISSIMILARITY, which is -1, an index like the others.
        drivers = np.vstack([stack, unlike])[:, rows]
        found = find_driver(drivers, predicted, error, groups)
        driver = DISSIMILARITY if found in (None, len(stack)) else int(found or 0)
        values = np.zeros(len(error)) if found is None else drivers[driver]
        shape, reach = fit_intervals(predicted, error, values, weight, group, trial.seed)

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


def thirds(values: np.ndarray, weight: np.ndarray, **columns: np.ndarray) -> list[dict[str, Any]]:
    """The weighted mean of each column in the low, middle and high third of the `values`."""
    return [
        {"from": float(values[rows].min()), "to": float(values[rows].max()), "n": len(rows)}
        | {key: float(np.average(one[rows], weights=weight[rows])) for key, one in columns.items()}
        for rows in np.array_split(np.argsort(values, kind="stable"), 3)
    ]
