"""The map step: the saved model over the region."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_forest.frozen.model import load_model
from gee_forest.mapping.maps import write_map
from gee_forest.mapping.units import require_same_units
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.steps import MAP, MODEL, UNCERTAINTY

UNITS_REMEDY = "Give its source a `scale`, or the plots coordinates so that it is sampled."


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    model = load_model(done["fit"].folder / MODEL)

    def check(glimpse: NDArray[np.float32]) -> None:
        """Only features learned from the plot file's columns can differ from their source."""
        for name, values in zip(model.features, glimpse, strict=True):
            if name in done["sample"].facts["predictors"]:
                require_same_units(name, values, model.training, UNITS_REMEDY)

    coverage = write_map(
        model,
        inputs.map_stack(model.features, done["sample"].facts),
        folder / MAP,
        lands=inputs.lands,
        tile_size=inputs.settings.output.tile_size,
        check=check,
        uncertainty_path=folder / UNCERTAINTY,
    )
    grid = inputs.grid
    return asdict(coverage) | {
        "grid": grid.to_json(),
        "crs_name": grid.crs.name,
        "pixel_size_m": float(f"{grid.pixel_size_m:.3g}"),
        "region_beyond_rasters": _share_beyond_grid(inputs),
    }


def _share_beyond_grid(inputs: Inputs) -> float:
    if inputs.region is None:
        return 0.0
    parts = shapely.make_valid(inputs.region.to_crs(inputs.grid.crs).to_numpy())
    beyond = shapely.area(shapely.difference(parts, inputs.grid.outline)).sum()
    return round(float(beyond / shapely.area(parts).sum()), 3)
