"""Scores of held-out predictions, with intervals from a bootstrap that follows the design."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtr, stdtrit

from gee_forest.folds import group_numbers
from gee_forest.metrics import LEVEL, regression_scores

RESAMPLES, AT_ONCE = 2000, 100
FEWEST_GROUPS = 5


class Scorer:
    """Scores any predictions of the plots that were held out, or of some of them."""

    def __init__(
        self,
        observed: np.ndarray,
        weight: np.ndarray,
        group: np.ndarray,
        strata: np.ndarray | None,
        held_out: np.ndarray,
        seed: int,
    ) -> None:
        self.observed, self.weight, self.held_out = observed, weight, held_out
        self._group = np.zeros(len(group), dtype=int)
        _, first, self._group[held_out] = np.unique(
            group[held_out], return_index=True, return_inverse=True
        )
        stratum = _pooled(np.zeros(len(first)) if strata is None else strata[held_out][first])
        self._freedom = len(stratum) - len(np.unique(stratum))
        self._draws = _resample(stratum, np.random.default_rng(seed))

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        """What each prediction costs, weighted. Candidates are ranked by the sum."""
        return self.weight * (predicted - self.observed) ** 2

    def scores(self, predicted: np.ndarray, among: np.ndarray | bool = True) -> dict[str, Any]:
        rows = self.held_out & among
        found = regression_scores(self.observed[rows], predicted[rows], self.weight[rows])
        # Whether the target has a true zero is told by all plots, not by a few of them.
        return found if self.observed.min() >= 0 else found | {"rrmse": None}

    def with_intervals(
        self, predicted: np.ndarray, among: np.ndarray | bool = True
    ) -> dict[str, Any]:
        """The scores, and under `intervals` the limits of each, or None for too few groups."""
        scores, rows = self.scores(predicted, among), self.held_out & among
        groups = len(np.unique(self._group[rows]))
        intervals: dict[str, list[float] | None] = {name: None for name in scores if name != "n"}
        if groups >= FEWEST_GROUPS:
            found = self._intervals(predicted, rows, groups)
            intervals |= {name: one for name, one in found.items() if scores[name] is not None}
        return scores | {"intervals": intervals}

    def _by_group(self, rows: np.ndarray) -> csr_array:
        """(plots, groups): the weight of each of the `rows`, in its group's column."""
        places = np.flatnonzero(rows), self._group[rows]
        return csr_array((self.weight[rows], places), shape=(len(rows), len(self._draws)))

    def _percentiles(self, values: np.ndarray, groups: int) -> list[float] | None:
        # Plain percentiles are too narrow for few groups, as the normal is against Student's t.
        tail = ndtr(stdtrit(min(groups - 1, self._freedom), (1 - LEVEL) / 2))
        finite = values[np.isfinite(values)]
        return np.quantile(finite, [tail, 1 - tail]).tolist() if finite.size else None

    def _intervals(self, predicted: np.ndarray, rows: np.ndarray, groups: int) -> dict[str, Any]:
        observed, error = self.observed[rows], (predicted - self.observed)[rows]
        centre = observed.mean()
        terms = [error**2, np.abs(error), error, observed - centre, (observed - centre) ** 2]
        by_group = csr_array(np.array([np.ones(len(error)), *terms]) @ self._by_group(rows)[rows])
        weight, *sums = by_group @ self._draws
        with np.errstate(divide="ignore", invalid="ignore"):  # A resample may miss these plots.
            mse, mae, bias, shift, square = sums / weight
            variance = np.where(square - shift**2 > 1e-9 * square, square - shift**2, np.nan)
            rmse = np.sqrt(mse)
            rrmse = 100 * rmse / np.where(centre + shift > 1e-9 * centre, centre + shift, np.nan)
        scores = {"r2": 1 - mse / variance, "rmse": rmse, "rrmse": rrmse, "mae": mae, "bias": bias}
        return {name: self._percentiles(values, groups) for name, values in scores.items()}


def _pooled(strata: np.ndarray) -> np.ndarray:
    """A stratum of one group shows no variance, so such strata are joined, or join the largest."""
    stratum = group_numbers(len(strata), pd.Series(strata))
    sizes = np.bincount(stratum)
    alone = sizes[stratum] == 1
    return np.where(alone, -1 if alone.sum() > 1 else sizes.argmax(), stratum)


def _resample(stratum: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A factor on each group's weight in each resample, by Rao and Wu's n - 1 draws a stratum."""
    draws = np.ones((len(stratum), RESAMPLES))
    for number in np.unique(stratum):
        members = np.flatnonzero(stratum == number)
        if (count := len(members)) > 1:
            for column in range(0, RESAMPLES, AT_ONCE):
                picks = AT_ONCE * random.integers(count, size=(count - 1, AT_ONCE))
                counts = np.bincount((picks + range(AT_ONCE)).ravel(), minlength=count * AT_ONCE)
                draws[members, column : column + AT_ONCE] = counts.reshape(count, -1)
            draws[members] *= count / (count - 1)
    return draws
