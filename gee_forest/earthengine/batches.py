"""Cutting the work into requests of a size that the service accepts."""

from collections.abc import Sequence
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.lattice import BLOCK, group_by_square, group_equal_rows
from gee_forest.features.expression import Expression
from gee_forest.features.sources import Scenes
from gee_forest.grid import Tile

# The service counts 5 bytes a value, so a block of these is 33 MB of the 48 MB that it allows.
MAX_FEATURES = 100
MAX_POINTS = 500
# Scenes times expressions, where calibration samples each scene on its own.
MAX_BANDS = 200
# A request's points lie within one square of this many pixels a side, so few scenes touch it.
NEIGHBOURHOOD = 16 * BLOCK


class Download(NamedTuple):
    expressions: Sequence[Expression]
    block: Tile


class Batch(NamedTuple):
    expressions: Sequence[Expression]
    pixels: NDArray[np.int64]


def downloads_of(block: Tile, expressions: Sequence[Expression]) -> list[Download]:
    return [Download(group, block) for group in _feature_groups(expressions)]


def sample_batches(
    expressions: Sequence[Expression], pixels: NDArray[np.int64], wanted: NDArray[np.bool_]
) -> list[Batch]:
    """Requests for exactly the values that `wanted`, shaped (expressions, pixels), marks."""
    return [
        Batch(group, nearby)
        for marks, members in group_equal_rows(wanted.T)
        for group in _feature_groups(list(compress(expressions, marks)))
        for nearby in nearby_groups(pixels[members])
    ]


def _feature_groups(expressions: Sequence[Expression]) -> list[Sequence[Expression]]:
    return [expressions[at : at + MAX_FEATURES] for at in range(0, len(expressions), MAX_FEATURES)]


def nearby_groups(pixels: NDArray[np.int64], size: int = NEIGHBOURHOOD) -> list[NDArray[np.int64]]:
    """Squares of pixels, quartered until none holds too many."""
    groups = []
    for members in group_by_square(pixels, size).values():
        if len(members) <= MAX_POINTS:
            groups.append(pixels[members])
        else:
            groups += nearby_groups(pixels[members], size // 2)
    return groups


class SceneBatch(NamedTuple):
    """A request for values shaped (scenes, expressions, pixels)."""

    scenes: Scenes
    expressions: tuple[Expression, ...]
    names: list[str]
    pixels: NDArray[np.int64]


def scene_batches(whole: SceneBatch) -> list[SceneBatch]:
    """In parts that each have a few scenes of one collection."""
    size = max(MAX_BANDS // len(whole.expressions), 1)
    collections = [list(part) for _, part in groupby(whole.names, lambda n: n.rpartition("/")[0])]
    return [
        whole._replace(names=part[at : at + size])
        for part in collections
        for at in range(0, len(part), size)
    ]


def by_scene(
    batches: Sequence[SceneBatch], replies: Sequence[NDArray], pixels: NDArray[np.int64]
) -> dict[str, NDArray[np.float32]]:
    """Each scene's values at `pixels`, which may repeat. They are missing far from the scene."""
    distinct, positions = np.unique(pixels, axis=0, return_inverse=True)
    place = {tuple(pixel): at for at, pixel in enumerate(distinct.tolist())}
    values: dict[str, NDArray[np.float32]] = {}
    for batch, reply in zip(batches, replies, strict=True):
        places = [place[tuple(pixel)] for pixel in batch.pixels.tolist()]
        for name, part in zip(batch.names, reply, strict=True):
            if name not in values:
                values[name] = np.full((len(part), len(distinct)), np.nan, np.float32)
            values[name][:, places] = part
    return {name: values[name][:, positions.ravel()] for name in sorted(values)}
