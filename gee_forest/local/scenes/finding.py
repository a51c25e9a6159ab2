"""The scenes of one sensor in a folder, and what to say of the files that give none."""

import logging
import os
from collections import Counter, defaultdict
from pathlib import Path

from gee_forest.errors import InputError, listing
from gee_forest.features.sensors import SENSORS, Sensor
from gee_forest.features.sources import Folder
from gee_forest.local.scenes.bands import is_sentinel_2, missions_of
from gee_forest.local.scenes.grouping import Group, group_images
from gee_forest.local.scenes.images import NO_BANDS, Image, inspect
from gee_forest.local.scenes.listing import Listing
from gee_forest.local.scenes.metadata import Sun, is_metadata
from gee_forest.local.scenes.names import Identity, dates_in, identify
from gee_forest.local.scenes.scaling import band_file
from gee_forest.local.scenes.scene import Scene

logger = logging.getLogger(__name__)

IMAGES = (".tif", ".tiff", ".jp2")
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
OTHER_RASTERS = (".vrt", ".img", ".nc", ".hdf", ".h5", ".hdr", ".dim", ".grd")
PACKED = "to unpack first"
OTHER_FORMAT = "to convert to GeoTIFF first"
METADATA = "of metadata"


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
        found = inspect(path, files, sensor) if path.suffix.lower() in IMAGES else _kind_of(path)
        if isinstance(found, Image):
            images.append(found)
        else:
            passed_over[found].append(path)
    _check_unread(passed_over, images, sensor)
    if not images:
        raise _nothing_found(top, sensor, passed_over)
    return _scenes(group_images(images), files.base, folder)


def _scenes(groups: list[Group], base: Path, folder: Folder) -> list[Scene]:
    products = Counter(group[0].identity.product for group in groups)
    scenes = []
    for group in groups:
        product = group[0].identity.product
        own_name = group[0].path.relative_to(base).as_posix()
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


def _kind_of(path: Path) -> str:
    if path.suffix.lower() in ARCHIVES:
        return PACKED
    if path.suffix.lower() in OTHER_RASTERS:
        return OTHER_FORMAT
    return METADATA if is_metadata(path) else "of other kinds"


def _check_unread(seen: dict[str, list[Path]], images: list[Image], sensor: Sensor) -> None:
    """Speak of the dated files that may hold, or be left of, a scene that was not found."""
    wanted = Identity(missions=missions_of(sensor))
    found = {(image.day, tile) for image in images for tile in ("", image.identity.tile)}
    packed, doubtful = [], []
    for kind in (PACKED, OTHER_FORMAT, METADATA, NO_BANDS):
        for path in seen.get(kind, []):
            name = path.name if dates_in(path.name) else f"{path.parent.name}/{path.name}"
            identity, days = identify(name), dates_in(name)
            is_found = any((day, identity.tile) in found for day in days)
            if kind == PACKED and identify(path.name).missions & wanted.missions and days:
                packed += [] if is_found else [name]
            elif days and not is_found and identity.agrees_with(wanted):
                doubtful.append(name)
    if packed:
        raise InputError(
            f"Some scenes are still packed: {listing(packed, 3)}. Unpack them in the folder, or "
            "move them out of it."
        )
    if doubtful and images:
        logger.warning(
            "No scene was found for the dated files %s. Scenes are read from unpacked GeoTIFF "
            "or JPEG 2000 files with named bands.",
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
