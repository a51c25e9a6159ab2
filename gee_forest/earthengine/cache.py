"""What has been fetched, kept per feature in files that are never edited."""

import io
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from gee_forest.earthengine.lattice import BLOCK, group_by_square, pick
from gee_forest.files import atomic, fingerprint
from gee_forest.grid import Tile

logger = logging.getLogger(__name__)

# Raise this when a change to the translation or the files makes earlier entries wrong.
CACHE_VERSION = 3
SAMPLE = np.dtype([("pixel", "<i8", 2), ("value", "<f4")])
DIGEST_BYTES = 16
# At most so many of a feature's sampled pixels are compared with its map.
PAIRED_PIXELS = 500


class FeatureCache:
    """One feature's blocks and sampled pixels, in the rows and columns of one lattice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has_block(self, block: Tile) -> bool:
        return self._block_path(block).exists()

    def block(self, block: Tile) -> NDArray[np.float32] | None:
        return load_array(self._block_path(block))

    def save_block(self, block: Tile, values: NDArray[np.float32]) -> None:
        save_array(self._block_path(block), values)

    def samples(self) -> NDArray:
        """Every pixel sampled so far, as records of type `SAMPLE`."""
        batches = [np.empty(0, SAMPLE)]
        for path in sorted((self._folder / "samples").glob("[!.]*.npy")):
            if (batch := load_array(path)) is not None:
                batches.append(batch)
            else:
                # Its pixels may come back in other batches, under other names.
                path.unlink(missing_ok=True)
        return np.concatenate(batches)

    def save_samples(self, pixels: NDArray[np.int64], values: NDArray[np.float32]) -> None:
        batch = np.empty(len(pixels), SAMPLE)
        batch["pixel"], batch["value"] = pixels, values
        save_array(self._folder / "samples" / f"{fingerprint(pixels.tolist())}.npy", batch)

    def _block_path(self, block: Tile) -> Path:
        return self._folder / "blocks" / f"{block.row}_{block.col}.npy"


def paired(
    caches: Sequence[FeatureCache], place: Tile, tiles: Iterable[Tile], read: Callable
) -> list[NDArray]:
    """Each feature's pairs of a sampled value and what `read` gives there, in tiles of `place`."""
    found = (_inside(cache.samples(), place) for cache in caches)
    samples = [one[:: len(one) // PAIRED_PIXELS + 1].copy() for one in found]
    for one in samples:
        one["pixel"] -= place[:2]
    pairs: list[list] = [[] for _ in caches]
    for tile in tiles:
        near = [_inside(one, tile) for one in samples]
        if any(map(len, near)):
            for own, one, band in zip(pairs, near, read(tile), strict=True):
                own.extend(zip(one["value"], pick(band, tile, one["pixel"]), strict=True))
    return [np.array(own) for own in pairs if own]


def _inside(samples: NDArray, tile: Tile) -> NDArray:
    offsets = samples["pixel"] - tile[:2]
    return samples[((offsets >= 0) & (offsets < tile.shape)).all(axis=1)]


def look_up(
    caches: Sequence[FeatureCache], pixels: NDArray[np.int64]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """What the cache holds for these pixels, and where it holds nothing."""
    values = np.empty((len(caches), len(pixels)), np.float32)
    lacking = np.ones(values.shape, bool)
    index = pd.MultiIndex.from_arrays(pixels.T)
    by_block = group_by_square(pixels, BLOCK)
    for at, cache in enumerate(caches):
        samples = cache.samples()
        places = index.get_indexer(pd.MultiIndex.from_arrays(samples["pixel"].T))
        values[at, places[places >= 0]] = samples["value"][places >= 0]
        lacking[at, places[places >= 0]] = False
        for block, members in by_block.items():
            if lacking[at, members].any() and (stored := cache.block(block)) is not None:
                values[at, members] = pick(stored, block, pixels[members])
                lacking[at, members] = False
    return values, lacking


def save_array(path: Path, array: NDArray) -> None:
    """Write a NumPy file followed by its checksum."""
    content = io.BytesIO()
    np.save(content, array)
    content.write(xxh3_128_digest(content.getbuffer()))
    with atomic(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def load_array(path: Path) -> NDArray | None:
    """The saved array, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    if xxh3_128_digest(stored[:-DIGEST_BYTES]) == stored[-DIGEST_BYTES:]:
        return np.load(io.BytesIO(stored))
    logger.warning("The cache file %s is damaged and will be fetched again.", path)
    return None
