"""The steps of a study, in order: what each depends on, and what it writes.

A step's work is the function `run` in the module of its name.
"""

from importlib.metadata import version
from typing import Any, NamedTuple

from gee_forest import __version__

SAMPLES = "samples.csv"
POLYGON_PIXELS = "polygon_pixels.csv"
MODEL = "model.gfm"
VALIDATION = "validation.json"
PREDICTIONS = "predictions.csv"
MAP = "map.tif"
UNCERTAINTY = "uncertainty.tif"
CLASSES = "classes.csv"
PIXELS = "pixel_sample.npz"
ESTIMATES = "estimates.csv"
ESTIMATES_LAYER = "estimates.gpkg"
REPORT = "report.html"
PERIODS_FOLDER = "periods"
LIBRARIES = ("numpy", "scikit-learn", "numba", "rasterio", "pyproj", "spyndex", "earthengine-api")


class Step(NamedTuple):
    # The parts of study.toml that it depends on, besides the step before it.
    # Each is True for a whole section, or some keys. None stands for all that no other step claims.
    sections: dict[str, Any] | None
    files: tuple[str, ...]


# The model file carries these for `predict`.
MAP_STYLE = {"colours", "min_area_ha"}
# The fact of a fit that names its model, whatever the title and the style.
IDENTITY = "identity"
# The strata's areas weight the scores.
STRATA = {"stratum_areas", "strata", "strata_layer", "strata_id", "strata_area_ha"}
STEPS = {
    "sample": Step(None, (SAMPLES, POLYGON_PIXELS)),
    "fit": Step(
        dict.fromkeys(["classes", "model", "validation", "title"], True)
        | {"output": MAP_STYLE, "estimate": STRATA},
        (MODEL, VALIDATION, PREDICTIONS),
    ),
    "map": Step({"output": True}, (MAP, UNCERTAINTY, CLASSES, PIXELS)),
    "estimate": Step({"units": True, "estimate": True}, (ESTIMATES, ESTIMATES_LAYER)),
    "report": Step({"note": True}, (REPORT,)),
}


def versions() -> dict[str, str]:
    """The versions on which results depend."""
    return {"gee-forest": __version__} | {name: version(name) for name in LIBRARIES}
