"""What a training run found, as plain data for validation.json."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gee_forest.ensembles import findings
from gee_forest.frozen.model import FrozenModel
from gee_forest.selection.ranking import correlations
from gee_forest.validation.comparison import Choice
from gee_forest.validation.held_out import Trial
from gee_forest.validation.scores import Scorer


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


def describe(
    trial: Trial, choice: Choice, strata: np.ndarray | None, labels: dict[str, np.ndarray]
) -> dict[str, Any]:
    """What is said of amounts and classes alike. `labels` break the scores down."""
    split, scorer, predicted = trial.split, trial.scorer, choice.predictions
    candidate, score = choice.winner.candidate, "accuracy" if trial.classes else "r2"
    labels = _factors(trial, choice.pipeline) | labels
    return {
        **scorer.with_intervals(predicted),
        "method": split.method,
        "reason": split.reason,
        "explanation": _explanation(trial, choice.winner.reweighted),
        "groups": len(np.unique(split.group[scorer.held_out])),
        "distances_m": split.distances_m,
        "folds": [
            {"fold": number, **scorer.scores(predicted, split.fold == number)}
            for number in range(1, split.fold.max() + 1)
        ],
        "model": {
            "name": candidate.model,
            "title": candidate.title,
            "selection": candidate.selection,
            "feature_set": candidate.feature_set,
        },
        "sweep": [{"k": k, score: value} for k, value in findings.sweep(choice.pipeline).items()],
        "tables": findings.tables(choice.pipeline),
        "comparison": list(choice.comparison),
        "features": _features(trial, choice),
        "strata": {} if strata is None else _by_label(scorer, predicted, strata),
        "by": {name: _by_label(scorer, predicted, one) for name, one in labels.items()},
    }


def _explanation(trial: Trial, reweighted: int) -> str:
    is_even = np.allclose(
        weights := np.bincount(trial.plot, trial.scorer.weight), weights[0], atol=0
    )
    words = [trial.split.explanation]
    if reweighted:
        words += [f"For {reweighted} plots, the fit without the plot was found by importance"]
        words += ["sampling from the fit on all."]
    if trial.is_comparison:
        words += ["The choice among the compared candidates was also made again without each fold."]
    if len(weights) < len(trial.plot):
        words += ["A polygon is scored on its pixels, which together count as one plot."]
    weighted = "" if is_even else ", weighted by the design"
    final = "all plots but its outliers" if trial.options.drop_outliers else "all plots"
    words += [f"The scores pool these predictions{weighted};"]
    return " ".join([*words, f"the final model was then fitted on {final}."])


def _factors(trial: Trial, pipeline: Pipeline) -> dict[str, np.ndarray]:
    """The plots' labels for each of the model's `factors_`, if it has any."""
    labels = {}
    for name in getattr(pipeline["model"], "factors_", ()):
        label_of = {code: label for label, code in trial.categories[name].items()}
        labels[name] = trial.features[name].map(label_of).to_numpy()
    return labels


def _by_label(scorer: Scorer, predicted: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    labels = labels.astype(str)
    # Shorter first puts whole numbers in their order.
    names = sorted(set(labels[scorer.held_out].tolist()))
    names = sorted(names, key=lambda name: len(name) if name.isdigit() else np.inf)
    return {name: scorer.with_intervals(predicted, labels == name) for name in names}


def _features(trial: Trial, choice: Choice) -> list[dict[str, Any]]:
    """Every feature: first those that the model kept, by their share of the importance."""
    features, importance = trial.features, choice.importance
    total = sum(importance.values())
    correlation = dict(zip(features, correlations(features, trial.observed).tolist(), strict=True))
    ranked = dict.fromkeys([*findings.ranked_features(choice.pipeline), *features])
    return [
        {
            "name": name,
            "kept": name in importance,
            "importance": importance[name] / total if name in importance and total else None,
            "correlation": None if trial.classes or name in trial.categories else correlation[name],
            "folds_kept": sum(name in fold for fold in choice.winner.growth.values()),
        }
        for name in sorted(ranked, key=lambda name: -importance.get(name, -1))
    ]


def thirds(values: np.ndarray, weight: np.ndarray, **columns: np.ndarray) -> list[dict[str, Any]]:
    """The weighted mean of each column in the low, middle and high third of the `values`."""
    return [
        {"from": float(values[rows].min()), "to": float(values[rows].max()), "n": len(rows)}
        | {key: float(np.average(one[rows], weights=weight[rows])) for key, one in columns.items()}
        for rows in np.array_split(np.argsort(values, kind="stable"), 3)
    ]
