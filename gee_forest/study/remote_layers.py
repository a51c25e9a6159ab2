"""A study's features and layers as Earth Engine computes them, and their parity check."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.lattice import MAX_POINTS
from gee_forest.earthengine.manifest import band_name
from gee_forest.earthengine.translation.nodes import layers_of
from gee_forest.earthengine.translation.parity import check_parity
from gee_forest.earthengine.translation.tree_text import UntranslatableError
from gee_forest.errors import InputError, listing
from gee_forest.features.expression import Expression
from gee_forest.features.feature import Feature
from gee_forest.features.sources import engines_of
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.local.polygons import in_pixels
from gee_forest.mapping.calibration_sample import calibration_pixels
from gee_forest.mapping.footprints import Footprints
from gee_forest.mapping.maps import EmptyMapError
from gee_forest.mapping.stack import Stack
from gee_forest.plots.status import OK
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.sample import read_samples
from gee_forest.study.steps import MODEL

if TYPE_CHECKING:
    from gee_forest.study.study import Study

MOST_PLOTS, OTHER_PIXELS = 2000, 300


class UncheckedError(EmptyMapError):
    """The parity check found no pixel to compare."""

    reason = "no pixel of the parity check has all features"


def checked_layers(
    inputs: Inputs,
    done: Mapping[str, Outcome],
    model: FrozenModel,
    stack: Stack,
    *,
    may_upload: bool = True,
) -> Stack:
    """The prediction and `model.bands`, from a stack of the model's features."""
    require_remote(stack)
    features = [one.expression for one in stack.features]
    layers = _within_limit(inputs, model, features, may_upload)
    pixels = _parity_pixels(inputs, done["sample"])
    # Few at a time, or the engine would download whole blocks of layers that are still unchecked.
    groups = np.split(pixels, range(MAX_POINTS, pixels.shape[1], MAX_POINTS), axis=1)
    found = np.hstack([inputs.earth_engine.sample([*features, *layers], *at) for at in groups])
    if np.isnan(found[: len(features)]).any(axis=0).all():
        raise UncheckedError(
            f"The map would be empty, or nearly: none of {pixels.shape[1]:,} pixels tried has "
            f"all of {listing(model.features)}."
        )
    check_parity(model, found[: len(features)], found[len(features) :])
    names = (model.target or "prediction", *model.bands)
    named = [Feature(name, one, "model", name) for name, one in zip(names, layers, strict=True)]
    return Stack(named, inputs.local, inputs.earth_engine)


def feature_image(study: "Study") -> Any:
    """An `ee.Image` with a band for each feature that Earth Engine computes, as the map sees it."""
    with study.through("sample") as (inputs, done, _):
        names = [one.name for one in inputs.features if one.is_remote]
        if not names:
            raise InputError(f"No feature of {study.path.name} comes from Earth Engine.")
        features = inputs.map_stack(names, done["sample"].facts).features
        image = inputs.earth_engine.image([one.expression for one in features])
    return image.rename([band_name(name) for name in names])


def prediction_image(study: "Study") -> Any:
    """An `ee.Image` of the band `prediction` and the model's bands, after the parity check."""
    with study.through("fit") as (inputs, done, _):
        model = load_model(done["fit"].folder / MODEL)
        stack = inputs.map_stack(model.features, done["sample"].facts)
        layers = checked_layers(inputs, done, model, stack).features
        image = inputs.earth_engine.image([one.expression for one in layers])
    return image.rename(["prediction", *model.bands])


def require_remote(stack: Stack) -> None:
    engines = {one.name: engines_of(one.expression) for one in stack.features}
    if local := [name for name, own in engines.items() if "local" in own]:
        raise UntranslatableError(f"it reads {listing(local)} from local files")
    if not any(engines.values()):
        raise UntranslatableError("none of its features comes from Earth Engine")


def _within_limit(
    inputs: Inputs, model: FrozenModel, features: list[Expression], may_upload: bool
) -> list[Expression]:
    """The layers, with the model's trees in assets if a request has no room for them."""
    # Importing the client takes a second, which most runs need not spend.
    from gee_forest.earthengine.translation import sizes
    from gee_forest.earthengine.translation.trees import upload_trees

    layers = layers_of(model, features)
    size = sizes.request_bytes(inputs.earth_engine.image(layers))
    if size <= sizes.MAX_BYTES:
        return layers
    if not may_upload or size - sizes.tree_bytes(model) > sizes.MAX_BYTES:
        raise UntranslatableError(sizes.over_limit(size))
    wait_s = 60 * inputs.settings.export.wait_minutes
    folder = inputs.settings.export.assets or f"projects/{inputs.tasks.project}/assets/gee_forest"
    tables = upload_trees(model, Destination.parse(folder), inputs.tasks, wait_s)
    return layers_of(model, features, tables)


def _parity_pixels(inputs: Inputs, sampled: Outcome) -> np.ndarray:
    """Rows and columns of the plots, and of other pixels: at a plot, no distance is tested."""
    others = np.array(calibration_pixels(inputs.grid, inputs.region_lands, inputs.mask_lands))
    pixels = [others[:, :OTHER_PIXELS]]
    if inputs.plots.geometry is not None:
        used = inputs.plots.geometry[(read_samples(sampled)["status"] == OK).to_numpy()]
        used = used.sample(min(len(used), MOST_PLOTS), random_state=0)
        under = Footprints.of(shapely.point_on_surface(in_pixels(used, inputs.grid)), inputs.grid)
        pixels.append(np.array([under.rows, under.cols]))
    return np.unique(np.hstack(pixels), axis=1)
