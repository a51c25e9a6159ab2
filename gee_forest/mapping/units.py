"""Catching features that come in other units than the model learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError

# Wide of any change between places or years, and well short of reflectance times 10,000.
FACTOR = 50


def magnitudes(values: NDArray[np.floating[Any]]) -> dict[str, float]:
    """What a model remembers of the size of a feature's values."""
    sizes = np.abs(values[np.isfinite(values)])
    return {"median": float(np.median(sizes)), "largest": float(sizes.max())}


def require_same_units(
    name: str, values: NDArray[np.floating[Any]], training: Mapping[str, Any], remedy: str
) -> None:
    """Refuse `values` that are all far smaller, or mostly far larger, than the training plots'."""
    learned = training.get("magnitudes", {}).get(name)
    if not learned or not np.isfinite(values).any():
        return
    found = magnitudes(values)
    too_large = found["median"] > FACTOR * learned["largest"] > 0
    too_small = 0 < FACTOR * found["largest"] < learned["median"]
    if too_large or too_small:
        raise InputError(
            f"{name} seems to be in other units: its typical size is {found['median']:.4g} here, "
            f"and {learned['median']:.4g} at the plots that the model learned from. {remedy}"
        )
