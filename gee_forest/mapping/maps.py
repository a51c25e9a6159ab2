"""A model applied to every pixel of a grid."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_forest.cog import TileWriter, cog_writer
from gee_forest.errors import InputError, listing
from gee_forest.frozen.model import FrozenModel
from gee_forest.grid import Grid, Tile
from gee_forest.mapping.class_maps import ClassWriter, class_map_writer
from gee_forest.mapping.clusters import run_tiles
from gee_forest.mapping.land import Land, covered, pixels_on
from gee_forest.mapping.legend import Legend
from gee_forest.mapping.pixel_sample import Draw, PixelSample
from gee_forest.mapping.stack import Stack
from gee_forest.tiles import split

TILE_SIZE = 512
MAX_TILE_BYTES = 128 << 20


class EmptyMapError(InputError):
    """No pixel of the land has the features that the model needs."""


@dataclass(frozen=True)
class Coverage:
    """How many pixels or rows were to be predicted, and how many of them got a value."""

    wanted: int
    mapped: int
    outside: int | None = None  # Those with a value beyond the area of applicability, if known.
    sieved: int = 0  # Those whose class the minimum mapping unit changed.


class ClassStyle(NamedTuple):
    """How a map of classes is finished: see `class_map_writer`."""

    legend: Legend
    min_area_ha: float | None = None
    excluded: Sequence[Land] = ()


class MappedTile(NamedTuple):
    tile: Tile
    layers: NDArray[np.float32]  # The prediction, then the model's bands.
    drawn: NDArray[np.int64]  # The rows and the columns of its part of the pixel sample.
    read: NDArray[np.float32]  # What the stack holds there.


def write_map(
    model: FrozenModel,
    stack: Stack,
    path: Path,
    *,
    lands: Sequence[Land] = (),
    layers: Stack | None = None,
    style: ClassStyle | None = None,
    tile_size: int = TILE_SIZE,
    command: str = "map",
    check: Callable[[NDArray[np.float32]], None] | None = None,
    uncertainty_path: Path | None = None,
    sample_path: Path | None = None,
) -> Coverage:
    """Predict where all `lands` overlap. `stack` holds the model's features, in its order.

    `layers`, if given, holds the prediction and the model's bands as Earth Engine computes them.
    `check` sees the features of the pixel sample, and may raise to withhold the map.
    The model's uncertainty, if it has one, goes to `uncertainty_path` in the same pass.
    """
    model = model if uncertainty_path else replace(model, uncertainty=None)
    grid, source = stack.grid, layers or stack
    # The bands and probabilities are worked out in double precision, with as much again in passing.
    depth = len(source.features) + 4 * (len(model.bands) + len(model.classes))
    while tile_size**2 * depth * 4 > MAX_TILE_BYTES:
        tile_size //= 2

    with (
        source.caching(tile_size),
        _writers(model, grid, path, uncertainty_path, command, style) as (write, write_bands),
    ):
        sizes = land_pixels(lands, grid, tile_size)
        tiles, wanted = list(sizes), sum(sizes.values())
        source.prepare(tiles)
        work = partial(_map_tile, source, None if layers else model, lands, Draw(grid, wanted))
        mapped, outside, drawn, read = 0, 0, [], []
        for result in run_tiles(work, tiles, "Mapping", path.parent):
            write(result.tile, result.layers[:1])
            has_value = ~np.isnan(result.layers[0])
            if write_bands:
                write_bands(result.tile, result.layers[1:])
                outside += int(np.count_nonzero(has_value & (result.layers[-1] == 0)))
            mapped += int(np.count_nonzero(has_value))
            drawn.append(result.drawn)
            read.append(result.read)
        if not mapped:
            raise EmptyMapError(
                f"The map would be empty: no pixel has all of {listing(model.features)}."
            )
        pixels = np.hstack(drawn)
        order = np.lexsort(pixels[::-1])  # The tiles' size must not show.
        rows, cols = pixels[:, order]
        features = stack.sample(rows, cols) if layers else np.hstack(read)[:, order]
        if check:
            check(features)
        if sample_path:
            PixelSample(rows, cols, model.features, features).save(sample_path)
    coverage = Coverage(wanted, mapped, outside if model.bands else None)
    if isinstance(write, ClassWriter):
        return replace(coverage, sieved=write.changed)
    return coverage


def _map_tile(
    stack: Stack, model: FrozenModel | None, lands: Sequence[Land], draw: Draw, tile: Tile
) -> MappedTile:
    """What a thread or a Dask worker does. Without a `model`, the stack holds the map's layers."""
    inside = covered(lands, tile)
    read = stack.read(tile)
    rows, cols = np.nonzero(draw.within(tile) & inside)
    on_land, is_whole = read.reshape(len(read), -1), inside.all()
    if not is_whole:
        on_land = np.compress(inside.ravel(), on_land, axis=1)
    found = model.predict_layers(on_land) if model else on_land
    layers = np.full((len(found), inside.size), np.nan, np.float32)
    for layer, values in zip(layers, found, strict=True):
        layer[slice(None) if is_whole else inside.ravel()] = values
    drawn = np.array([rows + tile.row, cols + tile.col])
    return MappedTile(tile, layers.reshape(-1, *tile.shape), drawn, read[:, rows, cols])


@contextmanager
def _writers(
    model: FrozenModel,
    grid: Grid,
    path: Path,
    bands_path: Path | None,
    command: str,
    style: ClassStyle | None,
) -> Iterator[tuple[TileWriter, TileWriter | None]]:
    """The writers of the map and of the model's bands. A class map's may still alter the other."""
    about = {"title": model.training.get("title", ""), "command": command}
    with ExitStack() as files:
        second = None
        if model.bands and bands_path:
            units = {one: model.unit if one in ("lower", "upper") else None for one in model.bands}
            # An average of `applicable` would be neither yes nor no.
            bands = cog_writer(bands_path, grid, bands=units, resampling="nearest", **about)
            second = files.enter_context(bands)
        first: AbstractContextManager[TileWriter]
        if model.classes:
            shown = (style or ClassStyle(Legend.of(model.classes)))._asdict() | about
            first = class_map_writer(path, grid, name=model.target, uncertainty=second, **shown)
        else:
            first = cog_writer(
                path, grid, bands={model.target or "prediction": model.unit}, **about
            )
        yield files.enter_context(first), second


def land_pixels(lands: Sequence[Land], grid: Grid, tile_size: int) -> dict[Tile, int]:
    """How many pixels to map each tile holds, if any. No other tile is read or downloaded."""
    sizes = pixels_on(lands, split(grid.whole, tile_size))
    if not sizes:
        raise InputError("The map would be empty: no pixel lies in both the region and its mask.")
    return sizes
