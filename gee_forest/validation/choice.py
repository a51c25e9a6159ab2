"""Choosing the candidate to map, and validating the procedure that chose it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.uncertainty import Uncertainty
from gee_forest.validation.candidates import Candidate, UnfittableError
from gee_forest.validation.comparison import comparison_table, nested_picks
from gee_forest.validation.held_out import Trial, Validated
from gee_forest.validation.scores import Scorer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """The candidate to map, and the held-out predictions of the procedure that chose it."""

    candidate: Candidate
    validated: Validated
    pipeline: Pipeline  # Fitted on all plots.
    model: FrozenModel
    dropped: np.ndarray
    predictions: np.ndarray
    spreads: np.ndarray
    picked: np.ndarray | None = None
    comparison: Sequence[dict[str, Any]] = ()

    @property
    def importance(self) -> dict[str, float]:
        found = self.validated.importance
        return {name: max(found.get(name, 0), 0) for name in self.model.features}


class Conclusion(NamedTuple):
    """What is found of a choice in one way for amounts, and in another for classes."""

    table: pd.DataFrame
    summary: dict[str, Any]
    uncertainty: Uncertainty | None


def choose(trial: Trial, scorer: Scorer, candidates: list[Candidate]) -> Choice:
    """A comparison goes on without the candidates that the plots cannot fit, while any is left."""
    if not trial.is_comparison:
        return _only(trial, *candidates)
    try:
        return _compare(trial, scorer, candidates)
    except UnfittableError as error:
        others = [one for one in candidates if not str(error).startswith(f"{one.label}: ")]
        if not 0 < len(others) < len(candidates):
            raise
        logger.warning("Left out of the comparison: %s", error)
        return choose(trial, scorer, others)


def _only(trial: Trial, candidate: Candidate) -> Choice:
    on_all = candidate, np.arange(len(trial.observed))
    (found,), ((pipeline, dropped),) = trial.validate([candidate], also=[on_all])
    model = trial.frozen(candidate, pipeline)
    return Choice(candidate, found, pipeline, model, dropped, found.predictions, found.spreads)


def _compare(trial: Trial, scorer: Scorer, candidates: list[Candidate]) -> Choice:
    picks = nested_picks(trial, scorer, candidates)
    results, _ = trial.validate(candidates)
    losses = [scorer.losses(one.predictions)[scorer.held_out].sum() for one in results]
    order = np.argsort(losses, kind="stable")
    ranked, picks = [candidates[at] for at in order], np.argsort(order)[picks]
    predictions, plots = np.array([results[at].predictions for at in order]), np.arange(len(picks))
    ((_, pipeline, dropped),) = trial.fit([(ranked[0], plots)], "Fitting the winner")
    spreads = np.array([results[at].spreads for at in order])
    winner = ranked[0], results[order[0]], pipeline, trial.frozen(ranked[0], pipeline), dropped
    spreads = np.where(np.isnan(spreads), spreads[0], spreads)
    picked = np.array([candidate.label for candidate in ranked])[picks]
    table = comparison_table(trial, scorer, ranked, predictions, picks)
    return Choice(*winner, predictions[picks, plots], spreads[picks, plots], picked, table)
