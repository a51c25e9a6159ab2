"""LAS and LAZ files: where their points are, and the points in metres."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np
from lazrs import LazrsError
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from gee_forest.errors import InputError, listing
from gee_forest.grid import height_unit_m, map_unit_m, transformer, utm_zone
from gee_forest.lidar.repair import warn_of_guessed_feet
from gee_forest.local.raster import damaged
from gee_forest.plots.shapes import parse_crs

logger = logging.getLogger(__name__)

CHUNK = 500_000
GROUND, LOW_NOISE, WATER, HIGH_NOISE = 2, 7, 9, 18
# GeoTIFF keys that laspy leaves out of the CRS.
MAP_UNIT_KEY, VERTICAL_CRS_KEY, HEIGHT_UNIT_KEY = 3076, 4096, 4099


@dataclass(frozen=True)
class Cloud:
    path: Path
    count: int
    crs: CRS
    corner: tuple[float, float]
    stated_unit_m: float | None

    def read(self, crs: CRS) -> Iterator[tuple[NDArray[np.float64], NDArray[np.bool_]]]:
        """Chunks of x, y and z in metres, without noise and water, and which points are ground."""
        moved = transformer(self.crs, crs) if self.crs != crs else None
        units = [map_unit_m(crs), map_unit_m(crs), self.stated_unit_m or map_unit_m(self.crs)]
        for chunk in self._chunks():
            classes = np.asarray(chunk.classification)
            dropped = np.isin(classes, (LOW_NOISE, WATER, HIGH_NOISE))
            kept = ~(dropped | np.asarray(chunk.withheld, bool))
            xyz = np.array([np.asarray(axis)[kept] for axis in (chunk.x, chunk.y, chunk.z)])
            if moved:
                xyz[:2] = moved.transform(xyz[0], xyz[1])
            if not np.isfinite(xyz).all():
                raise InputError(
                    f"{self.path.name} has points that cannot be placed in {crs.name}. "
                    f"Check that it really is in {self.crs.name}."
                )
            yield xyz * np.array(units)[:, None], classes[kept] == GROUND

    def _chunks(self) -> Iterator[laspy.ScaleAwarePointRecord]:
        found = 0
        with _opened(self.path) as reader:
            for chunk in reader.chunk_iterator(CHUNK):
                found += len(chunk)
                yield chunk
        if found < self.count:
            raise damaged(self.path, f"{found:,} of its {self.count:,} points are there")


def open_clouds(paths: list[Path], crs: str | None, unit_m: float | None) -> list[Cloud]:
    """The files that have points. `crs` serves those without one; `unit_m` overrules them all."""
    given = parse_crs(crs) if crs else None
    opened = {path: _cloud(path, given, unit_m) for path in paths}
    clouds = [cloud for cloud in opened.values() if cloud]
    empty = [path.name for path, cloud in opened.items() if not cloud]
    if not clouds:
        raise InputError(f"There are no points in {listing(empty)}. Check the export.")
    if empty:
        logger.warning("Skipped for having no points: %s.", listing(empty))
    if given and (own := [c.path.name for c in clouds if c.crs != given.to_2d()]):
        logger.warning("--crs is not used for files that state their own: %s.", listing(own))
    warn_of_guessed_feet(
        [c.path.name for c in clouds if not c.stated_unit_m and map_unit_m(c.crs) != 1]
    )
    return clouds


def common_crs(clouds: list[Cloud]) -> CRS:
    """The CRS of most files or, if that is in degrees, their UTM zone."""
    crs = Counter(cloud.crs for cloud in clouds).most_common(1)[0][0]
    if crs.is_geographic:
        crs = utm_zone(*next(cloud.corner for cloud in clouds if cloud.crs == crs))
    if others := [cloud.path.name for cloud in clouds if cloud.crs != crs]:
        logger.warning(
            "Reprojected to %s, with heights left on their own datum: %s.",
            crs.name,
            listing(others),
        )
    return crs


def _cloud(path: Path, given: CRS | None, unit_m: float | None) -> Cloud | None:
    with _opened(path) as reader:
        header = reader.header
    if path.stat().st_size < max(header.offset_to_point_data, header.start_of_first_evlr):
        raise damaged(path, "it is shorter than its header says")
    if not header.point_count:
        return None
    keys = {
        key.id: key.value_offset
        for directory in header.vlrs.get("GeoKeyDirectoryVlr")
        for key in directory.geo_keys
    }
    crs = _stated_crs(header, keys) or given
    if crs is None or not _can_hold(crs, header):
        raise InputError(
            f"{path.name} states no usable coordinate reference system. Give the one that fits "
            f"x = {header.mins[0]:.0f}, y = {header.mins[1]:.0f} with --crs, "
            "as in --crs EPSG:32650."
        )
    unit_m = unit_m or _keyed_height_unit_m(keys) or height_unit_m(crs)
    return Cloud(path, header.point_count, crs.to_2d(), tuple(header.mins[:2]), unit_m)


def _stated_crs(header: laspy.LasHeader, keys: dict[int, int]) -> CRS | None:
    try:
        crs = header.parse_crs()
    except CRSError:
        return None
    # Of a custom projection in GeoTIFF keys, laspy gives only the datum or misses the unit.
    if crs is None or not _can_hold(crs, header):
        return None
    unit_m = _epsg_unit_m(keys.get(MAP_UNIT_KEY))
    return None if unit_m and abs(unit_m - map_unit_m(crs)) > 1e-3 else crs


def _can_hold(crs: CRS, header: laspy.LasHeader) -> bool:
    return crs.is_projected or (crs.is_geographic and all(abs(header.mins[:2]) <= (360, 90)))


def _keyed_height_unit_m(keys: dict[int, int]) -> float | None:
    if unit_m := _epsg_unit_m(keys.get(HEIGHT_UNIT_KEY)):
        return unit_m
    try:
        return height_unit_m(CRS.from_epsg(keys[VERTICAL_CRS_KEY]))
    except (KeyError, CRSError):
        return None


def _epsg_unit_m(code: int | None) -> float | None:
    units = get_units_map("EPSG", "linear").values() if code else []
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


@contextmanager
def _opened(path: Path) -> Iterator[laspy.LasReader]:
    try:
        with laspy.open(path) as reader:
            yield reader
    except (laspy.LaspyException, LazrsError, ValueError) as error:
        raise damaged(path, error) from error
