"""Screening by the significance of each feature's correlation with the target."""

from typing import Any

import numpy as np

from gee_forest.models.base import table
from gee_forest.models.parameters import estimator_class, require_level
from gee_forest.selection.base import Plots, UnitSelector
from gee_forest.selection.ranking import correlation_tests


@estimator_class
class PearsonSelector(UnitSelector):
    """Keeps the features whose Pearson correlation has a two-sided p-value below `alpha`.

    A category or a block gets the F test of its regression, which for one column is the same test.
    If nothing passes, the feature with the lowest p-value is kept.

    Attributes
    ----------
    correlations_, p_values_ : of each unit; correlations are absolute.
    """

    alpha: float = 0.05

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        require_level("alpha", self.alpha)
        order, self.correlations_, self.p_values_ = correlation_tests(plots)
        return order, max(1, int((self.p_values_ < self.alpha).sum()))

    def _table(self, names: list[str]) -> dict[str, Any]:
        note = f"These features correlate with the target at p < {self.alpha:g}."
        if self.p_values_.min() >= self.alpha:
            note = f"No feature reached p < {self.alpha:g}, so the closest one was kept."
        rows = [
            [names[unit], self.correlations_[unit], self.p_values_[unit]]
            for unit in self.ranked_units_[: self.k_]
        ]
        return table("Pearson screen", ["feature", "absolute correlation", "p"], rows, note)
