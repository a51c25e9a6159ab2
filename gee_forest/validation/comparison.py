"""Candidates on shared folds: which differ beyond noise, and a score that pays for picking."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from gee_forest.folds import splits
from gee_forest.frozen.model import FrozenModel
from gee_forest.validation.applicability import fit_applicability
from gee_forest.validation.candidates import Candidate, UnfittableError, folds_within
from gee_forest.validation.held_out import Trial, Validated
from gee_forest.validation.methods import can_train

PICKS = 5
INNER_FOLDS = 4
SIGNIFICANCE = 0.05
SIGN_FLIPS = 1999
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """The candidate to map, and the held-out predictions of the procedure that chose it."""

    winner: Validated
    pipeline: Pipeline  # Fitted on all plots.
    model: FrozenModel
    dropped: np.ndarray
    predictions: np.ndarray
    spreads: np.ndarray
    picked: np.ndarray | None = None
    comparison: Sequence[dict[str, Any]] = ()

    @property
    def importance(self) -> dict[str, float]:
        folds = [growth for _, growth in sorted(self.winner.growth.items())]
        return {
            name: max(sum(one.get(name, 0) for one in folds), 0) for name in self.model.features
        }

    def applicability(self, trial: Trial) -> tuple[dict[str, Any], np.ndarray]:
        """What `fit_applicability` gives for the model's features."""
        categorical = [at for at, one in enumerate(self.model.features) if one in trial.categories]
        importance = np.array([*self.importance.values()])
        return fit_applicability(trial.stack(self.model), categorical, importance, trial.split.fold)


def choose(trial: Trial, candidates: list[Candidate]) -> Choice:
    """A comparison goes on without the candidates that the plots cannot fit, while any is left."""
    if not trial.is_comparison:
        on_all = candidates[0], np.arange(len(trial.observed))
        (found,), ((pipeline, dropped),) = trial.validate(candidates, also=[on_all])
        model = trial.frozen(found.candidate, pipeline)
        return Choice(found, pipeline, model, dropped, found.predictions, found.spreads)
    try:
        return _compare(trial, candidates)
    except UnfittableError as error:
        others = [one for one in candidates if not str(error).startswith(f"{one.label}: ")]
        if not 0 < len(others) < len(candidates):
            raise
        logger.warning("Left out of the comparison: %s", error)
        return choose(trial, others)


def _compare(trial: Trial, candidates: list[Candidate]) -> Choice:
    scorer, picks = trial.scorer, _nested_picks(trial, candidates)
    results, _ = trial.validate(candidates)
    losses = [scorer.losses(one.predictions)[scorer.held_out].sum() for one in results]
    order, plots = np.argsort(losses, kind="stable"), np.arange(len(picks))
    ranked, picks = [results[at] for at in order], np.argsort(order)[picks]
    winner = ranked[0]
    ((_, pipeline, dropped),) = trial.fit([(winner.candidate, plots)], "Fitting the winner")
    predictions = np.array([one.predictions for one in ranked])[picks, plots]
    spreads = np.array([one.spreads for one in ranked])[picks, plots]
    spreads = np.where(np.isnan(spreads), winner.spreads, spreads)
    picked = np.array([one.candidate.label for one in ranked])[picks]
    model, table = trial.frozen(winner.candidate, pipeline), _table(trial, ranked, picks)
    return Choice(winner, pipeline, model, dropped, predictions, spreads, picked, table)


