"""What our classifiers share: a library trains them, and their frozen form predicts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.folds import group_numbers
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.columns import Columns, Scale
from gee_forest.frozen.combinators import chain
from gee_forest.frozen.forms import Form
from gee_forest.models.base import Standard
from gee_forest.models.class_trials import InnerFolds, fair_sample
from gee_forest.models.freeze_classes import choice
from gee_forest.models.parameters import TUNED, estimator_class
from gee_forest.models.tuning import draft, one_blas_thread, whole_seed

TUNING_ROWS = 1000


def encoded(estimator: Any, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, ...]:
    """The checked table, the sorted labels, and each row's position among them."""
    table, labels = validate_data(estimator, X, y, dtype=float, order="C")
    check_classification_targets(labels)
    return table, *np.unique(labels, return_inverse=True)


def constant(shares: np.ndarray) -> Form:
    """The same choice everywhere."""
    return choice(Affine(np.zeros((len(shares), 1)), shares))


@estimator_class
class PlotClassifier(ClassifierMixin, BaseEstimator):
    """In what subclasses write, `y` numbers two or more classes from 0, and `group` the groups."""

    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with the same label in `groups` are held out together when tuning."""
        self.check_parameters()
        table, self.classes_, codes = encoded(self, X, y)
        with one_blas_thread():
            self.form_ = self._fit(table, codes, group_numbers(len(codes), groups))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        winner = self._choice(X)[0]
        return self.classes_[winner.astype(int)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._choice(X)[1:].T

    def frozen_form(self) -> Form:
        return self.form_

    def check_parameters(self) -> None:
        """Raise `InputError` for a setting that the model does not take."""

    def settled(self) -> "PlotClassifier":
        """A cheap, unfitted copy of this fitted model, which tunes nothing again."""
        return draft(self)

    def _choice(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.form_.apply(validate_data(self, X, dtype=float, reset=False).T)

    def _fit(self, X: np.ndarray, y: np.ndarray, group: np.ndarray) -> Form:
        """The form of the choice."""
        raise NotImplementedError


class TunedClassifier(PlotClassifier, ABC):
    """A classifier of standardised features, whose settings may be "tuned" on inner folds.

    Attributes
    ----------
    settings_ : the settings in use, tuned or given.
    """

    grid: ClassVar[dict[str, tuple[Any, ...]]]  # The first of each serves if nothing can be tuned.
    most_rows: ClassVar[int] = 2**20

    def settled(self) -> PlotClassifier:
        return clone(self).set_params(**self.settings_)

    def _fit(self, X: np.ndarray, y: np.ndarray, group: np.ndarray) -> Form:
        seed, (mean, scale, varies) = whole_seed(self.random_state), Standard.of(X)
        grid = {
            name: values if getattr(self, name) == TUNED else (getattr(self, name),)
            for name, values in self.grid.items()
        }
        self.settings_ = {name: values[0] for name, values in grid.items()}
        if not (varies.any() and y.any()):
            return constant(np.bincount(y) / len(y))
        standardise = chain(Columns(np.flatnonzero(varies)), Scale(mean[varies], scale[varies]))
        Z = np.ascontiguousarray(standardise.apply(X.T).T)
        if len(candidates := list(product(*grid.values()))) > 1:
            rows = fair_sample(y, TUNING_ROWS, seed)
            folds = InnerFolds(y[rows], group[rows], seed)
            best = self._best(Z[rows], folds, grid, len(candidates))
            self.settings_ = dict(zip(grid, candidates[best], strict=True))
        rows = fair_sample(y, self.most_rows, seed)
        [form] = self._forms(Z[rows], y[rows], {k: (v,) for k, v in self.settings_.items()})
        return chain(standardise, form)

    def _best(self, Z: np.ndarray, folds: InnerFolds, grid: dict[str, Any], count: int) -> int:
        def predict(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
            return [form.apply(Z[test].T)[1:].T for form in self._forms(Z[train], y, grid)]

        return int(folds.losses(folds.held_out(predict, count)).sum(axis=1).argmin())

    @abstractmethod
    def _forms(self, Z: np.ndarray, y: np.ndarray, grid: dict[str, Any]) -> Iterator[Form]:
        """A choice for each combination of the grid's values, in the order of `product`."""
