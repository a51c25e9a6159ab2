"""A product's metadata: Sentinel-2's MTD files, Landsat's MTL files and STAC items.

None has a checksum, but each states its date and scaling more than once, or has numbers that all
products share. So a damaged digit shows as a contradiction.
"""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from gee_forest.errors import InputError, listing
from gee_forest.local.scenes.bands import FLAGS, band_label
from gee_forest.local.scenes.names import (
    EARTH_SEARCH,
    SENTINEL_2,
    Identity,
    baseline_number,
    dates_in,
    identify,
)

# The largest real ones, the angle grids of a Sentinel-2 tile, are under 1 MB.
LARGEST_BYTES = 10_000_000
_MTL = re.compile(r".*MTL\.(txt|xml|json)", re.IGNORECASE)
_MTD = re.compile(r".*(MTD_MSIL(1C|2A)|MTD_TL|(product|granule)[-_]metadata)\.xml", re.IGNORECASE)


class Scaling(NamedTuple):
    """Reflectance is stored * scale + offset."""

    scale: float
    offset: float

    def __str__(self) -> str:
        return f"scale {self.scale:g} and offset {self.offset:g}"


COLLECTION_2 = Scaling(0.0000275, -0.2)
# Sentinel-2 before processing baseline 04.00, and since.
UNSHIFTED, SHIFTED = Scaling(0.0001, 0), Scaling(0.0001, -0.1)


class Sun(NamedTuple):
    elevation: float
    azimuth: float


@dataclass(frozen=True)
class Metadata:
    path: Path
    identity: Identity
    day: date | None = None
    sun: Sun | None = None
    scaling: Scaling | None = None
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
        return _sentinel(path, _xml(content))
    except KeyError as error:
        raise _damaged(path, f"it lacks {error}") from error
    except (OSError, ValueError, SyntaxError, LookupError, RecursionError, OverflowError) as error:
        raise _damaged(path, str(error)[:200]) from error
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


def baseline_scaling(baseline: int) -> Scaling:
    return SHIFTED if baseline >= 400 else UNSHIFTED


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"The metadata in {path} cannot be read: {cause}. Download the file again.")


def _xml(content: bytes) -> ElementTree.Element:
    # No product has entities, which can expand to gigabytes. The zeros are those of UTF-16.
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise ValueError("it declares XML entities")
    return ElementTree.fromstring(content)


def _day(text: str, *names: str) -> date:
    """The day of a time in UTC, which the dates in the scene's names must confirm."""
    moment = datetime.fromisoformat(text)
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    # A name has the start of a pass, which may lie on the other side of midnight.
    near = {(moment + timedelta(hours=hours * ("T" in text))).date() for hours in (-1, 1)}
    for name in names:
        if (named := dates_in(name)) and not named & near:
            raise ValueError(f"its date {moment.date()} is not that of {name}")
    return moment.date()


def _one_scaling(scalings: set[Scaling]) -> Scaling | None:
    if len(scalings) > 1:
        raise ValueError(f"it gives both {' and '.join(f'({each})' for each in sorted(scalings))}")
    return min(scalings, default=None)


def _by_baseline(*baselines: int) -> set[Scaling]:
    return {baseline_scaling(baseline) for baseline in baselines if baseline}


