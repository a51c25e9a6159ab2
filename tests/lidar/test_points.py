import sys

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator

import gee_forest as gf
from gee_forest.cli import main
from gee_forest.lidar import clouds, from_points, squares
from gee_forest.lidar.tin import Tin, _nudged
from tests.lidar.land import crowns, hills, read, rmse, scan, unclassified, write_cloud

US_FOOT = 1200 / 3937


@pytest.fixture
def run(tmp_path):
    def run(points, **options):
        return gf.chm(write_cloud(tmp_path / "a.las", points), tmp_path / "chm.tif", **options)

    return run


def assert_true_to_the_land(result, terrain_error=0.05):
    dtm, x, y = read(result.files["dtm"])
    chm = read(result.files["chm"])[0]
    assert np.isfinite(chm).sum() > 0.95 * 80**2
    assert rmse(dtm - hills(x, y)) < terrain_error
    assert np.nanmax(chm) == pytest.approx(25, abs=0.5)
    assert np.nanmedian(np.abs(chm - crowns(x, y))) < 1


def test_chablais_matches_its_reference_with_and_without_classes(data, tmp_path):
    folder = data / "lidar_chablais"
    classed, bare = (
        gf.chm(folder / f"{name}.laz", tmp_path / f"{name}.tif", resolution_m=0.5).files
        for name in ("points", "points_unclassified")
    )
    with rasterio.open(folder / "chm_50cm.tif") as truth, rasterio.open(classed["chm"]) as ours:
        errors = ours.read(1, window=ours.window(*truth.bounds)) - truth.read(1)
        assert ours.descriptions == ("chm",)
        assert ours.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    terrain_errors = read(bare["dtm"])[0] - read(classed["dtm"])[0]
    assert np.isfinite(errors).mean() > 0.95 and rmse(errors) < 0.1
    assert np.isfinite(terrain_errors).mean() > 0.95 and rmse(terrain_errors) < 0.2


@given(st.integers(0, 10**6), st.integers(3, 200))
def test_the_terrain_is_the_delaunay_surface(seed, count):
    points = np.random.default_rng(seed).integers(0, 20_000, (count, 4), dtype=np.int32)
    points[:, 2] //= 20
    centres = np.arange(500, 20_000, 1000)
    truth = LinearNDInterpolator(_nudged(points)[:, :2], points[:, 2])(
        *np.meshgrid(centres, centres)
    )
    ours = Tin(points, 10**9).raster(np.zeros(2), 1000, 20)
    np.testing.assert_allclose(ours, truth, atol=1e-3)


def test_a_bare_slope_has_no_height_even_in_large_pixels(run):
    result = run(scan(top=0, terrain=lambda x, y: 0.9 * x), resolution_m=5)
    assert np.nanmedian(read(result.files["chm"])[0]) < 0.01


@pytest.mark.parametrize("prepare", [np.copy, unclassified])
def test_overlapping_tiles_read_in_pieces_equal_one_file(prepare, run, tmp_path, monkeypatch):
    points = prepare(scan())
    whole = run(points)
    x, y = points[:, :2].T
    for name, chosen in {"a.laz": x < 35, "b.LAS": (x > 30) & (y < 50), "c.laz": y >= 50}.items():
        write_cloud(tmp_path / "tiles" / name, points[chosen][::-1])
    monkeypatch.setattr(clouds, "CHUNK", 5000)
    monkeypatch.setattr(squares, "POINTS_PER_READ", 7000)
    tiled = gf.chm(tmp_path / "tiles", tmp_path / "tiled.tif")
    for layer, path in whole.files.items():
        np.testing.assert_array_equal(read(tiled.files[layer])[0], read(path)[0])


@pytest.mark.parametrize("spacing", [0.01, 1])
def test_squares_leave_no_seams_across_gaps_or_among_gridded_points(spacing, run, monkeypatch):
    points = scan(side=160, density=2)
    points[:, :2] = np.round(points[:, :2] / spacing) * spacing
    points = points[(np.hypot(*(points[:, :2] - 45).T) > 17) | (points[:, 3] != 2)]
    found = []
    for side_mm in (85_000, 700_000):
        monkeypatch.setattr(from_points, "SIDE_MM", side_mm)
        result = run(points)
        found.append(([read(path)[0] for path in result.files.values()], result.counts))
    np.testing.assert_allclose(found[0][0], found[1][0], atol=1e-4)
    assert found[0][1]["cells"] == found[1][1]["cells"] > 24_000


@pytest.mark.parametrize("prepare", [np.copy, unclassified])
def test_noise_is_dropped_and_counted(prepare, tmp_path):
    x, y = np.array([[10, 30, 50, 70, 41, 24, 60.2], [10, 30, 50, 70, 39, 60, 24.2]])
    strays = np.column_stack([x, y, hills(x, y) + np.r_[30, -3, 30, 48, 900, -40, -4], x * 0 + 1])
    strays[:2, 3] = 18, 7
    points = np.vstack([strays, prepare(scan())])
    path = write_cloud(tmp_path / "a.laz", points, withheld=np.arange(len(points)) == 2)
    result = gf.chm(path, tmp_path / "chm.tif")
    assert (result.counts["excluded"], result.counts["isolated"]) == (3, 3)
    assert_true_to_the_land(result)


