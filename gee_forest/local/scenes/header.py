"""What an image file says of itself, without its pixels."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import rasterio
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.transform import array_bounds
from rasterio.warp import transform_bounds

from gee_forest.errors import InputError
from gee_forest.local.scenes.metadata import Scaling

# Masks and world files. Statistics and overviews change no pixel.
SIDECARS = (".msk", ".tfw", ".j2w", ".wld")


@dataclass(frozen=True)
class Ground:
    """The rectangle that an image covers, and its pixel size, in the units of its CRS."""

    crs: CRS
    bounds: tuple[float, float, float, float]
    pixel: float

    def covers(self, other: "Ground") -> bool:
        """Whether the other lies inside, but for the pixel by which clipped bands may differ."""
        left, bottom, right, top = other.bounds
        pixel = other.pixel
        if other.crs != self.crs:
            left, bottom, right, top = transform_bounds(other.crs, self.crs, *other.bounds)
            pixel *= (right - left) / (other.bounds[2] - other.bounds[0])
        slack = min(max(self.pixel, pixel) * 1.001, (right - left) / 3, (top - bottom) / 3)
        west, south, east, north = self.bounds
        return max(west - left, south - bottom, right - east, top - north) <= slack


@dataclass(frozen=True)
class Header:
    descriptions: tuple[str, ...]
    dtype: str
    # Of each band; None where it has no scale and offset tags.
    scalings: tuple[Scaling | None, ...]
    # With upper-case keys: the file's, and each band's own.
    tags: dict[str, str]
    band_tags: tuple[dict[str, str], ...]
    is_picture: bool
    ground: Ground | None
    sidecars: tuple[Path, ...]


def read_header(path: Path) -> Header:
    try:
        # Otherwise GDAL lists the whole folder for every file in it.
        with (
            rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"),
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(path) as dataset,
        ):
            return _header(dataset)
    except RasterioIOError as error:
        raise InputError(
            f"{path} cannot be read as a raster ({error}). Copy or download it again."
        ) from error


def _header(dataset: rasterio.DatasetReader) -> Header:
    pairs = zip(dataset.scales, dataset.offsets, strict=True)
    tags = [
        {key.upper(): value for key, value in dataset.tags(band).items()}
        for band in (0, *dataset.indexes)
    ]
    ground = None
    if dataset.crs and not dataset.transform.is_identity:
        x0, y0, x1, y1 = array_bounds(*dataset.shape, dataset.transform)
        bounds = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
        ground = Ground(dataset.crs, bounds, max(dataset.res))
    is_coloured = ColorInterp.red in dataset.colorinterp
    return Header(
        descriptions=tuple((text or "").strip() for text in dataset.descriptions),
        dtype=dataset.dtypes[0],
        scalings=tuple(None if pair == (1, 0) else Scaling(*pair) for pair in pairs),
        tags=tags[0],
        band_tags=tuple(tags[1:]),
        is_picture=is_coloured and dataset.dtypes[0] == "uint8" and dataset.count <= 4,
        ground=ground,
        sidecars=tuple(Path(name) for name in dataset.files if name.lower().endswith(SIDECARS)),
    )
