"""A product's metadata: Sentinel-2's MTD files, Landsat's MTL files and STAC items."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from gee_forest.errors import InputError
from gee_forest.local.scenes.bands import FLAGS, band_label
from gee_forest.local.scenes.names import SENTINEL_2, Identity, dates_in, identify

# The largest real ones, the angle grids of a Sentinel-2 tile, are under 1 MB.
LARGEST_BYTES = 10_000_000
FIRST_BASELINE_WITH_OFFSET = 400
EVERY_BAND = "*"
# In the order of `band_id`.
_SENTINEL_BANDS = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12")
_MTL = re.compile(r".*MTL\.(txt|xml|json)", re.IGNORECASE)
_MTD = re.compile(r".*(MTD_MSIL(1C|2A)|MTD_TL|(product|granule)[-_]metadata)\.xml", re.IGNORECASE)


class Scaling(NamedTuple):
    """Reflectance is stored * scale + offset."""

    scale: float
    offset: float


class Sun(NamedTuple):
    elevation: float
    azimuth: float


@dataclass(frozen=True)
class Metadata:
    path: Path
    identity: Identity
    day: date | None = None
    sun: Sun | None = None
    # By band label, or under EVERY_BAND.
    scalings: Mapping[str, Scaling] = field(default_factory=dict)
    # Whether an archive says that it took Sentinel-2's offset out of its GeoTIFFs.
    is_offset_applied: bool | None = None


def is_metadata(path: Path) -> bool:
    """Whether the name is one that metadata may have."""
    name = path.name
    return bool(name.lower().endswith(".json") or _MTL.fullmatch(name) or _MTD.fullmatch(name))


def read_metadata(path: Path) -> Metadata | None:
    """What a metadata file says, or None for a JSON file that describes no scene."""
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_BYTES + 1)
        is_item = not (_MTL.fullmatch(path.name) or _MTD.fullmatch(path.name))
        if is_item and not (b"stac_version" in content or identify(path.stem).tile):
            return None
        if len(content) > LARGEST_BYTES:
            raise ValueError(f"it is larger than {LARGEST_BYTES // 10**6} MB")
        if is_item:
            return _stac_item(path, json.loads(content))
        if _MTL.fullmatch(path.name):
            return _landsat(path, _landsat_groups(path, content))
        return _sentinel(path, ElementTree.fromstring(content))
    except KeyError as error:
        raise _damaged(path, f"it lacks {error}") from error
    except (OSError, ValueError, SyntaxError, LookupError, RecursionError) as error:
        raise _damaged(path, str(error)) from error
    except (TypeError, AttributeError) as error:
        raise _damaged(path, "its entries are not laid out as usual") from error


def sun_in(entries: Mapping[str, Any]) -> Sun | None:
    """The sun's angles among a file's tags or an item's properties, under any usual name."""
    named = {key.split(":")[-1].upper(): value for key, value in entries.items()}

    def angle(*keys: str) -> float | None:
        return next((number(named[key]) for key in keys if named.get(key) is not None), None)

    azimuth = angle("SUN_AZIMUTH", "MEAN_SOLAR_AZIMUTH_ANGLE", "MEAN_SOLAR_AZIMUTH")
    zenith = angle("SUN_ZENITH", "MEAN_SOLAR_ZENITH_ANGLE", "MEAN_SOLAR_ZENITH")
    elevation = angle("SUN_ELEVATION") if zenith is None else 90 - zenith
    if elevation is None or azimuth is None:
        return None
    if abs(elevation) > 90 or abs(azimuth) > 360:
        raise ValueError(f"no sun stands at elevation {elevation:g} and azimuth {azimuth:g}")
    return Sun(elevation, azimuth)


def number(value: Any) -> float:
    if not math.isfinite(result := float(value)):
        raise ValueError(f"{value} is not a usable number")
    return result


def baseline_number(text: Any) -> int:
    return round(number(text or 0) * 100)


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"The metadata in {path} cannot be read: {cause}. Download the file again.")


def _day(text: str) -> date:
    if len(days := dates_in(text)) != 1:
        raise ValueError(f"'{text[:40]}' is not a date")
    return days.pop()


def _sentinel(path: Path, root: ElementTree.Element) -> Metadata:
    texts = {node.tag.split("}")[-1]: (node.text or "").strip() for node in root.iter()}
    if "Tile_ID" in root.tag:
        angles = {node.tag: node.text for node in root.iterfind(".//{*}Mean_Sun_Angle/*")}
        sun = sun_in({f"MEAN_SOLAR_{tag}": text for tag, text in angles.items()})
        identity = identify(texts.get("TILE_ID_2A") or texts["TILE_ID"])
        return Metadata(path, identity, _day(texts["SENSING_TIME"]), sun)
    identity = identify(texts.get("PRODUCT_URI_2A") or texts["PRODUCT_URI"])
    identity = replace(identity, baseline=baseline_number(texts["PROCESSING_BASELINE"]))
    scalings = {} if identity.level == 1 else _sentinel_scalings(root, texts, identity.baseline)
    return Metadata(path, identity, _day(texts["PRODUCT_START_TIME"]), scalings=scalings)


