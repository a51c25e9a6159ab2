"""How each calibrated constant is estimated. A method gets one row of pixels per input."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError

Array = NDArray[np.float64]

LEAST_PIXELS = 30
# On land flatter than this, illumination varies too little to tell its effect from anything else.
LEAST_ILLUMINATION_SD = 0.01


def grey_range(values: Array) -> Array:
    """The lowest value and the span of the grey levels. Stray pixels must not stretch them."""
    low, high = np.percentile(_enough(values, "textures"), [1, 99])
    return np.array([low, (high - low) or np.ptp(values) or 1.0])


def principal_components(values: Array) -> Array:
    """For each component in turn, its loadings and then its mean."""
    _, vectors = np.linalg.eigh(np.cov(_enough(values, "principal components")))
    loadings = vectors.T[::-1]
    # A component's sign is arbitrary, so its largest loading is made positive.
    loadings *= np.sign([row[np.abs(row).argmax()] for row in loadings])[:, None]
    return np.column_stack([loadings, loadings @ values.mean(axis=1)]).ravel()


def detail_gains(values: Array) -> Array:
    """The regression of the first row on the others, with a slight ridge as they are alike."""
    target, guides = values[0], _enough(values, "sharpening")[1:]
    gram = guides @ guides.T
    ridge = 1e-3 * np.trace(gram) / len(gram) + 1e-30
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), guides @ target)


def illumination_response(values: Array) -> Array:
    """The relative change of reflectance per unit of cos(incidence), on flat ground.

    This is 1 / (C + cos zenith) for the C of the SCS+C correction. Unlike C, it stays finite when
    the terrain has no effect.
    """
    reflectance, illumination, on_flat = values
    if len(reflectance) < LEAST_PIXELS:
        return np.array([np.nan])
    if illumination.std() < LEAST_ILLUMINATION_SD:
        return np.array([0.0])
    slope, intercept = np.polyfit(illumination, reflectance, 1)
    level = intercept + slope * on_flat[0]
    # A matt surface under direct light alone gives 1 / cos zenith; twice that is not terrain.
    limit = 2 / on_flat[0]
    return np.array([np.clip(slope / level, -limit, limit) if level > 0 else 0.0])


def _enough(values: Array, purpose: str) -> Array:
    if values.shape[1] < LEAST_PIXELS:
        raise InputError(
            f"Only {values.shape[1]} pixels of a sample across the region have the data to set up "
            f"{purpose}. Check that the imagery covers the region, or lengthen its period."
        )
    return values


METHODS: dict[str, Callable[[Array], Array]] = {
    method.__name__: method
    for method in (grey_range, principal_components, detail_gains, illumination_response)
}
