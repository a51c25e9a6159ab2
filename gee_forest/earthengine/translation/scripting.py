"""What `gf.earthengine` offers to a user's own Earth Engine scripts."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import ee
import numpy as np

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.destinations import ASSET, Destination
from gee_forest.earthengine.manifest import band_name
from gee_forest.earthengine.tasks import Tasks
from gee_forest.earthengine.translation.layers import as_inputs, layers_image
from gee_forest.earthengine.translation.sizes import MAX_BYTES, over_limit, request_bytes
from gee_forest.earthengine.translation.tree_text import (
    UntranslatableError,
    leaves_of,
    tree_texts,
    with_leaves,
)
from gee_forest.earthengine.translation.trees import ensemble, forests_of, pieces_of, upload_trees
from gee_forest.errors import InputError, listing
from gee_forest.frozen.choices import Winner
from gee_forest.frozen.columns import Columns
from gee_forest.frozen.combinators import Chain
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.trees import Trees

logger = logging.getLogger(__name__)

USE_PREDICT = "Use gf.earthengine.predict."
USE_TABLES = "Pass gf.earthengine.predict the `tables` that gf.earthengine.upload returns."
USE_FILES = "Export its features, and apply it to the files with gf.predict."


def predict(
    model: FrozenModel, image: ee.Image, *, uncertainty: bool = False, tables: Sequence[str] = ()
) -> ee.Image:
    """The band `prediction`, from an image with a band named for each of the model's features.

    `uncertainty` adds `model.bands`. `tables` is what `upload` returned for a large model.
    """
    _require_frozen(model)
    if tables and [table.rpartition("/")[2] for table in tables] != list(pieces_of(model)):
        raise InputError(f"The tables {listing(tables)} are not this model's. {USE_TABLES}")
    if uncertainty and not model.bands:
        raise InputError("The model has no uncertainty. The models that a study fits have one.")
    model = model if uncertainty else replace(model, uncertainty=None)
    layers = layers_image(model, _features(model, image), tables)
    if (size := request_bytes(layers)) > MAX_BYTES:
        raise UntranslatableError(over_limit(size), USE_TABLES if forests_of(model) else USE_FILES)
    return layers.rename(["prediction", *model.bands])


def inputs(model: FrozenModel, image: ee.Image) -> ee.Image:
    """The model's features from `image`, named and rounded as its `classifier` reads them."""
    _require_frozen(model)
    return as_inputs(_features(model, image))


def classifier(model: FrozenModel) -> ee.Classifier:
    """One ensemble of trees as a classifier, for `inputs(model, image).classify`."""
    _require_frozen(model)
    trees, names = _only_trees(model)
    if model.classes:
        leaves, mode = _labels(trees, list(model.classes.values())), "CLASSIFICATION"
    else:
        share = len(trees.roots()) / trees.divisor
        leaves, mode = leaves_of(trees)[:, 0] * share + trees.offset / trees.divisor, "REGRESSION"
        if model.minimum is not None and leaves.min() < model.minimum:
            logger.warning("A classifier has no minimum: apply .max(%r) to it.", model.minimum)
        if model.maximum is not None and leaves.max() > model.maximum:
            logger.warning("A classifier has no maximum: apply .min(%r) to it.", model.maximum)
    made = ensemble(tree_texts(with_leaves(trees, leaves), names), mode)
    if (size := request_bytes(made)) > MAX_BYTES:
        raise UntranslatableError(over_limit(size), USE_TABLES)
    return made


def upload(
    model: FrozenModel,
    folder: str,
    *,
    ledger: str | PathLike[str] = "exports",
    wait_minutes: float = 120,
    **connection: Any,
) -> list[str]:
    """Put the model's trees into a folder of assets, unless they are there, and give their ids.

    `ledger` is the local folder that records the tasks. Other keywords are those of [earthengine].
    """
    _require_frozen(model)
    to = Destination.parse(folder)
    if to.kind != ASSET:
        raise InputError(f"'{folder}' is no folder of assets, such as projects/ID/assets/forest.")
    return upload_trees(model, to, Tasks(Connection(**connection), Path(ledger)), 60 * wait_minutes)


def _require_frozen(model: object) -> None:
    if not isinstance(model, FrozenModel):
        kind = type(model).__name__
        raise InputError(f"The model is a {kind}. Pass what gf.freeze or gf.load_model returns.")


def _features(model: FrozenModel, image: ee.Image) -> ee.Image:
    """The service takes a band's name for a regular expression."""
    names = [band_name(name) for name in model.features]
    patterns = [
        name if name == safe else f"{re.escape(name)}|{safe}"
        for name, safe in zip(model.features, names, strict=True)
    ]
    return image.select(patterns).rename(names)


def _only_trees(model: FrozenModel) -> tuple[Trees, list[str]]:
    """The model's trees and the bands that they read, if it is nothing but trees."""
    steps = list(model.form.steps) if isinstance(model.form, Chain) else [model.form]
    names = [band_name(name) for name in model.features]
    while isinstance(first := steps[0], Columns) and len(steps) > 1:
        names, steps = [names[row] for row in first.column], steps[1:]
    match steps:
        case [Trees() as trees] if not model.classes:
            return trees, names
        case [Trees() as trees, Winner()]:
            return trees, names
    raise InputError(f"The model is not one ensemble of trees on plain features. {USE_PREDICT}")


def _labels(trees: Trees, values: list[int]) -> np.ndarray:
    """The service counts votes, and gives a tie to the smallest value."""
    leaves = leaves_of(trees)
    if not (np.isin(leaves, (0, 1)).all() and (leaves.sum(axis=1) == 1).all()):
        raise InputError(f"Leaves hold several classes, so a vote would differ. {USE_PREDICT}")
    if values != sorted(values) or values[0] < 0:
        raise InputError(f"A classifier needs class values that rise from 0 or more. {USE_PREDICT}")
    return np.array(values)[leaves.argmax(axis=1)]
