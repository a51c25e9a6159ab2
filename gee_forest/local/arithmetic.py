"""The operations of an expression, in numpy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.expression import Constant, Expression, Operation, Operator

Values = NDArray[np.floating[Any]]


def _keeping_gaps(function: Callable[[Values, Values], NDArray]) -> Callable[..., Values]:
    """For functions that would turn a missing value into a number."""
    return lambda a, b: np.where(np.isnan(a + b), np.nan, function(a, b))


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
    "equal": _keeping_gaps(np.equal),
    "at_least": _keeping_gaps(np.greater_equal),
    "bitwise_and": _keeping_gaps(lambda a, b: a.astype(np.int64) & b.astype(np.int64)),
    "mask": _keeping_gaps(lambda value, keep: np.where(keep != 0, value, np.nan)),
}
# An infinity from these could turn finite again further on, as in 1 / (x / 0).
MAY_BE_INFINITE = {"divide", "power", "log", "exp"}


def evaluate(expression: Expression, sources: dict[Expression, Values]) -> Values:
    """The value of `expression`, given the values of its sources."""
    match expression:
        case Constant(value):
            return np.asarray(value)
        case Operation(operator, operands):
            inputs = [evaluate(node, sources).astype(np.float64, copy=False) for node in operands]
            with np.errstate(all="ignore"):
                result = OPERATIONS[operator](*inputs)
            if operator in MAY_BE_INFINITE:
                result = np.where(np.isinf(result), np.nan, result)
            return np.asarray(result)
    return sources[expression]
