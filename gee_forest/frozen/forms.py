"""What every form of model offers, and the checks that forms share."""

from abc import ABC, abstractmethod
from math import isfinite
from typing import ClassVar

import numpy as np

from gee_forest.errors import InputError

BLOCK_VALUES = 2**19  # Bounds the memory of intermediate results, and keeps them in the cache.
MOST_VALUES = 2**24  # The same bound, for forms that gain from larger blocks.
MAX_ROWS = 2**16  # What a saved form may read or give.
MAX_POINTS = 2**20


class Checked:
    """A frozen dataclass that a model file can hold, and that checks its fields when built."""

    kind: ClassVar[str]

    def _seal(self, name: str, dtype: type, *shape: int | None) -> None:
        """Check an array, and keep a read-only copy so that what was checked stays true."""
        array = np.asarray(getattr(self, name))
        fits = array.ndim == len(shape) and all(
            size > 0 if wanted is None else size == wanted
            for size, wanted in zip(array.shape, shape, strict=True)
        )
        self._require(fits, f"its {name} cannot have the shape {array.shape}")
        self._require(np.can_cast(array.dtype, dtype), f"its {name} must be {dtype.__name__}")
        self._require(np.isfinite(array).all(), f"its {name} must be finite")
        self._require(dtype is np.float64 or (array >= 0).all(), f"its {name} must not be negative")
        copy: np.ndarray = np.array(array, dtype, order="C")
        copy.flags.writeable = False
        object.__setattr__(self, name, copy)

    def _seal_numbers(self, *names: str) -> None:
        for name in names:
            object.__setattr__(self, name, float(getattr(self, name)))
            self._require(isfinite(getattr(self, name)), f"its {name} must be finite")

    def _require(self, holds: bool | np.bool, problem: str) -> None:
        if not holds:
            raise InputError(f"The form '{self.kind}' is unsound: {problem}.")


class Form(Checked, ABC):
    """A function from a stack (a row per input, a column per pixel) to a stack of outputs.

    A form is a frozen dataclass of numbers, arrays and other forms, which raises `InputError` if
    they are unsound. It works on one thread, and no pixel's result depends on the other pixels.
    """

    width: int  # How many rows a stack needs. Further rows are ignored.
    outputs: int  # How many rows it gives.

    def _sized(self, width: int, outputs: int = 1) -> None:
        """Every form calls this as it is built, once its fields are checked."""
        vars(self).update(width=int(width), outputs=outputs)

    def _seal_forms(self, name: str) -> None:
        object.__setattr__(self, name, tuple(getattr(self, name)))
        self._require(len(getattr(self, name)) > 0, f"it has no {name}")

    def predict(self, stack: np.ndarray) -> np.ndarray:
        """The only output, as a float64 for each column of a finite stack."""
        return self.apply(stack)[0].astype(np.float64, copy=False)

    def apply(self, stack: np.ndarray) -> np.ndarray:
        """All outputs, as an array of shape (outputs, pixels)."""
        if stack.ndim != 2 or len(stack) < self.width:  # The kernels check no bounds.
            raise InputError(
                f"The form '{self.kind}' reads {self.width} features, but got {len(stack)}."
            )
        size = self.bounded_block()
        if stack.shape[1] <= size:
            return self._apply(stack[: self.width])
        starts = range(0, stack.shape[1], size)
        return np.hstack([self._apply(stack[: self.width, at : at + size]) for at in starts])

    def block_pixels(self) -> int:
        """How many pixels it best takes at a time."""
        return max(256, BLOCK_VALUES // max(self.width, self.outputs))

    def bounded_block(self) -> int:
        """`block_pixels` within the bound, and in whole packets of the kernels."""
        return max(256, min(self.block_pixels(), MOST_VALUES // self.outputs) // 256 * 256)

    @abstractmethod
    def _apply(self, stack: np.ndarray) -> np.ndarray:
        """The outputs for a block of exactly `width` rows."""

    @abstractmethod
    def narrowed(self, wanted: np.ndarray) -> tuple["Form", np.ndarray]:
        """A form that gives only the outputs `wanted`, and the rows that it reads of the stack.

        Both lists ascend. The new form takes a stack of just those rows, at least one.
        """


def rows_read(rows: np.ndarray) -> np.ndarray:
    """The distinct rows, ascending. A form that depends on none still takes the first."""
    return np.unique(rows) if len(rows) else np.zeros(1, np.int64)


def doubles(stack: np.ndarray) -> np.ndarray:
    """The one type of array that the kernels take, so that each is compiled once."""
    return np.require(stack, np.float64, ["C", "A", "W"])
