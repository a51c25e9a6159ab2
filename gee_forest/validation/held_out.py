"""Fitting candidates in every fold, and predicting the plots that each fit did not see."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gee_forest.ensembles import findings
from gee_forest.folds import splits
from gee_forest.frozen.classes import labels_of, values_and_probabilities
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.tables import stack_by_name
from gee_forest.models.freeze import freeze, freeze_spread
from gee_forest.progress import track
from gee_forest.validation.candidates import Candidate, fit_candidate
from gee_forest.validation.fitting import run_each
from gee_forest.validation.importance import error_growth
from gee_forest.validation.methods import Split
from gee_forest.validation.options import Options
from gee_forest.validation.scores import Scorer

Fit = tuple[Candidate, np.ndarray]  # With the rows to train on.
# Trees and neighbours gain little from copies. Beyond this many of a typical plot's pixels, those
# of large polygons are thinned instead.
MOST_COPIES = 2


@dataclass
class Validated:
    """What a candidate's folds found."""

    candidate: Candidate
    predictions: np.ndarray  # NaN for a plot that never was held out.
    # How sure the model itself is: a standard deviation, a class's probability, or NaN.
    spreads: np.ndarray
    # By fold, the growth in mean squared error without each feature kept. It may be negative.
    growth: dict[int, dict[str, float]] = field(default_factory=dict)
    members: dict[str, np.ndarray] = field(default_factory=dict)  # What each voter predicted.
    reweighted: int = 0  # The folds that needed no fit of their own.


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The rows and folds that all candidates share.

    A row is a plot, or one of the pixels that stand for it; `plot` says whose. Observations and
    predictions of `classes` are their map values.
    """

    features: pd.DataFrame
    split: Split
    scorer: Scorer  # It holds the observations and their weights.
    categories: Mapping[str, Mapping[str, int]]
    options: Options
    is_comparison: bool
    seed: int
    plot: np.ndarray
    classes: Mapping[str, int] = field(default_factory=dict)
    maximum: float | None = None

    @property
    def observed(self) -> np.ndarray:
        return self.scorer.observed

    @cached_property
    def target(self) -> np.ndarray:
        """What the models are fitted on: amounts or labels."""
        return labels_of(self.observed, self.classes, "text") if self.classes else self.observed

    def fit(self, fits: Sequence[Fit], task: str) -> Iterator[tuple[int, Pipeline, np.ndarray]]:
        """Each fit's number, its pipeline and the rows it dropped, in no fixed order."""
        copies = _equal_shares(self.plot)
        jobs = {
            at: self._job(one, rows.repeat(copies[rows])) for at, (one, rows) in enumerate(fits)
        }
        for number, pipeline in self._without_refitting(fits):
            del jobs[number]
            yield number, pipeline, np.arange(0)
        numbers = list(jobs)
        results = run_each([*jobs.values()], on_threads=all(one.suits_threads for one, _ in fits))
        for at, (pipeline, dropped) in track(results, task, len(jobs)):
            yield numbers[at], pipeline, dropped

    def _job(self, candidate: Candidate, rows: np.ndarray) -> partial[tuple[Pipeline, np.ndarray]]:
        drop = self.options.outlier_sd if self.options.drop_outliers else None
        fit = partial(fit_candidate, candidate, self.features, self.target, self.split.group, rows)
        return partial(fit, drop_beyond_sd=drop, by_name=self.is_comparison, seed=self.seed)

    def _without_refitting(self, fits: Sequence[Fit]) -> Iterator[tuple[int, Pipeline]]:
        """Leave-one-out from the fit on all plots, for the models that offer `leave_each_out`."""
        plots = np.arange(len(self.observed))
        for candidate in {id(one): one for one, _ in fits if one.can_leave_out}.values():
            own = {number: rows for number, (one, rows) in enumerate(fits) if one is candidate}
            lacking = {number: np.setdiff1d(plots, rows) for number, rows in own.items()}
            number_of = {int(rows[0]): number for number, rows in lacking.items() if len(rows) == 1}
            if len(number_of) < len(plots) or self.options.drop_outliers:
                continue
            whole, _ = self._job(candidate, plots)()
            yield from ((number, whole) for number, rows in lacking.items() if not len(rows))
            table = whole[:-1].transform(self.features[candidate.features])
            for row, model in whole["model"].leave_each_out(table, self.observed):
                pipeline = copy(whole)
                pipeline.steps = [*whole.steps[:-1], ("model", model)]
                yield number_of[row], pipeline

    def frozen(self, candidate: Candidate, pipeline: Pipeline) -> FrozenModel:
        with candidate.blamed(by_name=self.is_comparison):
            model = freeze(pipeline)
        if self.classes:
            # A fold that lacks a class must not number the others anew.
            return replace(model, classes={label: self.classes[label] for label in model.classes})
        minimum = 0.0 if self.observed.min() >= 0 else None
        return replace(model, minimum=minimum, maximum=self.maximum)

    def stack(self, model: FrozenModel) -> np.ndarray:
        return stack_by_name(self.features, model.features, {})  # They hold codes already.

    def validate(
        self, candidates: Sequence[Candidate], also: Sequence[Fit] = ()
    ) -> tuple[list[Validated], list[tuple[Pipeline, np.ndarray]]]:
        """Each candidate's folds, and the results of `also`, which shares their processes."""
        folds = list(splits(self.split.fold))
        fits = [*also, *((one, rows) for one in candidates for rows, _ in folds)]
        found, others = [Validated(one, self._blank(), self._blank()) for one in candidates], {}
        for number, pipeline, dropped in self.fit(fits, "Fitting and validating"):
            if number < len(also):
                others[number] = pipeline, dropped
            else:
                at, fold = divmod(number - len(also), len(folds))
                self._record(found[at], pipeline, fold, folds[fold][1])
        return found, [others[at] for at in range(len(also))]

    def _record(self, found: Validated, pipeline: Pipeline, fold: int, rows: np.ndarray) -> None:
        """Add what one fold's pipeline says of the `rows` that it did not see."""
        model = self.frozen(found.candidate, pipeline)
        stack, random = self.stack(model), np.random.default_rng([self.seed, fold])
        share = self.scorer.weight / self.scorer.weight[self.scorer.held_out].sum()
        found.predictions[rows] = model.predict_pixels(stack[:, rows])
        found.growth[fold] = error_growth(model, stack, self.observed, rows, share, random)
        found.reweighted += hasattr(pipeline["model"], "left_out_")
        if self.classes:
            choice = model.form.apply(stack[:, rows])
            found.spreads[rows] = values_and_probabilities(choice, model.classes)[1]
            table = self.features[found.candidate.features].iloc[rows]
            for name, labels in findings.member_predictions(pipeline, table).items():
                votes = found.members.setdefault(name, self._blank())
                votes[rows] = [self.classes[label] for label in labels]
        elif spread := freeze_spread(pipeline):
            found.spreads[rows] = spread.predict(stack[:, rows])

    def _blank(self) -> np.ndarray:
        return np.full(len(self.observed), np.nan)


def _equal_shares(plot: np.ndarray) -> np.ndarray:
    """How often to train on each row, so that every plot gives as many: not all models weigh."""
    pixels, rank = np.bincount(plot), pd.Series(plot).groupby(plot).cumcount().to_numpy()
    rows = min(pixels.max(), MOST_COPIES * int(np.quantile(pixels, 0.5, method="lower")))
    return (rank + 1) * rows // pixels[plot] - rank * rows // pixels[plot]
