"""The form of linear models."""

from dataclasses import dataclass

import numpy as np

from gee_forest.frozen.forms import Form, rows_read


@dataclass(frozen=True, eq=False)
class Affine(Form):
    """`offset + weights @ inputs`, where `weights` has a row for each output."""

    kind = "affine"

    weights: np.ndarray
    offset: np.ndarray

    def __post_init__(self) -> None:
        self._seal("weights", np.float64, None, None)
        self._seal("offset", np.float64, len(self.weights))
        self._sized(self.weights.shape[1], len(self.weights))

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        from gee_forest.frozen.sum_kernels import affine, summed  # Reading a model needs no numba.

        return summed(affine, stack, self.offset, self.weights)

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        weights = self.weights[wanted]
        rows = rows_read(np.flatnonzero(weights.any(axis=0)))
        return Affine(weights[:, rows], self.offset[wanted]), rows
