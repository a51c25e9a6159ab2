"""From plots to a frozen model and its held-out accuracy."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gee_forest.ensembles.recipes import build_pipeline
from gee_forest.errors import InputError
from gee_forest.folds import group_numbers, splits
from gee_forest.frozen.model import FrozenModel
from gee_forest.metrics import checked_weights
from gee_forest.models.freeze import freeze
from gee_forest.validation import summary
from gee_forest.validation.checks import check_plots, check_seed
from gee_forest.validation.fitting import fit_each
from gee_forest.validation.methods import split_plots


@dataclass(frozen=True)
class Training:
    model: FrozenModel  # Fitted on all plots.
    predictions: np.ndarray  # Held out; NaN for a plot that never was.
    fold: np.ndarray  # From 1; 0 for a plot that was never held out.
    summary: dict[str, Any]  # The content of validation.json.


def train(
    features: pd.DataFrame,
    target: pd.Series,
    *,
    model: str = "auto",
    selection: str = "auto",
    parameters: Mapping[str, Any] | None = None,
    method: str = "k-fold",
    folds: int = 5,
    test_share: float = 0.2,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    seed: int = 0,
) -> Training:
    """Fit a model on all plots, and score the whole procedure on plots that it did not see.

    Selection and tuning are repeated inside each fold. Plots with the same label in `groups`
    always share a fold. `weights` weight the scores, not the fit.
    """
    check_plots(features, target)
    check_seed(seed)
    features, observed = features.astype(float), target.to_numpy(dtype=float)
    group, weight = group_numbers(len(target), groups), checked_weights(weights, len(target))
    split = split_plots(method, group, folds, test_share, seed)
    pipeline = build_pipeline(model, selection, parameters, seed)
    minimum = 0.0 if observed.min() >= 0 else None

    with _blaming(parameters):
        final, predictions, folds_kept = _validate(
            pipeline, features, observed, group, split.fold, minimum
        )
    findings = {
        **summary.describe_scores(observed, predictions, weight, split),
        "model": summary.describe_model(final, model, selection),
        "features": summary.describe_features(final, features, observed, folds_kept),
        "sweep": summary.describe_sweep(final),
    }
    return Training(_frozen(final, minimum), predictions, split.fold, findings)


def _validate(
    pipeline: Pipeline,
    features: pd.DataFrame,
    observed: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    minimum: float | None,
) -> tuple[Pipeline, np.ndarray, Counter[str]]:
    """The fit on all plots, the held-out predictions, and how many folds kept each feature."""
    training_rows, held_out_rows = zip(*splits(fold), strict=True)
    all_rows = np.arange(len(observed))
    fits = iter(fit_each(pipeline, features, observed, group, [all_rows, *training_rows]))
    final = next(fits)
    predictions = np.full(len(observed), np.nan)
    folds_kept: Counter[str] = Counter()
    for fitted, rows in zip(fits, held_out_rows, strict=True):
        predictions[rows] = _frozen(fitted, minimum).predict(features.iloc[rows])
        folds_kept.update(summary.kept_features(fitted))
    return final, predictions, folds_kept


def _frozen(fitted: Pipeline, minimum: float | None) -> FrozenModel:
    return replace(freeze(fitted), minimum=minimum)


@contextmanager
def _blaming(parameters: Mapping[str, Any] | None) -> Iterator[None]:
    """The libraries check a parameter's value only as they fit; say whose it is."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not parameters:
            raise
        given = ", ".join(f"{name} = {value!r}" for name, value in parameters.items())
        # XGBoost puts a time and a source file before its message, and a stack trace after it.
        reason = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).strip().partition("\n")[0])
        raise InputError(f"[model] parameters ({given}) cannot be used: {reason}") from error
