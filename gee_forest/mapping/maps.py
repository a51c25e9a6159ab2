"""A model applied to every pixel of a grid."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray

from gee_forest.cog import cog_writer
from gee_forest.errors import InputError, listing
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.uncertainty import BANDS
from gee_forest.grid import Grid, Tile
from gee_forest.mapping.land import Land
from gee_forest.mapping.stack import Stack
from gee_forest.tiles import run_parallel, split

TILE_SIZE = 512
MAX_TILE_BYTES = 128 << 20
# Left alone, GDAL fills 5 % of the machine's memory with blocks that are never read again.
GDAL_CACHE_BYTES = 128 << 20
GLIMPSE_PIXELS = 20_000


@dataclass(frozen=True)
class Coverage:
    """How many pixels or rows were to be predicted, and how many of them got a value."""

    wanted: int
    mapped: int
    outside: int | None = None  # Those with a value beyond the area of applicability, if known.


def write_map(
    model: FrozenModel,
    stack: Stack,
    path: Path,
    *,
    lands: Sequence[Land] = (),
    tile_size: int = TILE_SIZE,
    command: str = "map",
    check: Callable[[NDArray[np.float32]], None] | None = None,
    uncertainty_path: Path | None = None,
) -> Coverage:
    """Predict where all `lands` overlap. `stack` holds the model's features, in its order.

    `check` sees the features at an even spread of pixels, and may raise to withhold the map.
    The model's uncertainty, if it has one, goes to `uncertainty_path` in the same pass.
    """
    grid, uncertainty = stack.grid, model.uncertainty if uncertainty_path else None
    # The uncertainty is worked out in double precision, with as much again in passing.
    layers = len(stack.features) + (4 * len(BANDS) if uncertainty else 0)
    while tile_size**2 * layers * 4 > MAX_TILE_BYTES:
        tile_size //= 2
    stride = max(1, grid.height * grid.width // GLIMPSE_PIXELS)

    def predict(tile: Tile) -> tuple[Tile, NDArray[np.float32], int, NDArray[np.float32]]:
        inside = _inside(lands, tile).ravel()
        features = stack.read(tile).reshape(len(stack.features), -1)
        values = np.full((1 + len(BANDS) if uncertainty else 1, len(inside)), np.nan, np.float32)
        if not inside.all():
            features = np.compress(inside, features, axis=1)
        values[0][inside] = predicted = model.predict_pixels(features)
        if uncertainty:
            for band, found in enumerate(uncertainty.bands(features, predicted, model.minimum), 1):
                values[band][inside] = found
        return (
            tile,
            values.reshape(-1, *tile.shape),
            features.shape[1],
            features[:, ::stride].copy(),
        )

    writer = partial(cog_writer, grid=grid, title=model.training.get("title", ""), command=command)
    wanted, mapped, outside, glimpses = 0, 0, 0, []
    with (
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES + stack.cache_bytes(tile_size)),
        writer(path, bands={model.target or "prediction": model.unit}) as write,
        ExitStack() as more,
    ):
        if uncertainty and uncertainty_path:
            bands = dict(zip(BANDS, (model.unit, model.unit, None, None), strict=True))
            # An average of `applicable` would be neither yes nor no.
            second = writer(uncertainty_path, bands=bands, resampling="NEAREST")
            write_uncertainty = more.enter_context(second)
        tiles = tiles_on(lands, grid, tile_size)
        stack.prepare(tiles)
        for tile, values, count, glimpse in run_parallel(predict, tiles, "Mapping"):
            write(tile, values[:1])
            has_value = ~np.isnan(values[0])
            if uncertainty:
                write_uncertainty(tile, values[1:])
                outside += int(np.count_nonzero(has_value & (values[-1] == 0)))
            wanted += count
            mapped += int(np.count_nonzero(has_value))
            glimpses.append(glimpse)
        if not mapped:
            raise InputError(
                f"The map would be empty: no pixel has all of {listing(model.features)}."
            )
        if check:
            check(np.concatenate(glimpses, axis=1))
    return Coverage(wanted, mapped, outside if uncertainty else None)


def tiles_on(lands: Sequence[Land], grid: Grid, tile_size: int) -> list[Tile]:
    """The tiles that hold a pixel to map. No other is read or downloaded."""
    tiles = split(grid.whole, tile_size)
    # A land may need a download, so each is asked only about the tiles that those before it left.
    for count, land in enumerate(lands, start=1):
        land.prepare(tiles)
        used = run_parallel(partial(_holds_any, lands[:count]), tiles, "Finding the region")
        tiles = [tile for tile, is_used in zip(tiles, used, strict=True) if is_used]
    if not tiles:
        raise InputError("The map would be empty: no pixel lies in both the region and its mask.")
    return tiles


def _holds_any(lands: Sequence[Land], tile: Tile) -> bool:
    return bool(_inside(lands, tile).any())


def _inside(lands: Sequence[Land], tile: Tile) -> NDArray[np.bool_]:
    inside = np.ones(tile.shape, bool)
    for land in lands:
        if inside.any():
            inside &= land.covers(tile)
    return inside
