"""The Earth Engine engine: answers from the cache, and asks the service for what it lacks."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.cache import (
    CACHE_VERSION,
    FeatureCache,
    load_array,
    look_up,
    paired,
    save_array,
)
from gee_forest.earthengine.checks import (
    Asset,
    check_agreement,
    check_asset_band,
    check_asset_id,
    check_placement,
    check_scenes,
)
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.lattice import (
    BLOCK,
    MAX_POINTS,
    batched,
    group_by_square,
    lattice_of,
    nearby_groups,
    sample_batches,
    scene_batches,
)
from gee_forest.errors import GeeForestError
from gee_forest.features.expression import Expression, walk
from gee_forest.features.sources import AssetBand, Composite, Scenes
from gee_forest.files import fingerprint
from gee_forest.grid import Grid, Tile
from gee_forest.tiles import blocks, run_parallel, split

if TYPE_CHECKING:
    import ee

    from gee_forest.earthengine.service import Service

# Some expressions, and the block or the pixels to fetch them at.
Request = tuple[Sequence[Expression], Any]

BLOCK_BYTES = BLOCK * BLOCK * np.dtype(np.float32).itemsize

# Threads that read the same damaged block take turns, so that only the first fetches it.
_repair_lock = threading.Lock()


class EarthEngine:
    """Evaluates expressions on `grid`. It signs in only when the cache lacks something.

    Public methods take the grid's rows and columns; the cache counts in the lattice's.
    """

    def __init__(self, grid: Grid, connection: Connection, cache: Path) -> None:
        self.grid = grid
        self.connection = connection
        self._lattice, self._place = lattice_of(grid)
        # A local server's numbers must never pass for the real catalogue's.
        name = fingerprint(CACHE_VERSION, connection.is_loopback, self._lattice.to_json())
        self._folder = cache / name
        self._caches: dict[Expression, FeatureCache] = {}
        self._assets: dict[str, Asset] = {}
        self._checked: set[Grid | Scenes | Expression] = set()

    def sample(
        self, expressions: Sequence[Expression], rows: NDArray[np.int64], cols: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        """The values at some pixels of the grid, shaped (expressions, pixels)."""
        if len(expressions) == 0 or len(rows) == 0:
            return np.empty((len(expressions), len(rows)), np.float32)
        pixels, positions = self._distinct(rows, cols)
        distinct = list(dict.fromkeys(expressions))
        caches = [*map(self._cache, distinct)]
        values, lacking = look_up(caches, pixels)
        if lacking.any():
            self._fetch_samples(distinct, pixels, lacking)
            values, lacking = look_up(caches, pixels)
        if lacking.any():
            raise self._cache_failure()
        return values[[distinct.index(each) for each in expressions]][:, positions]

    def sample_scenes(
        self,
        scenes: Scenes,
        expressions: Sequence[Expression],
        rows: NDArray[np.int64],
        cols: NDArray[np.int64],
    ) -> dict[str, NDArray[np.float32]]:
        """`sample` in each scene near the pixels, by the scene's asset id."""
        if len(expressions) == 0 or len(rows) == 0:
            return {}
        pixels, positions = self._distinct(rows, cols)
        groups = nearby_groups(pixels)
        searches = [(scenes, pixels[at]) for at in groups]
        found = self._replies("scene_names", searches, expressions, "Finding scenes")
        batches = [
            (names, at)
            for at, near in zip(groups, found, strict=True)
            for names in scene_batches(near.tolist(), len(expressions))
        ]
        requests = [(scenes, tuple(expressions), names, pixels[at]) for names, at in batches]
        replies = self._replies("sample_scenes", requests, expressions, "Sampling scenes")
        # A scene's values stay missing far from it.
        blank = np.full((len(expressions), len(pixels)), np.nan, np.float32)
        values: dict[str, NDArray[np.float32]] = defaultdict(blank.copy)
        for (names, at), reply in zip(batches, replies, strict=True):
            for name, part in zip(names, reply, strict=True):
                values[name][:, at] = part
        return {name: values[name][:, positions] for name in sorted(values)}

    def asset(self, name: str) -> Asset:
        """Asked anew in each run and never cached, as its owner may have replaced it."""
        if name not in self._assets:
            check_asset_id(name)
            self._assets[name] = self._service.asset(name)
        return self._assets[name]

    def prepare(self, expressions: Sequence[Expression], tiles: Sequence[Tile]) -> None:
        """Download the blocks under these tiles that the cache lacks, and check them all."""
        self._run(self._download, self._downloads(expressions, tiles), "Downloading")
        self.compare([one.key for one in expressions], partial(self.read, expressions), tiles)

    def compare(self, keys: Sequence[str], read: Callable, tiles: Iterable[Tile]) -> None:
        """Refuse tiles whose layers, as `read` gives them, differ from their sampled values."""
        caches = [FeatureCache(self._folder / key) for key in keys]
        for pairs in paired(caches, self._place, tiles, read):
            check_agreement(pairs)

    def pending_download(
        self, expressions: Sequence[Expression], tiles: Sequence[Tile]
    ) -> tuple[int, int]:
        """The requests for pixels that `prepare` would make, and their bytes. Needs no network."""
        downloads = self._downloads(expressions, tiles)
        return len(downloads), BLOCK_BYTES * sum(len(some) for some, _ in downloads)

    def blocks_under(self, tiles: Sequence[Tile]) -> list[Tile]:
        """The blocks of the lattice that are downloaded for these tiles."""
        return sorted({block for tile in tiles for block in blocks(self._on_lattice(tile), BLOCK)})

    def image(self, expressions: Sequence[Expression]) -> "ee.Image":
        """The expressions within the grid's bounds, a band for each. No pixel is computed."""
        self._check(expressions)
        return self._service.image(expressions, self._place)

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

        return Service(self.connection, self._lattice, self._folder / "pieces")

    def _cache(self, expression: Expression) -> FeatureCache:
        if expression not in self._caches:
            self._caches[expression] = FeatureCache(self._folder / expression.key)
        return self._caches[expression]

    def _distinct(self, rows: NDArray, cols: NDArray) -> tuple[NDArray[np.int64], NDArray]:
        """The pixels on the lattice, each once, and where each given one is among them."""
        asked = np.column_stack([rows, cols]).astype(np.int64) + self._place[:2]
        pixels, positions = np.unique(asked, axis=0, return_inverse=True)
        return pixels, positions.ravel()

    def _on_lattice(self, tile: Tile) -> Tile:
        return Tile(tile.row + self._place.row, tile.col + self._place.col, *tile.shape)

    def _scene_counts(self, scenes: Scenes) -> tuple[int, int]:
        path = self._folder / "scenes" / f"{fingerprint(repr(scenes), self._place)}.npy"
        counts = load_array(path)
        if counts is None:
            counts = self._service.count_scenes(scenes, self._place)
            # The catalogue is still being filled in backwards, so "none" is worth asking again.
            if counts.all():
                save_array(path, counts)
        return int(counts[0]), int(counts[1])

    def _check(self, expressions: Iterable[Expression], *scenes: Scenes) -> None:
        """Meet a fault of the sign-in, the CRS or a source once, and not on every thread."""
        self._service.sign_in()
        sources = (n.scenes if isinstance(n, Composite) else n for n in walk(expressions))
        for source in (self.grid, *scenes, *sources):
            if source not in self._checked:
                match source:
                    case Grid():
                        check_placement(source, self._service.locate)
                    case Scenes():
                        check_scenes(source, *self._scene_counts(source))
                    case AssetBand():
                        check_asset_band(source, self.asset(source.asset))
                self._checked.add(source)

    def _run(self, fetch: Callable[[Request], None], requests: list[Request], title: str) -> None:
        if requests:
            self._check(each for some, _ in requests for each in some)
            list(run_parallel(fetch, requests, title, self.connection.workers))

    def _replies(
        self, method: str, requests: Sequence[tuple], expressions: Sequence[Expression], title: str
    ) -> list[NDArray]:
        """The service's replies, through the cache. A request is scenes first, and pixels last."""
        keys = (fingerprint(repr(about), pixels.tolist()) for *about, pixels in requests)
        paths = [self._folder / "scenes" / f"{key}.npy" for key in keys]
        replies = {at: got for at, got in enumerate(map(load_array, paths)) if got is not None}

        def fetch(at: int) -> None:
            replies[at] = np.asarray(getattr(self._service, method)(*requests[at]))
            save_array(paths[at], replies[at])

        if lacking := [at for at in range(len(requests)) if at not in replies]:
            self._check(expressions, requests[0][0])
            list(run_parallel(fetch, lacking, title, self.connection.workers))
        return [replies[at] for at in range(len(requests))]

    def _cache_failure(self) -> GeeForestError:
        return GeeForestError(
            f"Files just written to {self._folder} are gone or damaged. Check the disk, and that "
            "nothing else is clearing that folder."
        )

    def _downloads(self, expressions: Sequence[Expression], tiles: Sequence[Tile]) -> list[Request]:
        wanted: dict[Tile, dict[Expression, FeatureCache]] = defaultdict(dict)
        for tile in tiles:
            caches = {one: self._cache(one) for one in self._to_download(expressions, tile)}
            for block in self.blocks_under([tile]):
                wanted[block] |= caches
        return [
            (some, block)
            for block, caches in sorted(wanted.items())
            for some in batched([one for one in caches if not caches[one].has_block(block)])
        ]

    def _to_download(self, expressions: Sequence[Expression], tile: Tile) -> Sequence[Expression]:
        """Those that `read` takes from the cache. An engine with exports has other sources."""
        return expressions

    def _download(self, request: Request) -> None:
        some, block = request
        for expression, band in zip(some, self._service.download(some, block), strict=True):
            self._cache(expression).save_block(block, band)

    def _load(self, expressions: Sequence[Expression], block: Tile) -> list[Any]:
        """Each expression's block, fetched now if it is absent or damaged."""
        bands = {each: self._cache(each).block(block) for each in expressions}
        if gaps := [each for each, band in bands.items() if band is None]:
            with _repair_lock:
                lacking = [each for each in gaps if self._cache(each).block(block) is None]
                for some in batched(lacking):
                    self._check(some)
                    self._download((some, block))
            bands |= {each: self._cache(each).block(block) for each in gaps}
        if any(band is None for band in bands.values()):
            raise self._cache_failure()
        return [bands[each] for each in expressions]

    def _fetch_samples(
        self, expressions: list[Expression], pixels: NDArray[np.int64], lacking: NDArray[np.bool_]
    ) -> None:
        lacking, downloads = lacking.copy(), []
        for block, members in group_by_square(pixels, BLOCK).items():
            # Where pixels crowd, as under polygons, one download replaces many batches.
            if lacking[:, members].any(axis=0).sum() > MAX_POINTS:
                wanted = list(compress(expressions, map(np.any, lacking[:, members])))
                downloads += [(some, block) for some in batched(wanted)]
                lacking[:, members] = False
        self._run(self._download, downloads, "Downloading")
        self._run(self._sample, sample_batches(expressions, pixels, lacking), "Sampling")

    def _sample(self, request: Request) -> None:
        some, pixels = request
        for expression, band in zip(some, self._service.sample(some, pixels), strict=True):
            self._cache(expression).save_samples(pixels, band)
