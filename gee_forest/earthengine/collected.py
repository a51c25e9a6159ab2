"""The Earth Engine engine of a study, which looks in its collected exports before it asks."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from gee_forest.earthengine.cache import look_up
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.engine import EarthEngine
from gee_forest.earthengine.manifest import (
    NODATA,
    PLACE_COLUMNS,
    SUFFIX,
    Manifest,
    bands_for,
    piece_of,
    pixels_key,
)
from gee_forest.errors import InputError
from gee_forest.features.expression import Expression
from gee_forest.grid import Grid, Tile

if TYPE_CHECKING:
    import ee

SPOT_CHECKS = 8
COLLECT_AGAIN = "Delete it, and run `gee-forest tasks collect`."


class CollectedEngine(EarthEngine):
    """A collected value serves only the same expression at the same pixel of the same lattice."""

    def __init__(self, grid: Grid, connection: Connection, cache: Path, exports: Path) -> None:
        super().__init__(grid, connection, cache)
        self._arguments, self._exports = (grid, connection, cache, exports), exports

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process shares the cache, and signs in for itself."""
        return type(self), self._arguments

    def describe(
        self, names: Sequence[str], expressions: Sequence[Expression], **fields: Any
    ) -> Manifest:
        """The manifest of an export of these expressions."""
        return Manifest(
            bands=bands_for(names, [one.key for one in expressions]),
            lattice=self._folder.name,
            origin=self._place[:2],
            **self.grid.to_json(),
            **fields,
        )

    def at_pixels(
        self, image: "ee.Image", pixels: NDArray[np.int64], properties: list[dict[str, Any]]
    ) -> "ee.FeatureCollection":
        """The table that `sample` would fetch for pairs of row and column."""
        return self._service.at_pixels(image, pixels + self._place[:2], properties)

    def manifests(self) -> list[Manifest]:
        """The exports on this lattice, collected or not."""
        found = map(Manifest.load, sorted(self._exports.glob(f"*/[!.]*{SUFFIX}")))
        return [manifest for manifest in found if manifest.lattice == self._folder.name]

    def sample(
        self, expressions: Sequence[Expression], rows: NDArray[np.int64], cols: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        values, lacking = self._in_tables(expressions, rows, cols)
        self._spot_check(expressions, rows, cols, values, ~lacking)
        wanted, at = np.flatnonzero(lacking.any(axis=1)), np.flatnonzero(lacking.any(axis=0))
        rest = super().sample([expressions[one] for one in wanted.tolist()], rows[at], cols[at])
        values[np.ix_(wanted, at)] = rest
        return values

    def unsampled(
        self, expressions: Sequence[Expression], pixels: NDArray[np.int64]
    ) -> NDArray[np.bool_]:
        """Which values at distinct pixels neither a table nor the cache holds. Needs no network."""
        uncached = look_up([*map(self._cache, expressions)], pixels + self._place[:2])[1]
        return uncached & self._in_tables(expressions, *pixels.T)[1]

    def cached_share(self, expressions: Sequence[Expression], wanted: Sequence[Tile]) -> float:
        """How much of the expressions the cache or an export holds, in some of `blocks_under`."""
        shares = [np.mean([*map(self._cache(one).has_block, wanted)]) for one in expressions]
        # A block reaches beyond the tiles that are read from it, and so beyond an export of them.
        for image in self._images:
            row, col = image.origin
            share = np.mean(
                [image.touches(Tile(b.row - row, b.col - col, *b.shape)) for b in wanted]
            )
            keys = {band.key for band in image.bands}
            shares = np.maximum(shares, [share * (one.key in keys) for one in expressions]).tolist()
        return float(np.mean(shares))

    def read(self, expressions: Sequence[Expression], tile: Tile) -> NDArray[np.float32]:
        if not self._images:
            return super().read(expressions, tile)
        values = np.empty((len(expressions), *tile.shape), np.float32)
        for image, positions in self._sources(expressions, tile).items():
            some = [expressions[at] for at in positions]
            if image is None:
                values[positions] = super().read(some, tile)
            else:
                values[positions] = self._read_pieces(self._images[image], some, tile)
        return values

    @cached_property
    def _images(self) -> list[Manifest]:
        return [one for one in self._collected() if one.what != "samples"]

    def _collected(self) -> Iterator[Manifest]:
        return (one for one in self.manifests() if one.is_collected_in(self._exports / one.name))

    def _shift(self, manifest: Manifest) -> tuple[int, int]:
        """From this grid's rows and columns to the export's."""
        return self._place.row - manifest.origin[0], self._place.col - manifest.origin[1]

    def _on_export(self, manifest: Manifest, tile: Tile) -> Tile:
        down, across = self._shift(manifest)
        return Tile(tile.row + down, tile.col + across, *tile.shape)

    def _sources(
        self, expressions: Sequence[Expression], tile: Tile
    ) -> dict[int | None, list[int]]:
        """The expressions' positions by the image that holds them there, or by None."""
        holders = {
            band.key: number
            for number, image in enumerate(self._images)
            if image.holds(self._on_export(image, tile))
            for band in image.bands
        }
        positions = defaultdict(list)
        for position, expression in enumerate(expressions):
            positions[holders.get(expression.key)].append(position)
        return positions

    def _to_download(self, expressions: Sequence[Expression], tile: Tile) -> Sequence[Expression]:
        return [expressions[at] for at in self._sources(expressions, tile).get(None, [])]

    def _read_pieces(
        self, image: Manifest, expressions: Sequence[Expression], tile: Tile
    ) -> NDArray[np.float32]:
        numbers = {band.key: number for number, band in enumerate(image.bands, start=1)}
        bands, tile = [numbers[one.key] for one in expressions], self._on_export(image, tile)
        values = np.full((len(bands), *tile.shape), NODATA, np.float32)
        for file in image.files:
            found = piece_of(file)
            if found and (part := tile.overlap(piece := Tile(*found[1], image.piece, image.piece))):
                path = self._exports / image.name / file
                values[:, *part.within(tile)] = read_piece(path, bands, part.within(piece))
        return _blanked(values)

    def _spot_check(
        self,
        expressions: Sequence[Expression],
        rows: NDArray,
        cols: NDArray,
        values: NDArray,
        held: NDArray,
    ) -> None:
        """Sample a few of the pixels that tables hold, as a table may be rounded or out of date."""
        if (at := np.flatnonzero(held.any(axis=0))).size:
            some, at = np.flatnonzero(held.any(axis=1)), at[:: math.ceil(len(at) / SPOT_CHECKS)]
            fresh = super().sample([expressions[one] for one in some.tolist()], rows[at], cols[at])
            agrees = np.isclose(values[some][:, at], fresh, rtol=1e-6, atol=0, equal_nan=True)
            if not agrees[held[some][:, at]].all():
                raise InputError(
                    f"A sample table in {self._exports} differs from what Earth Engine gives at "
                    "its pixels. If a spreadsheet saved it, download it again. If the imagery has "
                    f"changed, delete {self._folder} and run `gee-forest tasks retry --id ID`."
                )

    def _in_tables(
        self, expressions: Sequence[Expression], rows: NDArray, cols: NDArray
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """What the collected tables hold for these pixels, and where they hold nothing."""
        values = np.zeros((len(expressions), len(rows)), np.float32)
        lacking = np.ones(values.shape, bool)
        for manifest in self._collected():
            columns = {band.key: band.stored_as for band in manifest.bands}
            held = [at for at, one in enumerate(expressions) if one.key in columns]
            if manifest.what == "samples" and held:
                table = read_sample_table(manifest, self._exports / manifest.name)
                down, across = self._shift(manifest)
                at = table.index.get_indexer(
                    pd.MultiIndex.from_arrays([rows + down, cols + across])
                )
                found = table[[columns[expressions[one].key] for one in held]].to_numpy()
                values[np.ix_(held, at >= 0)] = _blanked(found[at[at >= 0]].T)
                lacking[np.ix_(held, at >= 0)] = False
        return values, lacking


def _blanked(values: NDArray[np.float32]) -> NDArray[np.float32]:
    # Also nodata that was rounded, and minus infinity, which the service may write for it.
    return np.where(values < NODATA / 2, np.float32("nan"), values)


def read_piece(path: Path, bands: list[int], place: tuple[slice, slice]) -> NDArray:
    try:
        with rasterio.open(path) as dataset:
            return dataset.read(bands, window=Window.from_slices(*place))
    except RasterioIOError as error:
        raise InputError(f"{path} is damaged or incomplete. {COLLECT_AGAIN}") from error


def read_sample_table(manifest: Manifest, folder: Path) -> pd.DataFrame:
    """The bands' columns by row and column. It must hold every pixel once, with every value."""
    path, place = folder / f"{manifest.name}.csv", list(PLACE_COLUMNS[:2])
    columns = [*place, *(band.stored_as for band in manifest.bands)]
    try:
        table = pd.read_csv(path, usecols=columns, dtype=float)
        # A file that is cut within its last number would still parse.
        is_whole = path.read_bytes().endswith(b"\n") and np.isfinite(table.to_numpy()).all()
    except ValueError:
        is_whole = False
    if not is_whole or pixels_key(table[place].to_numpy(np.int64)) != manifest.pixels:
        raise InputError(
            f"{path} lacks some rows or values, or another program has saved it. {COLLECT_AGAIN}"
        )
    table = table.astype(dict.fromkeys(place, np.int64)).set_index(place)
    return table.clip(lower=NODATA).astype(np.float32)
