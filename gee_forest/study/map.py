"""The map step: the saved model over the region."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_forest.earthengine.checks import check_agreement
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.local.polygons import in_crs, in_sight
from gee_forest.mapping.magnitudes import require_same_units
from gee_forest.mapping.maps import ClassStyle, write_map
from gee_forest.mapping.stack import Stack
from gee_forest.plots.status import OK
from gee_forest.study.class_notes import require_class_target
from gee_forest.study.inputs import Inputs
from gee_forest.study.masks import excluded_lands, map_legend
from gee_forest.study.results import Outcome
from gee_forest.study.route import choose_route
from gee_forest.study.sample import feature_table, read_samples
from gee_forest.study.sampling import sample_sources
from gee_forest.study.steps import CLASSES, MAP, MODEL, PIXELS, UNCERTAINTY

UNITS_REMEDY = "Give its source a `scale`, or the plots coordinates so that it is sampled."


def run(inputs: Inputs, done: Mapping[str, Outcome], folder: Path) -> dict[str, Any]:
    stack = inputs.map_stack(done["fit"].facts["features"], done["sample"].facts)
    if inputs.plots.geometry is not None and any(one.is_remote for one in stack.features):
        _require_same_samples(inputs, done["sample"], stack)
    return make_map(inputs, done, folder, stack)


def _require_same_samples(inputs: Inputs, sampled: Outcome, stack: Stack) -> None:
    """The engine checks pixels against its cache, which may be younger than the model."""
    samples = read_samples(sampled)
    then, is_used = feature_table(samples, sampled.facts), (samples["status"] == OK).to_numpy()
    now = sample_sources(inputs, inputs.plots.geometry).values
    for name in (one.name for one in stack.features if one.is_remote):
        check_agreement(np.column_stack([then[name], now[name]])[is_used])


def make_map(
    inputs: Inputs, done: Mapping[str, Outcome], folder: Path, stack: Stack
) -> dict[str, Any]:
    """Write the map's files from a stack of the model's features, of any period."""
    model = load_model(done["fit"].folder / MODEL)
    require_class_target(inputs.settings, bool(model.classes))
    route = choose_route(inputs, done, model, stack)
    style = class_style(inputs, model, folder)

    def check(features: NDArray[np.float32]) -> None:
        """Only features learned from the plot file's columns can differ from their source."""
        for name, values in zip(model.features, features, strict=True):
            if name in done["sample"].facts["predictors"]:
                require_same_units(name, values, model.training, UNITS_REMEDY)

    coverage = write_map(
        model,
        stack,
        folder / MAP,
        lands=inputs.lands,
        layers=route.layers,
        style=style,
        tile_size=inputs.settings.output.tile_size,
        check=check,
        uncertainty_path=folder / UNCERTAINTY,
        sample_path=folder / PIXELS,
    )
    grid = inputs.grid
    return asdict(coverage) | {
        "route": route.reason if any(one.is_remote for one in stack.features) else None,
        "legend": style and asdict(style.legend),
        "grid": grid.to_json(),
        "crs_name": grid.crs.name,
        "pixel_size_m": float(f"{grid.pixel_size_m:.3g}"),
        "region_beyond_rasters": _share_beyond_grid(inputs),
    }


def class_style(inputs: Inputs, model: FrozenModel, folder: Path) -> ClassStyle | None:
    """How the study finishes a map of classes, whose names are written into `folder`."""
    if not model.classes:
        return None
    legend = map_legend(inputs, model.classes)
    legend.write_csv(folder / CLASSES)
    return ClassStyle(legend, inputs.settings.output.min_area_ha, excluded_lands(inputs))


def _share_beyond_grid(inputs: Inputs) -> float:
    if inputs.region is None:
        return 0.0
    parts = shapely.make_valid(in_crs(in_sight(inputs.region, inputs.grid), inputs.grid))
    beyond = shapely.area(shapely.difference(parts, inputs.grid.outline)).sum()
    return round(float(beyond / shapely.area(parts).sum()), 3)
