"""A raster file: what it holds, and its pixels with NaN for every kind of nodata."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
from gee_forest.features.derived import scaled_formula
from gee_forest.features.expression import rescale
from gee_forest.features.feature import Feature
from gee_forest.features.sources import RasterBand
from gee_forest.grid import METRES, Grid, Tile, height_unit_m
from gee_forest.local import fills

BAND_UNITS = (
    METRES
    | dict.fromkeys(["metre", "meter", "metres", "meters"], METRES["m"])
    | {"foot": METRES["ft"], "feet": METRES["ft"], "us survey foot": METRES["us-ft"]}
)


class Raster:
    """An open raster. Threads may share it, and so share GDAL's cache of its blocks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._dataset = dataset = _open(path)
        self._lock = threading.Lock()
        crs, heights_m = _crs(dataset.crs.to_wkt())
        self.grid = Grid(crs, dataset.transform, *dataset.shape)
        self.height_unit_m = BAND_UNITS.get((dataset.units[0] or "").lower()) or heights_m
        _require_on_earth(self.grid, path)
        self.scales: tuple[float, ...] = dataset.scales
        self.offsets: tuple[float, ...] = dataset.offsets
        self.has_classes = ColorInterp.palette in dataset.colorinterp
        self._nodata = dataset.nodatavals
        flags = dataset.mask_flag_enums[0]
        self._has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        self.dtypes: tuple[str, ...] = dataset.dtypes
        # GDAL heeds an alpha band only beside one or three others, and without a nodata value.
        self._alphas = [
            band
            for band, meaning in enumerate(dataset.colorinterp, start=1)
            if meaning == ColorInterp.alpha and fills.is_transparency(self, band)
        ]
        self._bands = [band for band in dataset.indexes if band not in self._alphas]
        is_plain = not (self._has_mask or self._alphas) and set(self._nodata) <= {None, 0}
        self.holds_counts = is_plain and set(self.dtypes) == {"uint16"}
        is_tagged = not is_plain or 0 in self._nodata or self.has_classes
        is_virtual = dataset.driver == "VRT"
        self.filling = None if is_tagged else fills.Filling(self, is_virtual=is_virtual)

    def untagged_fill(self) -> float | None:
        """For elevations, which have no jump to a round number unless it is filling."""
        return self.filling.taken if self.filling else None

    @property
    def band_names(self) -> dict[int, str]:
        """Each band's description, or else the file's name, by band number."""
        stem = self.path.stem
        return {
            n: (self._dataset.descriptions[n - 1] or "").strip()
            or (stem if len(self._bands) == 1 else f"{stem}_{n}")
            for n in self._bands
        }

    @property
    def files(self) -> list[Path]:
        """Every file that the pixels depend on, through any depth of virtual rasters."""
        found = _files_of(self._dataset)
        # GIS programs add statistics and overviews at will; what matters in them is in `tags`.
        return [path for path in found if not path.name.lower().endswith((".aux.xml", ".ovr"))]

    @property
    def tags(self) -> str:
        """The metadata that decides what the pixels mean, wherever it is stored."""
        meaning = self.grid.to_json(), self.band_names, self.scales, self.offsets, self._nodata
        return repr((meaning, self.has_classes, self.height_unit_m))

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
        pieces = self._pieces(tile)
        if pieces and pieces[0][0] == tile:
            return self._read_inside(bands, tile, nodata, is_flag)
        values = np.full((len(bands), *tile.shape), np.nan, np.float32)
        for inside, place in pieces:
            values[:, *place] = self._read_inside(bands, inside, nodata, is_flag)
        return values

    def read_counts(self, band: int, tile: Tile) -> NDArray[np.uint16]:
        """Stored values, and 0 beyond the edge, of a raster that `holds_counts`."""
        counts = np.zeros(tile.shape, np.uint16)
        for inside, place in self._pieces(tile):
            with self._reading(inside) as window:
                self._dataset.read(band, window=window, out=counts[place])
        return counts

    def _pieces(self, tile: Tile) -> list[tuple[Tile, tuple[slice, slice]]]:
        """The parts of the file in a tile, and their places in it. A global one has no edge."""
        around = self.grid.columns_around
        laps = [
            tile._replace(col=tile.col + by) for by in ((0, -around, around) if around else [0])
        ]
        return [(part, part.within(lap)) for lap in laps if (part := lap.overlap(self.grid.whole))]

    @contextmanager
    def _reading(self, tile: Tile) -> Iterator[Window]:
        try:
            with self._lock:
                yield Window(tile.col, tile.row, tile.width, tile.height)
        except RasterioIOError as error:
            raise damaged(self.path, error.__cause__ or error) from error

    def _read_inside(
        self, bands: Sequence[int], tile: Tile, nodata: float | None, is_flag: bool
    ) -> NDArray[np.float32]:
        values = self.stored(bands, tile)
        if self._has_mask:
            with self._reading(tile) as window:
                values[:, self._dataset.read_masks(bands[0], window=window) == 0] = np.nan
        for alpha in self._alphas:
            values[:, ~(self.stored([alpha], tile)[0] > 0)] = np.nan
        if self.filling and nodata is None and not is_flag:
            self.filling.settle(values, tile)
        tags = [np.nan if is_flag else self._nodata[band - 1] for band in bands]
        fills.blank_fills(values, tags, [nodata, *([] if is_flag else fills.USUAL_FILLS)])
        return values

    def stored(self, bands: Sequence[int], tile: Tile) -> NDArray[np.float32]:
        """Values inside the file as they stand, fills and all."""
        # One call is much faster, but rasterio allows it for one data type only.
        groups = [bands] if len(set(self.dtypes)) == 1 else [[band] for band in bands]
        with self._reading(tile) as window:
            parts = [self._dataset.read([*g], window=window, out_dtype="float32") for g in groups]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def band_features(
    raster: Raster,
    path: str,
    *,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    resampling: str = "auto",
) -> list[Feature]:
    """One feature per band. `scale` and `offset` each replace the file's own tag."""
    features = []
    for band, name in raster.band_names.items():
        factor = raster.scales[band - 1] if scale is None else scale
        shift = raster.offsets[band - 1] if offset is None else offset
        expression = rescale(RasterBand(path, band, resampling, nodata), factor, shift)
        formula = scaled_formula(f"band {band}", factor, shift)
        features.append(Feature(name, expression, raster.path.name, formula))
    return features


