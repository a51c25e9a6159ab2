"""Dropping columns that can add nothing to any model."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.models.parameters import estimator_class
from gee_forest.selection.base import Blocks, unit_numbers


@estimator_class
class DistinctSelector(SelectorMixin, BaseEstimator):
    """Drops constant columns and exact copies of earlier ones, but always keeps one column.

    Category codes are no copy of the same numbers taken as amounts. A block is dropped only whole.
    `keep_copies` is for a model that names its features, and may name the later one.
    """

    keep_copies: bool = False
    categorical: Sequence[int] = ()
    blocks: Blocks = ()

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        table = validate_data(self, X, dtype=float)
        unit = unit_numbers(table.shape[1], self.categorical, self.blocks)
        first: dict[tuple[bytes, bool], int] = {}
        varying = np.flatnonzero(np.ptp(table, axis=0)).tolist()
        for column in varying:
            values = (table[:, column] + 0.0).tobytes()  # The sum turns -0 into 0.
            first.setdefault((values, column in self.categorical), column)
        useful = varying if self.keep_copies else list(first.values())
        self.support_ = np.isin(unit, unit[useful] if useful else 0)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_
