"""The forms that prepare features: picking, scaling, and category codes as 0/1 columns."""

from dataclasses import dataclass

import numpy as np

from gee_forest.frozen.forms import MOST_VALUES, Form


@dataclass(frozen=True, eq=False)
class Columns(Form):
    """Output i is input `column[i]`."""

    kind = "columns"

    column: np.ndarray

    def __post_init__(self) -> None:
        self._seal("column", np.int64, None)
        self._sized(int(self.column.max()) + 1, len(self.column))

    def block_pixels(self) -> int:
        return MOST_VALUES

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        return stack[self.column]

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        rows, column = np.unique(self.column[wanted], return_inverse=True)
        return Columns(column), rows


@dataclass(frozen=True, eq=False)
class Scale(Form):
    """Output i is `(input i - centre[i]) / scale[i]`."""

    kind = "scale"

    centre: np.ndarray
    scale: np.ndarray

    def __post_init__(self) -> None:
        self._seal("centre", np.float64, None)
        self._seal("scale", np.float64, len(self.centre))
        self._require(self.scale.all(), "a scale is 0")
        self._sized(len(self.centre), len(self.centre))

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        scaled = stack.astype(np.float64, order="C")
        scaled -= self.centre[:, None]
        scaled /= self.scale[:, None]
        return scaled

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        return Scale(self.centre[wanted], self.scale[wanted]), wanted


@dataclass(frozen=True, eq=False)
class Indicators(Form):
    """Output i is 1 where input `column[i]` equals `code[i]`, both as float32, and else 0.

    Where `copied[i]` is not 0, the output is that input itself.
    """

    kind = "indicators"

    column: np.ndarray
    code: np.ndarray
    copied: np.ndarray

    def __post_init__(self) -> None:
        self._seal("column", np.int64, None)
        self._seal("code", np.float64, len(self.column))
        self._seal("copied", np.int64, len(self.column))
        self._sized(int(self.column.max()) + 1, len(self.column))

    def block_pixels(self) -> int:
        return 16 * super().block_pixels()  # Trees often follow, and they gain from large blocks.

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        rows, coded = stack[self.column], self.copied == 0
        rows[coded] = rows[coded].astype(np.float32) == self.code[coded, None].astype(np.float32)
        return rows

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        rows, column = np.unique(self.column[wanted], return_inverse=True)
        return Indicators(column, self.code[wanted], self.copied[wanted]), rows
