"""What all selectors share: they keep or drop whole units.

A unit is a numeric feature, a categorical feature with all its levels, or a block of features
such as the bands of an embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.errors import InputError, listing
from gee_forest.folds import group_numbers
from gee_forest.models.indicators import Indicators
from gee_forest.models.parameters import estimator_class

Blocks = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Plots:
    """Plots as a selector sees them, with an indicator column for each level of a category."""

    X: np.ndarray
    y: np.ndarray
    group: np.ndarray
    unit: np.ndarray  # Of each column of X, from 0.

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    def rows(self, rows: np.ndarray) -> "Plots":
        group = np.unique(self.group[rows], return_inverse=True)[1]
        return Plots(self.X[rows], self.y[rows], group, self.unit)

    def columns(self, units: ArrayLike) -> np.ndarray:
        """The columns of X that belong to `units`, in the table's order."""
        return self.X[:, np.isin(self.unit, units)]


def unit_numbers(width: int, categorical: Sequence[int], blocks: Blocks) -> np.ndarray:
    """Each column's unit, numbered from 0 in the table's order."""
    in_blocks = [column for block in blocks for column in block]
    if outside := [column for column in [*categorical, *in_blocks] if not 0 <= column < width]:
        raise InputError(f"The table has columns 0 to {width - 1}, but not {listing(outside)}.")
    if len(set(in_blocks)) < len(in_blocks):
        raise InputError("A column may be in one block only, and only once.")
    first = np.arange(width)
    for block in filter(len, blocks):
        first[list(block)] = min(block)
    return np.unique(first, return_inverse=True)[1]


@estimator_class
class UnitSelector(SelectorMixin, BaseEstimator):
    """Ranks units, and keeps the first few.

    Parameters
    ----------
    categorical : the columns that hold category codes.
    blocks : lists of columns that are kept or dropped together.

    Attributes
    ----------
    order_ : column numbers, best first.
    k_ : the number of units kept.
    """

    categorical: Sequence[int] = ()
    blocks: Blocks = ()

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        table, target = self._validated(X, y)
        self.unit_ = unit = unit_numbers(table.shape[1], self.categorical, self.blocks)
        if len(self.categorical):
            indicators = Indicators(tuple(self.categorical)).fit(table)
            table, unit = np.asarray(indicators.transform(table)), unit[indicators.origin_]
        plots = Plots(table, target, group_numbers(len(target), groups), unit)
        self.ranked_units_, self.k_ = self._select(plots)
        place = np.argsort(self.ranked_units_)[self.unit_]
        self.order_, self.support_ = np.argsort(place, kind="stable"), place < self.k_
        return self

    def _validated(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        table, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        return table, target.astype(float)

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        """All units, best first, and how many of them to keep."""
        raise NotImplementedError

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """Tables for the report: how the choice was made."""
        check_is_fitted(self)
        names = np.asarray(feature_names, dtype=object)
        units = [names[self.unit_ == unit] for unit in range(self.unit_.max() + 1)]
        return [self._table([listing(unit, limit=2) for unit in units])]

    def _table(self, names: list[str]) -> dict[str, Any]:
        """The report's table, given a name for each unit."""
        raise NotImplementedError

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
