"""Screening features by how stable their PLS coefficients are under resampling."""

from typing import Any

import numpy as np

from gee_forest.models.base import table
from gee_forest.models.parameters import (
    estimator_class,
    require_level,
    require_share,
    require_whole,
)
from gee_forest.models.pls import PLSRegressor, components
from gee_forest.models.tuning import whole_seed
from gee_forest.selection.base import Plots, UnitSelector
from gee_forest.selection.ranking import best_first, standardised


@estimator_class
class BootstrapSelector(UnitSelector):
    """Drops the features whose PLS coefficient β is within its noise, until all that remain pass.

    A feature passes if |β| exceeds the 1 - `alpha` quantile of |β of a resample - β|. For a
    category or a block, |·| is the length of its vector of coefficients. If none passes, the
    closest is kept.

    Parameters
    ----------
    resamples, share : each resample draws this share of the plots, or of the groups, with
        replacement.

    Attributes
    ----------
    ratios_ : for each unit, |β| over that quantile in the last round that it took part in.
    rounds_ : the number of units that each round began with.
    """

    alpha: float = 0.3
    resamples: int = 100
    share: float = 0.75
    random_state: int | None = 0

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        require_level("alpha", self.alpha)
        require_whole("resamples", self.resamples)
        require_share("share", self.share)
        seed = whole_seed(self.random_state)
        draws = self._draws(plots.group, seed)
        left, dropped = np.arange(plots.units), np.arange(0)
        self.ratios_, self.rounds_ = np.zeros(plots.units), []
        while True:
            self.rounds_.append(len(left))
            self.ratios_[left] = self._ratios(plots, left, draws, seed)[left]
            left = left[best_first(self.ratios_[left])]
            passed = int((self.ratios_[left] > 1).sum())
            if passed in (0, len(left)):
                return np.concatenate([left, dropped]), max(1, passed)
            left, dropped = left[:passed], np.concatenate([left[passed:], dropped])

    def _draws(self, group: np.ndarray, seed: int) -> list[np.ndarray]:
        """The rows of each resample."""
        count, random = group.max() + 1, np.random.default_rng(seed)
        drawn = random.integers(count, size=(self.resamples, max(2, round(self.share * count))))
        rows = np.arange(len(group))
        return [rows.repeat(np.bincount(groups, minlength=count)[group]) for groups in drawn]

    def _ratios(
        self, plots: Plots, units: np.ndarray, draws: list[np.ndarray], seed: int
    ) -> np.ndarray:
        X, y, unit = plots.columns(units), plots.y, plots.unit[np.isin(plots.unit, units)]
        count = PLSRegressor(random_state=seed).fit(X, y, plots.group).n_components_

        def slopes(rows: np.ndarray | slice) -> np.ndarray:
            return components(standardised(X[rows]), standardised(y[rows]), count).slopes[-1]

        def lengths(values: np.ndarray) -> np.ndarray:
            return np.sqrt(np.bincount(unit, values**2, plots.units))

        beta = slopes(slice(None))
        noise = np.quantile([lengths(slopes(rows) - beta) for rows in draws], 1 - self.alpha, 0)
        return lengths(beta) / np.maximum(noise, 1e-12)

    def _table(self, names: list[str]) -> dict[str, Any]:
        kept = self.ranked_units_[: self.k_]
        note = f"The rounds began with {', '.join(map(str, self.rounds_))} features. "
        if self.ratios_[kept[0]] > 1:
            note += f"A ratio above 1 passes at α = {self.alpha:g}."
        else:
            note += "No feature passed the last round, so the closest one was kept."
        rows = [[names[unit], self.ratios_[unit]] for unit in kept]
        return table("Bootstrap screen", ["feature", "coefficient / its noise"], rows, note)
