"""From plots to a frozen model, its held-out accuracy and its uncertainty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from gee_forest.folds import group_numbers, shared_groups
from gee_forest.frozen.model import FrozenModel
from gee_forest.metrics import checked_weights
from gee_forest.models.freeze import freeze_spread
from gee_forest.validation import intervals, summary
from gee_forest.validation.candidates import Builder, Candidate
from gee_forest.validation.checks import check_features, check_labels, check_plots, check_seed
from gee_forest.validation.comparison import comparison_table, nested_picks
from gee_forest.validation.held_out import Trial, Validated
from gee_forest.validation.methods import split_plots
from gee_forest.validation.options import Options
from gee_forest.validation.outliers import find_outliers
from gee_forest.validation.places import ground_points
from gee_forest.validation.scores import Scorer
from gee_forest.validation.trust import fit_uncertainty

if TYPE_CHECKING:
    from geopandas import GeoSeries


@dataclass(frozen=True)
class Training:
    model: FrozenModel  # Fitted on all plots.
    table: pd.DataFrame  # A row for each plot, with the columns of predictions.csv.
    summary: dict[str, Any]  # The content of validation.json.

    @property
    def predictions(self) -> np.ndarray:
        """Held out; NaN for a plot that never was."""
        return self.table["prediction"].to_numpy()

    @property
    def fold(self) -> np.ndarray:
        """From 1; 0 for a plot that was never held out."""
        return self.table["fold"].to_numpy()


@dataclass(frozen=True)
class _Choice:
    """The candidate to map, and the held-out predictions of the procedure that chose it."""

    candidate: Candidate
    validated: Validated
    pipeline: Pipeline
    dropped: np.ndarray
    predictions: np.ndarray
    spreads: np.ndarray
    picked: np.ndarray | None = None
    comparison: Sequence[dict[str, Any]] = ()


def train(
    features: pd.DataFrame,
    target: pd.Series,
    *,
    model: str | Sequence[str] = "auto",
    selection: str | Sequence[str] = "auto",
    parameters: Mapping[str, Any] | None = None,
    selection_parameters: Mapping[str, Any] | None = None,
    feature_sets: Mapping[str, Sequence[str]] | None = None,
    categories: Mapping[str, Mapping[str, int]] | None = None,
    blocks: Sequence[Sequence[str]] = (),
    design: str = "purposive",
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    by: Mapping[str, ArrayLike] | None = None,
    places: "GeoSeries | None" = None,
    area: "GeoSeries | None" = None,
    seed: int = 0,
    **validation: Any,
) -> Training:
    """Fit a model on all plots, and score the whole procedure on plots that it did not see.

    Selection, tuning and the choice among several models, selections or feature sets are repeated
    inside each fold. Plots at one place, or with the same label in `groups`, always share a fold.
    `weights` weight the scores, not the fit. `categories` gives the codes that a categorical
    feature holds, and `blocks` lists features that are selected together. `places` are the plots'
    geometries and `area` regular points of the map. Other keywords are the fields of `Options`.
    """
    check_plots(features, target)
    check_seed(seed)
    options, count, categories = Options(**validation), len(target), categories or {}
    labels = {name: check_labels(name, values, count) for name, values in (by or {}).items()}
    stratum = None if strata is None else check_labels("strata", strata, count)
    observed, weight = target.to_numpy(dtype=float), checked_weights(weights, count)
    settings = parameters or {}, selection_parameters or {}
    builder = Builder(
        _names(model), _names(selection), *settings, list(features), categories, blocks, seed
    )
    candidates = builder.candidates(feature_sets or {})
    for candidate in candidates:
        if candidate.feature_set is not None:
            check_features(features[candidate.features])

    # One thread, as in the processes that help, keeps the number of cores out of the results.
    with threadpool_limits(1):
        points, cells = (None if one is None else ground_points(one) for one in (places, area))
        group = group_numbers(count, groups)
        if places is not None:
            group = group_numbers(count, shared_groups(group, places.to_wkb(hex=True).to_numpy()))
        split = split_plots(options, group, seed, design, points, cells)
        drop = options.outlier_sd if options.drop_outliers else None
        compares = len(candidates) > 1
        trial = Trial(
            features.astype(float), observed, weight, split, categories, drop, compares, seed
        )
        scorer = Scorer(observed, weight, split.group, stratum, split.fold > 0, seed)
        choice = _compare(trial, scorer, candidates) if compares else _only(trial, *candidates)
        training = _conclude(trial, scorer, choice, options)
        predicted, labels = choice.predictions, summary.factors(trial, choice.pipeline) | labels
        more = {
            "strata": {} if stratum is None else summary.by_label(scorer, predicted, stratum),
            "by": {name: summary.by_label(scorer, predicted, one) for name, one in labels.items()},
            "optimistic": None,
        }
        if options.select_first:
            chosen = builder.build(choice.candidate.model, "none", None, [*training.model.features])
            (given,), _ = trial.validate([chosen])
            more["optimistic"] = scorer.with_intervals(given.predictions)
    return replace(training, summary=training.summary | more)


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def _only(trial: Trial, candidate: Candidate) -> _Choice:
    on_all = candidate, np.arange(len(trial.observed))
    (validated,), (final,) = trial.validate([candidate], also=[on_all])
    return _Choice(candidate, validated, *final, validated.predictions, validated.spreads)


def _compare(trial: Trial, scorer: Scorer, candidates: list[Candidate]) -> _Choice:
    picks = nested_picks(trial, candidates)
    results, _ = trial.validate(candidates)
    order = np.argsort([scorer.scores(one.predictions)["rmse"] for one in results], kind="stable")
    ranked, picks = [candidates[at] for at in order], np.argsort(order)[picks]
    predictions, plots = np.array([results[at].predictions for at in order]), np.arange(len(picks))
    ((_, pipeline, dropped),) = trial.fit([(ranked[0], plots)], "Fitting the winner")
    spreads = np.array([results[at].spreads for at in order])
    return _Choice(
        ranked[0],
        results[order[0]],
        pipeline,
        dropped,
        predictions[picks, plots],
        np.where(np.isnan(spreads), spreads[0], spreads)[picks, plots],
        np.array([candidate.label for candidate in ranked])[picks],
        comparison_table(trial, scorer, ranked, predictions, picks),
    )


def _conclude(trial: Trial, scorer: Scorer, choice: _Choice, options: Options) -> Training:
    model = trial.frozen(choice.candidate, choice.pipeline)
    predicted, rows = choice.predictions, scorer.held_out
    importance = {name: max(choice.validated.importance.get(name, 0), 0) for name in model.features}
    outlier = np.zeros(len(rows), bool)
    outlier[rows] = find_outliers(trial.observed[rows], predicted[rows], options.outlier_sd)
    table = pd.DataFrame(
        {
            "observed": trial.observed,
            "prediction": predicted,
            "fold": trial.split.fold,
            "outlier": outlier,
        }
    )
    uncertainty = about_uncertainty = None
    if options.uncertainty and rows.sum() >= intervals.FEWEST_PLOTS:
        uncertainty, limits, about_uncertainty = fit_uncertainty(
            trial, model, predicted, importance, freeze_spread(choice.pipeline), choice.spreads
        )
        table["lower"], table["upper"] = limits
    if options.drop_outliers:
        table["dropped"] = np.isin(table.index, choice.dropped)
    if choice.picked is not None:
        table["candidate"] = choice.picked
    scores = summary.describe_scores(trial, scorer, predicted, choice.validated.reweighted)
    findings = {
        **scores,
        **summary.describe_model(choice.candidate, choice.pipeline),
        "comparison": list(choice.comparison),
        "features": summary.describe_features(
            trial, choice.pipeline, importance, choice.validated.folds_kept
        ),
        "ranges": summary.by_range(scorer, predicted, options.ranges),
        "outliers": {
            "limit_sd": options.outlier_sd,
            "flagged": int(outlier.sum()),
            "dropped": len(choice.dropped) if options.drop_outliers else None,
        },
        "plots_needed": summary.describe_sample_size(trial, scores["r2"], options),
        "uncertainty": about_uncertainty,
    }

    known = {name: dict(codes) for name, codes in trial.categories.items()}
    return Training(replace(model, categories=known, uncertainty=uncertainty), table, findings)