# The files of a scene folder share a few CRSs, and parsing one takes a while.
@lru_cache
def _crs(wkt: str) -> tuple[CRS, float | None]:
    """The CRS without its heights, which the warper would shift, and the length of their unit."""
    crs = CRS(wkt)
    return crs.to_2d() if len(crs.axis_info) > 2 else crs, height_unit_m(crs)


def _files_of(dataset: rasterio.DatasetReader) -> list[Path]:
    found = [Path(name) for name in dataset.files]
    for source in found[1:] if dataset.driver == "VRT" else []:
        # A source may be a bare array of numbers, which only the virtual raster can read.
        with suppress(RasterioIOError), _open_whole(source) as inner:
            found += _files_of(inner)[1:]
    return found


def _open_whole(path: Path) -> rasterio.DatasetReader:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        dataset = rasterio.open(path.resolve())
    # Uncompressed tiles are read several times faster past GDAL's cache. So are strips, but
    # then GDAL does not tell when some are missing.
    is_tiled = dataset.driver == "GTiff" and dataset.block_shapes[0][1] != dataset.width
    if is_tiled and not dataset.compression:
        with dataset, rasterio.Env(GTIFF_DIRECT_IO=True):
            return rasterio.open(dataset.name)
    # GDAL reads the missing end of this one format as zeros.
    if dataset.driver == "ENVI" and not int(dataset.tags(ns="ENVI").get("file_compression", 0)):
        size = dataset.height * dataset.width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        if path.stat().st_size < size:
            raise damaged(path, "it is shorter than its header says")
    return dataset


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path.name} is damaged or incomplete ({cause}). Copy or download it again.")


def _require_on_earth(grid: Grid, path: Path) -> None:
    if not (grid.crs.is_projected or grid.crs.is_geographic):
        raise InputError(f"{path.name} is in a local CRS, {grid.crs.name}. Assign its real one.")
    if grid.crs.is_geographic:
        west, south, east, north = np.abs(grid.bounds) - abs(grid.transform.a)
        if max(south, north) > 90 or max(west, east) > 360:
            raise InputError(
                f"{path.name} is in degrees but reaches beyond latitude 90 or longitude 360. "
                "Assign its real CRS."
            )


def _open(path: Path) -> rasterio.DatasetReader:
    if not path.exists():
        raise InputError(f"The raster {path} does not exist.")
    try:
        dataset = _open_whole(path)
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
