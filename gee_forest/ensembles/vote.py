"""Classifiers that vote."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from gee_forest.ensembles.auto import blend_weights
from gee_forest.errors import InputError
from gee_forest.frozen.columns import Columns
from gee_forest.frozen.combinators import chain
from gee_forest.frozen.forms import Form
from gee_forest.models.base import table
from gee_forest.models.catalogue import SINGLE_CLASSIFIERS
from gee_forest.models.class_trials import InnerFolds, fair_sample
from gee_forest.models.classifier import PlotClassifier
from gee_forest.models.freeze_classes import ballot_of, choice, mean_of, probabilities_of
from gee_forest.models.parameters import estimator_class, require_choice, with_parameters
from gee_forest.models.tuning import whole_seed

MEMBERS = ("mlc", "network", "svm", "rf")
TRIAL_ROWS = 3000
TIE_BREAK = 0.5  # Of a vote, so it can never overturn a majority.
# Inner folds of a few hundred samples tell members apart poorly, so weights move slowly.
GROUPS_PER_EVIDENCE = 30


class Vote(PlotClassifier):
    """What all votes share.

    Attributes
    ----------
    voters_ : the fitted members, by name. They know the classes by position.
    weights_ : each member's weight. They sum to 1.
    accuracies_ : each member's accuracy on inner folds, if the weights needed them.
    """

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """Each member's weight, and the accuracy behind it."""
        rows = [
            [SINGLE_CLASSIFIERS[name].title, weight, self.accuracies_.get(name)]
            for name, weight in self.weights_.items()
        ]
        note = "Scores from inner folds set any unequal weights. They are not the map's accuracy."
        return [table("Members of the vote", ["member", "weight", "accuracy"], rows, note)]

    def _fit(self, X: np.ndarray, y: np.ndarray, group: np.ndarray) -> Form:
        self.voters_ = {name: one.fit(X, y, group) for name, one in self._members().items()}
        self.accuracies_: dict[str, float] = {}
        weights = self._weights(X, y, group)
        self.weights_ = dict(zip(self.voters_, (weights / weights.sum()).tolist(), strict=True))
        return choice(self._count([voter.form_ for voter in self.voters_.values()], weights))

    def _held_out(
        self, X: np.ndarray, y: np.ndarray, group: np.ndarray
    ) -> tuple[InnerFolds, np.ndarray]:
        """Inner folds, and the members' held-out probabilities at the settings that they chose."""
        seed = whole_seed(self.random_state)
        rows = fair_sample(y, TRIAL_ROWS, seed)
        X, folds = X[rows], InnerFolds(y[rows], group[rows], seed)
        drafts = [voter.settled() for voter in self.voters_.values()]

        def predict(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
            return [clone(one).fit(X[train], y).predict_proba(X[test]) for one in drafts]

        held_out = folds.held_out(predict, len(drafts))
        self.accuracies_ = dict(zip(self.voters_, folds.accuracies(held_out).tolist(), strict=True))
        return folds, held_out

    def _count(self, choices: list[Form], weights: np.ndarray) -> Form:
        kept = np.flatnonzero(weights)
        return mean_of([probabilities_of(choices[at]) for at in kept], weights[kept])

    def _members(self) -> dict[str, PlotClassifier]:
        return {name: member(name, {}, whole_seed(self.random_state)) for name in MEMBERS}

    def _weights(self, X: np.ndarray, y: np.ndarray, group: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@estimator_class
class VoteClassifier(Vote):
    """A vote of single classifiers.

    Parameters
    ----------
    members : their names, or a mapping from each name to its parameters.
    voting : "soft" averages their probabilities, and "weighted" weighs those by their accuracy on
        inner folds. "hard" counts their labels; their mean probabilities count as half a further
        vote, which breaks ties.
    """

    members: Sequence[str] | Mapping[str, Mapping[str, Any]] = MEMBERS
    voting: str = "weighted"

    def check_parameters(self) -> None:
        require_choice("voting", self.voting, ("hard", "soft", "weighted"))
        if not isinstance(self.members, list | tuple | Mapping) or not self.members:
            raise InputError(f'members must be a list such as ["svm", "rf"], not {self.members!r}.')
        for name in self.members:
            require_choice("member", name, SINGLE_CLASSIFIERS)
        if len(self._members()) < len(self.members):  # Building them checks their parameters.
            raise InputError(f"members names a classifier twice: {self.members!r}.")

    def _members(self) -> dict[str, PlotClassifier]:
        own = self.members if isinstance(self.members, Mapping) else {}
        seed = whole_seed(self.random_state)
        return {name: member(name, own.get(name, {}), seed) for name in self.members}

    def _weights(self, X: np.ndarray, y: np.ndarray, group: np.ndarray) -> np.ndarray:
        if self.voting == "weighted":
            folds, held_out = self._held_out(X, y, group)
            if (accuracies := folds.accuracies(held_out)).sum() > 0:
                return accuracies
        return np.ones(len(self.voters_))

    def _count(self, choices: list[Form], weights: np.ndarray) -> Form:
        if self.voting != "hard":
            return super()._count(choices, weights)
        return mean_of([_ballot_with_tie_break(one, TIE_BREAK / len(choices)) for one in choices])


def _ballot_with_tie_break(chooser: Form, share: float) -> Form:
    own = Columns(np.arange(chooser.outputs))  # So that the member is evaluated once.
    return chain(chooser, mean_of([ballot_of(own), probabilities_of(own)], [1, share]))


def member(name: str, parameters: Mapping[str, Any], seed: int) -> PlotClassifier:
    """The unfitted single classifier of that name."""
    if not isinstance(parameters, Mapping):
        raise InputError(f"The member '{name}' takes a table of parameters, not {parameters!r}.")
    return with_parameters(SINGLE_CLASSIFIERS[name].build(seed), parameters)


class AutoClassifier(Vote):
    """A weighted mean of the probabilities of Gaussian likelihoods, a network, an SVM and a forest.

    Each member is tuned on inner folds. The weights minimise the Brier score there, and stay near
    equal while samples are few. Rows with the same label in `groups` are always held out together.
    """

    def _weights(self, X: np.ndarray, y: np.ndarray, group: np.ndarray) -> np.ndarray:
        folds, held_out = self._held_out(X, y, group)
        errors, equal = folds.errors(held_out).reshape(len(held_out), -1).T, np.ones(len(held_out))
        # A member without a fault on a few easy samples has proved little.
        if not errors.any(axis=0).all():
            return equal
        groups = len(np.unique(folds.group[folds.scored]))
        return blend_weights(errors, equal, groups / GROUPS_PER_EVIDENCE)
