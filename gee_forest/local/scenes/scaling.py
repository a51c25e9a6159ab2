"""How a band's stored numbers become reflectance. Whatever has a say in it must agree."""

import math

from gee_forest.errors import InputError
from gee_forest.features.sensors import SENSORS, Sensor
from gee_forest.features.sources import Folder
from gee_forest.local.scenes.bands import FLAGS, is_sentinel_2
from gee_forest.local.scenes.images import Image
from gee_forest.local.scenes.metadata import COLLECTION_2, SHIFTED, Scaling, baseline_scaling
from gee_forest.local.scenes.names import EARTH_SEARCH, NATIVE_IMAGE
from gee_forest.local.scenes.scene import BandFile

# Scalings by where they are stated.
Statements = dict[str, Scaling]


def band_file(image: Image, name: str, folder: Folder) -> BandFile:
    if name in FLAGS:
        return BandFile(image.path, image.bands[name], 1.0, 0.0, FLAGS[name], is_flag=True)
    sensor = SENSORS[folder.sensor]
    scale, offset = _scaling(image, name, folder, sensor)
    gain, bias = scale / sensor.scale, (offset - sensor.offset) / sensor.scale
    return BandFile(image.path, image.bands[name], _tidy(gain), _tidy(bias), 0, is_flag=False)


def _scaling(image: Image, name: str, folder: Folder, sensor: Sensor) -> Scaling:
    stated = _in_tags(image, name, sensor)
    scale = next((each.scale for each in stated.values()), folder.scale)
    has_usual_type = _dtype(image) in _usual_types(sensor)
    if scale is None and not has_usual_type:
        raise InputError(
            f"{image.path} holds {_dtype(image)} numbers, unlike {sensor.title}, and does not say "
            "how they give reflectance. Set `scale` in [[imagery]]: 1 for reflectance from 0 to "
            f"1, or {sensor.scale:g} for the product's own numbers."
        )
    # A product's metadata does not speak for a file that has since been converted.
    is_converted = scale is not None and not _is_same(scale, sensor.scale)
    if not is_converted or (has_usual_type and not stated):
        stated |= _in_product(image, name, sensor)
    if stated:
        return _agreed(image, stated, folder)
    if folder.offset is None and is_sentinel_2(sensor):
        raise _unknown_offset(image)
    usual_offset = 0 if is_converted else sensor.offset
    offset = usual_offset if folder.offset is None else folder.offset
    scaling = Scaling(sensor.scale if scale is None else scale, offset)
    return _plausible(image, "[[imagery]]", scaling)


def _dtype(image: Image) -> str:
    return image.header.dtype if image.header else "uint16"


def _usual_types(sensor: Sensor) -> tuple[str, ...]:
    # Landsat's numbers overflow int16, so a file of that type has been rescaled.
    return ("uint16", "uint32", "int32", *(["int16"] if is_sentinel_2(sensor) else []))


def _in_tags(image: Image, name: str, sensor: Sensor) -> Statements:
    if not image.header:
        return {}
    index = image.bands[name] - 1
    if scaling := image.header.scalings[index]:
        # An offset alone leads to the product's numbers, not yet to reflectance.
        if scaling.scale == 1 and abs(scaling.offset) > 1:
            scaling = Scaling(sensor.scale, scaling.offset * sensor.scale + sensor.offset)
        return {"its scale and offset tags": scaling}
    # GDAL copies this tag from a product, also into files that it converts.
    added = (image.header.tags | image.header.band_tags[index]).get("BOA_ADD_OFFSET", "")
    if added in ("0", "-1000") and _dtype(image) in _usual_types(sensor):
        return {"its tag BOA_ADD_OFFSET": Scaling(sensor.scale, int(added) * sensor.scale)}
    return {}


