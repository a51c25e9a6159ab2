"""The classes of a model: their labels, and the values that stand for them in a map."""

import re
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from gee_forest.errors import InputError, listing

MAX_CLASSES = 2**10
MAX_VALUE = 2**53  # float64 holds every whole number up to here.
LABEL_TYPES = {"text": object, "int": np.int64, "float": np.float64, "bool": np.bool}


def classes_of(labels: Any) -> tuple[dict[str, int], str]:
    """Each label's map value, and the labels' type. Whole numbers keep their own values."""
    labels = np.asarray(labels).tolist()
    if all(isinstance(label, str) for label in labels):
        values = map_values(labels)
        return {label: values[label] for label in labels}, "text"
    if not all(isinstance(label, Real) and float(label).is_integer() for label in labels):
        raise InputError(f"Labels must be all text or all whole numbers, not {listing(labels)}.")
    return {str(int(label)): int(label) for label in labels}, type(labels[0]).__name__


def map_values(labels: Collection[str]) -> dict[str, int]:
    """Whole numbers keep their own values. Other labels follow them or 0, as they sort."""
    codes = sorted(int(label) for label in labels if re.fullmatch(r"0|-?[1-9][0-9]*", label))
    values = {str(code): code for code in codes}
    words = enumerate(sorted(set(labels) - set(values)), start=max([0, *codes]) + 1)
    return values | {word: value for value, word in words}


def checked_classes(classes: Mapping[str, int], label_type: str) -> dict[str, int]:
    """A plain copy, in the same order."""
    if label_type not in LABEL_TYPES:
        raise InputError(f"The type of labels is '{label_type}', not {listing(LABEL_TYPES)}.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"There are {len(classes):,} classes, but the limit is {MAX_CLASSES:,}.")
    if not all(abs(value) <= MAX_VALUE and value == int(value) for value in classes.values()):
        raise InputError(f"The values of classes must be whole numbers within ±{MAX_VALUE:,}.")
    if len(set(classes.values())) < len(classes):
        raise InputError("Two classes of the model have the same value.")
    return {str(label): int(value) for label, value in classes.items()}


def values_and_probabilities(choice: np.ndarray, classes: Mapping[str, int]) -> np.ndarray:
    """Two rows: each winner's map value and its probability. Both are NaN if no class won."""
    is_known = (choice[0] >= 0) & (choice[0] < len(classes))
    position = np.where(is_known, choice[0], 0).astype(np.intp)
    values = np.array(list(classes.values()), np.float64)
    layers = np.stack([values[position], choice[1 + position, np.arange(len(position))]])
    layers[:, ~(is_known & np.isfinite(layers[1]))] = np.nan
    return layers


def labels_of(values: np.ndarray, classes: Mapping[str, int], label_type: str) -> np.ndarray:
    """The label of each map value. If one is missing, it is None in an array of objects."""
    known = np.array(list(classes.values()))
    spelled = list(classes) if label_type == "text" else known
    labels: np.ndarray = np.array(spelled, LABEL_TYPES[label_type])
    is_missing, order = np.isnan(values), known.argsort()
    found = labels[order[np.searchsorted(known[order], np.where(is_missing, known[0], values))]]
    if is_missing.any():
        found = found.astype(object)
        found[is_missing] = None
    return found
