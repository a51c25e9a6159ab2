"""What the models that work on standardised features share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from gee_forest.errors import InputError
from gee_forest.folds import group_numbers
from gee_forest.frozen.columns import Columns, Scale
from gee_forest.frozen.combinators import Blend
from gee_forest.frozen.folding import folded
from gee_forest.frozen.forms import Form, rows_read
from gee_forest.models.parameters import estimator_class
from gee_forest.models.tuning import inner_folds, whole_seed

TUNING_FOLDS = 5


class Standard(NamedTuple):
    """The mean and standard deviation of each column, and whether it varies at all."""

    mean: np.ndarray
    scale: np.ndarray
    varies: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, precision: float = 2**-23) -> "Standard":
        """By default a column must vary by more than float32 rounds it, as maps are float32."""
        varies = np.ptp(values, axis=0) > precision * np.abs(values).max(axis=0)
        return cls(values.mean(axis=0), np.where(varies, values.std(axis=0), 1.0), varies)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Standardised values. A constant column is all 0."""
        return (values - self.mean) / self.scale * self.varies


@estimator_class
class StandardisedRegressor(RegressorMixin, BaseEstimator, ABC):
    """A model of the standardised target on the standardised features that vary.

    In the methods that subclasses write, `Z` and `y` are standardised, and `group` numbers each
    plot's group from 0.
    """

    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Plots with the same label in `groups` are held out together when tuning."""
        table, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        self.check_parameters()
        target = target.astype(float)
        self.standard_, self.target_standard_ = Standard.of(table), Standard.of(target, 1e-14)
        self.columns_ = rows_read(np.flatnonzero(self.standard_.varies))
        group = group_numbers(len(target), groups)
        self._fit(self._standardised(table), self.target_standard_.apply(target), group)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        table = validate_data(self, X, dtype=float, reset=False)
        mean, scale, _ = self.target_standard_
        return mean + scale * self._predict(self._standardised(table))

    def frozen_form(self) -> Form:
        mean, scale, varies = (part[self.columns_] for part in self.standard_)
        scaling = Scale(mean, np.where(varies, scale, np.finfo(float).max))
        form = folded(Columns(self.columns_), scaling, self._form())
        return Blend((form,), self.target_standard_.scale[None], float(self.target_standard_.mean))

    def sweep_predictions(
        self, X: ArrayLike, y: ArrayLike, groups: Any, order: ArrayLike, sizes: Sequence[int]
    ) -> np.ndarray:
        """Held-out predictions from the columns `order[:size]`, a row for each of `sizes`.

        They serve to compare candidates. As the same plots choose the settings, they are no
        accuracy. The estimator need not be fitted, and is not changed.
        """
        table, target = check_X_y(X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        self.check_parameters()
        table, target = table[:, np.asarray(order)], target.astype(float)
        if not all(1 <= size <= table.shape[1] for size in sizes):
            raise InputError(f"Each size must be 1 to {table.shape[1]}, unlike in {list(sizes)}.")
        standard, own = Standard.of(table), Standard.of(target, 1e-14)
        # A constant column is left out, as in `fit`.
        Z = standard.apply(table)[:, rows_read(np.flatnonzero(standard.varies))]
        widths = np.cumsum(standard.varies)[np.asarray(sizes) - 1]
        distinct, place = np.unique(widths, return_inverse=True)
        group = group_numbers(len(target), groups)
        predicted = self._sweep(Z, own.apply(target), group, distinct.clip(1))
        predicted[distinct == 0] = 0.0
        return own.mean + own.scale * predicted[place]

    def _standardised(self, table: np.ndarray) -> np.ndarray:
        return self.standard_.apply(table)[:, self.columns_]

    def _folds(self, group: np.ndarray, folds: int = TUNING_FOLDS) -> np.ndarray:
        return inner_folds(group, whole_seed(self.random_state), folds)

    def check_parameters(self) -> None:
        """Raise `InputError` for a setting that the model does not take."""

    @abstractmethod
    def _fit(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> None: ...

    @abstractmethod
    def _predict(self, Z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _form(self) -> Form:
        """What `_predict` does."""

    @abstractmethod
    def _sweep(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Held-out predictions from the first columns of `Z`, a row for each ascending size."""


def is_ungrouped(group: np.ndarray) -> bool:
    return bool(group.max() + 1 == len(group))


def best_row(predicted: np.ndarray, y: np.ndarray) -> int:
    """The first candidate with the least squared error."""
    return int(((predicted - y) ** 2).sum(axis=1).argmin())


def table(title: str, columns: Sequence[str], rows: Iterable[Any], note: str) -> dict[str, Any]:
    """A table for the report, in strict JSON: a number that is not finite becomes None."""
    cells = [[_plain(cell) for cell in row] for row in rows]
    return {"title": title, "columns": list(columns), "rows": cells, "note": note}


def _plain(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return None if isinstance(cell, float) and not np.isfinite(cell) else cell
