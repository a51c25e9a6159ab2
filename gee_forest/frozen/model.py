"""A fitted model as plain data: it predicts, and is saved and loaded, without its library."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from math import inf, isfinite
from pathlib import Path
from typing import Any

import numpy as np

from gee_forest.errors import InputError, listing
from gee_forest.frozen.archive import read_archive, write_archive
from gee_forest.frozen.categories import checked_categories
from gee_forest.frozen.classes import checked_classes, labels_of, values_and_probabilities
from gee_forest.frozen.forms import MAX_ROWS, Form
from gee_forest.frozen.tables import as_float32, stack_by_name, stack_by_position
from gee_forest.frozen.uncertainty import Uncertainty

ROWS_PER_THREAD = 4096


@dataclass(frozen=True)
class FrozenModel:
    """A form, the names of the features that it reads, and what its answer means.

    Predictions and their intervals are kept between `minimum` and `maximum`. `recipe` and
    `training` are any JSON, kept for the caller. A model fitted without names also takes a bare
    array: that has `array_width` columns, and `array_columns` says which of them the features are.
    `categories` gives the code of each label of a categorical feature.

    A classifier's form gives a choice (see `choices`) among `classes`, which lists each label's
    map value in the form's order. `label_type` is the type of the labels that it was fitted on.
    """

    form: Form
    features: tuple[str, ...]
    target: str | None = None
    unit: str | None = None
    minimum: float | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    array_width: int | None = None
    array_columns: tuple[int, ...] = ()
    categories: dict[str, dict[str, int]] = field(default_factory=dict)
    uncertainty: Uncertainty | None = None
    classes: dict[str, int] = field(default_factory=dict)
    label_type: str = "text"
    maximum: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", tuple(self.features))
        count = len(self.features)
        self._check_classes()
        object.__setattr__(self, "categories", checked_categories(self.categories, self.features))
        if not isinstance(self.uncertainty, Uncertainty | None):
            raise InputError("The uncertainty of a model must be an Uncertainty.")
        needed = max(1, self.form.width, self.uncertainty.width if self.uncertainty else 0)
        if count < needed:
            raise InputError(f"The model reads {needed} features, but names {count}.")
        if count > MAX_ROWS:
            raise InputError(f"The model has {count:,} features, but the limit is {MAX_ROWS:,}.")
        if doubled := [name for name, uses in Counter(self.features).items() if uses > 1]:
            raise InputError(f"The model has more than one feature named {listing(doubled)}.")
        limits = [limit for limit in (self.minimum, self.maximum) if limit is not None]
        if not all(map(isfinite, limits)) or limits != sorted(limits):
            raise InputError(f"The model's minimum and maximum, {limits}, must be finite and rise.")
        if self.array_width is not None and not (
            len(self.array_columns) == count
            and all(0 <= column < self.array_width for column in self.array_columns)
        ):
            raise InputError("The model's column positions do not match its features.")

    def __repr__(self) -> str:
        target = (self.target or "a target") + (f" in {self.unit}" if self.unit else "")
        classes = f" ({listing(self.classes)})" if self.classes else ""
        return f"<FrozenModel of {target}{classes} from {listing(self.features)}>"

    def _check_classes(self) -> None:
        object.__setattr__(self, "classes", checked_classes(self.classes, self.label_type))
        if not isinstance(self.form, Form) or self.form.outputs != 1 + len(self.classes):
            raise InputError(
                "The form of a model must give one prediction for each pixel, and a probability "
                "for each class."
            )
        has_intervals = getattr(self.uncertainty, "level", None) is not None
        if self.classes and (has_intervals or self.limits != (-inf, inf)):
            raise InputError("A model of classes has no minimum, no maximum and no intervals.")

    @property
    def limits(self) -> tuple[float, float]:
        """`minimum` and `maximum`, infinite where they are not set."""
        low, high = self.minimum, self.maximum
        return -inf if low is None else low, inf if high is None else high

    @property
    def bands(self) -> tuple[str, ...]:
        """The names of the layers that `predict_layers` gives after the prediction."""
        if self.uncertainty is None:
            return ()
        return ("probability",) * bool(self.classes) + self.uncertainty.names

    def predict(self, table: Any) -> np.ndarray:
        """A float64, or a label, for each row of a DataFrame or a mapping, using all cores.

        Columns are matched by name. A row in which a feature is NaN or infinite gets NaN, or the
        label None. Categorical features hold labels here, and codes in `predict_pixels` or a bare
        array.
        """
        return self.labels(_on_all_cores(self.predict_pixels, self._stack(table)))

    def predict_proba(self, table: Any) -> np.ndarray:
        """A row for each row of the table, with the probabilities in the order of `classes`."""
        if not self.classes:
            raise InputError("The model predicts amounts, which have no probabilities.")
        return _on_all_cores(self._outputs, self._stack(table))[1:].T

    def labels(self, predicted: np.ndarray) -> np.ndarray:
        """The labels for what `predict_pixels` gave. Amounts stay as they are."""
        return labels_of(predicted, self.classes, self.label_type) if self.classes else predicted

    def predict_pixels(self, stack: np.ndarray) -> np.ndarray:
        """Amounts or map values, for an array with one row per feature, on the calling thread.

        The work releases the GIL, and no pixel's result depends on the others.
        """
        return self._answers(as_float32(stack))[0]

    def predict_layers(self, stack: np.ndarray) -> np.ndarray:
        """What `predict_pixels` gives, then a row for each of `bands`."""
        stack = as_float32(stack)
        answers = self._answers(stack)
        if self.uncertainty is None:
            return answers[:1]
        with np.errstate(all="ignore"):
            bands = self.uncertainty.bands(stack, answers[0], self.limits)
        return np.concatenate([answers, bands])

    def _answers(self, stack: np.ndarray) -> np.ndarray:
        """A row of predictions and, for classes, a row of their probabilities."""
        outputs = self._outputs(stack)
        if self.classes:
            return values_and_probabilities(outputs, self.classes)
        return outputs.clip(*self.limits)

    def _outputs(self, stack: np.ndarray) -> np.ndarray:
        if stack.ndim != 2 or len(stack) != len(self.features):
            raise InputError(
                f"The model needs an array of shape ({len(self.features)}, pixels), "
                f"not {stack.shape}."
            )
        usable = np.isfinite(stack).all(axis=0)
        with np.errstate(all="ignore"):
            if usable.any() and usable.all():
                outputs = self.form.apply(stack).astype(np.float64, copy=False)
            else:
                outputs = np.full((self.form.outputs, len(usable)), np.nan)
                if usable.any():
                    found = self.form.apply(stack.compress(usable, 1))
                    for row, own in zip(outputs, found, strict=True):
                        row[usable] = own
        # An overflow is no answer, and a limit must not pass it off as one.
        is_infinite = np.isinf(outputs)
        return np.where(is_infinite, np.nan, outputs) if is_infinite.any() else outputs

    def save(self, path: str | Path) -> None:
        """Write a model file. The same model always gives the same bytes."""
        write_archive(Path(path), {part.name: getattr(self, part.name) for part in fields(self)})

    def _stack(self, table: Any) -> np.ndarray:
        if hasattr(table, "keys") and not self._is_numbered(table):
            return stack_by_name(table, self.features, self.categories)
        if self.array_width is None:
            raise InputError(
                "The model matches features by name, and a bare array has none. Pass a "
                f"DataFrame or a mapping with the columns {listing(self.features)}."
            )
        return stack_by_position(table, self.features, self.array_columns, self.array_width)

    def _is_numbered(self, table: Any) -> bool:
        """Whether a DataFrame merely wraps the bare array that this model takes."""
        labels = list(getattr(table, "columns", []))
        return len(labels) == self.array_width and labels == list(range(len(labels)))


def _on_all_cores(work: Callable[[np.ndarray], np.ndarray], stack: np.ndarray) -> np.ndarray:
    if stack.shape[1] < 2 * ROWS_PER_THREAD:
        return work(stack)
    from joblib import cpu_count  # Slow to import, and aware of a container's limits.

    threads = min(cpu_count(), stack.shape[1] // ROWS_PER_THREAD)
    with ThreadPoolExecutor(threads) as pool:
        return np.hstack(list(pool.map(work, np.array_split(stack, threads, axis=1))))


def load_model(path: str | Path) -> FrozenModel:
    """Read a model file. Nothing in it is executed, and all of it is checked."""
    return read_archive(Path(path), FrozenModel)
