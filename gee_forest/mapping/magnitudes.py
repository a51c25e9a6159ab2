"""Catching features that come in other units than the model learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError

# Wide of any change between places or years, and well short of reflectance times 10,000.
FACTOR = 50
# Of at least this many different values, hardly any within the plots' range is no accident.
MANY_VALUES = 20
MOST_OUTSIDE = 0.9


def magnitudes(values: NDArray[np.floating[Any]]) -> dict[str, float]:
    """What a model remembers of the size of a feature's values."""
    known = values[np.isfinite(values)]
    return {
        "low": float(known.min()),
        "high": float(known.max()),
        "size": float(np.median(np.abs(known))),
    }


def require_same_units(
    name: str, values: NDArray[np.floating[Any]], training: Mapping[str, Any], remedy: str
) -> None:
    """Refuse `values` that are nearly all beyond the plots' range, or of quite another size."""
    learned, values = training.get("magnitudes", {}).get(name), values[np.isfinite(values)]
    if not learned or not values.size:
        return
    found = magnitudes(values)
    too_large = found["size"] > FACTOR * max(-learned["low"], learned["high"]) > 0
    too_small = 0 < FACTOR * max(-found["low"], found["high"]) < learned["size"]
    outside = np.mean((values < learned["low"]) | (values > learned["high"]))
    if too_large or too_small or (outside > MOST_OUTSIDE and len(set(values)) >= MANY_VALUES):
        raise InputError(
            f"{name} seems to be in other units: it runs from {found['low']:.4g} to "
            f"{found['high']:.4g} here, and from {learned['low']:.4g} to {learned['high']:.4g} at "
            f"the plots that the model learned from. {remedy}"
        )
