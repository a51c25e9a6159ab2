"""Writing a map of classes: whole numbers with colours and names, and a minimum mapping unit."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.features import sieve

from gee_forest.cog import BLOCK, CLASS_TAG, TileWriter, cog_writer
from gee_forest.errors import InputError
from gee_forest.grid import Grid
from gee_forest.mapping.land import Land, covered, pixels_on
from gee_forest.mapping.legend import PALETTE_SIZES, Legend
from gee_forest.tiles import split

# Pixels that touch at a corner are one patch, so a narrow strip survives at any bearing.
CONNECTIVITY = 8
# Fifty pixels of 10 m make half a hectare anywhere in a UTM zone, whose scale varies this much.
SCALE_ERROR = 0.002


@dataclass
class ClassWriter(TileWriter):
    """Once the map is finished, it tells how many pixels the sieve changed."""

    changed: int = 0


@contextmanager
def class_map_writer(
    path: Path,
    grid: Grid,
    legend: Legend,
    *,
    name: str | None,
    title: str,
    command: str,
    min_area_ha: float | None = None,
    excluded: Sequence[Land] = (),
    uncertainty: TileWriter | None = None,
) -> Iterator[ClassWriter]:
    """Yield a function that writes one tile of class values, with NaN for none.

    At the end, patches below `min_area_ha` join their largest neighbour. The first band of
    `uncertainty` is emptied there, as its probability was that of another class. Then the overlap
    of the `excluded` lands gets the legend's class for it.
    """
    least = _patch_pixels(min_area_ha or 0, grid)
    dtype, nodata = legend.storage
    with cog_writer(
        path,
        grid,
        bands={name or "class": None},
        title=title,
        command=command,
        resampling="mode",
        dtype=dtype,
        nodata=nodata,
    ) as plain:
        dataset, write = plain.dataset, ClassWriter(plain.dataset)
        dataset.update_tags(1, **{f"{CLASS_TAG}{v}": label for label, v in legend.values.items()})
        if dtype in PALETTE_SIZES:
            dataset.write_colormap(1, legend.palette)
        yield write
        if least > 1:
            write.changed = _sieve(write, grid, least, uncertainty)
        if excluded and legend.excluded is not None:
            for tile in pixels_on(excluded, split(grid.whole, BLOCK)):
                value, mapped = legend.values[legend.excluded], write.read(tile).astype(np.int32)
                write(tile, np.where(covered(excluded, tile), value, mapped))
    legend.write_sidecar(path)


def _patch_pixels(area_ha: float, grid: Grid) -> int:
    """How many of the grid's central pixel it takes to cover an area of ground."""
    pixels = math.ceil(area_ha * 10_000 / grid.pixel_size_m**2 * (1 - SCALE_ERROR))
    if pixels >= min(grid.height * grid.width + 1, 2**31):
        raise InputError(f"[output] min_area_ha is {area_ha:g}, more than the whole map. Lower it.")
    return pixels


def _sieve(write: TileWriter, grid: Grid, least: int, uncertainty: TileWriter | None) -> int:
    dataset, tiles, changed = write.dataset, split(grid.whole, BLOCK), 0
    scratch, profile = Path(dataset.name).parent, dataset.profile | {"dtype": "uint8", "nodata": 0}
    with (
        tempfile.TemporaryFile(dir=scratch) as file,
        rasterio.open(scratch / "mapped.tif", "w+", **profile) as mapped,
    ):
        # GDAL goes line by line, but rasterio can put the result only in an array: one on disk.
        values: NDArray = np.memmap(file, dataset.dtypes[0], "w+", shape=dataset.shape)
        for tile in tiles:
            values[tile.within(grid.whole)] = before = write.read(tile)[0]
            TileWriter(mapped)(tile, before[None] != dataset.nodata)
        sieve(values, least, out=values, mask=rasterio.band(mapped, 1), connectivity=CONNECTIVITY)
        for tile in tiles:
            after = values[tile.within(grid.whole)]
            differs = after != write.read(tile)[0]
            changed += int(differs.sum())
            write(tile, after[None])
            if uncertainty and differs.any():
                bands = uncertainty.read(tile)
                bands[0, differs] = np.nan
                uncertainty(tile, bands)
    return changed
