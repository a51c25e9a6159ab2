"""The scenes of one sensor in a folder."""

import os
from collections import Counter, defaultdict
from pathlib import Path

from gee_forest.errors import InputError
from gee_forest.features.sensors import SENSORS, Sensor
from gee_forest.features.sources import Folder
from gee_forest.local.scenes.bands import is_sentinel_2, missions_of
from gee_forest.local.scenes.grouping import Group, group_images
from gee_forest.local.scenes.images import Image, inspect
from gee_forest.local.scenes.listing import Listing
from gee_forest.local.scenes.metadata import Sun
from gee_forest.local.scenes.scaling import band_file
from gee_forest.local.scenes.scene import Scene
from gee_forest.local.scenes.unread import check_unread, kind_of, nothing_found

IMAGES = (".tif", ".tiff", ".jp2")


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
        found = inspect(path, files, sensor) if path.suffix.lower() in IMAGES else kind_of(path)
        if isinstance(found, Image):
            images.append(found)
        else:
            passed_over[found].append(path)
    check_unread(passed_over, images, sensor)
    if not images:
        raise nothing_found(top, sensor, passed_over)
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
