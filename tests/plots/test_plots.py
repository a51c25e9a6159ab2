import numpy as np
import pandas as pd
import pytest
from shapely import LineString, MultiPoint, Point, box

from gee_forest.errors import InputError
from gee_forest.plots import status
from gee_forest.plots.columns import is_lon_lat, usual_column
from gee_forest.plots.coordinates import coordinate_columns
from gee_forest.plots.output import write_csv
from gee_forest.plots.plots import read_plots
from gee_forest.plots.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided")

POINT = Point(500_000, 3_300_000)


@pytest.fixture
def read(text_file):
    def read(text, need_location=False, **keys):
        return read_plots(text_file(text), target="v", need_location=need_location, **keys)

    return read


def test_every_plot_has_a_status(read):
    rows = [
        ("007,2020,117,30,0,1", status.OK),
        ("007,2021,117,30,5,1", status.OK),
        ("NA,2020,117,30,-9999,1", status.NO_TARGET),
        ("c,2020,,30,5,1", status.NO_COORDINATES),
        ("d,2020,0,0,5,1", status.NO_COORDINATES),
        ("e,2020,117,30,5,", status.MISSING_PREDICTOR),
        ("copy,2020,117,30,5,1", status.OK),
        ("copy,2020,117,30,5.0,1", status.REPEATED),
        ("value,2020,117,30,5,1", status.REPEATED),
        ("value,2020,117,30,5,1", status.REPEATED),
        ("value,2020,117,30,6,1", status.REPEATED),
        ("place,2020,117,30,5,1", status.REPEATED),
        ("place,2020,117,31,5,1", status.REPEATED),
    ]
    text = "Plot,Year,Lon,Lat,V,B2\n" + "\n".join(row for row, _ in rows)
    plots = read(text, True, id="plot", date="year", predictors=["b2"], task="regression")
    assert plots.status.tolist() == [expected for _, expected in rows]
    assert (plots.ids.name, plots.dates.name, plots.target.name) == ("Plot", "Year", "V")
    assert (plots.ids[0], plots.dates[0], plots.target[0]) == ("007", "2020", 0)
    assert plots.geometry[0] == Point(117, 30) and plots.geometry[3] is None
    assert plots.geometry.crs == "EPSG:4326"


def test_locations_are_optional_when_not_needed(read):
    plots = read("x,y,v\n1,2,5\n3,4,6\n")
    assert plots.geometry is None and plots.predictors.shape == (2, 0)
    assert (plots.ids.name, plots.ids.tolist()) == ("id", ["1", "2"])
    assert read("lon,lat,v\n1,2,5\n,,6\n").status.tolist() == [status.OK] * 2


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["*"], ["B2", "B3", "basal", "h [m]"]),
        (["B*"], ["B2", "B3"]),
        (["b?", "B2"], ["B2", "B3"]),
        (["h [m]", "lat"], ["h [m]", "lat"]),
    ],
)
def test_predictor_patterns(read, patterns, expected):
    text = "Block,lon,lat,v,B2,B3,basal,h [m]\n1,2,3,4,5,6,7,8\n"
    assert list(read(text, cluster="block", predictors=patterns).predictors) == expected


def test_the_design(read):
    text = "v,c,s,w\n1,01,NA,2.5\n2,1,EU,1\n,,,\nNA,,,\n"
    plots = read(text, cluster="c", stratum="s", weight="w")
    assert plots.cluster.tolist() == ["01", "1", ""]
    assert plots.stratum.tolist() == ["NA", "EU", ""]
    np.testing.assert_array_equal(plots.weight, [2.5, 1, np.nan])


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("v,a\npine,1\noak,2\n", {"task": "regression"}, "holds text .* asks for amounts"),
        ("v,a\n1,1\noak,2\n", {}, "line 3: 'oak'"),
        ("v,a\n,1\n", {}, "has no values"),
        ("v,a\n1,1\n", {"predictors": ["V"]}, "cannot predict itself"),
        ("v,a\n1,1\n", {"predictors": ["v*"]}, "matches no column"),
        ("v,a\n1,1\n2,0\n", {"weight": "a"}, "line 3: '0' .* not a weight"),
        ("v,a\n1,1\n2,\n", {"id": "a"}, "line 3.* no id"),
        ("v,a\n1,1\n2,NA\n", {"cluster": "a"}, "line 3.* no cluster"),
        ("v,a\n1,Pine\n2,pine\n", {"stratum": "a"}, "'pine' .* nearly 'Pine'"),
        ("v,a\n1,P1\n1,Mean\n2,P2\n", {"id": "a"}, "line 3.* summary"),
        ("v,a\n1,1\n", {"x": "a", "y": "b"}, "no column 'b'"),
    ],
)
def test_faults_are_named(read, text, keys, message):
    with pytest.raises(InputError, match=message):
        read(text, **keys)


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("经度,纬度,v\n117.5,30.25,1\n", {}, (117.5, 30.25)),
        ("Latitude (°),Longitude (°),v\n40,-100,1\n", {}, (-100, 40)),
        ("lon,lat,v\n70°30′W,S 3°15'36\",1\n", {}, (-70.5, -3.26)),
        ("lon,lat,v\n0,51.5,1\n", {}, (0, 51.5)),
        ("x,y,lon,lat,v\n5e5,3e6,117,27,1\n", {}, (117, 27)),
        ("x,y,lon,lat,v\n5e5,3e6,117,27,1\n", {"crs": "EPSG:32650"}, (5e5, 3e6)),
        ("a,b,v\n3e6,5e5,1\n", {"x": "b", "y": "a", "crs": 32650}, (5e5, 3e6)),
    ],
)
def test_coordinates(read, text, keys, expected):
    assert read(text, True, **keys).geometry[0].coords[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("a,b,v\n1,2,3\n", {}, "Set x and y"),
        ("lon (W),lat,v\n71,44,3\n", {}, "Set x and y"),
        ("x,y,v\n117,30,3\n", {}, "no CRS"),
        ("x,y,v\n117,30,3\n", {"x": "x"}, "Set both"),
        ("x,y,v\n117,30,3\n", {"crs": "UTM 50"}, "not a known CRS"),
        ("x,y,v\n117,30,3\n", {"crs": "EPSG:32650"}, "look like longitude"),
        ("lon,lat,v\n117,30,3\n30,117,3\n", {}, "line 3.* swapped"),
        ("lon,lat,v\n10,50,3\n", {"x": "lat", "y": "lon"}, "swapped"),
        ("lon,lat,v\n50N,10E,3\n", {}, "swapped"),
        ("lon,lat,v\n5e5,3e6,3\n", {}, "not degrees"),
        ("lon,lat,v\n,,3\n", {}, "No plot"),
    ],
)
def test_locations_are_never_guessed(read, text, keys, message):
    with pytest.raises(InputError, match=message):
        read(text, True, **keys)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
