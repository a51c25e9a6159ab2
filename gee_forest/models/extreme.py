"""XGBoost, for a target of any scale."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from xgboost import XGBRegressor

from gee_forest.frozen.trees import LEAF, Trees
from gee_forest.models.base import Standard
from gee_forest.models.forests import checked_target
from gee_forest.models.freeze_trees import freeze_xgboost

# The objectives that mean the same in any unit. Others see the target as it is.
UNITLESS = ("reg:squarederror", "reg:absoluteerror", "reg:quantileerror")


class ExtremeBoostingRegressor(XGBRegressor):
    """`XGBRegressor` on the standardised target, as it refuses splits that gain under 1e-6.

    It tunes nothing, so it ignores `groups`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        target = checked_target(y)
        mean, scale, _ = Standard.of(target, 1e-14)
        is_unitless = self.objective in UNITLESS and self.base_score is None
        self.mean_, self.scale_ = (float(mean), float(scale)) if is_unitless else (0.0, 1.0)
        super().fit(X, (target - self.mean_) / self.scale_)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        validate_data(self, X, reset=False, accept_sparse=True, ensure_all_finite="allow-nan")
        return self.mean_ + self.scale_ * super().predict(X).astype(float)

    def frozen_form(self) -> Trees:
        trees = freeze_xgboost(self)
        value = np.where(trees.feature == LEAF, trees.value * self.scale_, trees.value)
        return replace(trees, value=value, offset=self.mean_ + self.scale_ * trees.offset)

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = False, True
        return tags