def _nested_picks(trial: Trial, candidates: Sequence[Candidate]) -> np.ndarray:
    """For each plot, the candidate that wins a cross-validation which leaves out the plot's fold.

    Beyond `PICKS` folds, bundles of folds share a pick, so that leave-one-out stays affordable.
    """
    fold = trial.split.fold
    bundle = np.where(fold > 0, (fold - 1) % PICKS + 1, 0)
    bundles, trains, tests = zip(*_inner_folds(bundle, trial.split.group, trial.seed), strict=True)
    # The fit without bundles a and b serves both the pick for a and the pick for b.
    sharing: dict[bytes, list[int]] = {}
    for number, train in enumerate(trains):
        sharing.setdefault(train.tobytes(), []).append(number)
    jobs = [(at, uses) for at in range(len(candidates)) for uses in sharing.values()]
    fits = [(candidates[at], trains[uses[0]]) for at, uses in jobs]
    losses = np.zeros((len(tests), len(candidates)))
    for number, pipeline, _ in trial.fit(fits, "Repeating the choice inside each fold"):
        at, uses = jobs[number]
        model = trial.frozen(candidates[at], pipeline)
        loss = trial.scorer.losses(model.predict_pixels(trial.stack(model)))
        losses[uses, at] = [loss[tests[use]].sum() for use in uses]
    totals = np.zeros((bundle.max() + 1, len(candidates)))
    np.add.at(totals, list(bundles), losses)
    return totals.argmin(axis=1)[bundle]


def _inner_folds(
    bundle: np.ndarray, group: np.ndarray, seed: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each bundle, rows to train on and rows to test, which hold none of its own."""
    for number, (rows, _) in enumerate(splits(bundle), start=1):
        others = np.unique(bundle[rows], return_inverse=True)[1] + 1
        if others.max() < 3 or not all(can_train(group[rows[rest]]) for rest, _ in splits(others)):
            others = folds_within(group[rows], INNER_FOLDS, seed)
        yield from ((number, rows[rest], rows[held]) for rest, held in splits(others))


def _table(trial: Trial, ranked: Sequence[Validated], picks: np.ndarray) -> list[dict[str, Any]]:
    """A row for each candidate, which must come in order of rising loss."""
    p = differences(trial, [one.predictions for one in ranked])
    return [
        {
            "rank": at + 1,
            "label": one.candidate.label,
            "model": one.candidate.model,
            "title": one.candidate.title,
            "selection": one.candidate.selection,
            "feature_set": one.candidate.feature_set,
            **trial.scorer.with_intervals(one.predictions),
            "p_against_winner": float(p[at, 0]) if at else None,
            "clearly_worse_than": (np.flatnonzero(p[at, :at] <= SIGNIFICANCE) + 1).tolist(),
            "folds_picked": len(np.unique(trial.split.fold[trial.scorer.held_out & (picks == at)])),
        }
        for at, one in enumerate(ranked)
    ]


def differences(trial: Trial, predictions: Sequence[np.ndarray]) -> np.ndarray:
    """`pairwise_p` of several sets of held-out predictions."""
    rows, losses = trial.scorer.held_out, trial.scorer.losses(np.array(predictions))
    return pairwise_p(losses[:, rows], trial.split.group[rows], trial.seed)


def pairwise_p(losses: np.ndarray, group: np.ndarray, seed: int) -> np.ndarray:
    """For each pair of rows of `losses`, the p value of their difference, allowing for all pairs.

    The groups' paired differences get random signs, and each pair is set against the most extreme
    pair under those signs (Westfall and Young's single-step maxT).
    """
    group = np.unique(group, return_inverse=True)[1]
    totals = np.array([np.bincount(group, loss) for loss in losses])
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (totals.shape[1], SIGN_FLIPS + 1))
    signs[:, 0] = 1
    sums = totals @ signs
    found, extreme = np.empty((len(totals), len(totals))), np.zeros(SIGN_FLIPS + 1)
    for row, total in enumerate(totals):
        scale = np.linalg.norm(totals - total, axis=1, keepdims=True)
        differs = scale > 1e-6 * np.linalg.norm(total)  # More than by rounding.
        sizes = np.abs(sums - sums[row]) / np.where(differs, scale, np.inf)
        found[row], extreme = sizes[:, 0], np.maximum(extreme, sizes.max(axis=0))
    return (extreme >= found[..., None] - 1e-9).mean(axis=-1)
