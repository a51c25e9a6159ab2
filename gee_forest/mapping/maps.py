"""A model applied to every pixel of a grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray

from gee_forest.errors import InputError, listing
from gee_forest.frozen.model import FrozenModel
from gee_forest.grid import Grid, Tile
from gee_forest.mapping.cog import cog_writer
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


def write_map(
    model: FrozenModel,
    stack: Stack,
    path: Path,
    *,
    lands: Sequence[Land] = (),
    tile_size: int = TILE_SIZE,
    command: str = "map",
    check: Callable[[NDArray[np.float32]], None] | None = None,
) -> Coverage:
    """Predict where all `lands` overlap. `stack` holds the model's features, in its order.

    `check` sees the features at an even spread of pixels, and may raise to withhold the map.
    """
    grid = stack.grid
    while tile_size**2 * len(stack.features) * 4 > MAX_TILE_BYTES:
        tile_size //= 2
    stride = max(1, grid.height * grid.width // GLIMPSE_PIXELS)

    def predict(tile: Tile) -> tuple[Tile, NDArray[np.float32], int, NDArray[np.float32]]:
        inside = _inside(lands, tile)
        features = stack.read(tile).reshape(len(stack.features), -1)
        values = np.full(tile.shape, np.nan, np.float32)
        if not inside.all():
            features = np.compress(inside.ravel(), features, axis=1)
        values[inside] = model.predict_pixels(features)
        return tile, values, features.shape[1], features[:, ::stride].copy()

    wanted, mapped, glimpses = 0, 0, []
    with (
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES + stack.cache_bytes(tile_size)),
        cog_writer(
            path,
            grid,
            band=model.target or "prediction",
            unit=model.unit,
            title=model.training.get("title", ""),
            command=command,
        ) as write,
    ):
        tiles = tiles_on(lands, grid, tile_size)
        stack.prepare(tiles)
        for tile, values, count, glimpse in run_parallel(predict, tiles, "Mapping"):
            write(tile, values)
            wanted += count
            mapped += int(np.count_nonzero(~np.isnan(values)))
            glimpses.append(glimpse)
        if not mapped:
            raise InputError(
                f"The map would be empty: no pixel has all of {listing(model.features)}."
            )
        if check:
            check(np.concatenate(glimpses, axis=1))
    return Coverage(wanted, mapped)


def tiles_on(lands: Sequence[Land], grid: Grid, tile_size: int) -> list[Tile]:
    """The tiles that hold a pixel to map. No other is read or downloaded."""
    tiles = split(grid.whole, tile_size)
    if lands:
        used = run_parallel(lambda tile: _inside(lands, tile).any(), tiles, "Finding the region")
        tiles = [tile for tile, is_used in zip(tiles, used, strict=True) if is_used]
    if not tiles:
        raise InputError("The map would be empty: no pixel lies in both the region and its mask.")
    return tiles


def _inside(lands: Sequence[Land], tile: Tile) -> NDArray[np.bool_]:
    inside = np.ones(tile.shape, bool)
    for land in lands:
        if inside.any():
            inside &= land.covers(tile)
    return inside
