import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

import gee_forest as gf
from gee_forest.trees.rules import Lookup

ONE_WAY = "species,dbh,volume\n110,20,0.3\n110,10,0.1\n150,10,0.2\n150,20,0.4\n"
TWO_WAY = "D,10,20\n10,0.1,0.2\n20,0.3,0.6\n30,,0.9\n"


@pytest.fixture
def look_up(add_up):
    def call(rows, text, **keys):
        keys = {"table": "v.csv", "unit": "m3", "area_m2": 10_000} | keys
        return list(add_up(rows, files={"v.csv": text}, **keys)["volume_m3_ha"])

    return call


@pytest.mark.parametrize(
    "text",
    [
        ONE_WAY,
        "径阶(cm),110,150\n10,0.1,0.2\n20,0.3,0.4\n",
        "species,formula\n110,D / 50 - 0.1\n150,D / 50\n",
    ],
)
def test_one_way_layouts(look_up, text):
    assert look_up("A,110,12.5,\nB,150,20,\n", text) == pytest.approx([0.15, 0.4])


@pytest.mark.parametrize(
    ("text", "table"),
    [
        (TWO_WAY, "v.csv"),
        (TWO_WAY.replace("D,", "D,Height (m),\n,"), "v.csv"),
        (TWO_WAY, {"松": "v.csv"}),
        ("Baumart;D;10 m;20 m\n松;10;0,1;0,2\n松;20;0,3;0,6\n松;30;-;0,9\n", "v.csv"),
        ("d,h,V (m3)\n10,10,.1\n10,20,.2\n20,10,.3\n20,20,.6\n30,20,.9\n", "v.csv"),
    ],
)
def test_two_way_layouts(look_up, text, table):
    found = look_up("A,松,15,15\nB,松,20,10\nC,松,25,20\n", text, table=table)
    assert found == pytest.approx([0.3, 0.3, 0.75])


def test_classes_include_their_lower_edge(look_up):
    rows = "A,110,5,\nB,110,14.9,\nC,110,15,\nD,110,24.9,\n"
    assert look_up(rows, ONE_WAY, lookup="nearest") == pytest.approx([0.1, 0.1, 0.3, 0.3])
    assert look_up("A,oak,14,16\n", TWO_WAY, lookup="nearest") == pytest.approx([0.2])


@pytest.mark.parametrize("method", ["linear", "nearest"])
@given(seed=st.integers(0, 1000))
def test_a_full_table_agrees_with_scipy(method, seed):
    random = np.random.default_rng(seed)
    axes = [np.cumsum(random.uniform(1, 5, size)) for size in (6, 4)]
    values = random.random((6, 4))
    diameters, heights = (grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))
    trees = tuple(random.uniform(axis[0], axis[-1], 50) for axis in axes)
    found = Lookup("v.csv", diameters, heights, values.ravel(), method == "nearest")(*trees)
    np.testing.assert_allclose(found, RegularGridInterpolator(axes, values, method)(trees))


@pytest.mark.parametrize(
    ("rows", "text", "keys", "message"),
    [
        ("A,110,20.1,\n", ONE_WAY, {}, "line 2: '20.1'.*beyond v.csv, which has 10 to 20"),
        ("A,110,9.9,\n", ONE_WAY, {"fallback": "D / 99"}, "beyond"),
        ("A,110,25,\n", ONE_WAY, {"lookup": "nearest"}, "beyond"),
        ("A,oak,25,15\n", TWO_WAY, {}, "oak of 15 m. is beyond"),
        ("A,oak,15,\n", TWO_WAY, {}, "no height"),
        ("A,oak,15,\n", ONE_WAY, {}, "'oak' .1, first on line 2"),
        ("A,110,15,\n", ONE_WAY + "110,20,0.5\n", {}, "line 6.*second value"),
        ("A,110,15,\n", ONE_WAY + ",30,0.5\n", {}, "line 6.*no species"),
        ("A,110,15,\n", ONE_WAY.replace("volume", "volume (dm3)"), {}, "in dm3 by its name"),
        ("A,110,15,\n", ONE_WAY, {"formula": {"110": "D"}}, "two tables or formulas"),
        ("A,110,15,\n", ONE_WAY, {"species": None}, "Set `species`"),
        ("A,110,15,\n", "size,v\n10,0.1\n", {}, "column named diameter"),
    ],
)
def test_faults_are_named(look_up, rows, text, keys, message):
    with pytest.raises(gf.InputError, match=message):
        look_up(rows, text, **keys)


@pytest.mark.parametrize(
    "text", ["dbh,Pine,Oak\n10,0.1,0.1\n20,0.3,0.2\n30,0,0.5\n", TWO_WAY.replace(",,", ",0,")]
)
def test_a_zero_that_pads_a_table_is_no_volume(look_up, text):
    with pytest.raises(gf.InputError, match=r"line 4: '0'.*Leave it empty"):
        look_up("1,Pine,25,15\n", text)


def test_a_table_may_start_at_zero(look_up):
    assert look_up("1,Pine,15,15\n", "dbh,volume\n5,0\n10,0\n20,0.3\n") == [pytest.approx(0.15)]
