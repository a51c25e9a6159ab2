"""One image file: whether it is part of a scene, and if so of which, with which bands."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, reduce
from operator import or_
from pathlib import Path

from gee_forest.errors import InputError, listing
from gee_forest.features.sensors import Sensor
from gee_forest.local.scenes import names
from gee_forest.local.scenes.bands import (
    band_label,
    catalogue_name,
    is_sentinel_2,
    missions_of,
    missions_with,
)
from gee_forest.local.scenes.dating import DATE_TAGS, date_and_metadata, is_dated
from gee_forest.local.scenes.header import Ground, Header, read_header
from gee_forest.local.scenes.listing import Listing
from gee_forest.local.scenes.metadata import Metadata, Sun, sun_in
from gee_forest.local.scenes.names import Identity, baseline_number, identify

IDENTITY_TAGS = ("PRODUCT_URI", "PRODUCT_ID", "LANDSAT_PRODUCT_ID", "PRODUCT_TYPE")
MISSION_TAGS = ("SPACECRAFT_ID", "SPACECRAFT_NAME", "PLATFORM")
# What programs call a band that has no name.
PLACEHOLDER = re.compile(r"((band|layer|lyr|channel)[ _.]?\d+|.*[_.]\d+)?", re.IGNORECASE)
NO_BANDS = "with no band of this sensor"


@dataclass(frozen=True)
class Image:
    path: Path
    day: date
    identity: Identity
    # Band numbers by the catalogue's names.
    bands: Mapping[str, int]
    metadata: tuple[Metadata, ...]
    sun: Sun | None
    # None for a JPEG 2000 file as ESA delivers it, whose name says all and which is slow to open.
    header: Header | None = field(repr=False)

    @cached_property
    def ground(self) -> Ground:
        ground = (self.header or read_header(self.path)).ground
        if not ground:
            raise InputError(
                f"{self.path} has no coordinate reference system or no position. "
                "Assign them in a GIS, or with gdal_edit."
            )
        return ground

    @property
    def pixel(self) -> float:
        return self.ground.pixel if self.header else float(self.path.stem[-3:-1])

    def covers(self, other: "Image") -> bool:
        if not (self.header or other.header) and names.home(self.path) == names.home(other.path):
            return self.identity.tile == other.identity.tile
        return self.ground.covers(other.ground)


def inspect(path: Path, files: Listing, sensor: Sensor) -> Image | str:
    """The image in a raster file, or else words for why it is passed over."""
    identity = _named(path, files)
    if other := _other_mission(identity, sensor):
        return other
    if names.EXTRA.search(path.stem):
        return NO_BANDS
    is_named_scene = identity.product or _band_in_name(path)
    native = names.NATIVE_IMAGE.fullmatch(path.stem) if path.suffix.lower() == ".jp2" else None
    if (native and not native["metres"]) or (identity.level == 1 and is_named_scene):
        raise _level_1_error(path, sensor)
    try:
        header = None if native else read_header(path)
    except InputError:
        if _band_in_name(path) or is_dated(path):
            raise
        return "that cannot be read"
    return _image(path, header, identity, files, sensor)


def _image(
    path: Path, header: Header | None, named: Identity, files: Listing, sensor: Sensor
) -> Image | str:
    labels = _labels(path, header)
    if not labels:
        return NO_BANDS
    tags = header.tags if header else {}
    tagged, sun = _tagged(path, tags)
    identity = tagged | named
    identity = replace(identity, missions=_missions(path, identity, labels))
    if other := _other_mission(identity, sensor):
        return other
    # Level-2A has no cirrus band.
    if is_sentinel_2(sensor) and "B10" in labels:
        raise _level_1_error(path, sensor)
    bands = {name: n for label, n in labels.items() if (name := catalogue_name(label, sensor))}
    if not bands:
        return NO_BANDS
    day, metadata = date_and_metadata(path, files, identity, tags)
    identity = reduce(or_, [*(each.identity for each in metadata), identity])
    if other := _other_mission(identity, sensor):
        return other
    if identity.level == 1:
        raise _level_1_error(path, sensor)
    sun = sun or next((each.sun for each in metadata if each.sun), None)
    return Image(path, day, identity, bands, metadata, sun, header)


def _named(path: Path, files: Listing) -> Identity:
    """What the file's name says, and then its folders', but for those of another scene."""
    identity, days = identify(path.stem), names.dates_in(path.stem)
    for folder in files.folders(path):
        outer = identify(folder.name)
        is_other_day = days and outer.product and not days & names.dates_in(outer.product)
        if identity.agrees_with(outer, "tile") and not is_other_day:
            identity |= outer
    return identity


def _level_1_error(path: Path, sensor: Sensor) -> InputError:
    return InputError(
        f"{path} is from a Level-1 or Collection 1 product, so its values and cloud flags are not "
        f"those of {sensor.title}. Download the scene as {sensor.title}, and move this one out "
        "of the folder."
    )


def _other_mission(identity: Identity, sensor: Sensor) -> str:
    if identity.agrees_with(Identity(missions=missions_of(sensor))):
        return ""
    return f"of {' or '.join(sorted(identity.missions))}"


def _missions(path: Path, identity: Identity, labels: Mapping[str, int]) -> frozenset[str]:
    """Narrowed by the bands, which count for more than a folder's name but less than a file's."""
    by_bands = missions_with(labels)
    both = identity.missions & by_bands
    return both or identify(path.stem).missions or by_bands or identity.missions


def _band_in_name(path: Path) -> str | None:
    """The band of a file named B04, scene_20200101_B04 or B04/20200101, but not plot_B2_height."""
    label = band_label(path.stem)
    if names.dates_in(path.stem):
        return label or band_label(path.parent.name)
    without_last_word = re.sub(r"[^\W_]+[\W_]*$", "", names.RESOLUTION.sub("", path.stem))
    return label if label != band_label(without_last_word) else None


def _labels(path: Path, header: Header | None) -> dict[str, int]:
    """Band numbers by label."""
    texts = header.descriptions if header else ("",)
    # Earth Engine calls unnamed bands b1, b2 and so on, whatever they hold.
    is_counted = texts == tuple(f"b{n}" for n in range(1, len(texts) + 1))
    labels = [None if is_counted else band_label(text) for text in texts]
    if not header or len(texts) == 1:
        label = _band_in_name(path) or labels[0]
        return {label: 1} if label else {}
    found = [label for label in labels if label]
    if header.is_picture and set(found) <= {"red", "green", "blue"}:
        return {}
    is_unnamed = is_counted or (not found and all(map(PLACEHOLDER.fullmatch, texts)))
    if is_unnamed and (is_dated(path) or header.tags.keys() & set(DATE_TAGS)):
        raise InputError(
            f"{path} looks like a scene, but its {len(texts)} bands have no names. Give each a "
            "description such as B4 (rio edit-info FILE --bidx 1 --description B4), or move the "
            "file out of the folder."
        )
    if len(set(found)) < len(found):
        raise InputError(
            f"{path} names a band more than once ({listing(texts)}). Give each date a file of its "
            "own, or move the file out of the folder."
        )
    return {label: n for n, label in enumerate(labels, 1) if label}


def _tagged(path: Path, tags: Mapping[str, str]) -> tuple[Identity, Sun | None]:
    identities = [identify(tags[key]) for key in (*IDENTITY_TAGS, *MISSION_TAGS) if key in tags]
    try:
        baseline = Identity(baseline=baseline_number(tags.get("PROCESSING_BASELINE")))
        return reduce(or_, identities, baseline), sun_in(tags)
    except ValueError as error:
        raise InputError(
            f"A tag of {path} for the sun or the processing baseline is wrong: {error}. "
            "Correct it, for example with gdal_edit -mo."
        ) from error
