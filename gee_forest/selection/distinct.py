"""Dropping columns that can add nothing to any model."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data


class DistinctSelector(SelectorMixin, BaseEstimator):
    """Drops constant columns and exact copies of earlier ones, but always keeps one column."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        table = validate_data(self, X, dtype=float)
        self.support_ = np.zeros(table.shape[1], dtype=bool)
        self.support_[np.unique(table, axis=1, return_index=True)[1]] = True
        self.support_ &= np.ptp(table, axis=0) > 0
        if not self.support_.any():
            self.support_[0] = True
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_
