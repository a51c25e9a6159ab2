import zipfile

import numpy as np
import pytest
from shapely import GeometryCollection, LineString, Point, Polygon, box, force_3d

from gee_forest.errors import InputError
from gee_forest.plots.layers import read_polygons
from gee_forest.plots.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")

X, Y = 500_000, 3_300_000
SQUARE, POINT = box(X, Y, X + 10, Y + 10), Point(X, Y)


def test_polygons_come_back_valid_and_flat(layer_file):
    bow_tie = Polygon([(X, Y), (X + 10, Y + 10), (X + 10, Y), (X, Y + 10)])
    mixed = GeometryCollection([SQUARE, LineString([(X, Y), (X - 5, Y)])])
    polygons = read_polygons(layer_file([force_3d(SQUARE, 9), bow_tie, None, POINT, mixed]))
    assert polygons.area.tolist() == [100, 50, 100]
    assert polygons.is_valid.all() and not polygons.has_z.any()
    assert polygons.crs == "EPSG:32650"


@pytest.mark.parametrize(
    ("shape", "crs", "name", "message"),
    [
        (SQUARE, None, "a.gpkg", "no CRS"),
        (SQUARE, None, "a.shp", "no CRS"),
        (SQUARE, None, "a.geojson", "not degrees"),
        (POINT, "EPSG:32650", "a.gpkg", "no polygons"),
        (box(30, 117, 31, 118), "EPSG:4326", "a.gpkg", "swapped"),
        (box(117, 30, 118, 31), "EPSG:32650", "a.gpkg", "look like longitude"),
        (box(39e6, Y, 40e6, Y + 1), "EPSG:32650", "a.gpkg", "zone number"),
    ],
)
def test_unusable_regions(layer_file, shape, crs, name, message):
    with pytest.raises(InputError, match=message):
        read_polygons(layer_file([shape], crs=crs, name=name))


def test_layers_are_chosen_by_content_or_by_name(layer_file):
    layer_file([POINT], {"volume": [5]}, layer="plots")
    path = layer_file([SQUARE], layer="county")
    assert read_polygons(path)[0].equals(SQUARE)
    assert read_table(path, wanted=["Volume"]).numbers("volume").tolist() == [5]
    layer_file([SQUARE.buffer(1)], layer="forest")
    with pytest.raises(InputError, match=r"county, forest\. .*layer ="):
        read_polygons(path)
    assert read_polygons(path, layer="County")[0].equals(SQUARE)


@pytest.mark.parametrize(
    ("encoding", "name", "value"),
    [("gbk", "树种", "落叶松"), ("utf-8", "树种", "落叶松"), ("cp1252", "espèce", "Hêtre")],
)
def test_a_shapefile_without_its_code_page(layer_file, encoding, name, value):
    path = layer_file([POINT], {name: [value]}, name="a.shp", encoding=encoding)
    path.with_suffix(".cpg").unlink()
    assert read_table(path).text(name).tolist() == [value]


def test_a_shapefile_without_its_index(layer_file):
    path = layer_file([SQUARE], name="a.shp")
    path.with_suffix(".shx").unlink()
    with pytest.raises(InputError, match=r"\.shx"):
        read_polygons(path)


def test_fields_read_as_a_gis_shows_them(layer_file):
    fields = {"id": [7, 9], "v": np.array([0.1, np.nan], np.float32), "tract": [3, None]}
    table = read_table(layer_file([POINT] * 2, fields, FID="id"), wanted=["id"])
    assert table.to_frame().to_dict("list") == {
        "v": ["0.1", ""],
        "tract": ["3", ""],
        "id": ["7", "9"],
    }


def test_a_mistyped_geojson_feature_does_not_vanish(layer_file):
    path = layer_file([POINT] * 2, {"v": [1, 2]}, name="a.geojson")
    path.write_text(path.read_text().replace('"Feature"', '"feature"', 1))
    with pytest.raises(InputError, match="2 shapes, but only 1"):
        read_table(path)


@pytest.mark.parametrize("folder", ["", "样地/2020/"])
def test_a_zipped_shapefile_without_its_code_page(layer_file, tmp_path, folder):
    path = layer_file([SQUARE], {"树种": ["落叶松"]}, name="a.shp", encoding="gbk")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.shp", "junk")
        for suffix in (".shp", ".shx", ".dbf", ".prj"):
            archive.write(path.with_suffix(suffix), f"{folder}a{suffix}")
    assert read_table(tmp_path / "b.zip").text("树种").tolist() == ["落叶松"]
    assert read_polygons(tmp_path / "b.zip")[0].equals(SQUARE)


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg"])
def test_a_path_that_looks_like_an_address(layer_file, tmp_path, name):
    (tmp_path / "in").mkdir()
    layer_file([SQUARE], name=f"in/{name}")
    folder = (tmp_path / "in").rename(tmp_path / "!样地; #1 [new]")
    assert read_polygons(folder / name)[0].equals(SQUARE)


def test_a_region_never_loses_a_polygon(layer_file):
    path = layer_file([SQUARE] * 2, name="a.shp")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cut short"):
        read_polygons(path)
    path = layer_file([SQUARE] * 2, name="a.geojson")
    path.write_text(path.read_text().replace('"Feature"', '"feature"', 1))
    with pytest.raises(InputError, match="2 shapes, but only 1"):
        read_polygons(path)
