"""The combinations of model, selection and features that a study tries, and fitting one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from gee_forest.ensembles.hierarchy import Nodes
from gee_forest.ensembles.recipes import CLASSIFIERS, MODELS, SELECTIONS, TASKS, build_pipeline
from gee_forest.errors import InputError, listing, suggestion
from gee_forest.folds import k_fold, splits
from gee_forest.models.tuning import fit_copy
from gee_forest.validation.intervals import find_outliers
from gee_forest.validation.methods import can_train

OUTLIER_FOLDS = 5
THREADED_MODELS = ("auto", "rf", "xgboost")


class UnfittableError(InputError):
    """The plots do not suit one candidate of a comparison, whose label starts the message."""


@dataclass(frozen=True)
class Candidate:
    model: str
    selection: str
    feature_set: str | None
    features: list[str]
    pipeline: Pipeline
    settings: Mapping[str, Any]  # The user's parameters, to blame if they fail.
    title: str

    @property
    def label(self) -> str:
        return " / ".join(filter(None, [self.model, self.selection, self.feature_set]))

    @property
    def suits_threads(self) -> bool:
        """Whether its fit spends most of its time in libraries that release the GIL."""
        return self.model in THREADED_MODELS and is_regressor(self.pipeline["model"])

    @property
    def can_leave_out(self) -> bool:
        """Whether one fit gives leave-one-out. A selector would have seen every plot."""
        selects = "selection" in self.pipeline.named_steps
        return getattr(self.pipeline["model"], "can_leave_out", False) and not selects

    @contextmanager
    def blamed(self, *, by_name: bool) -> Iterator[None]:
        """The libraries check a parameter's value only as they fit; say whose it is."""
        try:
            yield
        except (ValueError, TypeError) as error:
            if not (self.settings or by_name):
                raise
            # XGBoost puts a time and a source file before its message, and a stack trace after it.
            reason = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).strip().partition("\n")[0])
            if given := ", ".join(f"{name} = {value!r}" for name, value in self.settings.items()):
                reason = f"[model] parameters ({given}) cannot be used: {reason}"
            kind = InputError if given else UnfittableError
            raise kind(f"{self.label}: {reason}" if by_name else reason) from error


@dataclass(frozen=True, kw_only=True)
class Builder:
    """What all of a study's pipelines share."""

    models: Sequence[str]
    selections: Sequence[str] = ()
    parameters: Mapping[str, Any]
    selection_parameters: Mapping[str, Any] = field(default_factory=dict)
    names: Sequence[str]  # Of all features.
    categories: Mapping[str, Mapping[str, int]]
    blocks: Sequence[Sequence[str]] = ()
    seed: int
    task: str = "regression"
    hierarchy: Nodes | None = None
    node_models: Mapping[str, str] = field(default_factory=dict)

    def candidates(self, feature_sets: Mapping[str, Sequence[str]]) -> list[Candidate]:
        sets: dict[str | None, list[str]] = {
            title: _expand(title, entries, self.names) for title, entries in feature_sets.items()
        }
        if not (self.models and self.selections):
            raise InputError("[model] name and selection each need at least one entry.")
        trials = product((sets or {None: list(self.names)}).items(), self.models, self.selections)
        return [self.build(model, selection, *chosen) for chosen, model, selection in trials]

    def build(
        self, model: str, selection: str, feature_set: str | None, features: list[str]
    ) -> Candidate:
        own = _own(self.parameters, "parameters", model, self.models)
        of_selection = {}
        if selection in self.selections:
            given = self.selection_parameters
            of_selection = _own(given, "selection_parameters", selection, self.selections)

        def pipeline_on(features: list[str]) -> Pipeline:
            blocks = [[at for at, name in enumerate(features) if name in on] for on in self.blocks]
            return build_pipeline(
                model,
                selection,
                own,
                self.seed,
                categorical=[at for at, name in enumerate(features) if name in self.categories],
                blocks=[block for block in blocks if block],
                selection_parameters=of_selection,
                task=self.task,
                hierarchy=self.hierarchy,
                node_models=self.node_models,
            )

        features = list(dict.fromkeys([*features, *self._introduce(pipeline_on(features))]))
        self._introduce(pipeline := pipeline_on(features))
        title = TASKS[self.task].models[model].title
        settings = own | of_selection
        return Candidate(model, selection, feature_set, features, pipeline, settings, title)

    def _introduce(self, pipeline: Pipeline) -> list[str]:
        """Tell a model that asks of all features. It answers with those it needs in every set."""
        adopt = getattr(pipeline["model"], "adopt_features", None)
        return adopt(self.names, self.categories) if adopt else []


