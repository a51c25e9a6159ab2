"""Fitting candidates in every fold, and predicting the plots that each fit did not see."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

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
from gee_forest.validation.shortcut import without_refitting

Fit = tuple[Candidate, np.ndarray]  # With the rows to train on.
# Trees and neighbours gain little from copies. Beyond this many of a typical plot's pixels, those
# of large polygons are thinned instead.
MOST_COPIES = 2


@dataclass(frozen=True)
class Validated:
    """What a candidate's folds found."""

    predictions: np.ndarray  # NaN for a plot that never was held out.
    folds_kept: Counter[str]
    importance: dict[str, float]  # The growth in mean squared error, which may be negative.
    # How sure the model itself is: a standard deviation, a class's probability, or NaN.
    spreads: np.ndarray
    reweighted: int  # The folds that needed no fit of their own.
    members: dict[str, np.ndarray]  # What each member of a vote predicted.


@dataclass(frozen=True)
class Trial:
    """The rows and folds that all candidates share.

    A row is a plot, or one of the pixels that stand for it; `plot` says whose. Observations and
    predictions of `classes` are their map values.
    """

    features: pd.DataFrame
    observed: np.ndarray
    weight: np.ndarray
    split: Split
    categories: Mapping[str, Mapping[str, int]]
    drop_beyond_sd: float | None
    is_comparison: bool
    seed: int
    plot: np.ndarray
    classes: Mapping[str, int] = field(default_factory=dict)
    maximum: float | None = None

    @property
    def target(self) -> np.ndarray:
        """What the models are fitted on: amounts or labels."""
        return labels_of(self.observed, self.classes, "text") if self.classes else self.observed

    def fit(self, fits: Sequence[Fit], task: str) -> Iterator[tuple[int, Pipeline, np.ndarray]]:
        """Each fit's number, its pipeline and the rows it dropped, in no fixed order."""
        fit = partial(
            fit_candidate,
            drop_beyond_sd=self.drop_beyond_sd,
            by_name=self.is_comparison,
            seed=self.seed,
        )
        plots = self.features, self.target, self.split.group
        copies = _equal_shares(self.plot)
        jobs = {
            number: partial(fit, one, *plots, rows.repeat(copies[rows]))
            for number, (one, rows) in enumerate(fits)
        }
        everyone = np.arange(len(self.observed))
        if self.drop_beyond_sd is None:
            for number, pipeline in without_refitting(
                fits, self.features, self.observed, lambda one: fit(one, *plots, everyone)[0]
            ):
                del jobs[number]
                yield number, pipeline, everyone[:0]
        numbers = list(jobs)
        results = run_each([*jobs.values()], on_threads=all(one.suits_threads for one, _ in fits))
        for at, (pipeline, dropped) in track(results, task, len(jobs)):
            yield numbers[at], pipeline, dropped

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
        share = self.weight / self.weight[self.split.fold > 0].sum()
        predictions, others = np.full((len(candidates), len(self.observed)), np.nan), {}
        spreads, reweighted = predictions.copy(), [0] * len(candidates)
        growth: list[list[dict[str, float]]] = [[{}] * len(folds) for _ in candidates]
        members: list[dict[str, np.ndarray]] = [{} for _ in candidates]
        for number, pipeline, dropped in self.fit(fits, "Fitting and validating"):
            if number < len(also):
                others[number] = pipeline, dropped
                continue
            at, fold = divmod(number - len(also), len(folds))
            model, rows = self.frozen(candidates[at], pipeline), folds[fold][1]
            stack, random = self.stack(model), np.random.default_rng([self.seed, fold])
            predictions[at, rows] = model.predict_pixels(stack[:, rows])
            growth[at][fold] = error_growth(model, stack, self.observed, rows, share, random)
            if self.classes:
                choice = model.form.apply(stack[:, rows])
                spreads[at, rows] = values_and_probabilities(choice, model.classes)[1]
                table = self.features[candidates[at].features].iloc[rows]
                for name, labels in findings.member_predictions(pipeline, table).items():
                    votes = members[at].setdefault(name, np.full(len(self.observed), np.nan))
                    votes[rows] = [self.classes[label] for label in labels]
            elif spread := freeze_spread(pipeline):
                spreads[at, rows] = spread.predict(stack[:, rows])
            reweighted[at] += hasattr(pipeline["model"], "left_out_")
        validated = list(map(_pooled, predictions, growth, spreads, reweighted, members))
        return validated, [others[at] for at in range(len(also))]


def _equal_shares(plot: np.ndarray) -> np.ndarray:
    """How often to train on each row, so that every plot gives as many: not all models weigh."""
    pixels, rank = np.bincount(plot), pd.Series(plot).groupby(plot).cumcount().to_numpy()
    rows = min(pixels.max(), MOST_COPIES * int(np.quantile(pixels, 0.5, method="lower")))
    return (rank + 1) * rows // pixels[plot] - rank * rows // pixels[plot]


def _pooled(
    predictions: np.ndarray,
    growth: Sequence[Mapping[str, float]],
    spreads: np.ndarray,
    reweighted: int,
    members: dict[str, np.ndarray],
) -> Validated:
    kept = Counter(name for fold in growth for name in fold)
    importance = {name: sum(fold.get(name, 0) for fold in growth) for name in kept}
    return Validated(predictions, kept, importance, spreads, reweighted, members)
