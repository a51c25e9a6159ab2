import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

import gee_forest as gf
from gee_forest.cli import main
from gee_forest.lidar import from_surfaces
from gee_forest.lidar.repair import repair
from tests.lidar.land import hills, read, rmse, write_model


def stands(x, y):
    """Forest on four fifths of the land, taller on one aspect: a shift's false signature."""
    return np.where((x % 50 < 22) & (y % 50 < 22), 0, closed(x, y))


def closed(x, y):
    return 20 + 3 * np.cos(x / 17) + np.sin(x) * np.sin(y)


def models(folder, shift=(0, 0, 0), *, ground=hills, trees=stands, noise=0.15, **surface_grid):
    random = np.random.default_rng(0)

    def surface(x, y):
        x, y = x - shift[0], y - shift[1]
        return ground(x, y) + trees(x, y) + shift[2] + random.normal(0, noise, x.shape)

    def terrain(x, y):
        return ground(x, y) + random.normal(0, 0.05, x.shape)

    return {
        "inputs": write_model(folder / "dsm.tif", surface, **surface_grid),
        "terrain": write_model(folder / "dtm.tif", terrain, pixel=2, size=100),
        "output": folder / "chm.tif",
    }


def parts(offset):
    return offset.east_m, offset.north_m, offset.up_m


@settings(max_examples=4)
@given(st.floats(-8, 8), st.floats(-8, 8), st.floats(-40, 4))
def test_a_shift_is_recovered_under_forest(tmp_path_factory, east, north, up):
    result = gf.chm(**models(tmp_path_factory.mktemp("shift"), (east, north, up)))
    assert parts(result.offset) == pytest.approx((east, north, up), abs=0.1)
    chm, x, y = read(result.files["chm"])
    assert np.nanmedian(np.abs(chm - stands(x, y))) < 0.15


@pytest.mark.parametrize(
    "surface", [{"noise": 0.7}, {"crs": "EPSG:4326", "pixel": 1e-5}, {"crs": "EPSG:32148"}]
)
def test_a_noisy_surface_or_one_in_another_crs(surface, tmp_path):
    result = gf.chm(**models(tmp_path, (3, 0, 1), **surface), resolution_m=2)
    assert parts(result.offset) == pytest.approx((3, 0, 1), abs=0.3)
    assert result.grid.pixel_sides_m == pytest.approx((2, 2), abs=0.01)
    chm, x, y = read(result.files["chm"])
    assert np.nanmedian(np.abs(chm - stands(x, y))) < 0.4


def test_a_shift_is_recovered_on_chablais(data, tmp_path):
    cloud = data / "lidar_chablais" / "points.laz"
    files = gf.chm(cloud, tmp_path / "a.tif", resolution_m=0.5).files
    with rasterio.open(files["dsm"], "r+", IGNORE_COG_LAYOUT_BREAK="YES") as surface:
        surface.transform = Affine.translation(1.8, -2.4) @ surface.transform
    offset = gf.chm(files["dsm"], tmp_path / "b.tif", terrain=files["dtm"]).offset
    assert np.linalg.norm(np.subtract(parts(offset), (1.8, -2.4, 0))) < 0.3


@pytest.mark.parametrize("slope", [0, 0.3])
def test_even_land_gives_only_the_vertical_offset(slope, tmp_path, caplog):
    offset = gf.chm(**models(tmp_path, (0, 3, 2), ground=lambda x, y: 90 + slope * x)).offset
    assert parts(offset) == pytest.approx((0, 0, 2), abs=0.05)
    assert "horizontal offset could not be estimated" in caplog.text


@pytest.mark.parametrize(
    "trees",
    [
        closed,
        lambda x, y: 0 * x + 3,
        lambda x, y: np.where(x < 80, 8, 25),
        lambda x, y: 15 + 2 * np.cos(x / 17) + 2 * np.sin(y / 13),
    ],
)
def test_a_canopy_without_openings_is_never_taken_for_an_offset(trees, tmp_path, caplog):
    result = gf.chm(**models(tmp_path, trees=trees))
    chm, x, y = read(result.files["chm"])
    assert rmse(chm - trees(x, y)) < 0.3
    assert parts(result.offset) == (0, 0, 0) and "--offset" in caplog.text


def test_another_datum_is_reported_and_can_be_given(tmp_path, caplog, capsys):
    files = models(tmp_path, (-3, 0, 28))
    assert gf.chm(**files).offset.up_m == 0
    assert "28.0" in caplog.text
    command = f"chm {files['inputs']} --terrain {files['terrain']} -o {files['output']}"
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--offset", "-3", "0", "28"])
    assert "-3.00 m east, 0.00 m north, 28.00 m up" in capsys.readouterr().out
    chm, x, y = read(files["output"])
    assert rmse(chm - stands(x, y)) < 0.3


def test_tiles_leave_no_seams(tmp_path, monkeypatch):
    files = models(tmp_path) | {"offset_m": (0.4, 0.7, 0), "max_height_m": 23}
    whole = read(gf.chm(**files).files["chm"])[0]
    monkeypatch.setattr(from_surfaces, "TILE", 37)
    np.testing.assert_array_equal(read(gf.chm(**files).files["chm"])[0], whole)


def test_scaled_feet_are_read_as_metres(tmp_path):
    files = models(tmp_path)
    with rasterio.open(files["terrain"], "r+") as terrain:
        terrain.write(terrain.read() / 0.3048 * 10)
        terrain.units, terrain.scales = ["ft"], [0.1]
    chm, x, y = read(gf.chm(**files, offset_m=(0, 0, 0)).files["chm"])
    assert rmse(chm - stands(x, y)) < 0.3


def test_spikes_are_mended_and_patches_left_empty():
    heights = np.full((12, 12), 20.0)
    heights[2, 2], heights[2, 8], heights[6:9, 6:9] = 80, -1, 200
    repaired, counts = repair(heights, 50)
    assert (repaired[1, 1], repaired[1, 7]) == (20, 0) and np.isnan(repaired[6, 6])
    assert (counts["negative"], counts["too_tall"], counts["emptied"]) == (1, 10, 5)


def test_bad_requests_name_their_remedy(tmp_path):
    files = models(tmp_path)
    with rasterio.open(write_model(tmp_path / "far.tif", hills), "r+") as far:
        far.transform = Affine.translation(9000, 0) @ far.transform
    for change, message in [
        ({"terrain": tmp_path / "far.tif"}, "do not overlap"),
        ({"terrain": None}, "add --terrain"),
        ({"output": files["terrain"], "overwrite": True}, "is an input"),
        ({"output": tmp_path}, r"must be a \.tif"),
        ({"resolution_m": 0}, "--resolution is 0"),
        ({"z_unit": "yards"}, "not a unit"),
        ({"offset_m": (0, 0, -90)}, "over --max-height"),
    ]:
        with pytest.raises(gf.InputError, match=message):
            gf.chm(**files | change)


def test_a_fill_of_zeros_is_neither_bare_ground_nor_the_floor(tmp_path, caplog):
    files = models(tmp_path, (3, 0, 1))
    with rasterio.open(files["inputs"], "r+") as surface:
        surface.write(surface.read() * (np.arange(200) >= 60))
    result = gf.chm(**files)
    assert parts(result.offset) == pytest.approx((3, 0, 1), abs=0.1)
    chm, x, _ = read(result.files["chm"])
    assert np.isnan(chm[x < 55]).all() and np.isfinite(chm[x > 60]).mean() > 0.95
    assert "is read as missing" in caplog.text