def test_the_filter_keeps_a_ridge_and_spans_a_crown_without_ground_returns(run):
    def ridge(x, y):
        return 900 - 0.7 * np.hypot(x - 40, 5)

    points = scan(terrain=ridge)
    points = points[(np.hypot(*(points[:, :2] - 18).T) > 9) | (points[:, 3] != 2)]
    dtm, x, y = read(run(unclassified(points)).files["dtm"])
    assert np.isfinite(dtm).mean() > 0.95 and np.nanmax(np.abs(dtm - ridge(x, y))) < 0.5


def test_the_filter_leaves_no_seams_on_rough_land(run, monkeypatch):
    points = unclassified(scan(side=160, density=4))
    terrains = []
    for side_mm in (85_000, 700_000):
        monkeypatch.setattr(from_points, "SIDE_MM", side_mm)
        terrains.append(read(run(points).files["dtm"])[0])
    assert np.isfinite(terrains).mean() > 0.97
    assert np.nanmax(np.abs(terrains[0] - terrains[1])) < 0.05


def test_only_tiles_without_ground_are_filtered(tmp_path, caplog):
    points = scan()
    write_cloud(tmp_path / "classed.las", points[points[:, 0] < 30])
    write_cloud(tmp_path / "raw.las", unclassified(points[points[:, 0] >= 30]))
    assert_true_to_the_land(gf.chm(tmp_path, tmp_path / "chm.tif"))
    assert "ground in raw.las is found" in caplog.text


def test_a_wrong_ground_class_can_be_ignored(run):
    points = scan()
    points[:, 3] = 2
    assert_true_to_the_land(run(points, refilter=True))


@pytest.mark.parametrize("has_returns", [False, True])
def test_a_lake_is_nodata(has_returns, run):
    points = scan()
    wet = np.hypot(*(points[:, :2] - 40).T) < 25
    points[wet, 3] = 9
    points = points if has_returns else points[~wet]
    files = run(points).files
    for layer, empty_within in {"chm": 24, "dsm": 24, "dtm": 15}.items():
        values, x, y = read(files[layer])
        assert np.isnan(values[np.hypot(x - 40, y - 40) < empty_within]).all()
        assert np.isfinite(values[np.abs(np.hypot(x - 40, y - 40) - 31) < 4]).all()
    assert np.isfinite(read(run(points, max_gap_m=70).files["dtm"])[0][40, 40])


def test_a_tall_forest_is_not_cut_in_silence(run, caplog):
    assert run(scan(top=70)).counts["too_tall"] > 500
    assert "raise --max-height" in caplog.text
    result = run(scan(top=70), max_height_m=90)
    assert result.counts["too_tall"] == 0
    assert np.nanmax(read(result.files["chm"])[0]) == pytest.approx(70, abs=1)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ({"crs": "EPSG:2286+6360", "z_unit": US_FOOT}, {}),
        ({"crs": "EPSG:2286+5703"}, {}),
        ({"crs": "EPSG:2286", "z_unit": US_FOOT}, {}),
        ({"crs": "EPSG:2286"}, {"z_unit": "m"}),
        ({"crs": "EPSG:2286", "keys": {4096: 5703}}, {}),
        ({"z_unit": 0.3048, "keys": {4099: 9002}}, {}),
        ({"crs": "EPSG:4326"}, {}),
        ({"crs": None}, {"crs": "EPSG:32610"}),
    ],
)
def test_any_crs_and_unit_gives_metres(stored, options, tmp_path):
    path = write_cloud(tmp_path / "a.las", scan(), **stored)
    result = gf.chm(path, tmp_path / "chm.tif", **options)
    assert_true_to_the_land(result)
    assert result.grid.pixel_size_m == pytest.approx(1, abs=0.01)


def test_tiles_in_another_crs_and_empty_ones_are_named(tmp_path, caplog):
    points = scan()
    write_cloud(tmp_path / "a.las", points[points[:, 0] < 50])
    write_cloud(tmp_path / "feet.las", points[points[:, 0] >= 50], "EPSG:2286", z_unit=US_FOOT)
    write_cloud(tmp_path / "none.laz", points[:0])
    assert_true_to_the_land(gf.chm(tmp_path, tmp_path / "chm.tif"))
    assert "datum: feet.las" in caplog.text and "no points: none.laz" in caplog.text
    assert "read as feet" in caplog.text


