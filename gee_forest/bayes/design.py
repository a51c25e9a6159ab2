"""Which coefficients a model has, and the plots' standardised design matrix for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gee_forest.bayes.density import Problem
from gee_forest.models.base import Standard


@dataclass(frozen=True)
class Factor:
    """A column of codes, whose groups each have an intercept and a slope for each of `terms`."""

    column: int
    terms: tuple[int, ...]
    codes: np.ndarray  # Rising.
    counts: np.ndarray  # Of plots with each code.

    @property
    def width(self) -> int:
        return 1 + len(self.terms)

    def groups(self, codes: np.ndarray, fewest: int) -> np.ndarray:
        """Each code's group. Unknown ones, and those of under `fewest` plots, get a spare one."""
        found = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        is_own = (self.codes[found] == codes) & (self.counts[found] >= fewest)
        return np.where(is_own, found, len(self.codes))


@dataclass(frozen=True)
class Design:
    """The coefficients in order: factor by factor and group by group, then the population's.

    Each factor ends with a spare group that has no plots. Its posterior is that of a new group.
    """

    terms: tuple[int, ...]
    factors: tuple[Factor, ...]
    standard: Standard  # Of all columns.
    target: Standard

    @classmethod
    def of(
        cls,
        table: np.ndarray,
        y: np.ndarray,
        terms: Sequence[int],
        varying: Mapping[int, Sequence[int]],
    ) -> "Design":
        """`varying` gives the columns whose slopes vary by each factor's column."""
        factors = [
            Factor(column, tuple(own), *np.unique(_codes(table, column), return_counts=True))
            for column, own in varying.items()
        ]
        # Only the first factor's zeros are skipped, so it is the one with most.
        factors.sort(key=lambda factor: -len(factor.codes) * factor.width)
        standard, target = (
            one._replace(scale=one.scale * np.sqrt(len(y) / (len(y) - 1)))
            for one in (Standard.of(table), Standard.of(y, 1e-14))
        )
        return cls(tuple(terms), tuple(factors), standard, target)

    def shapes(self, spare: int = 1) -> list[tuple[int, int]]:
        """The groups, and the effects in a group, of each factor and of the population."""
        factors = [(len(factor.codes) + spare, factor.width) for factor in self.factors]
        return [*factors, (1 + len(self.terms), 1)]

    def numbers(self) -> list[np.ndarray]:
        """The coefficients' numbers, in those shapes."""
        edges = np.cumsum([0, *(groups * width for groups, width in self.shapes())])
        parts = zip(edges[:-1], edges[1:], self.shapes(), strict=True)
        return [np.arange(start, stop).reshape(shape) for start, stop, shape in parts]

    def matrix(self, table: np.ndarray, fewest: int = 1, spare: int = 1) -> np.ndarray:
        """A row for each plot and a column for each coefficient."""
        Z, ones = self.standard.apply(table), np.ones(len(table))
        blocks = []
        for factor in self.factors:
            groups = factor.groups(_codes(table, factor.column), fewest)
            member = groups[:, None] == np.arange(len(factor.codes) + spare)
            values = np.c_[ones, Z[:, list(factor.terms)]]
            blocks.append((member[:, :, None] * values[:, None]).reshape(len(table), -1))
        return np.c_[*blocks, ones, Z[:, list(self.terms)]]

    def problem(self, table: np.ndarray, y: np.ndarray, lkj: float, spare: int = 1) -> Problem:
        W = self.matrix(table, spare=spare)
        return Problem.of(W, self.target.apply(y), self.shapes(spare), lkj)

    def units(self) -> np.ndarray:
        """What turns each standardised coefficient into the target's unit per unit of its term."""
        scale = self.standard.scale
        own = [np.tile([1, *scale[list(one.terms)]], len(one.codes) + 1) for one in self.factors]
        return self.target.scale / np.r_[*own, 1, scale[list(self.terms)]]

    def effects(self, fewest: int) -> dict[str, Any]:
        """The fields that the frozen posterior forms share."""
        codes = np.unique(np.r_[0.0, *(factor.codes for factor in self.factors)])
        *by_factor, population = self.numbers()
        terms, columns = [-1, *self.terms], [-1] * len(population)
        places = [population.repeat(len(codes) + 1, axis=1)]
        for factor, numbers in zip(self.factors, by_factor, strict=True):
            terms += [-1, *factor.terms]
            columns += [factor.column] * factor.width
            places.append(numbers[factor.groups(np.r_[codes, np.nan], fewest)].T)
        return {
            "term": np.add(terms, 1),
            "centre": np.r_[self.standard.mean, 0][terms],
            "factor": np.add(columns, 1),
            "codes": codes,
            "place": np.vstack(places),
        }

    def is_needed(self, table: np.ndarray) -> np.ndarray:
        """Whether a term or a factor is constant without each plot, and would be left out."""
        used = table[:, [*self.terms, *(factor.column for factor in self.factors)]]
        differs = used != np.median(used, axis=0)
        return differs[:, differs.sum(axis=0) == 1].any(axis=1)

    def without(self, plot: np.ndarray) -> "Design":
        """The same coefficients, with one plot fewer in the groups of this row of the table."""
        factors = (
            replace(one, counts=one.counts - (one.codes == _codes(plot[None], one.column)))
            for one in self.factors
        )
        return replace(self, factors=tuple(factors))


def _codes(table: np.ndarray, column: int) -> np.ndarray:
    """As a map has them."""
    return table[:, column].astype(np.float32).astype(float)
