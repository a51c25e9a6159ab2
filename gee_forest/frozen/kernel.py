"""The form of support vector machines, kernel ridge and low-rank kernel models."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from gee_forest.frozen.forms import Form

MAX_DEGREE = 32


@dataclass(frozen=True, eq=False)
class Kernel(Form):
    """`offset + weights @ similarities`, with one similarity to each row of `points`.

    The `function` "rbf" is `exp(-gamma * squared distance)`, and "poly" is
    `(gamma * dot product + shift) ** degree`.
    """

    kind: ClassVar[str] = "kernel"

    points: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    gamma: float
    function: str = "rbf"
    degree: int = 1
    shift: float = 0.0

    def __post_init__(self) -> None:
        self._seal("points", np.float64, None, None)
        self._seal("weights", np.float64, None, len(self.points))
        self._seal("offset", np.float64, len(self.weights))
        self._seal_numbers("gamma", "shift")
        self._require(self.gamma >= 0, "its gamma is negative")
        self._require(self.function in ("rbf", "poly"), f"it has no function '{self.function}'")
        self._require(1 <= self.degree <= MAX_DEGREE, f"its degree must be 1 to {MAX_DEGREE}")
        self._sized(self.points.shape[1], len(self.weights))

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        # Reading a model needs no numba.
        from gee_forest.frozen.sum_kernels import polynomial, radial, summed

        parts, terms = (self.offset, self.points, self.weights, self.gamma), len(self.points)
        if self.function == "rbf":
            return summed(radial, stack, *parts, terms=terms)
        return summed(polynomial, stack, *parts, self.shift, self.degree, terms=terms)

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        form = replace(self, weights=self.weights[wanted], offset=self.offset[wanted])
        return form, np.arange(self.width)
