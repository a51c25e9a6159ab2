"""Features from both engines, side by side on one grid."""

from collections.abc import Callable, Sequence

import numpy as np
import rasterio
from numpy.typing import NDArray

from gee_forest.features.engine import Engine
from gee_forest.features.expression import Expression
from gee_forest.features.feature import Feature
from gee_forest.grid import Grid, Tile
from gee_forest.local.alignment import LARGEST_BLOCK
from gee_forest.local.engine import LocalEngine

# Left alone, GDAL fills 5 % of the machine's memory with blocks that are never read again.
GDAL_CACHE_BYTES = 128 << 20


class Stack:
    """Sends each feature to the engine that owns its sources, and keeps the features' order."""

    def __init__(
        self, features: Sequence[Feature], local: LocalEngine, remote: Engine | None = None
    ) -> None:
        self.features = features
        self.grid: Grid = local.grid
        self._local = local
        self._positions: dict[Engine, list[int]] = {}
        for position, feature in enumerate(features):
            engine = remote if remote and feature.is_remote else local
            self._positions.setdefault(engine, []).append(position)

    def sample(self, rows: NDArray[np.int64], cols: NDArray[np.int64]) -> NDArray[np.float32]:
        with self.caching(LARGEST_BLOCK):
            return self._gather(lambda engine, expressions: engine.sample(expressions, rows, cols))

    def prepare(self, tiles: Sequence[Tile]) -> None:
        for engine in self._positions:
            engine.prepare(self._expressions(engine), tiles)

    def read(self, tile: Tile) -> NDArray[np.float32]:
        return self._gather(lambda engine, expressions: engine.read(expressions, tile))

    def caching(self, rows: int) -> rasterio.Env:
        """A context in which GDAL keeps no more than it needs for tiles of so many rows."""
        strips = self._local.cache_bytes(self._expressions(self._local), rows)
        return rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES + strips)

    def _expressions(self, engine: Engine) -> list[Expression]:
        return [self.features[position].expression for position in self._positions.get(engine, [])]

    def _gather(
        self, fetch: Callable[[Engine, list[Expression]], NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        parts = [fetch(engine, self._expressions(engine)) for engine in self._positions]
        if len(parts) == 1:
            return parts[0]
        values = np.empty((len(self.features), *parts[0].shape[1:]), np.float32)
        for positions, part in zip(self._positions.values(), parts, strict=True):
            values[positions] = part
        return values
