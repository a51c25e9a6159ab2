"""Sums of rasters over zones, by true ground area and with partial pixels weighted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.windows import Window

from gee_forest.estimation.survey import WHOLE
from gee_forest.estimation.zonal_cover import cover
from gee_forest.estimation.zonal_zones import Reader, Zones
from gee_forest.grid import Tile
from gee_forest.tiles import run_parallel

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Sums:
    """Each array has a row for each zone."""

    area_ha: Floats
    pixels: Floats  # How many whole pixels would average out noise as well.
    known_ha: Floats  # For each layer, the area where it has a value.
    totals: Floats  # For each layer, the sum of value times hectares.
    class_ha: Floats  # For each of `classes`, the area where the first layer has that value.
    places: Floats  # The row and column of evenly spread pixel centres, padded with NaN.
    overlap_ha: float  # How much land the units count more than once, to within a pixel.
    at_pixels: Floats  # The first layer at the pixels asked for. Off the whole, it may be NaN.

    @property
    def means(self) -> Floats:
        return self.totals / np.where(self.known_ha > 0, self.known_ha, np.nan)


def zonal_sums(
    zones: Zones,
    read: Reader,
    *,
    classes: Sequence[float] = (),
    places: int = 0,
    at: tuple[NDArray, NDArray] = (np.empty(0), np.empty(0)),
) -> Sums:
    """`read` gives a new array (layers, rows, columns) for any tile, with NaN for no value.

    `at` has fractional rows and columns, which are read in passing.
    """
    at_pixels = np.full(len(at[0]), np.nan)

    def sum_tile(tile: Tile) -> tuple[NDArray[np.intp], Floats, Floats, float]:
        patch = zones.patch(tile, read)
        rows, cols = np.floor(at[0]) - tile.row, np.floor(at[1]) - tile.col
        here = (rows >= 0) & (rows < tile.height) & (cols >= 0) & (cols < tile.width)
        at_pixels[here] = patch.values[0, rows[here].astype(int), cols[here].astype(int)]
        whole, units = (
            cover(pieces, tile, patch.pixel_ha, patch.values, np.array(classes, float), places)
            for pieces in (patch.whole, patch.pieces)
        )
        excess = np.subtract(units.pixels, patch.pixel_ha, out=units.pixels)
        return (
            np.r_[np.full(len(patch.whole), WHOLE), patch.zones],
            np.concatenate([whole.sums, units.sums]),
            np.concatenate([whole.places, units.places]),
            excess.sum(where=excess > 0),
        )

    owners, rows, ranked, twice_ha = zip(
        *run_parallel(sum_tile, zones.tiles, "Summing the units"), strict=True
    )
    zone, sums = np.concatenate(owners), np.zeros((zones.count, rows[0].shape[1]))
    np.add.at(sums, zone, np.concatenate(rows))
    area, squares, layers = sums[:, 0], sums[:, 1], (sums.shape[1] - 2 - len(classes)) // 2
    known, totals, class_ha = np.split(sums[:, 2:], [layers, 2 * layers], axis=1)
    pixels = area**2 / np.where(squares > 0, squares, 1)
    spread = _first_places(zone, np.concatenate(ranked), zones.count)
    return Sums(area, pixels, known, totals, class_ha, spread, sum(twice_ha), at_pixels)


def _first_places(zone: NDArray[np.intp], ranked: Floats, zones: int) -> Floats:
    """From the first pixels of each piece, the centres of each zone's, padded with NaN."""
    count = ranked.shape[1]
    table = np.column_stack([zone.repeat(count), ranked.reshape(-1, 3)])
    table = table[np.isfinite(table[:, 1])]
    # Two pieces of a zone may share a pixel.
    table = table[np.lexsort(table.T[[1, 3, 2, 0]])]
    table = table[np.diff(table[:, [0, 2, 3]], axis=0, prepend=np.nan).any(axis=1)]
    table = table[np.lexsort(table.T[[1, 0]])]
    owners = table[:, 0].astype(np.intp)
    slots = np.arange(len(table)) - np.searchsorted(owners, owners)
    places, kept = np.full((zones, count, 2), np.nan), slots < count
    places[owners[kept], slots[kept]] = table[kept, 2:] + 0.5
    return places


def read_bands(path: Path, tile: Tile, names: Sequence[str] = ()) -> NDArray[np.float32]:
    """A tile of the named or else all bands, with NaN for nodata and beyond its edge."""
    with rasterio.open(path) as dataset:
        bands = [dataset.descriptions.index(name) + 1 for name in names] or dataset.indexes
        values = np.full((len(bands), *tile.shape), np.nan, np.float32)
        if part := tile.overlap(Tile(0, 0, *dataset.shape)):
            window = Window(part.col, part.row, part.width, part.height)
            dataset.read(bands, out=values[:, *part.within(tile)], window=window)
            if dataset.nodata is not None and not np.isnan(dataset.nodata):
                values[values == np.float32(dataset.nodata)] = np.nan
    return values
