import shutil
from datetime import date

import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.local.scenes.names import dates_in
from tests.local.scenes.products import LANDSAT, find, image, landsat, product_name, safe


def test_a_safe_folder_gives_its_finest_bands_without_opening_an_image(tmp_path, monkeypatch):
    product = safe(tmp_path)
    monkeypatch.delattr(rasterio, "open")
    [scene] = find(tmp_path)
    assert (scene.name, scene.day) == (product.stem, date(2022, 4, 13))
    sizes = {name: band.path.parent.name for name, band in scene.bands.items()}
    assert sizes == {"B4": "R10m", "B8A": "R20m", "SCL": "R20m"}
    assert [(band.bias, band.nodata, band.is_flag) for band in scene.bands.values()] == [
        (-1000, 0, False),
        (-1000, 0, False),
        (0, 0, True),
    ]
    assert scene.properties == {"MEAN_SOLAR_ZENITH_ANGLE": 40, "MEAN_SOLAR_AZIMUTH_ANGLE": 160}
    assert set(scene.files) == {*product.rglob("*.xml"), *(b.path for b in scene.bands.values())}


def test_the_path_may_be_a_product_or_a_part_of_one(tmp_path):
    product = safe(tmp_path)
    [whole] = find(tmp_path)
    assert find(product) == [whole]
    red = whole.bands["B4"]
    assert find(red.path)[0].bands == find(red.path.parent)[0].bands == {"B4": red}


def test_an_acquisition_counts_once_in_its_latest_processing(tmp_path):
    safe(tmp_path, "03.01", strip="101008")
    latest = safe(tmp_path, "05.00")
    shutil.copytree(latest, tmp_path / "backup" / latest.name)
    shutil.copytree(next(latest.rglob("R10m")), tmp_path / "picked")
    assert [scene.name for scene in find(tmp_path)] == [latest.stem]


def test_other_tiles_and_the_two_strips_of_a_tile_are_scenes_of_their_own(tmp_path):
    products = [
        safe(tmp_path),
        safe(tmp_path, strip="101500", made="20230102"),
        safe(tmp_path, tile="33UYP"),
    ]
    assert [scene.name for scene in find(tmp_path)] == [product.stem for product in products]


def test_clips_of_one_product_for_two_sites_are_both_kept(tmp_path):
    for site, west in {"north": 0, "south": 5000}.items():
        image(tmp_path / site / product_name() / "T33UXP_20220413T100559_B04_10m.jp2", west=west)
    assert len({scene.name for scene in find(tmp_path)}) == 2


def test_loose_landsat_scenes_each_get_their_own_metadata(tmp_path):
    nine = "LC09_L2SP_190026_20220501_20220502_02_T1"
    bare = "LC08_L2SP_190027_20200601_20200824_02_T1"
    landsat(tmp_path, nine, elevation=50)
    landsat(tmp_path, LANDSAT, elevation=61)
    landsat(tmp_path, LANDSAT.replace("20200824", "20200608"), elevation=60)
    landsat(tmp_path, bare)
    landsat(tmp_path, "LE07_L2SP_190026_20200609_20200824_02_T1")
    scenes = find(tmp_path, "landsat")
    suns = [(scene.name, scene.properties.get("SUN_ELEVATION")) for scene in scenes]
    assert suns == [(LANDSAT, 61), (bare, None), (nine, 50)]
    assert {name: (b.gain, b.bias, b.nodata) for name, b in scenes[0].bands.items()} == {
        "QA_PIXEL": (1, 0, 1),
        "QA_RADSAT": (1, 0, None),
        "SR_B4": (1, 0, 0),
        "SR_B5": (1, 0, 0),
    }
    assert [scene.name for scene in find(tmp_path, "landsat-9")] == [nine]
    with pytest.raises(InputError, match=r"no Sentinel-2 L2A scene.*of Landsat 8.*of Landsat 7"):
        find(tmp_path)


