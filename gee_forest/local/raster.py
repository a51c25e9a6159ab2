"""A raster file: what it holds, and its pixels with NaN for every kind of nodata."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from gee_forest.errors import InputError, listing
from gee_forest.grid import Grid, Tile

# What other programs write for "no data", whatever the file's own tag says.
USUAL_FILLS = (-9999, -32768, 65535)
# Infinities and the extremes of float32, another usual fill, lie beyond any measurement.
LARGEST_VALUE = 1e30


class Raster:
    """An open raster. Threads may share it, and so share GDAL's cache of its blocks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._dataset = dataset = _open(path)
        self._lock = threading.Lock()
        self.grid = Grid(_crs(dataset.crs.to_wkt()), dataset.transform, *dataset.shape)
        _require_on_earth(self.grid, path)
        self.scales: tuple[float, ...] = dataset.scales
        self.offsets: tuple[float, ...] = dataset.offsets
        self.has_classes = ColorInterp.palette in dataset.colorinterp
        self._nodata = dataset.nodatavals
        self._has_mask = any(MaskFlags.per_dataset in flags for flags in dataset.mask_flag_enums)
        self.dtypes: tuple[str, ...] = dataset.dtypes
        is_plain = not self._has_mask and set(self._nodata) <= {None, 0}
        self.holds_counts = is_plain and set(self.dtypes) == {"uint16"}

    @property
    def band_names(self) -> dict[int, str]:
        """Each band's description, or else the file's name, by band number."""
        dataset, stem = self._dataset, self.path.stem
        bands = [n for n in dataset.indexes if dataset.colorinterp[n - 1] != ColorInterp.alpha]
        return {
            n: (dataset.descriptions[n - 1] or "").strip()
            or (stem if len(bands) == 1 else f"{stem}_{n}")
            for n in bands
        }

    @property
    def files(self) -> list[Path]:
        """Every file that the pixels depend on, through any depth of virtual rasters."""
        found = [Path(name) for name in self._dataset.files]
        nested = [path for path in found[1:] if path.suffix.lower() == ".vrt"]
        found += [file for path in nested for file in Raster(path).files]
        # GIS programs add statistics and overviews at will; what matters in them is in `tags`.
        return [path for path in found if not path.name.lower().endswith((".aux.xml", ".ovr"))]

    @property
    def tags(self) -> str:
        """The metadata that decides what the pixels mean, wherever it is stored."""
        meaning = self.grid.to_json(), self.band_names, self.scales, self.offsets, self._nodata
        return repr((meaning, self.has_classes))

    @property
    def strip_bytes(self) -> int:
        """The decoded size of one row, if the file can only be read in whole rows, or else 0."""
        dataset = self._dataset
        striped = dataset.block_shapes[0][1] >= dataset.width
        return striped * dataset.width * sum(np.dtype(kind).itemsize for kind in dataset.dtypes)

    def read(
        self,
        bands: Sequence[int],
        tile: Tile,
        nodata: float | None = None,
        *,
        is_flag: bool = False,
    ) -> NDArray[np.float32]:
        """Stored values in a tile of the raster's own grid. `nodata` is one more fill value.

        For a flag it is the only one, as 0 is a good flag even in a file tagged with it.
        """
        inside = tile.overlap(self.grid.whole)
        if inside is None:
            return np.full((len(bands), *tile.shape), np.nan, np.float32)
        values = self._read_inside(bands, inside)
        for band, plane in zip(bands, values, strict=True):
            _blank_fills(
                plane, [nodata] if is_flag else [nodata, self._nodata[band - 1], *USUAL_FILLS]
            )
        if inside == tile:
            return values
        framed = np.full((len(bands), *tile.shape), np.nan, np.float32)
        framed[:, *inside.within(tile)] = values
        return framed

    def read_counts(self, band: int, tile: Tile) -> NDArray[np.uint16]:
        """Stored values, and 0 beyond the edge, of a raster that `holds_counts`."""
        counts = np.zeros(tile.shape, np.uint16)
        if inside := tile.overlap(self.grid.whole):
            with self._reading(inside) as window:
                self._dataset.read(band, window=window, out=counts[inside.within(tile)])
        return counts

    @contextmanager
    def _reading(self, tile: Tile) -> Iterator[Window]:
        try:
            with self._lock:
                yield Window(tile.col, tile.row, tile.width, tile.height)
        except RasterioIOError as error:
            raise InputError(
                f"{self.path.name} is damaged or incomplete ({error.__cause__ or error}). "
                "Copy or download it again."
            ) from error

    def _read_inside(self, bands: Sequence[int], tile: Tile) -> NDArray[np.float32]:
        dataset = self._dataset
        # One call is much faster, but rasterio allows it for one data type only.
        groups = [bands] if len(set(self.dtypes)) == 1 else [[band] for band in bands]
        with self._reading(tile) as window:
            parts = [dataset.read(list(g), window=window, out_dtype="float32") for g in groups]
            valid = dataset.read_masks(bands[0], window=window) if self._has_mask else None
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if valid is not None:
            values[:, valid == 0] = np.nan
        return values


def _blank_fills(plane: NDArray[np.float32], fills: Sequence[float | None]) -> None:
    # The range is quick to find, and spares most tiles every other pass.
    low, high = float(np.fmin.reduce(plane, axis=None)), float(np.fmax.reduce(plane, axis=None))
    if max(-low, high) > LARGEST_VALUE:
        plane[np.abs(plane) > LARGEST_VALUE] = np.nan
    for fill in fills:
        if fill is not None and abs(fill) <= LARGEST_VALUE and low <= np.float32(fill) <= high:
            plane[plane == np.float32(fill)] = np.nan


# The files of a scene folder share a few CRSs, and parsing one takes a while.
_crs = lru_cache(CRS)


def _require_on_earth(grid: Grid, path: Path) -> None:
    if not (grid.crs.is_projected or grid.crs.is_geographic):
        raise InputError(f"{path.name} is in a local CRS, {grid.crs.name}. Assign its real one.")
    if grid.crs.is_geographic:
        west, south, east, north = np.abs(grid.bounds) - abs(grid.transform.a)
        if max(south, north) > 90 or max(west, east) > 180:
            raise InputError(
                f"{path.name} is in degrees but reaches beyond latitude 90 or longitude 180. "
                "Assign its real CRS or, if it runs from 0 to 360, reproject it with gdalwarp."
            )


def _open(path: Path) -> rasterio.DatasetReader:
    if not path.exists():
        raise InputError(f"The raster {path} does not exist.")
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(path.resolve())
    except RasterioIOError as error:
        raise InputError(f"{path.name} cannot be read as a raster: {error}") from error
    if not dataset.count:
        raise InputError(
            f"{path.name} holds several data sets ({listing(dataset.subdatasets, 4)}). "
            "Make a raster of the one you want, for example with gdalbuildvrt."
        )
    if not dataset.crs or dataset.transform.is_identity:
        raise InputError(
            f"{path.name} has no coordinate reference system or no position. "
            "Assign them in a GIS, or with gdal_edit."
        )
    if any("complex" in kind for kind in dataset.dtypes):
        raise InputError(f"{path.name} holds complex numbers. Convert it to amplitude first.")
    return dataset