@pytest.mark.parametrize("stored", [{"crs": None}, {"keys": {3076: 9002}}])
def test_a_missing_or_contradictory_crs_is_an_error(stored, tmp_path):
    with pytest.raises(gf.InputError, match=r"a\.las.*--crs"):
        gf.chm(write_cloud(tmp_path / "a.las", scan(10), **stored), tmp_path / "chm.tif")


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("end", [0, 100, 300, 500, -30 * 100, -1001])
def test_a_truncated_file_is_named_and_leaves_nothing(name, end, tmp_path):
    path = write_cloud(tmp_path / name, scan(20))
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(gf.InputError, match=f"{name} is damaged"):
        gf.chm(path, tmp_path / "chm.tif")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[1, 1, 1, 7]], "classed as noise"),
        ([[1, 1, 1, 1]], "No cell"),
        ([[1, 1, 1, 2], [2, 2, 1, 2], [3, 3, 1, 2]], "No cell"),
        ([[1, 1, 1, 2], [-400_000, -900_000, 1, 2]], r"scattered.*a\.las"),
    ],
)
def test_useless_points_are_an_error(points, message, run):
    with pytest.raises(gf.InputError, match=message):
        run(np.array(points, float))


def test_only_its_own_outputs_are_replaced(run, tmp_path):
    theirs = tmp_path / "chm_dtm.tif"
    theirs.write_text("mine")
    with pytest.raises(gf.InputError, match=r"chm_dtm\.tif already exists"):
        run(scan(20))
    assert theirs.read_text() == "mine"
    assert run(scan(20), overwrite=True).counts == run(scan(20)).counts


def test_the_command_reports_without_the_filters_chatter(tmp_path, capfd):
    path = write_cloud(tmp_path / "a.laz", unclassified(scan(20)))
    with pytest.raises(SystemExit, match="0"):
        main(["chm", str(path), "-o", str(tmp_path / "new" / "chm.tif")])
    lines = capfd.readouterr().out.splitlines()
    assert len(lines) == 3 and lines[0].startswith("Read 2,400 points")


def test_a_missing_extra_names_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "CSF", None)
    with pytest.raises(gf.InputError, match=r"pip install .cloth-simulation-filter.*laspy"):
        run(scan(10))


def test_ground_in_a_file_of_its_own_is_not_added_to(tmp_path):
    ground = scan(top=0, density=1)
    shrubs = scan(terrain=lambda x, y: hills(x, y) + 0.2, seed=1)
    write_cloud(tmp_path / "ground.las", ground)
    write_cloud(tmp_path / "rest.las", unclassified(shrubs))
    dtm, x, y = read(gf.chm(tmp_path, tmp_path / "chm.tif").files["dtm"])
    assert np.abs(dtm - hills(x, y))[3:-3, 3:-3].max() < 0.05


@pytest.mark.parametrize(("resolution_m", "is_too_fine"), [(0.2, True), (0.7, True), (2, False)])
def test_pixels_too_fine_for_the_points_bring_a_note(resolution_m, is_too_fine, run, caplog):
    run(scan(40, density=2), resolution_m=resolution_m)
    assert ("coarser --resolution" in caplog.text) == is_too_fine


@pytest.mark.parametrize(("every", "least_mapped"), [(500, 0), (250, 0.7), (10, 0.95)])
def test_a_closed_canopy_is_never_taken_for_the_ground(every, least_mapped, run, caplog):
    points = scan(top=0)
    is_canopy = np.arange(len(points)) % every > 0
    points[is_canopy, 2] += 25 - np.random.default_rng(1).exponential(2, is_canopy.sum())
    dtm, x, y = read(run(unclassified(points)).files["dtm"])
    assert np.isfinite(dtm).mean() >= least_mapped
    assert (np.abs(dtm - hills(x, y)) > 3).mean() < 0.01
    assert ("left empty" in caplog.text) == (not least_mapped)


def test_stray_returns_cost_no_terrain_unless_they_could_be_the_ground(run):
    random, points = np.random.default_rng(1), scan()
    strays = random.choice(len(points), 40)
    points[strays, 2] = hills(*points[strays, :2].T) - random.uniform(3, 30, 40)
    dtm, x, y = read(run(unclassified(points)).files["dtm"])
    assert (np.abs(dtm - hills(x, y)) < 1).mean() > 0.95
    is_canopy = (np.arange(len(points)) % 500 > 0) & ~np.isin(np.arange(len(points)), strays)
    points[is_canopy, 2] = hills(*points[is_canopy, :2].T) + 25
    points[is_canopy, 2] -= random.exponential(2, is_canopy.sum())
    dtm, x, y = read(run(unclassified(points)).files["dtm"])
    assert (np.abs(dtm - hills(x, y)) > 3).mean() < 0.01


def test_a_handful_of_stray_returns_in_one_plane_is_not_the_ground(run):
    points = scan()
    strays = np.random.default_rng(0).choice(len(points), 10)
    points[strays, 2] = 450 + np.r_[np.zeros(8), 3, -3]
    dtm, x, y = read(run(unclassified(points)).files["dtm"])
    assert (np.abs(dtm - hills(x, y)) < 1).mean() > 0.95
