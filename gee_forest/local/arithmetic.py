"""The operations of an expression, in numpy."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.expression import Constant, Expression, Operation, Operator

Values = NDArray[np.floating[Any]]


def _keeping_gaps(function: Callable[[Values, Values], NDArray]) -> Callable[..., Values]:
    """For functions that would turn a missing value into a number."""

    def keeping(a: Values, b: Values) -> Values:
        result = np.asarray(function(a, b), np.float64)
        np.copyto(result, np.nan, where=np.isnan(a + b))
        return result

    return keeping


def _fill(value: Values, other: Values) -> Values:
    return np.where(np.isnan(value), other, value)


OPERATIONS: dict[Operator, Callable[..., Values]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": _keeping_gaps(np.power),
    "sqrt": np.sqrt,
    "log": np.log,
    "exp": np.exp,
    "abs": np.abs,
    "floor": np.floor,
    "min": np.minimum,
    "max": np.maximum,
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    # Adding 0 turns -0 into 0, so that (0, 0) has one angle.
    "atan2": lambda y, x: np.arctan2(y + 0.0, x + 0.0),
    "equal": _keeping_gaps(np.equal),
    "at_least": _keeping_gaps(np.greater_equal),
    "bitwise_and": _keeping_gaps(lambda a, b: a.astype(np.int64) & b.astype(np.int64)),
    "mask": lambda value, keep: np.where(np.abs(keep) > 0, value, np.nan),
    "fill": _fill,
}
# An infinity from these could turn finite again further on, as in 1 / (x / 0).
MAY_BE_INFINITE = {"divide", "power", "log", "exp"}


class _Step(NamedTuple):
    """An operation. Values are known by their places in a list, which is quicker than a dict."""

    operator: Operator
    operands: list[int]
    result: int
    # The values that no later step needs.
    spent: list[int]


class Program:
    """The steps from some `given` nodes to some expressions, worked out once to be run often."""

    def __init__(self, expressions: Sequence[Expression], given: Sequence[Expression]) -> None:
        self._places = {node: place for place, node in enumerate(given)}
        # What follows the given values in the list: constants, and room for results.
        self._rest: list[Values | None] = []
        self._steps: list[_Step] = []
        self._results = [self._add(expression) for expression in expressions]
        last_use = {place: step for step in self._steps for place in step.operands}
        for place in last_use.keys() - self._results:
            last_use[place].spent.append(place)

    def run(self, given: Sequence[Values]) -> list[Values]:
        """The expressions' values. Each one on the way is freed after its last use."""
        values: list[Any] = [one.astype(np.float64, copy=False) for one in given] + self._rest
        with np.errstate(all="ignore"):
            for operator, operands, place, spent in self._steps:
                result = np.asarray(OPERATIONS[operator](*[values[one] for one in operands]))
                if operator in MAY_BE_INFINITE:
                    result[np.isinf(result)] = np.nan
                values[place] = result
                for one in spent:
                    values[one] = None
        return [values[place] for place in self._results]

    def _add(self, node: Expression) -> int:
        if node not in self._places:
            match node:
                case Constant(value):
                    self._rest.append(np.asarray(value, np.float64))
                case Operation(operator, operands):
                    places = [self._add(one) for one in operands]
                    self._steps.append(_Step(operator, places, len(self._places), []))
                    self._rest.append(None)
                case _:
                    raise TypeError(f"The local engine cannot evaluate {node} here.")
            self._places[node] = len(self._places)
        return self._places[node]


# Every tile asks for the same ones, and a study can have thousands of operations.
program_for = lru_cache(maxsize=1 << 14)(Program)


def evaluate(expression: Expression, known: Mapping[Expression, Values]) -> Values:
    """The value of `expression`, given those of its sources."""
    if expression in known:
        return known[expression]
    return program_for((expression,), tuple(known)).run(list(known.values()))[0]