def test_layers_with_and_without_a_crs(layer_file, name):
    keys = {"target": "v", "need_location": True}
    path = layer_file([POINT, None], {"v": [0, 1]}, crs=None, name=name)
    with pytest.raises(InputError, match="CRS"):
        read_plots(path, **keys)
    plots = read_plots(path, crs="EPSG:32650", **keys)
    assert plots.geometry.tolist() == [POINT, None] and plots.geometry.crs == "EPSG:32650"
    assert plots.status.tolist() == [status.OK, status.NO_COORDINATES]

    path = layer_file([POINT], {"v": [0]}, name=f"b{name}")
    assert read_plots(path, crs="EPSG:32650", **keys).geometry[0] == POINT
    with pytest.raises(InputError, match="is in EPSG:32650, but"):
        read_plots(path, crs="EPSG:32651", **keys)


def test_plots_are_points_or_polygons(layer_file):
    square = box(*POINT.buffer(10).bounds)
    path = layer_file([MultiPoint([POINT]), square], {"v": [1, 2]})
    assert read_plots(path, target="v", need_location=True).geometry.tolist() == [POINT, square]
    path = layer_file([LineString(square.exterior.coords)], {"v": [1]})
    with pytest.raises(InputError, match="feature 1 is a LineString"):
        read_plots(path, target="v", need_location=True)


def test_guessing_columns(text_file):
    table = read_table(text_file("ID,样地号,Survey Year,X,Y,经度,纬度\n1,2,3,4,5,6,7\n"))
    assert [usual_column(table, role) for role in ("id", "date")] == ["样地号", "Survey Year"]
    assert coordinate_columns(table) == ("经度", "纬度")
    table = read_table(text_file("x,v\n1,2\n"))
    assert coordinate_columns(table) is usual_column(table, "id") is None
    assert is_lon_lat("LONG", "lat_dd") and not is_lon_lat("x", "y")


def test_published_polygon_plots(data):
    path = data / "field_files/nepal/Plot.shp"
    plots = read_plots(path, target="agb", id="plotids", date="date_", need_location=True)
    assert plots.status.tolist() == [status.OK] * 47
    assert (plots.dates[0], plots.geometry.crs) == ("2011-03-28", "EPSG:32644")


@pytest.mark.parametrize("name", ["a.csv", "a.geojson", "a.gpkg", "a.shp"])
def test_longitude_and_latitude_are_never_exchanged(tmp_path, layer_file, name):
    def written_and_read(lon, lat):
        if name == "a.csv":
            write_csv(pd.DataFrame({"lat": [lat], "lon": [lon], "v": [1.5]}), tmp_path / name)
        else:
            layer_file([Point(lon, lat)], {"v": [1.5]}, crs="EPSG:4326", name=name)
        return read_plots(tmp_path / name, target="v", need_location=True).geometry[0]

    assert written_and_read(-100, 40) == Point(-100, 40)
    with pytest.raises(InputError, match="swapped"):
        written_and_read(40, -100)


@pytest.mark.parametrize(
    "angle", ["70 30 36 W", "-70:30:36", "西经70度30分36秒", "−70° 30.6", "70˚30´36˝W", "70,51°W"]
)
def test_angles(read, angle):
    assert read(f"lon;lat;v\n{angle};3;1\n", True).geometry[0].x == pytest.approx(-70.51)


def test_a_projected_origin_far_from_the_plots_is_no_position(read):
    plots = read("x,y,v\n5e5,3e6,1\n0,0,2\n", True, crs=32650)
    assert plots.status.tolist() == [status.OK, status.NO_COORDINATES]
    assert read("x,y,v\n500,300,1\n0,0,2\n", True, crs=3857).geometry[1] == Point(0, 0)


def test_text_that_an_export_protected(read):
    plots = read("p,v\n=\"007\",'1.5\n'008,2.5\n", id="p")
    assert (plots.ids.tolist(), plots.target.tolist()) == (["007", "008"], [1.5, 2.5])
