"""What a training run found, as plain data for validation.json."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from gee_forest.ensembles import findings
from gee_forest.selection.ranking import correlations
from gee_forest.validation.candidates import Candidate
from gee_forest.validation.held_out import Trial
from gee_forest.validation.options import Options
from gee_forest.validation.scores import Scorer, plots_needed


def describe_scores(
    trial: Trial, scorer: Scorer, predicted: np.ndarray, reweighted: int
) -> dict[str, Any]:
    split = trial.split
    is_even = np.allclose(weights := np.bincount(trial.plot, trial.weight), weights[0], atol=0)
    words = [split.explanation]
    if reweighted:
        words += [f"For {reweighted} plots, the fit without the plot was found by importance"]
        words += ["sampling from the fit on all."]
    if trial.is_comparison:
        words += ["The choice among the compared candidates was also made again without each fold."]
    if len(weights) < len(trial.plot):
        words += ["A polygon is scored on its pixels, which together count as one plot."]
    weighted = "" if is_even else ", weighted by the design"
    final = "all plots" if trial.drop_beyond_sd is None else "all plots but its outliers"
    words += [f"The scores pool these predictions{weighted};"]
    return {
        **scorer.with_intervals(predicted),
        "method": split.method,
        "reason": split.reason,
        "explanation": " ".join([*words, f"the final model was then fitted on {final}."]),
        "groups": len(np.unique(split.group[scorer.held_out])),
        "distances_m": split.distances_m,
        "folds": [
            {"fold": number, **scorer.scores(predicted, split.fold == number)}
            for number in range(1, split.fold.max() + 1)
        ],
    }


def factors(trial: Trial, pipeline: Pipeline) -> dict[str, np.ndarray]:
    """The plots' labels for each of the model's `factors_`, if it has any."""
    labels = {}
    for name in getattr(pipeline["model"], "factors_", ()):
        label_of = {code: label for label, code in trial.categories[name].items()}
        labels[name] = trial.features[name].map(label_of).to_numpy()
    return labels


def by_label(scorer: Scorer, predicted: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    labels = labels.astype(str)
    # Shorter first puts whole numbers in their order.
    names = sorted(set(labels[scorer.held_out].tolist()))
    names = sorted(names, key=lambda name: len(name) if name.isdigit() else np.inf)
    return {name: scorer.with_intervals(predicted, labels == name) for name in names}


def by_range(scorer: Scorer, predicted: np.ndarray, cuts: Sequence[float]) -> list[dict[str, Any]]:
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


def describe_sample_size(trial: Trial, r2: float | None, options: Options) -> dict[str, Any] | None:
    """The plots that would give the area's mean to the wanted precision, if a share makes sense."""
    observed, count = trial.observed, len(trial.observed)
    if r2 is None or observed.min() < 0:
        return None
    mean = np.average(observed, weights=trial.weight)
    variance = np.average((observed - mean) ** 2, weights=trial.weight) * count / (count - 1)
    variation = float(np.sqrt(variance) / mean)
    wanted = {"precision": options.precision, "confidence": options.confidence}
    return {
        **wanted,
        "with_model": plots_needed(variation * (1 - r2) ** 0.5, **wanted),
        "field_only": plots_needed(variation, **wanted),
    }


def describe_model(trial: Trial, candidate: Candidate, pipeline: Pipeline) -> dict[str, Any]:
    score = "accuracy" if trial.classes else "r2"
    return {
        "model": {
            "name": candidate.model,
            "title": candidate.title,
            "selection": candidate.selection,
            "feature_set": candidate.feature_set,
        },
        "sweep": [{"k": k, score: value} for k, value in findings.sweep(pipeline).items()],
        "tables": findings.tables(pipeline),
    }


def describe_features(
    trial: Trial, pipeline: Pipeline, importance: Mapping[str, float], folds_kept: Counter[str]
) -> list[dict[str, Any]]:
    """Every feature: those in `importance`, which the model kept, by their share of it first."""
    features, total = trial.features, sum(importance.values())
    correlation = dict(zip(features, correlations(features, trial.observed).tolist(), strict=True))
    ranked = dict.fromkeys([*findings.ranked_features(pipeline), *features])
    return [
        {
            "name": name,
            "kept": name in importance,
            "importance": importance[name] / total if name in importance and total else None,
            "correlation": None if trial.classes or name in trial.categories else correlation[name],
            "folds_kept": folds_kept[name],
        }
        for name in sorted(ranked, key=lambda name: -importance.get(name, -1))
    ]