def _sentinel(path: Path, root: ElementTree.Element) -> Metadata:
    texts = {node.tag.split("}")[-1]: (node.text or "").strip() for node in root.iter()}
    if "Tile_ID" in root.tag:
        angles = {node.tag: node.text for node in root.iterfind(".//{*}Mean_Sun_Angle/*")}
        sun = sun_in({f"MEAN_SOLAR_{tag}": text for tag, text in angles.items()})
        identity = identify(texts.get("TILE_ID_2A") or texts["TILE_ID"])
        strip = re.findall(r"_S(\d{8}T\d{6})", texts.get("DATASTRIP_ID", ""))
        return Metadata(path, identity, _day(texts["SENSING_TIME"], *strip), sun)
    name = texts.get("PRODUCT_URI_2A") or texts["PRODUCT_URI"]
    named, baseline = identify(name), baseline_number(texts["PROCESSING_BASELINE"])
    identity, day = Identity(baseline=baseline) | named, _day(texts["PRODUCT_START_TIME"], name)
    if identity.level == 1:
        return Metadata(path, identity, day)
    unit = number(texts.get("L2A_BOA_QUANTIFICATION_VALUE") or texts["BOA_QUANTIFICATION_VALUE"])
    offsets = {number(node.text) for node in root.iterfind(".//{*}BOA_ADD_OFFSET")}
    if unit != 10000 or offsets - {0, -1000}:
        found = listing(f"{each:g}" for each in (unit, *offsets))
        raise ValueError(f"its quantification value and offsets ({found}) are not Sentinel-2's")
    listed = {SHIFTED if offset else UNSHIFTED for offset in offsets}
    scaling = _one_scaling(listed | _by_baseline(baseline, named.baseline))
    return Metadata(path, identity, day, scaling=scaling or UNSHIFTED)


def _landsat_groups(path: Path, content: bytes) -> dict[str, dict[str, Any]]:
    """The entries of each group, which the three formats of an MTL file have in common."""
    if path.suffix.lower() == ".json":
        return next(iter(json.loads(content).values()), {})
    if path.suffix.lower() == ".xml":
        return {group.tag: {entry.tag: entry.text for entry in group} for group in _xml(content)}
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
    stated = {
        Scaling(number(scale), number(factors[key.replace("MULT", "ADD")]))
        for key, scale in factors.items()
        if key.startswith("REFLECTANCE_MULT_BAND_")
    }
    scaling, about = _one_scaling(stated | {COLLECTION_2}), groups["IMAGE_ATTRIBUTES"]
    time = "T".join(filter(None, [about["DATE_ACQUIRED"], about.get("SCENE_CENTER_TIME")]))
    return Metadata(path, identity, _day(time, product), sun_in(about), scaling)


def _stac_item(path: Path, item: Any) -> Metadata | None:
    if not isinstance(item, dict) or not item.keys() >= {"stac_version", "properties", "assets"}:
        return None
    # Archives put the same property under different prefixes.
    properties = {key.split(":")[-1]: value for key, value in item["properties"].items()}
    names = properties.get("product_uri") or "", item["id"]
    identity = identify(names[0]) | identify(names[1])
    for key in ("datastrip_id", "product_type", "platform"):
        identity |= identify(properties.get(key) or "")
    if not identity.missions:
        return None
    scaling = None
    if identity.missions == SENTINEL_2:
        baseline = baseline_number(properties.get("processing_baseline"))
        scaling = _one_scaling(_by_baseline(baseline, identity.baseline))
        identity = replace(identity, baseline=baseline or identity.baseline)
    is_applied = properties.get("boa_offset_applied")
    if not isinstance(is_applied, bool | None):
        raise ValueError(f"boa_offset_applied is {is_applied!r}, not true or false")
    if EARTH_SEARCH.search(item["id"]):
        is_applied = bool(is_applied)
    if not is_applied and identity.level != 1:
        scaling = _one_scaling(_asset_scalings(item["assets"])) or scaling
    time = properties.get("datetime") or properties["start_datetime"]
    day = _day(time, *(name for name in names if identify(name).tile))
    return Metadata(path, identity, day, sun_in(properties), scaling, is_applied)


def _asset_scalings(assets: Mapping[str, Any]) -> set[Scaling]:
    scalings = set()
    for key, asset in assets.items():
        label = band_label(Path(asset.get("href", "").split("?")[0]).stem) or band_label(key)
        band = (asset.get("raster:bands") or asset.get("bands") or [{}])[0]
        entries = {name.removeprefix("raster:"): value for name, value in (asset | band).items()}
        if label and label not in FLAGS and "scale" in entries and "offset" in entries:
            scalings.add(Scaling(number(entries["scale"]), number(entries["offset"])))
    return scalings