def _in_product(image: Image, name: str, sensor: Sensor) -> Statements:
    # Earth Search takes the offset out of its GeoTIFFs, yet its metadata still lists it.
    applied = [each.path.name for each in image.metadata if each.is_offset_applied]
    if applied and not _is_jp2(image):
        return {applied[0]: Scaling(sensor.scale, 0)}
    if _is_in_doubt(image):
        return {}
    stated = {each.path.name: each.scaling for each in image.metadata if each.scaling}
    return stated or _in_name(image, name, sensor)


def _in_name(image: Image, name: str, sensor: Sensor) -> Statements:
    identity = image.identity
    if not is_sentinel_2(sensor):
        has_usgs_name = image.path.stem.upper() == f"{identity.product}_{name}"
        return {"its name": COLLECTION_2} if has_usgs_name else {}
    # An export keeps its product's name and baseline even when the offset has been taken out.
    is_native = _is_jp2(image) or NATIVE_IMAGE.fullmatch(image.path.stem)
    if identity.baseline and (is_native or not _had_offset(image)):
        source = f"its processing baseline {identity.baseline / 100:05.2f}"
        return {source: baseline_scaling(identity.baseline)}
    return {}


def _is_jp2(image: Image) -> bool:
    return image.path.suffix.lower() == ".jp2"


def _had_offset(image: Image) -> bool:
    return baseline_scaling(image.identity.baseline) == SHIFTED


def _is_in_doubt(image: Image) -> bool:
    """Earth Search has taken the offset out of many GeoTIFFs that it does not mark as such."""
    is_unmarked = any(each.is_offset_applied is False for each in image.metadata)
    is_from_there = is_unmarked or bool(EARTH_SEARCH.search(image.path.as_posix()))
    return is_from_there and _had_offset(image) and not _is_jp2(image)


def _agreed(image: Image, stated: Statements, folder: Folder) -> Scaling:
    (source, scaling), *others = stated.items()
    _plausible(image, source, scaling)
    for other_source, other in others:
        if not all(map(_is_same, scaling, other)):
            raise InputError(
                f"{image.path} has {scaling} by {source}, but {other} by "
                f"{other_source}. Correct or remove the one that is wrong."
            )
    for key, setting, value in zip(
        Scaling._fields, (folder.scale, folder.offset), scaling, strict=True
    ):
        if setting is not None and not _is_same(setting, value):
            raise InputError(
                f"[[imagery]] sets `{key}` to {setting:g}, but {image.path} has {key} {value:g} "
                f"by {source}. Remove the setting. If other files need it, give those scale and "
                "offset tags instead (gdal_edit -scale -offset). If this file was converted since, "
                "tag it likewise and part it from the product's metadata and name."
            )
    return scaling


def _plausible(image: Image, source: str, scaling: Scaling) -> Scaling:
    is_wide_integer = "int" in _dtype(image) and "8" not in _dtype(image)
    if not (0 < scaling.scale <= (0.01 if is_wide_integer else 1) and abs(scaling.offset) <= 1):
        raise InputError(
            f"With {scaling} from {source}, the {_dtype(image)} numbers of {image.path} "
            "are not reflectance. Give both so that stored * scale + offset lies between 0 and 1, "
            "such as scale 0.0001 and offset -0.1."
        )
    return scaling


def _unknown_offset(image: Image) -> InputError:
    hint = (
        "Earth Search has often taken it out even where its metadata says otherwise."
        if _is_in_doubt(image)
        else "For an unchanged product, its MTD_MSIL2A.xml beside the images settles it."
    )
    return InputError(
        f"It is not known whether the numbers in {image.path} include the 1000 that Sentinel-2 "
        "adds since processing baseline 04.00. In [[imagery]], set `offset = -0.1` if they do "
        "(water and shade then lie just above 1000), or `offset = 0` if not, as in exports from "
        f"Earth Engine. {hint}"
    )


def _is_same(one: float, other: float) -> bool:
    # Tags may have passed through single precision.
    return math.isclose(one, other, rel_tol=1e-6)


def _tidy(value: float) -> float:
    return float(round(value)) if _is_same(value, round(value)) or abs(value) < 1e-3 else value
