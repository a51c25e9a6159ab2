"""What to tell the user about the files in which no scene was found."""

import logging
from pathlib import Path

from gee_forest.errors import InputError, listing
from gee_forest.features.sensors import Sensor
from gee_forest.local.scenes.bands import missions_of
from gee_forest.local.scenes.images import NO_BANDS, Image
from gee_forest.local.scenes.metadata import is_metadata
from gee_forest.local.scenes.names import Identity, dates_in, identify

logger = logging.getLogger(__name__)

ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
OTHER_RASTERS = (".vrt", ".img", ".nc", ".hdf", ".h5", ".hdr", ".dim", ".grd")
PACKED = "to unpack first"
OTHER_FORMAT = "to convert to GeoTIFF first"
METADATA = "of metadata"


def kind_of(path: Path) -> str:
    if path.suffix.lower() in ARCHIVES:
        return PACKED
    if path.suffix.lower() in OTHER_RASTERS:
        return OTHER_FORMAT
    return METADATA if is_metadata(path) else "of other kinds"


def check_unread(seen: dict[str, list[Path]], images: list[Image], sensor: Sensor) -> None:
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


def nothing_found(top: Path, sensor: Sensor, seen: dict[str, list[Path]]) -> InputError:
    kinds = [
        f"files {kind} ({listing([path.name for path in paths], 2)})"
        for kind, paths in seen.items()
    ]
    return InputError(
        f"There is no {sensor.title} scene in {top}. It holds {'; '.join(kinds) or 'no files'}. "
        "Check `folder` and `sensor` in [[imagery]]."
    )
