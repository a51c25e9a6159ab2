"""A model's features, taken from a table as a float32 stack."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gee_forest.errors import InputError, listing
from gee_forest.frozen.categories import codes_of


def stack_by_name(
    table: Any, features: Sequence[str], categories: Mapping[str, Mapping[str, int]]
) -> np.ndarray:
    """One row per feature, from a DataFrame or a mapping of columns."""
    keys = list(table.keys())
    counts = Counter(str(key) for key in keys)
    if missing := [name for name in features if not counts[name]]:
        raise InputError(
            f"The table lacks columns that the model needs: {listing(missing)}. "
            f"It has: {listing(keys, 20) or 'none'}."
        )
    if doubled := [name for name in features if counts[name] > 1]:
        raise InputError(f"The table has more than one column named {listing(doubled)}.")
    key_of = {str(key): key for key in keys}
    columns = {name: table[key_of[name]] for name in features}
    coded = {name: codes_of(columns[name], codes) for name, codes in categories.items()}
    return _stack(columns | coded)


def stack_by_position(
    table: Any, features: Sequence[str], columns: Sequence[int], width: int
) -> np.ndarray:
    """One row per feature, from the given columns of a bare array."""
    array = table if isinstance(table, np.ma.MaskedArray) else _as_array(table)
    if array.ndim != 2 or array.shape[1] != width:
        raise InputError(
            f"The model needs a 2-D array with {width} columns, not one of shape {array.shape}."
        )
    return _stack({name: array[:, at] for name, at in zip(features, columns, strict=True)})


def as_float32(values: Any) -> np.ndarray:
    """Masked values become NaN, and those beyond the range of float32 become infinite."""
    with np.errstate(over="ignore"):
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(np.float32), np.nan)
        if hasattr(values, "isna"):
            return values.to_numpy(dtype=np.float32, na_value=np.nan)
        return np.asarray(values, dtype=np.float32)


def _as_array(table: Any) -> np.ndarray:
    try:
        return np.asarray(table)
    except ValueError as error:
        raise InputError("The rows of the table differ in length.") from error


def _stack(columns: dict[str, Any]) -> np.ndarray:
    rows = [_numbers(name, column) for name, column in columns.items()]
    for name, row in zip(columns, rows, strict=True):
        if row.ndim != 1 or row.shape != rows[0].shape:
            raise InputError(f"Column '{name}' must hold one number for each row of the table.")
    return np.stack(rows)


def _numbers(name: str, column: Any) -> np.ndarray:
    # Dates, durations and complex numbers would convert without complaint.
    if getattr(getattr(column, "dtype", None), "kind", None) in ("M", "m", "c"):
        raise InputError(f"Column '{name}' holds {column.dtype}, but the model needs numbers.")
    try:
        return as_float32(column)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Column '{name}' must hold only numbers: {error}") from error
