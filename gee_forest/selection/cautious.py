"""The default selection of most models, which drops features only where that clearly helps."""

import numpy as np
from sklearn.base import BaseEstimator

from gee_forest.models.tuning import cautious_choice
from gee_forest.selection.base import Plots
from gee_forest.selection.top_k import TopKSelector

SIZE_DIVISOR = 3
LEAST_GROUPS = 3  # Fewer can show nothing clearly, and leave an inner fit no groups to tune on.


class CautiousSelector(TopKSelector):
    """Keeps every feature, unless the top third, ninth and so on predict clearly better.

    It takes the parameters of `TopKSelector`, and has the same attributes.
    """

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        if plots.group.max() + 1 >= LEAST_GROUPS:
            return super()._select(plots)
        self.sweep_ = {}
        return np.arange(plots.units), plots.units

    def _sizes(self, features: int) -> list[int]:
        sizes = [features]
        while (smaller := round(sizes[0] / SIZE_DIVISOR)) >= 2:
            sizes.insert(0, smaller)
        return sizes

    def _choose(self, losses: np.ndarray, group: np.ndarray) -> int:
        return cautious_choice(losses, default=len(losses) - 1, group=group)

    def _shortcut(
        self, model: BaseEstimator, plots: Plots, order: np.ndarray, sizes: list[int]
    ) -> None:
        """None: all plots helped to rank the features, which flatters small sets even of noise."""
