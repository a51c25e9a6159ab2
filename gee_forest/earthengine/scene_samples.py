"""Sampling each scene on its own, which calibration needs."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.expression import Expression
from gee_forest.features.sources import Scenes
from gee_forest.files import fingerprint

if TYPE_CHECKING:
    from gee_forest.earthengine.service import Service

# Scenes times expressions in one request.
MAX_BANDS = 200


class Search(NamedTuple):
    """A request for the names of the scenes near some pixels."""

    scenes: Scenes
    pixels: NDArray[np.int64]

    @property
    def key(self) -> str:
        return fingerprint(repr(self.scenes), self.pixels.tolist())

    def send(self, service: "Service") -> NDArray:
        return np.array(service.scene_names(*self), str)


class SceneBatch(NamedTuple):
    """A request for values shaped (scenes, expressions, pixels)."""

    scenes: Scenes
    expressions: Sequence[Expression]
    names: list[str]
    pixels: NDArray[np.int64]

    @property
    def key(self) -> str:
        keys = [expression.key for expression in self.expressions]
        return fingerprint(repr(self.scenes), keys, self.names, self.pixels.tolist())

    def send(self, service: "Service") -> NDArray:
        return service.sample_scenes(*self)


def scene_batches(
    search: Search, names: Sequence[str], expressions: Sequence[Expression]
) -> list[SceneBatch]:
    size = max(MAX_BANDS // len(expressions), 1)
    collections = [list(part) for _, part in groupby(names, lambda name: name.rpartition("/")[0])]
    return [
        SceneBatch(search.scenes, expressions, part[at : at + size], search.pixels)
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
