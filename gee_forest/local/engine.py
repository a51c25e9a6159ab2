"""Evaluates expressions on rasters from disk, a tile at a time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.expression import Expression
from gee_forest.features.sources import RasterBand
from gee_forest.grid import Grid, Tile
from gee_forest.local.alignment import AlignedRaster
from gee_forest.local.arithmetic import Values, evaluate
from gee_forest.local.raster import Raster
from gee_forest.tiles import run_parallel


class LocalEngine:
    """Paths in expressions are relative to `folder`."""

    def __init__(self, grid: Grid, folder: Path) -> None:
        self.grid = grid
        self._aligned = cache(
            lambda path, resampling, nodata: AlignedRaster(
                Raster(folder / path), grid, resampling, nodata
            )
        )

    def sample(
        self, expressions: Sequence[Expression], rows: NDArray[np.int64], cols: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        """Reads only the blocks that hold a pixel."""
        sources: dict[Expression, Values] = {}
        for raster, bands in self._sources(expressions).items():
            values = _sample(raster, [band.band for band in bands], rows, cols)
            sources.update(zip(bands, values, strict=True))
        return _evaluate_all(expressions, sources, rows.shape)

    def prepare(self, expressions: Sequence[Expression], tiles: Sequence[Tile]) -> None:
        # Opened here, each raster is shared by the threads that read it later.
        self._sources(expressions)

    def read(self, expressions: Sequence[Expression], tile: Tile) -> NDArray[np.float32]:
        sources: dict[Expression, Values] = {}
        for raster, bands in self._sources(expressions).items():
            values = raster.read([band.band for band in bands], tile)
            if bands == list(expressions):
                return values
            sources.update(zip(bands, values, strict=True))
        return _evaluate_all(expressions, sources, tile.shape)

    def cache_bytes(self, expressions: Sequence[Expression], rows: int) -> int:
        """What GDAL must hold so that no strip is decoded twice for a row of tiles."""
        rasters = self._sources(expressions)
        return int(sum(one.raster.strip_bytes * one.fineness * rows for one in rasters))

    def _sources(self, expressions: Iterable[Expression]) -> dict[AlignedRaster, list[RasterBand]]:
        nodes = dict.fromkeys(node for one in expressions for node in one.walk())
        sources = defaultdict(list)
        for node in nodes:
            if isinstance(node, RasterBand):
                sources[self._aligned(node.path, node.resampling, node.nodata)].append(node)
        return sources


def _sample(
    raster: AlignedRaster, bands: list[int], rows: NDArray[np.int64], cols: NDArray[np.int64]
) -> NDArray[np.float32]:
    def read_block(members: NDArray[np.intp]) -> NDArray[np.float32]:
        top, left = int(rows[members].min()), int(cols[members].min())
        down, across = rows[members] - top, cols[members] - left
        tile = Tile(top, left, int(down.max()) + 1, int(across.max()) + 1)
        return raster.read(bands, tile)[:, down, across]

    values = np.empty((len(bands), len(rows)), np.float32)
    if len(rows):
        block = rows // raster.block_size * raster.grid.width + cols // raster.block_size
        order = np.argsort(block)
        groups = np.split(order, np.flatnonzero(np.diff(block[order])) + 1)
        results = run_parallel(read_block, groups, f"Sampling {raster.raster.path.name}")
        values[:, order] = np.concatenate(list(results), axis=1)
    return values


def _evaluate_all(
    expressions: Sequence[Expression], sources: dict[Expression, Values], shape: tuple[int, ...]
) -> NDArray[np.float32]:
    values = np.empty((len(expressions), *shape), np.float32)
    with np.errstate(over="ignore"):
        for plane, expression in zip(values, expressions, strict=True):
            plane[...] = evaluate(expression, sources)
    values[np.isinf(values)] = np.nan
    return values
