"""A model's layers as expressions, so that they are fetched and cached like any feature."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from gee_forest.features.expression import Expression
from gee_forest.files import fingerprint
from gee_forest.frozen.model import FrozenModel

# Raise this when a change to the translation makes cached layers wrong.
TRANSLATION_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Expression):
    """All layers of `model` at once. `tables` are the assets that hold its trees, if any do."""

    model: FrozenModel
    features: tuple[Expression, ...]
    tables: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """How the trees reach the service changes no pixel, so it is left out."""
        features = [feature.key for feature in self.features]
        return {"node": "Prediction", "model": model_key(self.model), "features": features}


@dataclass(frozen=True, eq=False, repr=False)
class Layer(Expression):
    prediction: Prediction
    band: int


def layers_of(
    model: FrozenModel, features: Sequence[Expression], tables: Sequence[str] = ()
) -> list[Expression]:
    """The prediction, and then each of the model's bands."""
    prediction = Prediction(model, tuple(features), tuple(tables))
    return [Layer(prediction, band) for band in range(1 + len(model.bands))]


def model_key(model: FrozenModel) -> str:
    """Equal for models that give the same numbers, whatever their titles and feature names."""
    described = [_described(part) for part in parts_of(model)]
    return fingerprint(TRANSLATION_VERSION, model.limits, [*model.classes.values()], described)


def parts_of(model: FrozenModel) -> Iterator[Any]:
    """Every form of the model, its uncertainty, and all that they hold, in a fixed order."""
    return _within((model.form, model.uncertainty))


def _within(part: Any) -> Iterator[Any]:
    yield part
    if is_dataclass(part):
        part = tuple(getattr(part, field.name) for field in fields(part))
    for inner in part if isinstance(part, tuple) else ():
        yield from _within(inner)


def _described(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        return part.shape, hashlib.sha256(part.tobytes()).hexdigest()
    if isinstance(part, tuple):
        return len(part)
    return type(part).__name__ if is_dataclass(part) else str(part)
