"""Stepwise linear regression with a limit on collinearity."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gee_forest.errors import InputError
from gee_forest.models.base import table
from gee_forest.models.parameters import estimator_class, require_level
from gee_forest.selection.base import Plots, UnitSelector
from gee_forest.selection.ranking import (
    NEGLIGIBLE,
    correlation_tests,
    f_test,
    standardised,
    unit_bases,
)


class Step(NamedTuple):
    action: str  # "entered" or "removed"
    unit: int
    p: float
    r2: float  # Of the model after the step, on the plots it was fitted to.


@estimator_class
class StepwiseSelector(UnitSelector):
    """Adds the most significant feature, removes any that are no longer so, and repeats.

    Tests are partial F tests. A feature may enter only if every variance inflation factor (VIF)
    then stays below `max_vif`. If nothing enters, the feature with the lowest p-value is kept.

    Parameters
    ----------
    enter, remove : a feature enters at a p-value below the first, and leaves above the second.
    max_vif : for a category or a block, this limits the generalised VIF per degree of freedom.
    screen : if set, only features whose own correlation has a p-value below it may enter.

    Attributes
    ----------
    steps_ : what entered and left, in order.
    vif_ : the VIF of each unit kept, in order of entry.
    """

    enter: float = 0.05
    remove: float = 0.10
    max_vif: float = 10.0
    screen: float | None = None

    def _select(self, plots: Plots) -> tuple[np.ndarray, int]:
        self._check_limits()
        order, _, alone = correlation_tests(plots)
        ranked = order.tolist()
        candidates = [unit for unit in ranked if self.screen is None or alone[unit] < self.screen]
        regression = _Regression(plots)
        self.steps_ = list(self._search(regression, candidates))
        kept = regression.terms or ranked[:1]
        self.vif_ = regression.inflation(kept) if regression.terms else np.ones(1)
        return np.array([*kept, *(unit for unit in ranked if unit not in kept)]), len(kept)

    def _check_limits(self) -> None:
        require_level("enter", self.enter)
        require_level("remove", self.remove)
        if self.screen is not None:
            require_level("screen", self.screen)
        if self.remove < self.enter:
            raise InputError(f"remove ({self.remove}) must be at least enter ({self.enter}).")
        if not self.max_vif > 1:
            raise InputError(f"max_vif must be above 1, such as 10, not {self.max_vif!r}.")

    def _search(self, model: "_Regression", candidates: list[int]) -> Iterator[Step]:
        # Units of unequal width could otherwise enter and leave in a circle.
        seen: set[frozenset[int]] = set()
        while frozenset(model.terms) not in seen:
            seen.add(frozenset(model.terms))
            if step := self._removal(model) or self._entry(model, candidates):
                yield step

    def _removal(self, model: "_Regression") -> Step | None:
        p = model.p_to_remove()
        if p.max(initial=0) <= self.remove:
            return None
        unit = model.terms.pop(int(p.argmax()))
        return Step("removed", unit, float(p.max()), model.r2())

    def _entry(self, model: "_Regression", candidates: list[int]) -> Step | None:
        for p, _, unit in sorted(model.tests_to_enter(candidates)):
            if p >= self.enter:
                break
            if model.inflation([*model.terms, unit]).max() < self.max_vif:
                model.terms.append(unit)
                return Step("entered", unit, p, model.r2())
        return None

    def _table(self, names: list[str]) -> dict[str, Any]:
        vif = dict(zip(self.ranked_units_.tolist(), self.vif_.tolist(), strict=False))
        note = (
            f"Features enter at p < {self.enter:g} if every VIF stays below {self.max_vif:g}, and "
            f"leave at p > {self.remove:g}. The search flatters these p-values and this R²."
        )
        if not self.steps_:
            note = f"No feature could enter, so the closest, {names[next(iter(vif))]}, was kept."
        rows = [
            [number, names[step.unit], step.action, step.p, step.r2, vif.get(step.unit)]
            for number, step in enumerate(self.steps_, start=1)
        ]
        columns = ["step", "feature", "action", "p", "R² of the fit", "final VIF"]
        return table("Stepwise regression", columns, rows, note)


class _Regression:
    """Least squares of the target, scaled to a sum of squares of 1, on the units in `terms`."""

    def __init__(self, plots: Plots) -> None:
        self.bases = unit_bases(plots)
        self.y = standardised(plots.y) / np.sqrt(len(plots.y))
        self.terms: list[int] = []

    def r2(self) -> float:
        return float(((self._span().T @ self.y) ** 2).sum())

    def tests_to_enter(self, candidates: list[int]) -> Iterator[tuple[float, float, int]]:
        """The p-value of adding each candidate, the error that would be left, and the candidate."""
        span = self._span()
        residual = self.y - span @ (span.T @ self.y)
        error = residual @ residual
        if error < NEGLIGIBLE**2:  # What is left of a perfect fit is rounding.
            return
        for unit in candidates:
            basis = self.bases[unit]
            new, size, _ = np.linalg.svd(basis - span @ (span.T @ basis), full_matrices=False)
            if size.min(initial=1) ** 2 > NEGLIGIBLE:  # Or the terms already hold part of it.
                gain = ((new.T @ residual) ** 2).sum()
                spare = len(self.y) - 1 - span.shape[1] - len(size)
                yield float(f_test(gain, len(size), error - gain, spare)), error - gain, unit

    def p_to_remove(self) -> np.ndarray:
        design, inverse, parts = self._solve(self.terms)
        slope = inverse @ (design.T @ self.y)
        error = max(((self.y - design @ slope) ** 2).sum(), NEGLIGIBLE**2)
        loss = [slope[part] @ np.linalg.solve(inverse[part, part], slope[part]) for part in parts]
        freedom = [part.stop - part.start for part in parts]
        return f_test(loss, freedom, error, len(self.y) - 1 - len(slope))

    def inflation(self, terms: list[int]) -> np.ndarray:
        """Each term's VIF. For several columns it is the geometric mean over their directions."""
        _, inverse, parts = self._solve(terms)
        return np.exp([np.log(np.linalg.eigvalsh(inverse[part, part])).mean() for part in parts])

    def _solve(self, terms: list[int]) -> tuple[np.ndarray, np.ndarray, list[slice]]:
        """The terms' columns, the inverse of their correlation matrix, and each term's part."""
        design = self._design(terms)
        edges = np.cumsum([0, *(self.bases[unit].shape[1] for unit in terms)])
        return design, np.linalg.inv(design.T @ design), list(map(slice, edges[:-1], edges[1:]))

    def _design(self, terms: list[int]) -> np.ndarray:
        return np.hstack([np.empty((len(self.y), 0)), *(self.bases[unit] for unit in terms)])

    def _span(self) -> np.ndarray:
        return np.linalg.qr(self._design(self.terms))[0]
