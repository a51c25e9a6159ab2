"""What is found only of a model of classes: confusions, nodes, alternatives and probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gee_forest.ensembles import findings
from gee_forest.ensembles.hierarchy import Nodes
from gee_forest.ensembles.recipes import CLASSIFIERS
from gee_forest.folds import untrained_classes
from gee_forest.frozen.classes import labels_of
from gee_forest.frozen.uncertainty import Uncertainty
from gee_forest.validation.candidates import Builder
from gee_forest.validation.class_scores import ClassScorer
from gee_forest.validation.classes import Classes
from gee_forest.validation.comparison import Choice, differences
from gee_forest.validation.held_out import Trial
from gee_forest.validation.summary import Training, thirds


def conclude(
    trial: Trial, scorer: ClassScorer, choice: Choice, classes: Classes, flat: Builder | None
) -> Training:
    """`flat` builds the model without its hierarchy, if the two are to be compared."""
    predicted, confusion = choice.predictions, scorer.confusion(choice.predictions)
    uncertainty = about_uncertainty = None
    if trial.options.uncertainty:
        uncertainty = Uncertainty(**choice.applicability(trial)[0])
        # Whether the winning class is right as often as its probability says.
        rows, sureness = scorer.held_out, choice.spreads[scorer.held_out]
        is_right = (predicted == trial.observed)[rows]
        found = thirds(
            sureness, trial.scorer.weight[rows], mean_probability=sureness, accuracy=is_right
        )
        about_uncertainty = {"threshold": uncertainty.threshold, "thirds": found}
    has_pixels = len(trial.plot) > len(classes.labels)
    summary = {
        "pixels": int(scorer.held_out.sum()) if has_pixels else None,
        "commonest_share": max(map(sum, confusion["shares"])),
        "confusion": confusion,
        "classes": scorer.per_class(predicted),
        "untrained": untrained_classes(trial.split.fold, trial.target).tolist(),
        "without_plots": list(classes.without_plots),
        "nodes": _nodes(scorer, choice, classes.nodes) if classes.nodes else [],
        "alternatives": _alternatives(trial, choice, flat if classes.nodes else None),
        "uncertainty": about_uncertainty,
    }
    table = _by_plot(trial, choice)
    shown = table if has_pixels else table.drop(columns=["pixels", "correct_share"])
    return Training(replace(choice.model, uncertainty=uncertainty), shown, summary)


def _by_plot(trial: Trial, choice: Choice) -> pd.DataFrame:
    """A plot's prediction is the class of most of its pixels, or of the surer ones in a tie."""
    rows = pd.DataFrame(
        {
            "plot": trial.plot,
            "observed": trial.target,
            "prediction": labels_of(choice.predictions, trial.classes, "text"),
            "probability": choice.spreads,
            "fold": trial.split.fold,
            **({} if choice.picked is None else {"candidate": choice.picked}),
        }
    )
    is_correct = (rows["observed"] == rows["prediction"]).groupby(trial.plot)
    alike = rows.groupby(["plot", "prediction"], dropna=False)["probability"]
    rows = rows.assign(probability=alike.transform("mean"), votes=alike.transform("size"))
    rows = rows.sort_values(["plot", "votes", "probability"]).drop_duplicates("plot", keep="last")
    table = rows.drop(columns=["plot", "votes"]).reset_index(drop=True)
    return table.assign(pixels=is_correct.size(), correct_share=is_correct.mean())


def _nodes(scorer: ClassScorer, choice: Choice, nodes: Nodes) -> list[dict[str, Any]]:
    """Each split is scored on the plots that belong under it and that the splits above sent it."""
    fitted, table = findings.nodes(choice.pipeline), []
    under = {name: set[str]().union(*one.values()) for name, one in nodes.items() if len(one) > 1}
    for name, labels in under.items():
        own, reached = scorer.regrouped(nodes[name], choice.predictions)
        table.append(
            {
                "name": name,
                "depth": sum(labels < other for other in under.values()),
                **fitted[name],
                "missed": scorer.count(scorer.held_out & (own.observed >= 0) & (reached < 0)),
                **own.with_intervals(reached),
                "confusion": own.confusion(reached),
                "classes": own.per_class(reached),
            }
        )
    return table


def _alternatives(trial: Trial, choice: Choice, flat: Builder | None) -> list[dict[str, Any]]:
    """Simpler models on the same folds. They are shown, never chosen, so the score stays fair."""
    mapped, own, scorer = choice.winner.candidate, choice.winner, trial.scorer
    tried = {("mapped", mapped.title): own.predictions}
    if flat:
        plain = flat.build(mapped.model, mapped.selection, mapped.feature_set, mapped.features)
        (found,), _ = trial.validate([plain])
        tried["flat", f"{plain.title}, without the hierarchy"] = found.predictions
    for name, predicted in own.members.items():
        if np.isfinite(predicted[scorer.held_out]).all():
            tried["member", CLASSIFIERS[name].title if name in CLASSIFIERS else name] = predicted
    if len(tried) == 1:
        return []
    p = differences(trial, [*tried.values()])
    return [
        {"kind": kind, "label": label}
        | scorer.with_intervals(predicted)
        | {"p_against_mapped": float(p[at, 0]) if at else None}
        for at, ((kind, label), predicted) in enumerate(tried.items())
    ]
