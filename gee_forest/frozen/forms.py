"""What every form of model offers, and the list of forms that a model file may hold."""

from dataclasses import Field
from typing import Any, ClassVar, Protocol

import numpy as np

from gee_forest.frozen.trees import Trees


class Form(Protocol):
    """A frozen dataclass of numbers and arrays, which raises `InputError` if they are unsound."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    kind: ClassVar[str]

    @property
    def width(self) -> int:
        """How many rows of a stack it reads."""

    def predict(self, stack: np.ndarray) -> np.ndarray:
        """A float64 for each column of a finite float32 stack, on one thread."""


FORMS: dict[str, type[Form]] = {form.kind: form for form in (Trees,)}
