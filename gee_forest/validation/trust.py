"""A model's `Uncertainty`, from its held-out errors or its own spread."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gee_forest.frozen.forms import Form
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.uncertainty import DISSIMILARITY, Uncertainty
from gee_forest.validation.applicability import fit_applicability
from gee_forest.validation.held_out import Trial
from gee_forest.validation.intervals import LEVEL, NORMAL, find_driver, fit_intervals, widening


def applicability(
    trial: Trial, model: FrozenModel, importance: Mapping[str, float]
) -> tuple[dict[str, Any], np.ndarray]:
    """What `fit_applicability` gives for the model's features."""
    return fit_applicability(
        trial.stack(model),
        [row for row, name in enumerate(model.features) if name in trial.categories],
        np.array([importance[name] for name in model.features]),
        trial.split.fold,
    )


def fit_uncertainty(
    trial: Trial,
    model: FrozenModel,
    predictions: np.ndarray,
    importance: Mapping[str, float],
    spread: Form | None,
    held_out_spreads: np.ndarray,
) -> tuple[Uncertainty, np.ndarray, dict[str, Any]]:
    """It, the lower and upper limits of each held-out prediction, and a summary of both.

    A model with a `spread` keeps its own normal intervals, unless held-out plots refute them.
    """
    stack, rows = trial.stack(model), trial.split.fold > 0
    space, unlike = applicability(trial, model, importance)
    predicted, observed, weight, group = (
        part[rows] for part in (predictions, trial.observed, trial.weight, trial.split.group)
    )
    found, driver, widened = None, DISSIMILARITY, 1.0
    error, groups = observed - predicted, len(np.unique(group))
    if spread:
        reach = NORMAL.reach(predicted, predicted) * held_out_spreads[rows]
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
        "thirds": [
            {
                "from": float(predicted[third].min()),
                "to": float(predicted[third].max()),
                "n": len(third),
                "covered": float(np.average(covered[third], weights=weight[third])),
                "mean_width": float(np.average(width[third], weights=weight[third])),
            }
            for third in np.array_split(np.argsort(predicted, kind="stable"), 3)
        ],
        "threshold": space["threshold"],
    }
    uncertainty = Uncertainty(level=LEVEL, driver=driver, spread=spread, **vars(shape), **space)
    return uncertainty, limits, summary
