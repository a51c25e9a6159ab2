"""Writing a Cloud-Optimised GeoTIFF tile by tile."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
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


@contextmanager
def cog_writer(
    path: Path,
    grid: Grid,
    *,
    bands: Mapping[str, str | None],
    title: str,
    command: str,
    resampling: str = "AVERAGE",
) -> Iterator[Callable[[Tile, NDArray[np.float32]], None]]:
    """Yield a function that writes all bands of one tile. Pixels never written are nodata.

    `bands` gives each band's name and unit. `resampling` makes the overviews.
    """
    with (
        _blaming_the_disk(path),
        atomic(path) as finished,
        tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=path.parent) as folder,
    ):
        # The format's layout needs all pixels first, so they go to a plain GeoTIFF.
        plain = Path(folder) / "plain.tif"
        with rasterio.open(plain, "w", count=len(bands), **_profile(grid)) as dataset:
            dataset.descriptions = tuple(bands)
            dataset.units = tuple(unit or "" for unit in bands.values())
            dataset.update_tags(
                TIFFTAG_IMAGEDESCRIPTION=title,
                TIFFTAG_SOFTWARE=f"{SOFTWARE} {command} {__version__}",
            )
            yield lambda tile, values: dataset.write(
                values, window=Window(tile.col, tile.row, tile.width, tile.height)
            )
        # GDAL does not raise when a file's last blocks fail to reach the disk.
        if plain.stat().st_size < _padded(grid.height) * _padded(grid.width) * 4 * len(bands):
            raise RasterioIOError("the file is cut short")
        rasterio.shutil.copy(
            plain,
            finished,
            driver="COG",
            compress="DEFLATE",
            level=1,
            predictor="YES",
            resampling=resampling,
            overview_compress="DEFLATE",
            num_threads="ALL_CPUS",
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
    except (RasterioIOError, CPLE_BaseError) as error:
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


def _padded(pixels: int) -> int:
    return -(-pixels // BLOCK) * BLOCK


def _profile(grid: Grid) -> dict[str, object]:
    return {
        "driver": "GTiff",
        "crs": grid.crs,
        "transform": grid.transform,
        "height": grid.height,
        "width": grid.width,
        "dtype": "float32",
        "nodata": np.nan,
        "tiled": True,
        "blockxsize": BLOCK,
        "blockysize": BLOCK,
    }
