"""Which pixels and plots lie in a region or a mask."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError, listing
from gee_forest.features.engine import Engine
from gee_forest.features.expression import Expression
from gee_forest.grid import Tile
from gee_forest.local.polygons import Land
from gee_forest.tiles import run_parallel


class PixelLand(Land):
    """The pixels at which `codes` is one of `values`. Without them, it must be a yes or no."""

    def __init__(
        self, codes: Expression, engine: Engine, values: Sequence[float] | None, *, remedy: str
    ) -> None:
        super().__init__()
        self._codes, self._engine, self._values, self._remedy = [codes], engine, values, remedy

    def prepare(self, tiles: Sequence[Tile]) -> None:
        self._engine.prepare(self._codes, tiles)

    def draw(self, tile: Tile) -> NDArray[np.bool_]:
        return self._selects(self._engine.read(self._codes, tile)[0])

    def holds(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        pixels = (np.floor(position).astype(np.int64) for position in (rows, cols))
        return self._selects(self._engine.sample(self._codes, *pixels)[0])

    def _selects(self, codes: NDArray[np.float32]) -> NDArray[np.bool_]:
        if self._values is not None:
            return np.isin(codes, np.array(self._values, np.float32))
        others = codes[(codes != 0) & (codes != 1) & ~np.isnan(codes)]
        if others.size:
            found = listing(f"{code:g}" for code in np.unique(others))
            raise InputError(f"A mask holds values other than 0 and 1 ({found}). {self._remedy}")
        return codes == 1


class OtherLand(Land):
    """Everywhere but `land`."""

    def __init__(self, land: Land) -> None:
        super().__init__()
        self.land = land

    def prepare(self, tiles: Sequence[Tile]) -> None:
        self.land.prepare(tiles)

    def draw(self, tile: Tile) -> NDArray[np.bool_]:
        return ~self.land.covers(tile)

    def holds(self, rows: NDArray[np.float64], cols: NDArray[np.float64]) -> NDArray[np.bool_]:
        return ~self.land.holds(rows, cols)


def covered(lands: Sequence[Land], tile: Tile) -> NDArray[np.bool_]:
    """Whether the centre of each pixel of the tile is on every land."""
    inside = np.ones(tile.shape, bool)
    for land in lands:
        if inside.any():
            inside &= land.covers(tile)
    return inside


def pixels_on(lands: Sequence[Land], tiles: Sequence[Tile]) -> dict[Tile, int]:
    """How many pixels of each tile are on every land, for the tiles that have any."""
    sizes = {tile: tile.height * tile.width for tile in tiles}
    # A land may need a download, so each is asked only about the tiles that those before it left.
    for count, land in enumerate(lands, start=1):
        land.prepare(tiles := list(sizes))
        covers = run_parallel(partial(covered, lands[:count]), tiles, "Finding the region")
        found = zip(tiles, map(np.count_nonzero, covers), strict=True)
        sizes = {tile: int(size) for tile, size in found if size}
    return sizes


def on_all(
    lands: Sequence[Land], rows: NDArray[np.float64], cols: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Whether each position is on every land. Later lands are asked only about what is left."""
    inside = np.ones(len(rows), bool)
    for land in lands:
        inside[inside] = land.holds(rows[inside], cols[inside])
    return inside
