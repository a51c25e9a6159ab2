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
    "mask": _keeping_gaps(lambda value, keep: np.where(keep != 0, value, np.nan)),
    "fill": _fill,
}
# An infinity from these could turn finite again further on, as in 1 / (x / 0).
MAY_BE_INFINITE = {"divide", "power", "log", "exp"}


def evaluate(expression: Expression, known: dict[Expression, Values]) -> Values:
    """The value of `expression`, given those of its sources. Each step is added to `known`."""
    if expression in known:
        return known[expression]
    match expression:
        case Constant(value):
            result = np.asarray(value)
        case Operation(operator, operands):
            inputs = [evaluate(node, known).astype(np.float64, copy=False) for node in operands]
            with np.errstate(all="ignore"):
                result = np.asarray(OPERATIONS[operator](*inputs))
            if operator in MAY_BE_INFINITE:
                result[np.isinf(result)] = np.nan
        case _:
            raise TypeError(f"The local engine cannot evaluate {expression} here.")
    known[expression] = result
    return result