def test_resolutions_of_a_date_join_and_tiles_stay_apart(tmp_path):
    for west in (0, 60):
        image(tmp_path / f"fine/20200101_at{west}.tif", "B4", "B8", west=west)
        image(tmp_path / f"coarse/at{west}.tif", "B4", "B11", size=20, west=west, DATE="2020-01-01")
    scenes = find(tmp_path, offset=0)
    assert [[b.path.name for b in scene.bands.values()] for scene in scenes] == [
        [f"at{west}.tif", f"20200101_at{west}.tif", f"20200101_at{west}.tif"] for west in (0, 60)
    ]


def test_one_coarse_file_serves_the_fine_tiles_inside_it(tmp_path):
    for west in (0, 120):
        image(tmp_path / f"20200101_at{west}.tif", "B4", "B8", west=west)
    image(tmp_path / "20200101_coarse.tif", "B11", "SCL", size=20, metres=240)
    assert [len(scene.bands) for scene in find(tmp_path, offset=0)] == [4, 4]


def test_a_copy_counts_once_but_rival_files_are_refused(tmp_path):
    shutil.copy(image(tmp_path / "20200101.tif", "B4", "B8"), tmp_path / "20200101 (1).tif")
    assert len(find(tmp_path, offset=0)) == 1
    image(tmp_path / "20200101_masked.tif", "B4", "B8", value=2)
    with pytest.raises(InputError, match=r"20200101_masked.tif both hold B4 of 2020-01-01"):
        find(tmp_path, offset=0)


@pytest.mark.parametrize(
    ("sensor", "spellings", "expected"),
    [
        ("sentinel-2", ["B04", "b8a", "B11 (1610 nm)", "scl"], ["B4", "B8A", "B11", "SCL"]),
        ("sentinel-2", ["Red", "nir08", "NIR", "Red Edge 1"], ["B4", "B8A", "B8", "B5"]),
        ("landsat-8", ["red", "nir08", "SWIR_1", "sr_band2"], ["SR_B4", "SR_B5", "SR_B6", "SR_B2"]),
        ("landsat-5", ["red", "nir", "B5", "qa_pixel"], ["SR_B3", "SR_B4", "SR_B5", "QA_PIXEL"]),
    ],
)
def test_band_spellings(tmp_path, sensor, spellings, expected):
    image(tmp_path / "stack/2020-01-31.tif", *spellings, "NDVI")
    [scene] = find(tmp_path / "stack", sensor, offset=0)
    assert [scene.bands[name].band for name in expected] == [1, 2, 3, 4]
    assert len(scene.bands) == 4


@pytest.mark.parametrize(
    "name",
    [
        "2020/1/31/B04.tif",
        "got_20240505/20200131/10m/red.tif",
        "B04/20200131.tif",
        "B4_2020_01_31.TIF",
    ],
)
def test_the_date_and_band_may_be_anywhere_in_the_path(tmp_path, name):
    image(tmp_path / name)
    [scene] = find(tmp_path, offset=0)
    assert (scene.day, list(scene.bands)) == (date(2020, 1, 31), ["B4"])


@given(
    st.dates(date(1984, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "%Y.%m.%d", "%Y%m%dT235959"]),
    st.sampled_from(["", "S2_", "LC08_190026_", "site7-"]),
    st.sampled_from(["", "_10m", "_B04", "-0000000000-0000023296"]),
)
def test_dates_are_read_back_from_names(day, form, before, after):
    assert dates_in(before + day.strftime(form) + after) == {day}


def test_bands_tell_missions_apart_where_names_do_not(tmp_path):
    image(tmp_path / "20200101.tif", "B1", "B2", "B3", "B4", "B5", "B7")
    image(tmp_path / "20200102.tif", "SR_B4", "SR_B5", "SR_B6")
    image(tmp_path / "20200103.tif", "B4", "B5", "B8")
    for day, sensor in enumerate(["landsat-7", "landsat", "sentinel-2"], 1):
        assert [scene.day.day for scene in find(tmp_path, sensor, offset=0)] == [day]


