import pytest

from gee_forest.errors import InputError
from tests.local.scenes.products import (
    find,
    image,
    landsat,
    product_name,
    product_xml,
    reflectance,
    safe,
    stac_item,
)

SHIFTED = {"red": {"href": "B04.tif", "raster:bands": [{"scale": 0.0001, "offset": -0.1}]}}


@pytest.mark.parametrize(
    ("baseline", "day", "stored"),
    [("03.01", "20220413", 1500), ("04.00", "20220413", 2500), ("05.00", "20200601", 2500)],
)
def test_the_baseline_decides_and_not_the_date(tmp_path, baseline, day, stored):
    product = safe(tmp_path, baseline, day)
    assert reflectance(find(tmp_path)[0], "B4", stored) == pytest.approx(0.15)
    for path in list(product.rglob("*.xml")):
        path.unlink()
    assert reflectance(find(tmp_path)[0], "B4", stored) == pytest.approx(0.15)


def test_a_harmonised_export_is_not_shifted_again(tmp_path):
    image(tmp_path / f"{product_name('04.00')}.tif", "B4", "B8", PROCESSING_BASELINE="04.00")
    assert reflectance(find(tmp_path, offset=0)[0], "B4", 1500) == pytest.approx(0.15)


def test_offsets_that_no_product_has_are_refused(tmp_path):
    safe(tmp_path, offsets=[-1000, -1000, -1000, -1900])
    with pytest.raises(InputError, match="-1900"):
        find(tmp_path)


@pytest.mark.parametrize(("offsets", "stored"), [([], 1500), ([0], 1500), ([-1000] * 13, 2500)])
def test_a_users_own_sen2cor_product_has_the_offset_that_it_lists(tmp_path, offsets, stored):
    product = safe(tmp_path, "99.99", offsets=offsets)
    assert reflectance(find(tmp_path)[0], "B4", stored) == pytest.approx(0.15)
    (product / "MTD_MSIL2A.xml").unlink()
    with pytest.raises(InputError, match="not known"):
        find(tmp_path)


@pytest.mark.parametrize(
    ("item", "bias"),
    [
        ({}, -1000),
        ({"baseline": None, "assets": SHIFTED}, -1000),
        ({"assets": {"red": {"raster:scale": 1e-4, "raster:offset": 0}}}, 0),
        ({"assets": SHIFTED, "boa_offset_applied": True}, 0),
        ({"baseline": "02.14", "boa_offset_applied": False}, 0),
    ],
)
def test_stac_items(tmp_path, item, bias):
    image(tmp_path / "B04.tif")
    stac_item(tmp_path, **item)
    [scene] = find(tmp_path)
    assert (str(scene.day), scene.bands["B4"].bias) == ("2023-06-01", bias)
    assert scene.properties["MEAN_SOLAR_ZENITH_ANGLE"] == 30


def test_an_archive_that_misreports_its_offset_is_not_believed(tmp_path):
    flagged, named = tmp_path / "flagged", tmp_path / "S2B_33UXP_20220413_0_L2A"
    stac_item(image(flagged / "B04.tif").parent, assets=SHIFTED, boa_offset_applied=False)
    product_xml(image(named / "B04.tif").parent)
    for folder in (flagged, named):
        with pytest.raises(InputError, match="Earth Search has often"):
            find(folder)
        assert find(folder, offset=0)[0].bands["B4"].bias == 0


@pytest.mark.parametrize("name", ["20190101.tif", "20240101.tif", f"{product_name()}.tif"])
def test_without_metadata_the_offset_is_never_guessed(tmp_path, name):
    image(tmp_path / name, "B4", "B8")
    with pytest.raises(InputError, match=r"`offset = -0.1`.*`offset = 0`"):
        find(tmp_path)
    assert [find(tmp_path, offset=each)[0].bands["B4"].bias for each in (0, -0.1)] == [0, -1000]


def test_another_scene_lends_neither_its_metadata_nor_its_name(tmp_path):
    image(safe(tmp_path) / "T33UXP_20200101T100559_B04_10m.jp2")
    with pytest.raises(InputError, match=r"not known.*20200101"):
        find(tmp_path)


def test_a_setting_must_agree_with_the_metadata(tmp_path):
    safe(tmp_path)
    landsat(tmp_path)
    assert find(tmp_path, scale=0.0001, offset=-0.1) == find(tmp_path)
    with pytest.raises(InputError, match=r"`offset` to 0, but .* -0.1 by MTD_MSIL2A.xml"):
        find(tmp_path, offset=0)
    with pytest.raises(InputError, match=r"`scale` to 0.0001, but .* 2.75e-05 by its name"):
        find(tmp_path, "landsat", scale=0.0001)


def test_tags_must_agree_with_the_metadata(tmp_path):
    image(tmp_path / "B04.tif", scaling=(0.0001, 0))
    product_xml(tmp_path)
    with pytest.raises(InputError, match=r"offset 0 by its .* tags, but .* -0.1 by MTD"):
        find(tmp_path)


@pytest.mark.parametrize(
    ("sensor", "file", "settings", "stored"),
    [
        ("sentinel-2", {"scaling": (0.0001, -0.1)}, {}, 4500),
        ("sentinel-2", {"scaling": (1, -1000)}, {}, 4500),
        ("sentinel-2", {"BOA_ADD_OFFSET": -1000}, {}, 4500),
        ("sentinel-2", {"dtype": "float32"}, {"scale": 1, "offset": 0}, 0.35),
        ("sentinel-2", {"dtype": "float32"}, {"scale": 0.0001, "offset": -0.1}, 4500),
        ("landsat", {}, {}, 20000),
        ("landsat", {"dtype": "float32"}, {"scale": 1}, 0.35),
        ("landsat", {"dtype": "float32"}, {"scale": 0.0000275}, 20000),
        ("landsat", {"dtype": "int16"}, {"scale": 0.0001}, 3500),
        ("landsat", {"dtype": "uint8"}, {"scale": 0.005}, 70),
    ],
)
def test_every_way_of_storing_gives_the_same_reflectance(tmp_path, sensor, file, settings, stored):
    image(tmp_path / "20200101.tif", "red", "nir", **file)
    [scene] = find(tmp_path, sensor, **settings)
    assert reflectance(scene, min(scene.bands), stored, sensor) == pytest.approx(0.35)


def test_a_converted_file_is_not_shifted_by_the_metadata_of_its_product(tmp_path):
    image(tmp_path / "B04.tif", dtype="float32")
    product_xml(tmp_path)
    assert reflectance(find(tmp_path, scale=1, offset=0)[0], "B4", 0.2) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("dtype", "settings", "message"),
    [
        ("float32", {"offset": 0}, "float32 numbers.*Set `scale`"),
        ("uint8", {"offset": 0}, "uint8 numbers.*Set `scale`"),
        ("float32", {"scale": 1}, "not known"),
        ("uint16", {"offset": -1000}, "not reflectance"),
        ("uint16", {"scale": 1, "offset": 0}, "not reflectance"),
        ("float32", {"scale": 10000, "offset": 0}, "not reflectance"),
    ],
)
def test_a_scaling_that_cannot_be_right_is_refused(tmp_path, dtype, settings, message):
    image(tmp_path / "20200101.tif", "B4", "B8", dtype=dtype)
    with pytest.raises(InputError, match=message):
        find(tmp_path, **settings)
