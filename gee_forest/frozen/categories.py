"""The labels of categorical features, and the codes that stand for them in a stack."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from gee_forest.errors import InputError

MAX_CODE = 2**24 - 1  # float32 holds every whole number up to here.


def checked_categories(
    categories: Mapping[str, Mapping[str, int]], features: Sequence[str]
) -> dict[str, dict[str, int]]:
    """A plain copy, without the features that the model does not read."""
    for name, codes in categories.items():
        if not all(abs(code) <= MAX_CODE and code == int(code) for code in codes.values()):
            raise InputError(f"The codes of '{name}' must be whole numbers within ±{MAX_CODE:,}.")
    return {
        name: {str(label): int(code) for label, code in codes.items()}
        for name, codes in categories.items()
        if name in features
    }


def codes_of(labels: Any, codes: Mapping[str, int]) -> np.ndarray:
    """Each label's code: NaN if it is empty, and one below all codes if it is unknown."""
    import pandas as pd

    cells = np.array(labels, dtype=object)
    if isinstance(labels, np.ma.MaskedArray):
        cells[np.ma.getmaskarray(labels)] = None
    positions, distinct = pd.factorize(cells.ravel())
    numbers = pd.to_numeric(pd.Series(list(codes), dtype=object), errors="coerce")
    by_number = dict(zip(numbers, codes.values(), strict=True))
    unseen = min([0, *codes.values()]) - 1

    def code_of(label: Any) -> float:
        if isinstance(label, Real) and not isinstance(label, bool):
            return by_number.get(label, unseen) if np.isfinite(float(label)) else np.nan
        text = str(label).strip()
        number = pd.to_numeric(text, errors="coerce")  # A table may spell the label "10" as "10.0".
        fallback = codes.get(text, by_number.get(number, unseen))
        return codes.get(str(label), fallback) if text else np.nan

    return np.array([*map(code_of, distinct), np.nan])[positions].reshape(cells.shape)
