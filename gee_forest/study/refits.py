"""The study's model fitted again on parts of the plots, to show how much it owes to chance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gee_forest.estimation.design import ratio
from gee_forest.estimation.jackknife import deviations, subsamples
from gee_forest.files import read_json
from gee_forest.folds import group_numbers, shared_groups
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.frozen.tables import stack_by_name
from gee_forest.models.forests import ForestRegressor
from gee_forest.models.freeze import freeze
from gee_forest.models.tuning import draft
from gee_forest.plots.status import OK
from gee_forest.progress import track
from gee_forest.study.groups import plot_links
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.sample import feature_table, read_samples
from gee_forest.study.steps import MODEL, VALIDATION
from gee_forest.validation.candidates import Builder, Candidate, fit_candidate
from gee_forest.validation.fitting import run_each
from gee_forest.validation.places import on_same_ground


class _Fitted(NamedTuple):
    models: list[FrozenModel]
    is_kept: np.ndarray  # (refits, plots)
    at_plots: np.ndarray  # (refits, plots)


@dataclass(frozen=True)
class Refits:
    """Nothing is fitted until it is needed. The features stay those that the model kept."""

    inputs: Inputs
    done: Mapping[str, Outcome]

    def deviations(self, table: Any) -> np.ndarray:
        """What `Points.deviations` returns, for columns of features with codes for categories."""
        models, is_kept, at_plots = self._fitted
        return deviations(_predict(models, table), at_plots, is_kept)

    def held_out(self) -> np.ndarray:
        """For each usable plot, the mean prediction of the refits that did not see it."""
        _, is_kept, at_plots = self._fitted
        return ratio((at_plots * ~is_kept).sum(axis=0), (~is_kept).sum(axis=0))

    @cached_property
    def _fitted(self) -> _Fitted:
        sampled, plots = self.done["sample"].facts, self.inputs.plots
        samples, seed = read_samples(self.done["sample"]), self.inputs.settings.model.seed
        used = (samples["status"] == OK).to_numpy()
        features = feature_table(samples[used], sampled).astype(float)
        observed = samples[sampled["target"]][used].to_numpy(dtype=float)
        places = None if plots.geometry is None else on_same_ground(plots.geometry[used])
        group = group_numbers(len(observed), shared_groups(*plot_links(self.inputs, used), places))

        final = load_model(self.done["fit"].folder / MODEL)
        candidate, is_kept = self._candidate(features, final), subsamples(group, seed)
        fit = partial(fit_candidate, candidate, features, observed, group)
        # Residuals correct the map only if their models treat outliers as its own does.
        validation = self.inputs.settings.validation
        drop = validation.outlier_sd if validation.drop_outliers else None
        fit = partial(fit, drop_beyond_sd=drop, by_name=False, seed=seed)
        jobs = [partial(fit, np.flatnonzero(rows)) for rows in is_kept]
        results = run_each(jobs, on_threads=candidate.suits_threads)
        fits = dict(track(results, "Refitting for the model's error", len(jobs)))
        limits: dict[str, Any] = {"minimum": final.minimum, "maximum": final.maximum}
        models = [replace(freeze(fits[at][0]), **limits) for at in sorted(fits)]
        return _Fitted(models, is_kept, _predict(models, features))

    def _candidate(self, features: pd.DataFrame, final: FrozenModel) -> Candidate:
        settings = self.inputs.settings.model
        builder = Builder(
            models=settings.name,
            parameters=settings.parameters,
            names=list(features),
            categories=final.categories,
            seed=settings.seed,
        )
        winner = read_json(self.done["fit"].folder / VALIDATION)["model"]["name"]
        kept = [name for name in features if name in final.features]
        candidate = builder.build(winner, "none", None, kept)
        if isinstance(model := candidate.pipeline["model"], ForestRegressor):
            # Fewer trees add a little noise, which a unit's mean mostly averages out.
            candidate.pipeline.set_params(model=draft(model))
        return candidate


def _predict(models: list[FrozenModel], table: Any) -> np.ndarray:
    return np.array([one.predict_pixels(stack_by_name(table, one.features, {})) for one in models])
