"""A classifier for each node of a tree of classes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from gee_forest.ensembles.pipeline import PlotPipeline
from gee_forest.errors import InputError, listing, suggestion
from gee_forest.folds import group_numbers
from gee_forest.frozen.choices import Hierarchy
from gee_forest.frozen.forms import Form
from gee_forest.models.classifier import PlotClassifier, constant, encoded
from gee_forest.models.freeze import form_of
from gee_forest.models.tuning import fit_copy
from gee_forest.selection.base import Blocks

ROOT = "all"
# The nodes by name, root first. Each lists its branches, with all the labels under each as text.
Nodes = Mapping[str, Mapping[str, Sequence[str]]]


class FittedNode(NamedTuple):
    """A node's model, which knows by position the branches that had samples."""

    name: str
    model: Any
    path: np.ndarray  # Each class's branch, from 1; 0 if it is under none.


class HierarchyClassifier(PlotClassifier):
    """Decides from the root down, with a copy of `estimator` fitted on the samples under each node.

    A class's probability is the product along its path. The label follows the winning branches,
    so now and then it is not the most probable class.

    Parameters
    ----------
    estimator : any classifier that can be frozen. A pipeline selects features at each node.
    hierarchy : the nodes, as `validation.classes.Classes` derives them. None is flat.
    node_estimators : other classifiers for some nodes, by the branch's name; the root is "all".

    Attributes
    ----------
    nodes_ : the nodes at which two or more branches had samples, root first.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        hierarchy: Nodes | None = None,
        node_estimators: Mapping[str, BaseEstimator] | None = None,
    ) -> None:
        self.estimator = estimator
        self.hierarchy = hierarchy
        self.node_estimators = node_estimators

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        categorical: Sequence[int] = (),
        blocks: Blocks = (),
        names: Sequence[str] | None = None,
    ) -> Self:
        """The last three describe the columns to an `estimator` that is a `PlotPipeline`."""
        table, self.classes_, codes = encoded(self, X, y)
        self.check_parameters()
        group, self.nodes_ = group_numbers(len(codes), groups), []
        for name, path in self._paths([str(label) for label in self.classes_]):
            estimator = clone((self.node_estimators or {}).get(name, self.estimator))
            rows = path[codes] > 0
            own = table[rows]
            if isinstance(estimator, PlotPipeline):
                estimator.set_params(categorical=categorical, blocks=blocks)
                own = pd.DataFrame(own, columns=names)
            model = fit_copy(estimator, own, path[codes[rows]] - 1, group[rows])
            self.nodes_.append(FittedNode(name, model, path))
        self.form_ = self.joined([form_of(node.model) for node in self.nodes_])
        return self

    def check_parameters(self) -> None:
        names = self.hierarchy or [ROOT]
        for name in self.node_estimators or {}:
            if name not in names:
                hint = suggestion(name, names)
                raise InputError(f"The hierarchy does not branch at a node '{name}'. {hint}")

    def joined(self, choices: Sequence[Form]) -> Form:
        """The choice of a class, given a choice for each of `nodes_`."""
        if len(choices) == 0:
            return constant(np.ones(1))
        return Hierarchy(tuple(choices), np.column_stack([node.path for node in self.nodes_]))

    def _paths(self, labels: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        """The nodes at which these labels part, each with its `path`."""
        nodes = self.hierarchy or {ROOT: {label: [label] for label in labels}}
        if missing := set(labels).difference(*nodes[ROOT].values()):
            raise InputError(
                f"The hierarchy lacks the label {listing(map(repr, sorted(missing)))}."
            )
        for name, branches in nodes.items():
            sampled = [under for under in branches.values() if set(under) & set(labels)]
            number = {label: at for at, under in enumerate(sampled, 1) for label in under}
            if len(sampled) > 1:
                yield name, np.array([number.get(label, 0) for label in labels])
