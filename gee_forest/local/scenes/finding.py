"""The scenes of one sensor in a folder."""

import logging
import os
from collections import Counter, defaultdict
from pathlib import Path

from gee_forest.errors import InputError, listing
from gee_forest.features.sensors import SENSORS, Sensor
from gee_forest.features.sources import Folder
from gee_forest.local.scenes.bands import is_sentinel_2, missions_of
from gee_forest.local.scenes.grouping import Group, group_images
from gee_forest.local.scenes.images import Image, inspect
from gee_forest.local.scenes.listing import Listing
from gee_forest.local.scenes.metadata import Sun, is_metadata
from gee_forest.local.scenes.names import Identity, dates_in, identify
from gee_forest.local.scenes.scaling import band_file
from gee_forest.local.scenes.scene import Scene

logger = logging.getLogger(__name__)

IMAGES = (".tif", ".tiff", ".jp2")
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
OTHER_RASTERS = (".vrt", ".img", ".nc", ".hdf", ".h5", ".hdr", ".dim", ".grd")


def find_scenes(root: Path, folder: Folder) -> list[Scene]:
    """The scenes at or below `root / folder.path`, in date order. No pixel is read."""
    sensor = SENSORS[folder.sensor]
    if not missions_of(sensor):
        raise InputError(
            f"Only Sentinel-2 and Landsat scenes are read from a folder, not {sensor.title}. "
            "Remove `folder`, or list the files under [[rasters]]."
        )
    # Not resolved: the name of a link may be all that dates its target.
    top = Path(os.path.normpath((root / folder.path).absolute()))
    files = Listing(top)
    images: list[Image] = []
    passed_over = defaultdict(list)
    for path in files.files:
        found = inspect(path, files, sensor) if path.suffix.lower() in IMAGES else _kind(path)
        if isinstance(found, Image):
            images.append(found)
        else:
            passed_over[found].append(path)
    unread = [path for paths in passed_over.values() for path in paths]
    _check_unread(unread, images, sensor)
    if not images:
        raise _nothing_found(top, sensor, passed_over)
    groups = group_images(images)
    products = Counter(group[0].identity.product for group in groups)
    scenes = []
    for group in groups:
        product = group[0].identity.product
        own_name = group[0].path.relative_to(files.base).as_posix()
        name = product if product and products[product] == 1 else own_name
        scenes.append(_scene(name, group, folder))
    return sorted(scenes, key=lambda scene: (scene.day, scene.name))


def _scene(name: str, group: Group, folder: Folder) -> Scene:
    finest = {band: image for image in reversed(group) for band in image.bands}
    bands = {band: band_file(image, band, folder) for band, image in sorted(finest.items())}
    lit = next((image for image in group if image.sun), None)
    files = set()
    for image in [*finest.values(), lit or group[0]]:
        files |= {image.path, *(each.path for each in image.metadata)}
        files.update(image.header.sidecars if image.header else ())
    properties = _sun_properties(lit.sun, SENSORS[folder.sensor]) if lit and lit.sun else {}
    return Scene(name, group[0].day, bands, properties, tuple(sorted(files)))


def _sun_properties(sun: Sun, sensor: Sensor) -> dict[str, float]:
    if is_sentinel_2(sensor):
        return {
            "MEAN_SOLAR_ZENITH_ANGLE": 90 - sun.elevation,
            "MEAN_SOLAR_AZIMUTH_ANGLE": sun.azimuth,
        }
    return {"SUN_ELEVATION": sun.elevation, "SUN_AZIMUTH": sun.azimuth}


def _kind(path: Path) -> str:
    if path.suffix.lower() in ARCHIVES:
        return "to unpack first"
    if path.suffix.lower() in OTHER_RASTERS:
        return "to convert to GeoTIFF first"
    return "of metadata without images" if is_metadata(path) else "of other kinds"


def _check_unread(paths: list[Path], images: list[Image], sensor: Sensor) -> None:
    """Speak of the files that may hold, or be left of, a scene that was not found."""
    wanted = Identity(missions=missions_of(sensor))
    found = {(image.day, tile) for image in images for tile in ("", image.identity.tile)}
    folders = {folder.name for image in images for folder in image.path.parents}
    packed, doubtful = [], []
    for path in paths:
        name = path.parent.name if path.name == "MTD_MSIL2A.xml" else path.name
        identity, days = identify(name), dates_in(name)
        is_found = any((day, identity.tile) in found for day in days) or path.stem in folders
        if is_found or not identity.agrees_with(wanted):
            continue
        suffix = path.suffix.lower()
        if suffix in ARCHIVES and identity.missions and (days or identity.tile):
            packed.append(path.name)
        elif days and (identity.missions or suffix in ARCHIVES + OTHER_RASTERS):
            doubtful.append(name)
    if packed:
        raise InputError(
            f"Some scenes are still packed: {listing(packed, 3)}. Unpack them in the folder, or "
            "move them out of it."
        )
    if doubtful and images:
        logger.warning(
            "No scene was read for %s. Scenes must be unpacked GeoTIFF or JPEG 2000 files with "
            "named bands.",
            listing(doubtful, 3),
        )


def _nothing_found(top: Path, sensor: Sensor, seen: dict[str, list[Path]]) -> InputError:
    kinds = [
        f"files {kind} ({listing([path.name for path in paths], 2)})"
        for kind, paths in seen.items()
    ]
    return InputError(
        f"There is no {sensor.title} scene in {top}. It holds {'; '.join(kinds) or 'no files'}. "
        "Check `folder` and `sensor` in [[imagery]]."
    )
