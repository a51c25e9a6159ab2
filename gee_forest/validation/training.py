"""From plots to a frozen model, its held-out accuracy and its uncertainty."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gee_forest.errors import InputError
from gee_forest.metrics import checked_weights
from gee_forest.validation import amounts, class_findings
from gee_forest.validation.candidates import Builder
from gee_forest.validation.checks import check_features, check_labels, check_plots, check_seed
from gee_forest.validation.class_scores import ClassScorer
from gee_forest.validation.classes import Classes
from gee_forest.validation.comparison import choose
from gee_forest.validation.held_out import Trial
from gee_forest.validation.options import Options
from gee_forest.validation.scores import Scorer
from gee_forest.validation.summary import Training, describe
from gee_forest.validation.survey import Survey


def train(
    features: pd.DataFrame,
    target: pd.Series,
    survey: Survey | None = None,
    *,
    task: str = "regression",
    hierarchy: Mapping[str, Sequence[str]] | None = None,
    node_models: Mapping[str, str] | None = None,
    compare_flat: bool = True,
    pixels: pd.DataFrame | None = None,
    model: str | Sequence[str] = "auto",
    selection: str | Sequence[str] = "auto",
    parameters: Mapping[str, Any] | None = None,
    selection_parameters: Mapping[str, Any] | None = None,
    feature_sets: Mapping[str, Sequence[str]] | None = None,
    categories: Mapping[str, Mapping[str, int]] | None = None,
    blocks: Sequence[Sequence[str]] = (),
    maximum: float | None = None,
    seed: int = 0,
    **validation: Any,
) -> Training:
    """Fit a model on all plots, and score the whole procedure on plots that it did not see.

    Selection, tuning and the choice among several models, selections or feature sets are repeated
    inside each fold. `categories` gives the codes that a categorical feature holds, and `blocks`
    lists features that are selected together. No prediction exceeds `maximum`. Other keywords are
    the fields of `Options`.

    Classes may form a `hierarchy`, which lists each group's members. `pixels` holds the features
    of the pixels that stand for plots of classes, indexed by the plot's position in `target`.
    """
    check_plots(features, target, task)
    check_seed(seed)
    options, survey, categories = Options.of(validation), survey or Survey(), categories or {}
    classes = Classes.of(target, hierarchy, node_models) if task == "classification" else Classes()
    _check_task(
        classes, options, has_class_keys=bool(hierarchy or node_models) or pixels is not None
    )
    (rows, plot), count = _rows(features, pixels), len(target)
    labels = {name: check_labels(name, values, count)[plot] for name, values in survey.by.items()}
    stratum = None if survey.strata is None else check_labels("strata", survey.strata, count)[plot]
    observed = (classes.labels.map(classes.values) if classes.values else target).to_numpy(float)
    weight = (checked_weights(survey.weights, count) / np.bincount(plot))[plot]
    builder = Builder(
        models=_names(model),
        selections=_names(selection),
        parameters=parameters or {},
        selection_parameters=selection_parameters or {},
        names=list(features),
        categories=categories,
        blocks=blocks,
        seed=seed,
        task=task,
        hierarchy=classes.nodes,
        node_models=classes.models,
    )
    candidates = builder.candidates(feature_sets or {})
    for candidate in candidates:
        if candidate.feature_set is not None:
            check_features(features[candidate.features])

    # One thread, as in the processes that help, keeps the number of cores out of the results.
    with threadpool_limits(1):
        spread = classes.labels.to_numpy() if classes.values else None
        split = survey.split(count, spread, options, seed)
        split = replace(split, fold=split.fold[plot], group=split.group[plot])
        scored = observed[plot], weight, split.group, stratum, split.fold > 0, seed
        scorer = ClassScorer(classes.values, plot, *scored) if classes.values else Scorer(*scored)
        trial = Trial(
            features=rows,
            split=split,
            scorer=scorer,
            categories=categories,
            options=options,
            is_comparison=len(candidates) > 1,
            seed=seed,
            plot=plot,
            classes=classes.values,
            maximum=maximum,
        )
        choice = choose(trial, candidates)
        if isinstance(scorer, ClassScorer):
            flat = replace(builder, hierarchy=None, node_models={}) if compare_flat else None
            found = class_findings.conclude(trial, scorer, choice, classes, flat)
        else:
            found = amounts.conclude(trial, choice)
        about = {"task": task, **describe(trial, choice, stratum, labels), "optimistic": None}
        if options.select_first:
            chosen = builder.build(about["model"]["name"], "none", None, [*choice.model.features])
            (given,), _ = trial.validate([chosen])
            about["optimistic"] = scorer.with_intervals(given.predictions)
    final = replace(found.model, categories={name: dict(one) for name, one in categories.items()})
    return Training(final, found.table, about | found.summary)


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def _check_task(classes: Classes, options: Options, *, has_class_keys: bool) -> None:
    if has_class_keys and not classes.values:
        raise InputError(
            "[classes] is for a target of classes, but this one holds amounts. Remove it or, for "
            'class codes, set task = "classification".'
        )
    for key in ("ranges", "drop_outliers"):
        if classes.values and getattr(options, key):
            raise InputError(f"[validation] {key} is for amounts, not classes. Remove it.")


def _rows(features: pd.DataFrame, pixels: pd.DataFrame | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows to learn from, and each one's plot."""
    if pixels is None:
        return features.astype(float), np.arange(len(features))
    if set(pixels.index) != set(range(len(features))):
        raise InputError("Every plot needs a pixel, and every pixel the position of its plot.")
    check_features(rows := pixels[list(features)])
    return rows.astype(float).reset_index(drop=True), pixels.index.to_numpy()
