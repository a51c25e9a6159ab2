"""A model's terms: named, or found in two stepwise passes (doi:10.11834/jrs.20221545)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from gee_forest.errors import InputError, suggestion
from gee_forest.models.base import Standard
from gee_forest.selection.stepwise import StepwiseSelector

STEPWISE, ALL = "stepwise", "all"
FEWEST_PLOTS_TO_SEARCH = 10


@dataclass(frozen=True)
class Formula:
    """What the user asked for, by name. `coded` are the features known to be categorical."""

    terms: str | Sequence[str]
    varying: str | Sequence[str]
    factors: Sequence[str]
    coded: Sequence[str]
    max_varying: int

    def check(self, known: Sequence[str]) -> None:
        _check_names("factors", self.factors, known)
        for key, choice in (("terms", self.terms), ("varying", self.varying)):
            _check_names(key, choice, known, STEPWISE, ALL)
            for name in () if isinstance(choice, str) else choice:
                if name in (*self.factors, *self.coded):
                    raise InputError(f"'{name}' is categorical, so it cannot be in {key}.")
        if self.varying and self.varying != STEPWISE and not self.factors:
            raise InputError(
                f"varying is {self.varying!r}, but there is no factor for slopes to vary by. Add "
                "a categorical feature, list class codes under `categories`, or remove varying."
            )

    @property
    def named(self) -> list[str]:
        """The features that were asked for by name."""
        lists = [one for one in (self.terms, self.varying) if not isinstance(one, str)]
        return list(dict.fromkeys(chain(*lists, self.factors)))

    def columns(
        self, table: np.ndarray, y: np.ndarray, names: Sequence[str]
    ) -> tuple[list[int], dict[int, list[int]]]:
        """The population's columns, and the varying ones for each factor's column.

        Features that the table lacks, or that are constant in it, are left out.
        """
        column = {names[at]: at for at in np.flatnonzero(Standard.of(table).varies).tolist()}
        amounts = [at for name, at in column.items() if name not in (*self.factors, *self.coded)]

        def given(choice: str | Sequence[str]) -> list[int]:
            if choice == ALL:
                return amounts
            return [column[name] for name in dict.fromkeys(choice) if name in column]

        terms = population_terms(table, y, amounts) if self.terms == STEPWISE else given(self.terms)
        factors, most = given(self.factors), self.max_varying
        if self.varying == STEPWISE:
            varying = {at: varying_terms(table, y, amounts, table[:, at], most) for at in factors}
            slopes = [at for own in varying.values() for at in own]
        else:
            slopes = terms if self.varying == ALL else given(self.varying)
            varying = dict.fromkeys(factors, slopes)
        # Without a term of its own, a varying slope would have to average 0.
        return list(dict.fromkeys([*terms, *slopes])), varying


def population_terms(table: np.ndarray, y: np.ndarray, candidates: list[int]) -> list[int]:
    """The columns that stepwise regression on these plots keeps, in order of entry; maybe none."""
    if not candidates or np.ptp(y) == 0:
        return []
    selector = StepwiseSelector().fit(table[:, candidates], y)
    return [candidates[at] for at in selector.order_[: selector.k_]] if selector.steps_ else []


def varying_terms(
    table: np.ndarray, y: np.ndarray, candidates: list[int], codes: np.ndarray, most: int
) -> list[int]:
    """The `most` columns that stepwise regression within each group favours.

    A group's vote for a column is its number of plots over the column's rank of entry.
    """
    votes: dict[int, float] = defaultdict(float)
    for code, plots in zip(*np.unique(codes, return_counts=True), strict=True):
        if plots >= FEWEST_PLOTS_TO_SEARCH:
            kept = population_terms(table[codes == code], y[codes == code], candidates)
            for rank, column in enumerate(kept, start=1):
                votes[column] += plots / rank
    return sorted(votes, key=lambda column: -votes[column])[:most]


def _check_names(key: str, names: object, known: Sequence[str], *words: str) -> None:
    if isinstance(names, str) and names in words:
        return
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        options = " or ".join(["a list of feature names", *(f'"{word}"' for word in words)])
        raise InputError(f"{key} must be {options}, not {names!r}.")
    for name in names:
        if name not in known:
            raise InputError(f"'{name}' in {key} is not a feature. {suggestion(name, known)}")
