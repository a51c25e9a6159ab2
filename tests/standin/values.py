"""The objects that a graph evaluates to. Images are lazy: they compute only the pixels asked."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

ARRAY_PIXELS = 2048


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


class Projection(NamedTuple):
    crs: str
    # From (column, row) to the CRS, in the order of an affine matrix's first two rows.
    transform: tuple

    def places(self, x, y):
        """Fractional rows and columns."""
        a, b, c, d, e, f = self.transform
        x, y = x - c, y - f
        return (a * y - d * x) / (a * e - b * d), (e * x - b * y) / (a * e - b * d)


def _key(rows, cols):
    """One number for a pixel, such that the key of a sum is the sum of the keys."""
    return np.asarray(rows, np.int64) * 2**32 + np.asarray(cols, np.int64)


def _pixels_of(keys, like):
    rows = (keys + 2**31) // 2**32
    return Pixels(like.crs, like.transform, rows, keys - rows * 2**32)


def _distinct(keys):
    keys = np.sort(keys, axis=None, kind="stable")
    return keys[np.append(True, keys[1:] != keys[:-1])]


@dataclass(frozen=True)
class Pixels:
    """Some pixels of a request's grid, and what has been computed for them."""

    crs: str
    transform: tuple
    rows: np.ndarray
    cols: np.ndarray
    computed: dict = field(default_factory=dict)
    located: dict = field(default_factory=dict)
    # If these are for one scene's results: the same pixels, for results that all scenes share.
    lasting: "Pixels | None" = None

    @cached_property
    def keys(self):
        return _key(self.rows, self.cols)

    def spread(self, values):
        return np.broadcast_to(values, self.rows.shape)

    def places(self, projection):
        return projection.places(*self.centres(projection.crs))

    def on(self, projection):
        """The pixels of another grid that hold these centres."""
        if projection == (self.crs, self.transform):
            return self
        if projection not in self.located:
            self.located[projection] = Pixels(*projection, *np.floor(self.places(projection)))
        return self.located[projection]

    def around(self, radius):
        """These pixels and their neighbours, and a function that finds them there by offset."""
        if radius not in self.located:
            steps = np.arange(-radius, radius + 1)[:, None]
            keys = _distinct(_distinct(self.keys + steps) + _key(steps, 0))
            # A row's pixels follow each other, so only each row's start is sought.
            starts = np.searchsorted(keys, self.keys + _key(steps, 0))
            self.located[radius] = (
                _pixels_of(keys, self),
                lambda offsets: starts[offsets[:, 0] + radius] + offsets[:, 1:],
            )
        return self.located[radius]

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
        return replace(self, computed={}, lasting=self.lasting or self)


def remembered(compute):
    """Wraps a function from pixels to pairs of values and mask, so that it meets no pixel twice.

    Neighbourhoods ask for nearly the same pixels again and again.
    """
    grids = {}

    def recall(pixels):
        grid = pixels.crs, pixels.transform
        keys, columns = grids.get(grid, (np.empty(0, np.int64), None))
        at = np.searchsorted(keys, pixels.keys)
        is_new = np.append(keys, np.iinfo(np.int64).max)[at] != pixels.keys
        if is_new.any():
            # The pixels that were asked for may hold results already.
            is_first = columns is None and (np.diff(pixels.keys) > 0).all()
            new = pixels if is_first else _pixels_of(_distinct(pixels.keys[is_new]), pixels)
            parts = [new.spread(part) for pair in compute(new) for part in pair]
            if columns:
                gaps = np.searchsorted(keys, new.keys)
                keys = np.insert(keys, gaps, new.keys)
                columns = [np.insert(a, gaps, b) for a, b in zip(columns, parts, strict=True)]
            else:
                keys, columns = new.keys, parts
            grids[grid] = keys, columns
            at = np.searchsorted(keys, pixels.keys)
        return [(v[at], mask[at]) for v, mask in zip(columns[::2], columns[1::2], strict=True)]

    return recall


@dataclass(frozen=True, eq=False)
class Arrays:
    """An array at each pixel: `function` of some sources, each with a first axis of pixels.

    They are evaluated for a few pixels at a time, as a whole tile's might fill the memory.
    """

    shape: tuple
    function: Callable
    sources: tuple = ()


def evaluated(arrays, mask, dtype):
    """The values, shaped (pixels, *shape), with 0 where the mask is."""

    def at(node, chosen, memo):
        if not isinstance(node, Arrays):
            return node[chosen] if np.ndim(node) else np.atleast_1d(node)
        if node not in memo:
            memo[node] = node.function(*(at(source, chosen, memo) for source in node.sources))
        return memo[node]

    values, wanted = np.zeros((len(mask), *arrays.shape), dtype), np.flatnonzero(mask)
    for start in range(0, len(wanted), ARRAY_PIXELS):
        chosen = wanted[start : start + ARRAY_PIXELS]
        values[chosen] = at(arrays, chosen, {})
    return values


def elementwise(function, *values):
    """`function` of numbers or of arrays. A number pairs with each element of an array."""
    shapes = {value.shape for value in values if isinstance(value, Arrays)}
    if not shapes:
        return function(*values)
    if len(shapes) > 1:
        raise Refusal(f"Arrays must have same lengths on all axes, but found {shapes}.")
    (shape,) = shapes

    def apply(*parts):
        return function(*(p.reshape(p.shape + (1,) * (1 + len(shape) - p.ndim)) for p in parts))

    return Arrays(shape, apply, values)


@dataclass(frozen=True)
class Band:
    name: str
    dtype: np.dtype
    # Gives values and a mask from 0 (missing) to 1. Either may be a scalar.
    compute: Callable[[Pixels], tuple]
    # The band's own grid, or a function that gives it. A composite has none.
    projection: Projection | Callable | None = None

    def at(self, pixels):
        return self.compute(pixels)

    def kept(self):
        """For a band with several readers. To keep every step's values would take gigabytes."""
        return replace(self, compute=lambda pixels: pixels.once(self.compute))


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
