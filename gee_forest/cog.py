"""Writing a Cloud-Optimised GeoTIFF tile by tile."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from joblib import cpu_count
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from gee_forest import __version__
from gee_forest.errors import GeeForestError
from gee_forest.files import atomic
from gee_forest.grid import Grid, Tile

SOFTWARE = "gee_forest"
BLOCK = 512
TILED = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "interleave": "band"}
CUT_SHORT = "the file is cut short"
# A band's tag CLASS_7 holds the label of the value 7.
CLASS_TAG = "CLASS_"


@dataclass
class TileWriter:
    """Call it to write all bands of one tile."""

    dataset: rasterio.io.DatasetWriter

    def __call__(self, tile: Tile, values: NDArray) -> None:
        if not np.isnan(nodata := self.dataset.nodata):
            values = np.where(np.isnan(values), nodata, values).astype(self.dataset.dtypes[0])
        self.dataset.write(values, window=_window(tile))

    def read(self, tile: Tile) -> NDArray:
        """What the tile holds so far, as it is stored."""
        return self.dataset.read(window=_window(tile))


def _window(tile: Tile) -> Window:
    return Window(tile.col, tile.row, tile.width, tile.height)


@contextmanager
def cog_writer(
    path: Path,
    grid: Grid,
    *,
    bands: Mapping[str, str | None],
    title: str,
    command: str,
    resampling: str = "average",
    dtype: str = "float32",
    nodata: float = np.nan,
) -> Iterator[TileWriter]:
    """Yield a function that writes all bands of one tile. NaN and unwritten pixels are nodata.

    `bands` gives each band's name and unit. `resampling` makes the overviews.
    """
    with (
        _blaming_the_disk(path),
        atomic(path) as finished,
        tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=path.parent) as folder,
    ):
        # The format's layout needs all pixels first, so they go to a plain GeoTIFF.
        plain = Path(folder) / "plain.tif"
        shape = {"count": len(bands), "height": grid.height, "width": grid.width}
        place = {"crs": grid.crs, "transform": grid.transform, **TILED}
        with rasterio.open(plain, "w+", dtype=dtype, nodata=nodata, **shape, **place) as dataset:
            dataset.descriptions = tuple(bands)
            dataset.units = tuple(unit or "" for unit in bands.values())
            dataset.update_tags(
                TIFFTAG_IMAGEDESCRIPTION=title,
                TIFFTAG_SOFTWARE=f"{SOFTWARE} {command} {__version__}",
            )
            yield TileWriter(dataset)
        _require_all_blocks(plain)
        with rasterio.open(plain, "r+") as dataset:
            halvings = (_blocks(max(dataset.shape)) - 1).bit_length()  # Until it fits one block.
            dataset.build_overviews([2 << n for n in range(halvings)], Resampling[resampling])
        _require_all_blocks(plain, halvings)
        # The COG driver takes twice as long, and before GDAL 3.11 it cannot keep bands apart.
        rasterio.shutil.copy(
            plain,
            finished,
            driver="GTiff",
            copy_src_overviews=True,
            compress="DEFLATE",
            zlevel=1,
            predictor=3 if dtype == "float32" else 1,
            num_threads=cpu_count(),
            bigtiff="IF_SAFER",
            **TILED,
        )
        with rasterio.open(finished) as dataset:
            # The block that is written last shows whether the copy is whole.
            last = _blocks(dataset.height) - 1, _blocks(dataset.width) - 1
            if not dataset.get_tag_item(f"BLOCK_SIZE_{last[1]}_{last[0]}", "TIFF", dataset.count):
                raise RasterioIOError(CUT_SHORT)
            dataset.read(dataset.count, window=dataset.block_window(1, *last))


def _require_all_blocks(plain: Path, halvings: int = 0) -> None:
    """GDAL does not raise when a file's last blocks fail to reach the disk."""
    with rasterio.open(plain) as dataset:
        levels = (2**level for level in range(halvings + 1))
        blocks = sum(_blocks(dataset.height, one) * _blocks(dataset.width, one) for one in levels)
        block_bytes = BLOCK**2 * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    if plain.stat().st_size < blocks * block_bytes:
        raise RasterioIOError(CUT_SHORT)


@contextmanager
def _blaming_the_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioIOError, CPLE_BaseError, SystemError) as error:  # The last is GDAL's silence.
        raise GeeForestError(
            f"{path.name} could not be written to {path.parent} ({error.__cause__ or error}). "
            "Is the disk full?"
        ) from error


def is_own_map(path: Path, *, command: str) -> bool:
    """Whether that command of ours wrote the file."""
    try:
        with rasterio.open(path) as dataset:
            return dataset.tags().get("TIFFTAG_SOFTWARE", "").startswith(f"{SOFTWARE} {command} ")
    except RasterioIOError:
        return False


def class_names(path: Path, band: int = 1) -> dict[str, int]:
    """The value of each label in a class map of ours. It is empty for any other raster."""
    with rasterio.open(path) as dataset:
        tags = dataset.tags(band)
    matches = (re.fullmatch(rf"{CLASS_TAG}(-?\d+)", key) for key in tags)
    values = {tags[match[0]]: int(match[1]) for match in matches if match}
    return dict(sorted(values.items(), key=lambda item: item[1]))


def _blocks(pixels: int, shrink: int = 1) -> int:
    return -(-pixels // (shrink * BLOCK))
