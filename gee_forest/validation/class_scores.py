"""Accuracies of held-out classes, with intervals that follow the design."""

from collections.abc import Collection, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from gee_forest.metrics import LEVEL, binomial_limits, class_scores
from gee_forest.validation.scores import FEWEST_GROUPS, Scorer

OVERALL = ("overall_accuracy", "kappa", "macro_f1")
PER_CLASS = ("producers_accuracy", "users_accuracy", "f1")


class ClassScorer(Scorer):
    """Observations and predictions are the values of `classes`.

    A row may be a pixel. `plot` numbers each row's plot, whose weight its rows share.
    """

    def __init__(self, classes: Mapping[str, int], plot: np.ndarray, *rows: Any) -> None:
        super().__init__(*rows)
        self.classes, self.plot = classes, plot

    def regrouped(
        self, branches: Mapping[str, Collection[str]], predicted: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """A scorer of `branches` for the rows that belong in one and reached one, and theirs."""

        def branch_of(values: np.ndarray) -> np.ndarray:
            members = ([self.classes[label] for label in one] for one in branches.values())
            return np.select([np.isin(values, one) for one in members], range(len(branches)), -1)

        scorer, reached = copy(self), branch_of(predicted)
        scorer.classes = {name: number for number, name in enumerate(branches)}
        scorer.observed = branch_of(self.observed)
        scorer.held_out = self.held_out & (scorer.observed >= 0) & (reached >= 0)
        return scorer, reached

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return self.weight * (predicted != self.observed)

    def count(self, rows: np.ndarray) -> float:
        """How many plots the rows make up."""
        return round(float((1 / np.bincount(self.plot)[self.plot[rows]]).sum()), 9)

    def scores(self, predicted: np.ndarray, among: np.ndarray | bool = True) -> dict[str, Any]:
        rows = self.held_out & among
        found = class_scores(*self._totals(predicted, rows).sum(axis=-1))
        plots = len(np.unique(self.plot[rows]))
        return {name: _plain(found[name]) for name in OVERALL} | {"n": plots}

    def confusion(self, predicted: np.ndarray) -> dict[str, Any]:
        truth = self._is_class(self.observed[self.held_out])
        mapped = self._is_class(predicted[self.held_out])
        part, weight = 1 / np.bincount(self.plot)[self.plot], self.weight[self.held_out]
        return {
            "rows": "observed",
            "columns": "predicted",
            "labels": list(self.classes),
            "counts": ((truth * part[self.held_out]) @ mapped.T).round(9).tolist(),
            "shares": ((truth * weight / weight.sum()) @ mapped.T).tolist(),
        }

    def per_class(self, predicted: np.ndarray) -> list[dict[str, Any]]:
        totals = self._totals(predicted, self.held_out)
        found, table = class_scores(*totals.sum(axis=-1)), []
        for at, (label, value) in enumerate(self.classes.items()):
            truth, mapped = (self.held_out & (one == value) for one in (self.observed, predicted))
            hit = truth & mapped
            # F1 rises with the share of hits among the plots that are or were called the class.
            overlap = self._share_limits(hit, truth | mapped)
            f1 = overlap and [2 * share / (1 + share) for share in overlap]
            limits = self._share_limits(hit, truth), self._share_limits(hit, mapped), f1
            table.append(
                {
                    "label": label,
                    "plots": len(np.unique(self.plot[self.observed == value])),
                    "observed": self.count(truth),
                    "predicted": self.count(mapped),
                    **{name: _plain(found[name][at]) for name in PER_CLASS},
                    "intervals": dict(zip(PER_CLASS, limits, strict=True)),
                }
            )
        return table

    def _is_class(self, values: np.ndarray) -> np.ndarray:
        return np.array([*self.classes.values()])[:, None] == values

    def _totals(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The weight that is correct, observed and predicted, by class and by group."""
        truth, mapped = self._is_class(self.observed), self._is_class(predicted)
        return np.array([one @ self._by_group(rows) for one in (truth & mapped, truth, mapped)])

    def _intervals(self, predicted: np.ndarray, rows: np.ndarray, groups: int) -> dict[str, Any]:
        totals, hit = self._totals(predicted, rows), rows & (predicted == self.observed)
        chance = float(class_scores(*totals.sum(axis=-1))["chance"])
        resampled = class_scores(*(totals @ self._draws))
        # Kappa is the accuracy on another scale, and has a variance of its own.
        scaled = self._share_limits(hit, rows, resampled["kappa"] * (1 - chance))
        kappa = [max(-1, (s - chance) / (1 - chance)) for s in scaled or () if chance < 1]
        is_perfect = hit.sum() == rows.sum()  # Every resample is then perfect too.
        return {
            "overall_accuracy": self._share_limits(hit, rows),
            "kappa": kappa or None,
            "macro_f1": None if is_perfect else self._percentiles(resampled["macro_f1"], groups),
        }

    def _share_limits(
        self, hit: np.ndarray, rows: np.ndarray, resampled: np.ndarray | None = None
    ) -> list[float] | None:
        """The binomial interval of as many plots as the resamples vary like (Korn and Graubard).

        Unlike percentiles, it does not shrink to a point where no plot is wrong.
        """
        hits, whole = (self._by_group(one).sum(axis=0) for one in (hit, rows))
        if not (groups := np.count_nonzero(whole)):
            return None
        share, plots = min(1.0, hits.sum() / whole.sum()), len(np.unique(self.plot[rows]))
        # Where the resamples show nothing, each group counts as one plot at most.
        size = whole.sum() ** 2 / (whole**2).sum()
        if resampled is None:
            with np.errstate(divide="ignore", invalid="ignore"):  # A resample may miss these plots.
                resampled = (hits @ self._draws) / (whole @ self._draws)
        finite = resampled[np.isfinite(resampled)]
        tail = (1 - LEVEL) / 2
        if 0 < share < 1 and groups >= FEWEST_GROUPS and finite.var() > 1e-12:
            freedom = min(groups - 1, self._freedom)
            discount = (stdtrit(plots - 1, tail) / stdtrit(freedom, tail)) ** 2
            size = min(plots, share * (1 - share) / finite.var() * discount)
        return binomial_limits(share, size).tolist()


def _plain(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
