import subprocess
import sys
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from gee_forest.cog import class_names, cog_writer
from gee_forest.errors import InputError
from gee_forest.local.polygons import PolygonLand
from gee_forest.mapping.class_maps import class_map_writer
from gee_forest.mapping.legend import Legend
from gee_forest.tiles import split
from tests.makers import NORTH, UTM, WEST, make_grid, read_raster

ABOUT = {"title": "", "command": "map"}
THREE = Legend.of({"open": 0, "oak": 1, "pine": 2})


def write(path, values, legend=THREE, grid=None, tile_size=512, **keys):
    grid = grid or make_grid(values.shape)
    with class_map_writer(path, grid, legend, name="kind", **ABOUT, **keys) as writer:
        for tile in split(grid.whole, tile_size):
            writer(tile, values[tile.within(grid.whole)][None].astype("float32"))
    return writer


@pytest.mark.parametrize(("last", "dtype"), [(12, "uint8"), (255, "uint16"), (310_000, "int32")])
def test_gdal_reads_values_names_and_colours(tmp_path, last, dtype):
    classes = {"0": 0, "阔叶林 <a & 'b'>": 3, "=pine": last}
    legend, path = Legend.of(classes, {"=PINE": "forest green"}), tmp_path / "map.tif"
    write(path, np.resize([0, 3, last, np.nan], (4, 4)), legend)
    with rasterio.open(path) as dataset:
        assert dataset.dtypes == (dtype,) and dataset.nodata not in classes.values()
        assert dataset.read(1, masked=True)[0].tolist() == [0, 3, last, None]
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dtype == "int32" or dataset.colormap(1)[last] == (34, 139, 34, 255)
    # A virtual copy shows what GDAL understood of the sidecar.
    rasterio.shutil.copy(path, tmp_path / "copy.vrt", driver="VRT")
    band = ElementTree.parse(tmp_path / "copy.vrt").find("VRTRasterBand")
    names = {one.text: at for at, one in enumerate(band.iter("Category")) if one.text}
    assert names == ({} if dtype == "int32" else classes)
    assert [cell.text for cell in list(band.iter("Row"))[-1]] == [
        str(last),
        "=pine",
        "34",
        "139",
        "34",
    ]
    assert class_names(path) == classes
    legend.write_csv(tmp_path / "classes.csv")
    assert pd.read_csv(tmp_path / "classes.csv").values.tolist()[-1] == [last, "'=pine"]


def test_overviews_hold_only_classes(tmp_path):
    write(tmp_path / "map.tif", np.resize([0, 2, 2], (40, 1100)))
    with rasterio.open(tmp_path / "map.tif", overview_level=0) as dataset:
        assert set(np.unique(dataset.read())) <= {0, 2}


def test_forest_is_green_and_water_blue_unless_the_user_says_otherwise():
    classes = {"dryout": 1, "Forest": 2, "village": 3, "water": 4}
    strongest = [np.argmax(colour) for colour in Legend.of(classes).palette.values()]
    assert strongest == [0, 1, 0, 2]
    assert Legend.of(classes, {"forest": "red"}).colours["Forest"] == "#ff0000"
    assert len(set(Legend.of(classes, {"dryout": "#117733"}).colours.values())) == 4


def test_every_class_has_a_colour_of_its_own():
    classes = {f"c{value}": value for value in range(100)}
    legend = Legend.of(classes, {"c5": Legend.of(classes).colours["c0"]}, "plantation")
    assert len(set(legend.colours.values())) == 101 and legend.values["plantation"] == 100
    for colours, message in (({"c100": "red"}, "no class"), ({"c1": "redish"}, "CSS name")):
        with pytest.raises(InputError, match=message):
            Legend.of(classes, colours)


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(16, 200))
def test_the_minimum_mapping_unit_holds_across_tiles(tmp_path_factory, seed, tile_size):
    folder, random = tmp_path_factory.mktemp("sieve"), np.random.default_rng(seed)
    values = ndimage.gaussian_filter(random.normal(size=(3, 40, 600)), (0, 2, 2)).argmax(axis=0)
    write(folder / "whole.tif", values, tile_size=1024, min_area_ha=0.2)
    writer = write(folder / "tiled.tif", values, tile_size=tile_size, min_area_ha=0.2)
    sieved = read_raster(folder / "tiled.tif")
    assert (sieved == read_raster(folder / "whole.tif")).all()
    assert writer.changed == (sieved != values).sum() > 0
    for value in range(3):
        before, after = (
            ndimage.label(one == value, np.ones((3, 3)))[0] for one in (values, sieved)
        )
        assert np.bincount(after.ravel())[1:].min() >= 20
        assert (sieved[(np.bincount(before.ravel()) >= 20)[before] & (before > 0)] == value).all()


@pytest.mark.parametrize(("latitude", "is_kept"), [(0, True), (60, False)])
def test_the_unit_is_an_area_on_the_ground(tmp_path, latitude, is_kept):
    """Nine pixels of 0.0001 degrees cover 0.11 ha at the equator, and half that at 60 degrees."""
    values, grid = np.zeros((9, 9)), make_grid((9, 9), 1e-4, 10, latitude, "EPSG:4326")
    values[3:6, 3:6] = 1
    write(tmp_path / "map.tif", values, grid=grid, min_area_ha=0.1)
    assert read_raster(tmp_path / "map.tif").any() == is_kept
    with pytest.raises(InputError, match="more than the whole map"):
        write(tmp_path / "map.tif", values, grid=grid, min_area_ha=100)


@pytest.mark.parametrize(("name", "value"), [("plantation", 3), ("Pine", 2)])
def test_excluded_land_and_gaps_are_not_sieved(tmp_path, name, value):
    values, grid = np.zeros((20, 20)), make_grid((20, 20))
    values[0, 0] = values[9, 9] = np.nan
    values[5, 5] = 2
    corner = gpd.GeoSeries([shapely.box(WEST, NORTH - 10, WEST + 10, NORTH)], crs=UTM)
    legend, land = Legend.of(THREE.values, excluded=name), PolygonLand(corner, grid)
    with cog_writer(tmp_path / "u.tif", grid, bands={"probability": None}, **ABOUT) as sure:
        sure(grid.whole, np.ones((1, 20, 20), "float32"))
        keys = {"min_area_ha": 0.05, "excluded": [land], "uncertainty": sure}
        write(tmp_path / "map.tif", values, legend, **keys)
    assert read_raster(tmp_path / "map.tif")[[0, 5, 9], [0, 5, 9]].tolist() == [value, 0, 255]
    assert np.argwhere(np.isnan(read_raster(tmp_path / "u.tif"))).tolist() == [[5, 5]]
    assert [(read_raster(tmp_path / "map.tif") == one).sum() for one in (0, value)] == [398, 1]


@pytest.mark.parametrize("west", [170_000, 500_000])
def test_a_patch_of_just_the_unit_stays_anywhere_in_a_zone(tmp_path, west):
    values = np.zeros((20, 20))
    values[2:7, 2:12], values[10:17, 2:9] = 1, 2
    grid = make_grid(values.shape, 10, west, 100_000, UTM)
    write(tmp_path / "map.tif", values, grid=grid, min_area_ha=0.5)
    assert np.bincount(read_raster(tmp_path / "map.tif").astype(int).ravel()).tolist() == [350, 50]


def test_mapping_a_raster_does_not_load_pandas():
    code = "import sys, gee_forest.mapping.predict; assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
