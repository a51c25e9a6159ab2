"""The form that bends numbers: the layers of a network, and scores into probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gee_forest.frozen.columns import Columns
from gee_forest.frozen.combinators import chain
from gee_forest.frozen.forms import Form

Function = Callable[[np.ndarray], np.ndarray]


def _log_logistic(values: np.ndarray) -> np.ndarray:
    return np.minimum(values, 0) - np.log(1 + np.exp(-np.abs(values)))


def _shares(values: np.ndarray) -> np.ndarray:
    total = sum(values)  # Row by row: numpy's order of addition depends on the number of pixels.
    return np.where(total == 0, 1 / len(values), values / total)


ROW_BY_ROW: dict[str, Function] = {
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
    "logistic": lambda values: 1 / (1 + np.exp(-values)),
    "log-logistic": _log_logistic,
    "softsign": lambda values: values / (np.abs(values) + 1),
    "square": np.square,
    "positive": lambda values: (values > 0).astype(np.float64),
}
ACROSS_ROWS: dict[str, Function] = {
    "shares": _shares,
    "softmax": lambda values: _shares(np.exp(values - values.max(axis=0))),
}
FUNCTIONS = ROW_BY_ROW | ACROSS_ROWS


@dataclass(frozen=True, eq=False)
class Activation(Form):
    """One of `FUNCTIONS` of `size` inputs, which gives as many outputs."""

    kind = "activation"

    function: str
    size: int

    def __post_init__(self) -> None:
        self._require(self.function in FUNCTIONS, f"it has no function '{self.function}'")
        self._require(self.size >= 1, "its size must be 1 or more")
        self._sized(self.size, self.size)

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return FUNCTIONS[self.function](np.ascontiguousarray(stack, np.float64))

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        if self.function in ROW_BY_ROW:
            return Activation(self.function, len(wanted)), wanted
        return chain(self, Columns(wanted)), np.arange(self.size)
