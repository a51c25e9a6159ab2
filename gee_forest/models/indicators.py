"""Category codes as 0/1 columns."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.errors import InputError
from gee_forest.frozen import columns as forms


class Indicators(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replaces each of `columns` (positions) by a 0/1 column per code, and passes the others on.

    A code that `fit` did not see gives zeros in all of its feature's columns.

    Attributes
    ----------
    origin_ : the input column of each output column.
    codes_ : the code that each output column marks; NaN if the column is passed on.
    """

    def __init__(self, columns: Sequence[int] = ()) -> None:
        self.columns = columns

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        table = validate_data(self, X, dtype=float)
        codes = [np.array([np.nan])] * table.shape[1]
        for column in self.columns:
            if column not in range(len(codes)):
                raise InputError(f"There is no column {column!r} among {len(codes)} columns.")
            codes[column] = np.unique(table[:, column])
            if len(np.unique(codes[column].astype(np.float32))) < len(codes[column]):
                raise InputError(
                    f"The codes in column {column} are too close for float32 to tell apart. "
                    "Number the categories 0, 1, 2 and so on."
                )
        self.codes_ = np.concatenate(codes)
        self.origin_ = np.arange(len(codes)).repeat([len(own) for own in codes])
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.frozen_form().apply(validate_data(self, X, dtype=float, reset=False).T).T

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Names such as `forest_type=2`."""
        names = super().get_feature_names_out(input_features)[self.origin_]
        marks = ["" if np.isnan(code) else f"={code:.9g}" for code in self.codes_]
        return names + np.array(marks, dtype=object)

    def frozen_form(self) -> forms.Indicators:
        return forms.Indicators(self.origin_, np.nan_to_num(self.codes_), np.isnan(self.codes_))
