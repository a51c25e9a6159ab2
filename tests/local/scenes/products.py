"""Tiny products in the layouts that archives deliver."""

import json

import numpy as np
import rasterio
from affine import Affine

from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import Folder
from gee_forest.local.scenes.finding import find_scenes

LANDSAT = "LC08_L2SP_190026_20200601_20200824_02_T1"


def find(path, sensor="sentinel-2", **settings):
    return find_scenes(path.parent, Folder(path.name, sensor, **settings))


def reflectance(scene, band, stored, sensor="sentinel-2"):
    file = scene.bands[band]
    return (stored * file.gain + file.bias) * SENSORS[sensor].scale + SENSORS[sensor].offset


def image(path, *names, size=10, west=0, metres=120, value=1, dtype="uint16", scaling=None, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, side = max(len(names), 1), metres // size
    transform = Affine(size, 0, 500_000 + west, 0, -size, 5_000_000)
    shape = {"count": count, "width": side, "height": side}
    with rasterio.open(path, "w", crs=32633, transform=transform, dtype=dtype, **shape) as file:
        file.write(np.full((count, side, side), value, dtype))
        file.update_tags(**tags)
        if names:
            file.descriptions = names
        if scaling:
            file.scales, file.offsets = [scaling[0]] * count, [scaling[1]] * count
    return path


def product_name(baseline="04.00", day="20220413", tile="33UXP", made="20230101"):
    return f"S2B_MSIL2A_{day}T100559_N{baseline.replace('.', '')}_R022_T{tile}_{made}T120000"


def product_xml(folder, baseline="04.00", day="20220413", offsets=(), **naming):
    listed = "".join(
        f'<BOA_ADD_OFFSET band_id="{n}">{each}</BOA_ADD_OFFSET>' for n, each in enumerate(offsets)
    )
    path = folder / "MTD_MSIL2A.xml"
    path.write_text(
        '<n:Level-2A_User_Product xmlns:n="urn:product"><n:General_Info>'
        f"<PRODUCT_START_TIME>{day[:4]}-{day[4:6]}-{day[6:]}T10:05:59Z</PRODUCT_START_TIME>"
        f"<PRODUCT_URI>{product_name(baseline, day, **naming)}.SAFE</PRODUCT_URI>"
        f"<PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE>"
        f"<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>{listed}"
        "</n:General_Info></n:Level-2A_User_Product>"
    )
    return path


def safe(root, baseline="04.00", day="20220413", tile="33UXP", strip="101010", **more):
    product = root / f"{product_name(baseline, day, tile, more.get('made', '20230101'))}.SAFE"
    granule = product / "GRANULE" / f"L2A_T{tile}_A026649_{day}T{strip}"
    for size, bands in {10: "B04 TCI", 20: "B04 B8A SCL", 60: "SCL"}.items():
        for band in bands.split():
            name = f"R{size}m/T{tile}_{day}T100559_{band}_{size}m.jp2"
            image(granule / "IMG_DATA" / name, size=size)
    image(granule / "QI_DATA" / "MSK_DETFOO_B04.jp2")
    product_xml(product, baseline, day, tile=tile, **more)
    (granule / "MTD_TL.xml").write_text(
        f"<Level-2A_Tile_ID><TILE_ID>S2B_OPER_MSI_L2A_TL_A026649_T{tile}_N{baseline}</TILE_ID>"
        f"<SENSING_TIME>{day[:4]}-{day[4:6]}-{day[6:]}T10:16:00Z</SENSING_TIME><Mean_Sun_Angle>"
        "<ZENITH_ANGLE>40</ZENITH_ANGLE><AZIMUTH_ANGLE>160</AZIMUTH_ANGLE>"
        "</Mean_Sun_Angle></Level-2A_Tile_ID>"
    )
    return product


def stac_item(folder, baseline="05.09", assets=None, **more):
    properties = {
        "datetime": "2023-06-01T10:16:00Z",
        "platform": "sentinel-2b",
        "s2:processing_baseline": baseline,
        "view:sun_elevation": 60,
        "view:sun_azimuth": 150,
    } | {f"earthsearch:{key}": value for key, value in more.items()}
    item = {"type": "Feature", "stac_version": "1.0.0", "id": "scene", "properties": properties}
    path = folder / "item.json"
    path.write_text(json.dumps(item | {"assets": assets or {}}))
    return path


def landsat(folder, product=LANDSAT, elevation=None):
    for band in ("SR_B4", "SR_B5", "QA_PIXEL", "QA_RADSAT", "ST_B10", "SR_QA_AEROSOL"):
        image(folder / f"{product}_{band}.TIF", size=30)
    path = folder / f"{product}_MTL.txt"
    if elevation:
        day = product.split("_")[3]
        groups = {
            "PRODUCT_CONTENTS": f'LANDSAT_PRODUCT_ID = "{product}"',
            "IMAGE_ATTRIBUTES": f"DATE_ACQUIRED = {day[:4]}-{day[4:6]}-{day[6:]}\n"
            f"SUN_ELEVATION = {elevation}\nSUN_AZIMUTH = 140",
            "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": "REFLECTANCE_MULT_BAND_4 = 2.75e-05\n"
            "REFLECTANCE_ADD_BAND_4 = -0.2",
            "LEVEL1_RADIOMETRIC_RESCALING": "REFLECTANCE_MULT_BAND_4 = 2e-05\n"
            "REFLECTANCE_ADD_BAND_4 = -0.1",
        }
        text = "".join(f"GROUP = {k}\n{v}\nEND_GROUP = {k}\n" for k, v in groups.items())
        path.write_text(f"GROUP = FILE\n{text}END_GROUP = FILE\nEND\n")
    return path