def _own(given: Mapping[str, Any], key: str, name: str, names: Sequence[str]) -> dict[str, Any]:
    """The parameters of one of `names`, from a table for each or from the only one's table."""
    are_tables = all(isinstance(value, Mapping) for value in given.values())
    # A parameter may be a table too, as are the members of a vote.
    names_owners = not set(given).isdisjoint([*MODELS, *CLASSIFIERS, *SELECTIONS])
    if len(names) == 1 and not (are_tables and names_owners):
        return dict(given)
    if not are_tables:
        raise InputError(
            f"[model] {key} must say which of {listing(names)} they are for, as in "
            f"{key} = {{ {names[-1]} = {{ ... }} }}."
        )
    for owner in given:
        if owner not in names:
            hint = suggestion(owner, names)
            raise InputError(f"[model] {key} are given for '{owner}', which is not tried. {hint}")
    return dict(given.get(name, {}))


def _expand(title: str, entries: Sequence[str], names: Sequence[str]) -> list[str]:
    """The features that names and patterns stand for. Letter case counts if it can."""
    chosen: set[str] = set()
    for entry in [entries] if isinstance(entries, str) else entries:
        matches = (
            [name for name in names if name == entry]
            or [name for name in names if fnmatchcase(name, entry)]
            or [name for name in names if fnmatchcase(name.casefold(), entry.casefold())]
        )
        if not matches:
            hint = suggestion(entry, names)
            raise InputError(f"'{entry}' in the feature set '{title}' matches no feature. {hint}")
        chosen.update(matches)
    if not chosen:
        raise InputError(f"The feature set '{title}' is empty. List features or patterns in it.")
    return [name for name in names if name in chosen]


def fit_candidate(
    candidate: Candidate,
    features: pd.DataFrame,
    observed: np.ndarray,
    group: np.ndarray,
    rows: np.ndarray,
    *,
    drop_beyond_sd: float | None,
    by_name: bool,
    seed: int,
) -> tuple[Pipeline, np.ndarray]:
    """The pipeline fitted on `rows`, and the rows dropped as outliers by those rows alone."""
    table = features[candidate.features]

    def fit(on: np.ndarray) -> Pipeline:
        return fit_copy(candidate.pipeline, table.iloc[on], observed[on], group[on])

    with candidate.blamed(by_name=by_name):
        if drop_beyond_sd is None:
            return fit(rows), rows[:0]
        predicted = np.empty(len(rows))
        for rest, held in splits(folds_within(group[rows], OUTLIER_FOLDS, seed)):
            predicted[held] = fit(rows[rest]).predict(table.iloc[rows[held]])
        dropped = find_outliers(observed[rows], predicted, drop_beyond_sd)
        # A target that is constant but for a few plots has nothing else to learn from.
        dropped &= can_train(group[rows[~dropped]]) and np.ptp(observed[rows[~dropped]]) > 0
        return fit(rows[~dropped]), rows[dropped]


def folds_within(group: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Folds for a choice that must be made within one fold's training plots."""
    count = len(np.unique(group))
    fold = k_fold(len(group), group, min(most, count), seed)
    if not all(can_train(group[rest]) for rest, _ in splits(fold)):
        raise InputError(
            "Comparing models or dropping outliers needs folds within folds, and a fold's "
            f"{len(group)} training plots in {count} groups are too few. Add plots, or fit one "
            "model on all of them."
        )
    return fold
