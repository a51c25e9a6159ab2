"""Fitting candidates in every fold, and predicting the plots that each fit did not see."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from gee_forest.folds import splits
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.tables import stack_by_name
from gee_forest.models.freeze import freeze
from gee_forest.progress import track
from gee_forest.validation.candidates import Candidate, fit_candidate
from gee_forest.validation.fitting import run_each
from gee_forest.validation.importance import error_growth
from gee_forest.validation.methods import Split

Fit = tuple[Candidate, np.ndarray]  # With the rows to train on.


@dataclass(frozen=True)
class Validated:
    """What a candidate's folds found."""

    predictions: np.ndarray  # NaN for a plot that never was held out.
    folds_kept: Counter[str]
    importance: dict[str, float]  # The growth in mean squared error, which may be negative.


@dataclass(frozen=True)
class Trial:
    """The plots and folds that all candidates share."""

    features: pd.DataFrame
    observed: np.ndarray
    weight: np.ndarray
    split: Split
    categories: Mapping[str, Mapping[str, int]]
    drop_beyond_sd: float | None
    is_comparison: bool
    seed: int

    def fit(self, fits: Sequence[Fit], task: str) -> Iterator[tuple[int, Pipeline, np.ndarray]]:
        """Each fit's number, its pipeline and the rows it dropped, in no fixed order."""
        fit = partial(
            fit_candidate,
            drop_beyond_sd=self.drop_beyond_sd,
            by_name=self.is_comparison,
            seed=self.seed,
        )
        plots = self.features, self.observed, self.split.group
        jobs = [partial(fit, candidate, *plots, rows) for candidate, rows in fits]
        for number, (pipeline, dropped) in track(run_each(jobs), task, len(jobs)):
            yield number, pipeline, dropped

    def frozen(self, candidate: Candidate, pipeline: Pipeline) -> FrozenModel:
        with candidate.blamed(by_name=self.is_comparison):
            model = freeze(pipeline)
        return replace(model, minimum=0.0 if self.observed.min() >= 0 else None)

    def stack(self, model: FrozenModel) -> np.ndarray:
        return stack_by_name(self.features, model.features, {})  # They hold codes already.

    def validate(
        self, candidate: Candidate, *, and_all: bool = False
    ) -> tuple[Validated, tuple[Pipeline, np.ndarray] | None]:
        """The candidate's folds. `and_all` adds its fit on all plots, to share their processes."""
        folds = list(splits(self.split.fold))
        fits = [(candidate, rows) for rows, _ in folds]
        fits += [(candidate, np.arange(len(self.observed)))] * and_all
        share = self.weight / self.weight[self.split.fold > 0].sum()
        predictions, final = np.full(len(self.observed), np.nan), None
        growth: list[dict[str, float]] = [{} for _ in folds]
        for number, pipeline, dropped in self.fit(fits, f"Validating {candidate.label}"):
            if number == len(folds):
                final = pipeline, dropped
                continue
            model, rows = self.frozen(candidate, pipeline), folds[number][1]
            stack, random = self.stack(model), np.random.default_rng([self.seed, number])
            predictions[rows] = model.predict_pixels(stack[:, rows])
            growth[number] = error_growth(model, stack, self.observed, rows, share, random)
        kept = Counter(name for fold in growth for name in fold)
        importance = {name: sum(fold.get(name, 0) for fold in growth) for name in kept}
        return Validated(predictions, kept, importance), final