@pytest.mark.parametrize(
    ("name", "bands", "tags", "message"),
    [
        ("summer.tif", ["B4", "B8"], {"TIFFTAG_DATETIME": "2020:01:02 10:00:00"}, "no date"),
        ("01-02-2020.tif", ["B4", "B8"], {}, "'01-02-2020' .* is ambiguous"),
        ("a.tif", ["B4", "B8"], {"DATE": "01/02/2020"}, "'01/02/2020' .* is ambiguous"),
        ("20200101_20200301.tif", ["B4", "B8"], {}, "ambiguous.*2020-01-01, 2020-03-01"),
        ("20200101.tif", ["B4", "B8"], {"DATE": "2021-05-05"}, "tag DATE says 2021-05-05"),
        ("20200101.tif", ["", "", "", ""], {}, "4 bands have no names"),
        ("20200101.tif", ["Band 1", "Band 2"], {}, "2 bands have no names"),
        ("20200101.tif", ["b1", "b2", "b3", "b4"], {}, "4 bands have no names"),
        ("20200101.tif", ["0_B4", "1_B4"], {}, "more than once"),
        ("20200101.tif", ["B4", "B8"], {"SUN_ELEVATION": 95, "SUN_AZIMUTH": 9}, "elevation 95"),
        ("20200101.tif", ["B4", "B10"], {}, "Level-1"),
        ("S2_L1C_20200101.tif", ["B4", "B8"], {}, "Level-1"),
        ("T33UXP_20200101T100559_B04.jp2", [], {}, "Level-1.*Download the scene as Sentinel-2 L2A"),
    ],
)
def test_a_doubtful_scene_is_refused_even_beside_a_good_one(tmp_path, name, bands, tags, message):
    image(tmp_path / "20190505.tif", "B4", "B8")
    image(tmp_path / name, *bands, **tags)
    with pytest.raises(InputError, match=message):
        find(tmp_path, offset=0)


@pytest.mark.parametrize(
    "name",
    [
        "LC08_L1TP_190026_20200601_20200824_02_T1_B4.TIF",
        "LC08_L1TP_190026_20200601_20200608_01_T1_sr_band4.tif",
        "LC81900262015153LGN00_B4.TIF",
    ],
)
def test_landsat_level_1_and_collection_1_are_refused(tmp_path, name):
    image(tmp_path / name)
    with pytest.raises(InputError, match=r"Level-1.*Collection 2 Level-2"):
        find(tmp_path, "landsat")


def test_unrelated_files_are_passed_over_quietly(tmp_path, caplog):
    scene = image(tmp_path / "S2_20200101.tif", "B4", "B8")
    for name in ("dem.tif", "red_river_dem.tif", "plot_B2_height.tif", "S2_20200101_ndvi.tif"):
        image(tmp_path / name)
    image(tmp_path / "S2_20200101_rgb.tif", "", "", "", dtype="uint8")
    image(tmp_path / "S1A_20200105.tif", "", "")
    for name in ("._S2_20200102.tif", "broken.tif", "notes.json", "plots_20200303.csv", "a.zip"):
        (tmp_path / name).write_text("{")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [each.files for each in find(tmp_path, offset=0)] == [(scene,)]
    assert not caplog.records


@pytest.mark.parametrize("name", ["20200202.img", "20200202.zip", "20200202/stack.tif"])
def test_a_dated_file_that_gives_no_scene_is_mentioned(tmp_path, caplog, name):
    image(tmp_path / "20200101.tif", "B4", "B8")
    (tmp_path / "20200202").mkdir()
    image(tmp_path / "made.tif", "Rot", "Blau").rename(tmp_path / name)
    assert len(find(tmp_path, offset=0)) == 1
    assert name in caplog.text


def test_an_archive_must_be_unpacked(tmp_path):
    landsat(tmp_path)
    (tmp_path / f"{LANDSAT}.tar").touch()
    (tmp_path / f"{product_name()}.SAFE.zip").touch()
    assert len(find(tmp_path, "landsat")) == 1
    with pytest.raises(InputError, match=r"still packed: S2B_MSIL2A.*Unpack"):
        find(tmp_path)


def test_a_damaged_image_and_a_wrong_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="absent does not exist"):
        find(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no files"):
        find(tmp_path)
    with pytest.raises(InputError, match="Only Sentinel-2 and Landsat"):
        find(tmp_path, "palsar")
    (tmp_path / "20200101.tif").touch()
    with pytest.raises(InputError, match=r"20200101.tif cannot be read"):
        find(tmp_path)
