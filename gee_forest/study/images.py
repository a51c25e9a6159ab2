"""A study's features and prediction as Earth Engine images, for notebooks and scripts."""

from typing import TYPE_CHECKING, Any

from gee_forest.earthengine.translation.names import band_name
from gee_forest.errors import InputError
from gee_forest.frozen.model import load_model
from gee_forest.study.remote_layers import checked_layers
from gee_forest.study.steps import MODEL

if TYPE_CHECKING:
    from gee_forest.study.study import Study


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