def _sentinel_scalings(
    root: ElementTree.Element, texts: Mapping[str, str], baseline: int
) -> dict[str, Scaling]:
    unit = number(texts.get("L2A_BOA_QUANTIFICATION_VALUE") or texts["BOA_QUANTIFICATION_VALUE"])
    if unit <= 0:
        raise ValueError(f"its BOA_QUANTIFICATION_VALUE is {unit:g}")
    offsets = {
        _SENTINEL_BANDS[int(node.attrib["band_id"])]: number(node.text)
        for node in root.iterfind(".//{*}BOA_ADD_OFFSET")
    }
    offsets[EVERY_BAND] = -1000 if baseline >= FIRST_BASELINE_WITH_OFFSET else 0
    return {band: Scaling(1 / unit, offset / unit) for band, offset in offsets.items()}


def _landsat_groups(path: Path, content: bytes) -> dict[str, dict[str, Any]]:
    """The entries of each group, which the three formats of an MTL file have in common."""
    if path.suffix.lower() == ".json":
        return next(iter(json.loads(content).values()), {})
    if path.suffix.lower() == ".xml":
        root = ElementTree.fromstring(content)
        return {group.tag: {entry.tag: entry.text for entry in group} for group in root}
    groups: dict[str, dict[str, Any]] = {}
    entries: dict[str, Any] = {}
    unclosed = 0
    for line in content.decode("utf-8-sig").splitlines():
        key, _, value = (part.strip(' \t"') for part in line.partition("="))
        unclosed += (key == "GROUP") - (key == "END_GROUP")
        if key == "GROUP":
            entries = groups[value] = {}
        else:
            entries[key] = value
    if unclosed:
        raise ValueError("it is cut short")
    return groups


def _landsat(path: Path, groups: Mapping[str, Mapping[str, Any]]) -> Metadata:
    # Collection 1 has other groups, and is only read far enough to be refused.
    contents = groups.get("METADATA_FILE_INFO") or groups["PRODUCT_CONTENTS"]
    product = contents.get("LANDSAT_PRODUCT_ID") or contents["LANDSAT_SCENE_ID"]
    identity = identify(product)
    if identity.level == 1:
        return Metadata(path, identity, min(dates_in(product), default=None))
    # The Level-1 groups further down use the same keys for other numbers.
    factors = groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"]
    scalings = {
        f"B{band}": Scaling(number(scale), number(factors[f"REFLECTANCE_ADD_BAND_{band}"]))
        for band in range(1, 8)
        if (scale := factors.get(f"REFLECTANCE_MULT_BAND_{band}"))
    }
    attributes = groups["IMAGE_ATTRIBUTES"]
    return Metadata(path, identity, _day(attributes["DATE_ACQUIRED"]), sun_in(attributes), scalings)


def _stac_item(path: Path, item: Any) -> Metadata | None:
    if not isinstance(item, dict) or not item.keys() >= {"stac_version", "properties", "assets"}:
        return None
    # Archives put the same property under different prefixes.
    properties = {key.split(":")[-1]: value for key, value in item["properties"].items()}
    baseline = baseline_number(properties.get("processing_baseline"))
    identity = Identity(baseline=baseline) | identify(properties.get("product_uri") or "")
    identity |= identify(item["id"])
    for key in ("datastrip_id", "product_type", "platform"):
        identity |= identify(properties.get(key) or "")
    if not identity.missions:
        return None
    scalings = _asset_scalings(item["assets"])
    if identity.missions == SENTINEL_2 and identity.baseline:
        has_offset = identity.baseline >= FIRST_BASELINE_WITH_OFFSET
        scalings[EVERY_BAND] = Scaling(0.0001, -0.1 if has_offset else 0)
    day = _day(properties.get("datetime") or properties["start_datetime"])
    is_applied = properties.get("boa_offset_applied")
    if not isinstance(is_applied, bool | None):
        raise ValueError(f"boa_offset_applied is {is_applied!r}, not true or false")
    return Metadata(path, identity, day, sun_in(properties), scalings, is_applied)


def _asset_scalings(assets: Mapping[str, Any]) -> dict[str, Scaling]:
    scalings = {}
    for key, asset in assets.items():
        label = band_label(Path(asset.get("href", "").split("?")[0]).stem) or band_label(key)
        band = (asset.get("raster:bands") or asset.get("bands") or [{}])[0]
        entries = {name.removeprefix("raster:"): value for name, value in (asset | band).items()}
        if label and label not in FLAGS and "scale" in entries and "offset" in entries:
            scalings[label] = Scaling(number(entries["scale"]), number(entries["offset"]))
    return scalings
