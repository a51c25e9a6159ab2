"""The Earth Engine engine: answers from the cache, and asks the service for what it lacks."""

import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.earthengine.batches import (
    MAX_POINTS,
    Batch,
    Download,
    feature_groups,
    sample_batches,
)
from gee_forest.earthengine.cache import CACHE_VERSION, FeatureCache, load_array, save_array
from gee_forest.earthengine.checks import check_placement, check_scenes
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.lattice import BLOCK, group_by_square, lattice_of
from gee_forest.features.expression import Composite, Expression, Scenes
from gee_forest.files import fingerprint
from gee_forest.grid import Grid, Tile
from gee_forest.tiles import blocks, run_parallel, split

if TYPE_CHECKING:
    from gee_forest.earthengine.service import Service

BLOCK_BYTES = BLOCK * BLOCK * np.dtype(np.float32).itemsize

# Threads that read the same damaged block take turns, so that only the first fetches it.
_repair_lock = threading.Lock()


class EarthEngine:
    """Evaluates composites on `grid`. It signs in only when the cache lacks something.

    Public methods take the grid's rows and columns; private ones take the lattice's.
    """

    def __init__(self, grid: Grid, connection: Connection, cache: Path) -> None:
        self.grid = grid
        self.connection = connection
        self._lattice, self._place = lattice_of(grid)
        # A local server's numbers must never pass for the real catalogue's.
        name = fingerprint(CACHE_VERSION, connection.is_loopback, self._lattice.to_json())
        self._folder = cache / name
        self._caches: dict[Expression, FeatureCache] = {}
        self._checked: set[Scenes] = set()

    def sample(
        self, expressions: Sequence[Expression], rows: NDArray[np.int64], cols: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        """The values at some pixels of the grid, shaped (expressions, pixels)."""
        if len(expressions) == 0 or len(rows) == 0:
            return np.empty((len(expressions), len(rows)), np.float32)
        asked = np.column_stack([rows, cols]).astype(np.int64) + self._place[:2]
        pixels, positions = np.unique(asked, axis=0, return_inverse=True)
        distinct = list(dict.fromkeys(expressions))
        values, lacking = self._look_up(distinct, pixels)
        while lacking.any():
            self._fetch_samples(distinct, pixels, lacking)
            values, lacking = self._look_up(distinct, pixels)
        return values[np.ix_([distinct.index(each) for each in expressions], positions.ravel())]

    def prepare(self, expressions: Sequence[Expression], tiles: Sequence[Tile]) -> None:
        """Download the blocks under these tiles that the cache lacks."""
        self._download_all(self._downloads(expressions, self._blocks_under(tiles)))

    def pending_download(
        self, expressions: Sequence[Expression], tiles: Sequence[Tile]
    ) -> tuple[int, int]:
        """The requests for pixels that `prepare` would make, and their bytes. Needs no network."""
        downloads = self._downloads(expressions, self._blocks_under(tiles))
        return len(downloads), BLOCK_BYTES * sum(len(each.expressions) for each in downloads)

    def read(self, expressions: Sequence[Expression], tile: Tile) -> NDArray[np.float32]:
        """A tile, shaped (expressions, height, width). Threads may call this at once."""
        area = self._on_lattice(tile)
        values = np.empty((len(expressions), *area.shape), np.float32)
        for block, part in zip(blocks(area, BLOCK), split(area, BLOCK), strict=True):
            for band, stored in zip(values, self._load(expressions, block), strict=True):
                band[part.within(area)] = stored[part.within(block)]
        return values

    def scene_count(self, scenes: Scenes) -> int:
        """How many scenes touch the grid, leaving out those that lack their linked bands."""
        return self._scene_counts(scenes)[1]

    @cached_property
    def _service(self) -> "Service":
        # Importing the client takes a second, which a cached run need not spend.
        from gee_forest.earthengine.service import Service

        service = Service(self.connection, self._lattice)
        check_placement(self.grid, service.locate)
        return service

    def _cache(self, expression: Expression) -> FeatureCache:
        if expression not in self._caches:
            self._caches[expression] = FeatureCache(self._folder / expression.key)
        return self._caches[expression]

    def _on_lattice(self, tile: Tile) -> Tile:
        return Tile(tile.row + self._place.row, tile.col + self._place.col, *tile.shape)

    def _blocks_under(self, tiles: Sequence[Tile]) -> list[Tile]:
        return sorted({block for tile in tiles for block in blocks(self._on_lattice(tile), BLOCK)})

    def _scene_counts(self, scenes: Scenes) -> tuple[int, int]:
        path = self._folder / "scenes" / f"{fingerprint(repr(scenes), self._place)}.npy"
        counts = load_array(path)
        if counts is None:
            counts = self._service.count_scenes(scenes, self._place)
            # The catalogue is still being filled in backwards, so "none" is worth asking again.
            if counts.all():
                save_array(path, counts)
        return int(counts[0]), int(counts[1])

    def _check(self, requests: Iterable[Batch | Download]) -> None:
        expressions = dict.fromkeys(each for request in requests for each in request.expressions)
        for node in (node for expression in expressions for node in expression.walk()):
            if isinstance(node, Composite) and node.scenes not in self._checked:
                check_scenes(node.scenes, *self._scene_counts(node.scenes))
                self._checked.add(node.scenes)

    def _downloads(self, expressions: Sequence[Expression], wanted: list[Tile]) -> list[Download]:
        caches = {expression: self._cache(expression) for expression in expressions}
        return [
            Download(group, block)
            for block in wanted
            for group in feature_groups([e for e, c in caches.items() if not c.has_block(block)])
        ]

    def _download_all(self, downloads: list[Download]) -> None:
        if downloads:
            self._check(downloads)
            list(run_parallel(self._download, downloads, "Downloading", self.connection.workers))

    def _download(self, download: Download) -> None:
        values = self._service.download(*download)
        for expression, band in zip(download.expressions, values, strict=True):
            self._cache(expression).save_block(download.block, band)

    def _load(self, expressions: Sequence[Expression], block: Tile) -> list[NDArray[np.float32]]:
        found = [self._cache(expression).block(block) for expression in expressions]
        if any(band is None for band in found):
            with _repair_lock:
                downloads = self._downloads(expressions, [block])
                self._check(downloads)
                for download in downloads:
                    self._download(download)
            found = [self._cache(expression).block(block) for expression in expressions]
        return [band for band in found if band is not None]

    def _look_up(
        self, expressions: list[Expression], pixels: NDArray[np.int64]
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """What the cache holds for these pixels, and where it holds nothing."""
        values = np.empty((len(expressions), len(pixels)), np.float32)
        lacking = np.ones(values.shape, bool)
        index = pd.MultiIndex.from_arrays(pixels.T)
        by_block = group_by_square(pixels, BLOCK)
        for at, cache in enumerate(map(self._cache, expressions)):
            samples = cache.samples()
            places = index.get_indexer(pd.MultiIndex.from_arrays(samples["pixel"].T))
            values[at, places[places >= 0]] = samples["value"][places >= 0]
            lacking[at, places[places >= 0]] = False
            for block, members in by_block.items():
                if lacking[at, members].any() and (stored := cache.block(block)) is not None:
                    values[at, members] = stored[tuple((pixels[members] - block[:2]).T)]
                    lacking[at, members] = False
        return values, lacking

    def _fetch_samples(
        self, expressions: list[Expression], pixels: NDArray[np.int64], lacking: NDArray[np.bool_]
    ) -> None:
        lacking, downloads = lacking.copy(), []
        for block, members in group_by_square(pixels, BLOCK).items():
            # Where pixels crowd, as under polygons, one download replaces many batches.
            if lacking[:, members].any(axis=0).sum() > MAX_POINTS:
                wanted = np.flatnonzero(lacking[:, members].any(axis=1))
                downloads += self._downloads([expressions[at] for at in wanted], [block])
                lacking[:, members] = False
        self._download_all(downloads)
        batches = sample_batches(expressions, pixels, lacking)
        self._check(batches)
        list(run_parallel(self._sample, batches, "Sampling", self.connection.workers))

    def _sample(self, batch: Batch) -> None:
        values = self._service.sample(*batch)
        for expression, band in zip(batch.expressions, values, strict=True):
            self._cache(expression).save_samples(batch.pixels, band)
