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
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from gee_forest import __version__
from gee_forest.errors import GeeForestError
from gee_forest.files import atomic
from gee_forest.grid import Grid, Tile

SOFTWARE = "gee_forest"
BLOCK = 512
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
    resampling: str = "AVERAGE",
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
        place = {"crs": grid.crs, "transform": grid.transform}
        storage = {"dtype": dtype, "tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK}
        with rasterio.open(plain, "w+", nodata=nodata, **shape, **place, **storage) as dataset:
            dataset.descriptions = tuple(bands)
            dataset.units = tuple(unit or "" for unit in bands.values())
            dataset.update_tags(
                TIFFTAG_IMAGEDESCRIPTION=title,
                TIFFTAG_SOFTWARE=f"{SOFTWARE} {command} {__version__}",
            )
            yield TileWriter(dataset)
        # GDAL does not raise when a file's last blocks fail to reach the disk.
        cells = _padded(grid.height) * _padded(grid.width) * len(bands)
        if plain.stat().st_size < cells * np.dtype(dtype).itemsize:
            raise RasterioIOError("the file is cut short")
        rasterio.shutil.copy(
            plain,
            finished,
            driver="COG",
            compress="DEFLATE",
            level=1,
            predictor="YES" if dtype == "float32" else "NO",
            resampling=resampling,
            overview_compress="DEFLATE",
            num_threads=cpu_count(),
            bigtiff="IF_SAFER",
        )
        # The last block is written last, so it shows whether the copy is whole.
        with rasterio.open(finished) as dataset:
            if not _ends_with_its_last_block(dataset, finished.stat().st_size):
                raise RasterioIOError("the file is cut short")


def _ends_with_its_last_block(dataset: rasterio.DatasetReader, size: int) -> bool:
    block = f"{_padded(dataset.width) // BLOCK - 1}_{_padded(dataset.height) // BLOCK - 1}"
    offset, length = (
        int(dataset.get_tag_item(f"BLOCK_{part}_{block}", "TIFF", dataset.count) or 0)
        for part in ("OFFSET", "SIZE")
    )
    return length > 0 and offset + length <= size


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


def _padded(pixels: int) -> int:
    return -(-pixels // BLOCK) * BLOCK
