import shutil
from datetime import date

import numpy as np
import pytest
import rasterio

from gee_forest.errors import InputError
from gee_forest.local.scenes.metadata import read_metadata
from tests.local.scenes.products import find, image, reflectance


def pixels(scene, name):
    with rasterio.open(scene.bands[name].path) as file:
        return file.read(scene.bands[name].band)


def test_offsets_of_four_baselines(data, tmp_path):
    for product in (data / "sentinel2_products" / "metadata_only").glob("*.SAFE"):
        # Under plain names, so that only the metadata can tell.
        folder = image(tmp_path / product.name.split("_")[5].lower()[1:] / "B04.tif").parent
        for path in product.rglob("*.xml"):
            shutil.copy(path, folder)
    scenes = find(tmp_path)
    found = {scene.name.split("_")[3]: scene.bands["B4"].bias for scene in scenes}
    assert found == {"N0212": 0, "N0214": 0, "N0400": -1000, "N0509": -1000}
    assert scenes[2].properties == pytest.approx(
        {"MEAN_SOLAR_ZENITH_ANGLE": 76.528619, "MEAN_SOLAR_AZIMUTH_ANGLE": 246.540425}
    )


def test_cloud_optimised_scene(data):
    [scene] = find(data / "sentinel2_products" / "S2A_29RKH_20200219_0_L2A")
    assert (scene.day, len(scene.bands), len(scene.files)) == (date(2020, 2, 19), 11, 12)
    assert {(band.gain, band.bias) for band in scene.bands.values()} == {(1, 0)}


def test_landsat_products(data):
    scenes = find(data / "landsat_c2_products", "landsat")
    for scene, count, red in zip(scenes, (21_334, 198), (0.0455, 0.0490), strict=True):
        usable = pixels(scene, "QA_PIXEL") & 0b111111 == 0
        values = reflectance(scene, "SR_B4", pixels(scene, "SR_B4")[usable], "landsat")
        assert (len(values), np.median(values)) == (count, pytest.approx(red, abs=1e-4))


def test_the_three_formats_of_an_mtl_file_agree(data):
    read = [read_metadata(path) for path in data.glob("landsat_c2_products/*008059*/*_MTL.*")]
    expected = date(2019, 12, 1), (57.08727307, 136.31696044), (2.75e-5, -0.2)
    assert [(each.day, each.sun, each.scaling) for each in read] == [expected] * 3


def test_series_split_by_resolution(data):
    folder = data / "romania_sentinel2_series"
    scenes = find(folder, offset=0)
    days = [line[:10] for line in (folder / "dates.csv").read_text().splitlines()[1:]]
    assert [str(scene.day) for scene in scenes] == days
    for scene in scenes:
        coarse = {name for name, band in scene.bands.items() if band.path.parent.name == "20m"}
        assert (coarse, len(scene.bands)) == ({"B8A", "B11"}, 7)


def test_eight_bit_scenes_with_the_sun_in_tags(data):
    july, november = find(data / "pennsylvania_topo", "landsat-7", scale=1 / 255)
    assert november.properties == {"SUN_ELEVATION": 26.2, "SUN_AZIMUTH": 159.5}
    assert july.bands["SR_B7"].band == 6


def test_a_scene_with_neither_date_nor_offset(data, tmp_path):
    path = data / "amazon_sentinel2_landcover" / "sentinel2_l2a.tif"
    with pytest.raises(InputError, match="no date"):
        find(path.parent)
    (tmp_path / "20220801.tif").symlink_to(path)
    [scene] = find(tmp_path / "20220801.tif", offset=-0.1)
    red, infrared = reflectance(scene, "B4", 1239), reflectance(scene, "B8", 4108)
    assert (infrared - red) / (infrared + red) == pytest.approx(0.86, abs=0.005)
