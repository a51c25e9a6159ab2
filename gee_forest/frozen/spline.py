"""The form of additive splines, and of spline bases."""

from dataclasses import dataclass

import numpy as np

from gee_forest.frozen.affine import Affine
from gee_forest.frozen.forms import Form


@dataclass(frozen=True, eq=False)
class Spline(Form):
    """Each output is its `offset` plus some curves, each a piecewise polynomial of one input.

    Curve c reads input `column[c]` and adds to output `output[c]`. An input's row of `breaks`
    ascends, and a value with j breaks at or below it lies in piece j. `coefficients[c, j, d]`
    multiplies `(value - breaks[max(j - 1, 0)]) ** d`.
    """

    kind = "spline"

    breaks: np.ndarray
    column: np.ndarray
    output: np.ndarray
    coefficients: np.ndarray
    offset: np.ndarray

    def __post_init__(self) -> None:
        self._seal("breaks", np.float64, None, None)
        self._seal("column", np.int64, None)
        self._seal("output", np.int64, len(self.column))
        self._seal("coefficients", np.float64, len(self.column), self.breaks.shape[1] + 1, None)
        self._seal("offset", np.float64, None)
        self._sized(len(self.breaks), len(self.offset))
        self._require((np.diff(self.breaks) >= 0).all(), "its breaks must ascend")
        self._require(self.column.max() < self.width, "a curve reads an input without breaks")
        self._require(self.output.max() < self.outputs, "a curve adds to an output that it lacks")

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        from gee_forest.frozen.sum_kernels import spline, summed  # Reading a model needs no numba.

        curves = self.breaks, self.column, self.output, self.coefficients
        return summed(spline, stack, self.offset, *curves)

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        kept = np.isin(self.output, wanted) & self.coefficients.any(axis=(1, 2))
        if not kept.any():
            return Affine(np.zeros((self.outputs, 1)), self.offset).narrowed(wanted)
        rows, column = np.unique(self.column[kept], return_inverse=True)
        output = np.searchsorted(wanted, self.output[kept])
        coefficients = self.coefficients[kept]
        return Spline(self.breaks[rows], column, output, coefficients, self.offset[wanted]), rows
