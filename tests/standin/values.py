"""The objects that a graph evaluates to. Images are lazy: they compute only the pixels asked."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pyproj
import shapely


class Refusal(Exception):
    """An error reply."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


@cache
def parse_crs(text):
    try:
        return pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        raise Refusal("Projection: The CRS of a map projection could not be parsed.") from None


@cache
def _transformer(source, target):
    return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)


def reproject(x, y, source, target):
    return (x, y) if source == target else _transformer(source, target).transform(x, y)


@dataclass(frozen=True)
class Geometry:
    shape: shapely.Geometry
    crs: str

    def to(self, crs):
        move = partial(reproject, source=self.crs, target=crs)
        return (
            self.shape
            if crs == self.crs
            else shapely.transform(self.shape, move, interleaved=False)
        )


@dataclass(frozen=True)
class Pixels:
    """Some pixels of a request's grid, and what has been computed for them."""

    crs: str
    transform: tuple
    rows: np.ndarray
    cols: np.ndarray
    computed: dict = field(default_factory=dict)
    located: dict = field(default_factory=dict)

    def centres(self, crs):
        a, b, c, d, e, f = self.transform
        rows, cols = self.rows + 0.5, self.cols + 0.5
        return reproject(a * cols + b * rows + c, d * cols + e * rows + f, self.crs, crs)

    def once(self, compute):
        if compute not in self.computed:
            self.computed[compute] = compute(self)
        return self.computed[compute]

    def afresh(self):
        """The same pixels, for results that need not be kept."""
        return replace(self, computed={})


@dataclass(frozen=True)
class Band:
    name: str
    dtype: np.dtype
    # Gives values and a mask from 0 (missing) to 1. Either may be a scalar.
    compute: Callable[[Pixels], tuple]

    def at(self, pixels):
        return pixels.once(self.compute)


@dataclass(frozen=True)
class Image:
    bands: list[Band]
    properties: dict = field(default_factory=dict)
    # None is the whole Earth.
    geometry: Geometry | None = None

    @property
    def names(self):
        return [band.name for band in self.bands]


@dataclass(frozen=True)
class Feature:
    geometry: Geometry | None
    properties: dict


@dataclass(frozen=True)
class Reducer:
    name: str
    # From values and weights, both shaped (inputs, pixels), to a value for each pixel.
    reduce: Callable
    weighted: bool = True
    output_names: list[str] | None = None
