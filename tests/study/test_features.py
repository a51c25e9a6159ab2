"""The feature sections of a study, from the file to samples and map."""

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.ndimage import distance_transform_edt
from sklearn.decomposition import PCA

import gee_forest as gf
from gee_forest.grid import Tile
from gee_forest.local.raster import Raster
from gee_forest.study.sample_notes import stair_notes
from gee_forest.tiles import split
from tests.makers import (
    NORTH,
    UTM,
    WEST,
    feature_images,
    inputs_of,
    make_grid,
    read_raster,
    values_at,
    write_layer,
    write_raster,
)

BANDS = '[[rasters]]\npath = "bands.tif"\n'
PLOTS = f'path = "plots.csv"\nid = "plot"\nx = "x"\ny = "y"\ncrs = "{UTM}"\n'
HALVES = shapely.box([WEST, WEST + 300], NORTH - 600, [WEST + 300, WEST + 600], NORTH)


def run(path):
    return gf.Study.load(path).run()


def assert_map_is_the_model_at_the_plots(small):
    samples = small.samples()
    used = samples.status == "ok"
    predicted = gf.load_model(small.results / "model.gfm").predict(samples[used])
    mapped = values_at(small.results / "map.tif", small.plots.x[used], small.plots.y[used])
    np.testing.assert_array_equal(mapped, predicted.astype("float32"))


def test_components_equal_scikit_learn_s_and_the_report_prints_their_loadings(small):
    bands = np.tensordot([[1, 0.5], [0.2, 1], [-1, 2]], small.bands, 1) + np.eye(60)
    write_raster(small.folder / "bands.tif", bands, names=["a", "b", "c"])
    result = run(small.write(sources=BANDS + "components = 2"))
    pca = PCA(2).fit(bands.reshape(3, -1).T)
    expected = pca.transform(bands[:, small.rows, small.cols].T)
    np.testing.assert_allclose(small.samples()[["PC1", "PC2"]], expected, atol=1e-4)
    assert result.facts["sample"]["features"][3]["formula"].startswith(
        f"{pca.components_[0, 0]:.4g}*a"
    )
    assert_map_is_the_model_at_the_plots(small)


def test_sixteen_bit_textures_rise_with_their_input_and_have_no_seams(tmp_path):
    write_raster(
        tmp_path / "bands.tif", np.linspace(23, 6200, 300, dtype="uint16")[None].repeat(9, 0)
    )
    inputs = inputs_of(tmp_path, BANDS + '[[textures]]\nof = "bands"\n[[windows]]\nof = "bands"')
    whole = feature_images(inputs)
    mean = whole["bands_glcm_mean_3x3"]
    assert (np.diff(mean[4, 1:-1]) >= 0).all() and (mean[4, 1], mean[4, -2]) == (0, 31)
    stack, expected = inputs.stack(inputs.features), np.array([*whole.values()])
    for tile in split(inputs.grid.whole, 7):
        np.testing.assert_array_equal(
            stack.read(tile), expected[:, *tile.within(inputs.grid.whole)]
        )


def test_a_plot_s_window_lies_on_the_plot_and_is_in_metres_in_a_crs_in_feet(small):
    heights = np.random.default_rng(1).uniform(0, 30, (400, 400)).astype("float32")
    write_raster(small.folder / "chm.tif", heights, feet := make_grid((400, 400), 5, crs=2992))
    rows, cols = np.random.default_rng(2).integers(20, 380, (2, 40))
    small.plots["x"], small.plots["y"] = feet.to_world(rows + 0.5, cols + 0.5)
    more = '[[rasters]]\npath = "chm.tif"\n[[windows]]\nof = "chm"\nwindow = "plot"\n'
    plots = PLOTS.replace(UTM, "EPSG:2992") + "radius_m = 10"
    gf.Study.load(small.write(plots=plots, sources=more)).map()
    # The plots are 65.6 feet across, and have the area of a square of 58.2.
    disc = np.argwhere(np.hypot(*(np.indices((13, 13)) - 6)) <= 6.5) - 6
    cells = heights[rows[:, None] + disc[:, 0], cols[:, None] + disc[:, 1]]
    np.testing.assert_allclose(small.samples().chm_mean_plot, cells.mean(axis=1), rtol=1e-6)
    assert Raster(small.results / "map.tif").grid.transform.a == 60


def test_joined_pixels_are_read_on_the_plot_itself(small):
    heights = np.random.default_rng(1).uniform(0, 30, (300, 300)).astype("float32")
    write_raster(small.folder / "chm.tif", heights, fine := make_grid((300, 300), 1))
    write_raster(small.folder / "dem.tif", np.float32(np.indices((300, 300))[1] ** 2 / 200), fine)
    rows, cols = np.random.default_rng(2).integers(30, 270, (2, 40))
    rows[0], cols[0] = 110, 50  # The centre of a pixel of the map.
    small.plots["x"], small.plots["y"] = fine.to_world(rows, cols)
    more = '[[rasters]]\npath = "chm.tif"\n[terrain]\ndem = "dem.tif"\nfeatures = "slope"\n'
    gf.Study.load(small.write(plots=PLOTS + "side_m = 20", sources=more)).map()
    samples = small.samples()
    means = [
        heights[r - 10 : r + 10, c - 10 : c + 10].mean() for r, c in zip(rows, cols, strict=True)
    ]
    np.testing.assert_allclose(samples.chm, means, rtol=1e-5)
    np.testing.assert_allclose(samples.slope, np.degrees(np.arctan((cols - 0.5) / 100)), atol=0.02)
    predicted = gf.load_model(small.results / "model.gfm").predict(samples[:1])
    assert read_raster(small.results / "map.tif")[5, 2] == pytest.approx(predicted[0], rel=1e-5)


@pytest.mark.parametrize(("side", "corner"), [(20, 27), (60, 20)])
def test_a_polygon_gives_its_own_mean_on_joined_pixels(small, side, corner):
    heights = np.random.default_rng(1).uniform(0, 30, (300, 300)).astype("float32")
    write_raster(small.folder / "chm.tif", heights, fine := make_grid((300, 300), 1))
    tiles = [Tile(corner + 60 * r, corner + 60 * c, side, side) for r, c in np.ndindex(4, 4)]
    squares = [fine.crop(one).outline for one in tiles]
    write_layer(small.folder / "p.gpkg", squares, volume=np.arange(16) * 1.5)
    plots = 'path = "p.gpkg"\nside_m = 20\n'
    gf.Study.load(small.write(plots=plots, sources='[[rasters]]\npath = "chm.tif"\n')).sample()
    means = [heights[one.within(fine.whole)].mean() for one in tiles]
    np.testing.assert_allclose(small.samples().chm, means, rtol=1e-5)


@pytest.mark.parametrize("rim", [np.s_[:, :1], np.s_[20:40, 50:], np.s_[20:30, 20:30]])
def test_zeros_below_a_cliff_are_refused_in_an_elevation_model_but_a_shore_is_not(tmp_path, rim):
    is_land = np.ones((60, 60), bool)
    is_land[rim] = False
    hills = np.float32(50 + 5 * np.add.outer(np.arange(60), np.arange(60)))

    def slope(heights, **tags):
        write_raster(tmp_path / "dem.tif", np.float32(heights * is_land), **tags)
        return feature_images(inputs_of(tmp_path, '[terrain]\ndem = "dem.tif"'))["slope"]

    with pytest.raises(gf.InputError, match="give it the nodata value 0"):
        slope(hills)
    np.testing.assert_allclose(slope(hills, nodata=0), np.where(is_land, 35.26, np.nan), atol=0.02)
    assert np.isfinite(slope(hills, nodata=-9999)).all()
    assert np.isfinite(slope(40 * distance_transform_edt(is_land))).all()


def test_the_map_ends_with_a_polygon_layer_even_if_the_model_drops_it(small):
    write_layer(small.folder / "stands.gpkg", HALVES[:1], age=[40])
    model = '[model]\nname = "mlr"\nselection = "stepwise"\n'
    path = small.write(model + '[[polygons]]\npath = "stands.gpkg"\nfields = "age"')
    assert "age" not in gf.Study.load(path).map().facts["fit"]["features"]
    mapped = np.isfinite(read_raster(small.results / "map.tif"))
    assert mapped[:, :30].all() and not mapped[:, 30:].any()


def test_slope_holds_to_the_outline_of_a_coarser_elevation_model(tmp_path):
    grid = make_grid((30, 30), 30)
    is_inside = np.hypot(*np.indices((30, 30)) - 12) < 16
    heights = 500.0 + np.add.outer(18 * np.arange(30), 24 * np.arange(30))
    write_raster(tmp_path / "dem.tif", np.where(is_inside, heights, np.nan), grid)
    study = '[grid]\nresolution = 10\n[terrain]\ndem = "dem.tif"'
    slope = feature_images(inputs_of(tmp_path, study))["slope"]
    expected = np.where(is_inside, 45, np.nan).repeat(3, axis=0).repeat(3, axis=1)
    np.testing.assert_allclose(slope, expected, atol=0.02)


def test_slope_reaches_the_edge_of_its_elevation_model(tmp_path):
    write_raster(tmp_path / "dem.tif", np.float32(100 + 10 * np.indices((9, 9))[1]))
    slope = feature_images(inputs_of(tmp_path, '[terrain]\ndem = "dem.tif"'))["slope"]
    np.testing.assert_allclose(slope, 45, atol=0.02)


def test_windows_of_a_finer_raster_use_its_own_cells(small):
    heights = np.random.default_rng(1).uniform(0, 30, (320, 320)).astype("float32")
    write_raster(small.folder / "chm.tif", heights, make_grid((320, 320), 2, WEST - 20, NORTH + 20))
    more = (
        '[grid]\nlike = "bands.tif"\n[[rasters]]\npath = "chm.tif"\n'
        '[[windows]]\nof = "chm"\nwindow = "plot"\nstatistics = ["max", "sd", "p90"]\n'
        '[[windows]]\nof = "height"\nstatistics = "mean"\n[features]\ndrop = ["chm"]\n'
    )
    run(small.write(more + "[output]\ntile_size = 17", plots=PLOTS + "side_m = 25.82"))
    samples = small.samples()
    assert "chm" not in samples
    for plot, (row, col) in enumerate(zip(small.rows, small.cols, strict=True)):
        cells = heights[5 * row + 6 : 5 * row + 19, 5 * col + 6 : 5 * col + 19]
        near = small.bands[0, max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2]
        found = samples.loc[
            plot, ["chm_max_plot", "chm_sd_plot", "chm_p90_plot", "height_mean_3x3"]
        ]
        assert list(found) == pytest.approx(
            [cells.max(), cells.std(), np.percentile(cells, 90), near.mean()]
        )
    assert_map_is_the_model_at_the_plots(small)


def test_factors_and_numbers_from_polygons_and_rasters(small):
    write_layer(
        small.folder / "stands.gpkg", HALVES, to_crs=4326, type=["针叶", "阔叶"], closure=[0.4, 0.9]
    )
    write_raster(
        small.folder / "soil.tif", np.uint8([[3], [12]]).repeat(2, 1), make_grid((2, 2), 300)
    )
    small.plots["volume"] += 300 * (small.cols < 30) + 200 * (small.rows < 30)
    more = '[[polygons]]\npath = "stands.gpkg"\nfields = ["TYPE", "closure"]\n'
    run(small.write(more + '[[rasters]]\npath = "soil.tif"\ncategorical = true'))
    samples = small.samples()
    assert samples.type.tolist() == np.where(small.cols < 30, "针叶", "阔叶").tolist()
    assert samples.closure.tolist() == np.where(small.cols < 30, 0.4, 0.9).tolist()
    assert samples.soil.tolist() == np.where(small.rows < 30, 3, 12).tolist()
    assert set(gf.load_model(small.results / "model.gfm").categories) == {"type", "soil"}
    assert_map_is_the_model_at_the_plots(small)


def test_a_column_of_words_is_a_factor_also_in_predict(small):
    small.plots["species"] = ["fir", "oak", "NA", "=ash"] * 10
    small.plots["volume"] = [100, 200, 0, 300] * 10 + np.arange(40) / 40
    plots = 'path = "plots.csv"\nunit = "m3/ha"\npredictors = ["species"]'
    run(small.write(plots=plots, sources=""))
    assert small.samples().status[:3].tolist() == ["ok", "ok", "missing predictor"]
    gf.predict(small.results / "model.gfm", small.folder / "plots.csv", small.folder / "out.csv")
    found = pd.read_csv(small.folder / "out.csv").prediction[:4]
    np.testing.assert_allclose(found, [100, 200, np.nan, 300], atol=15)


def test_forest_only_and_plantations_left_out(small):
    write_layer(small.folder / "land.gpkg", HALVES, use=["farm", "Forest"])
    write_raster(small.folder / "planted.tif", np.uint8([[0, 0], [0, 1]]), make_grid((2, 2), 300))
    region = '[region]\nmask = "land.gpkg"\nmask_field = "use"\nexclude = "planted.tif"\n'
    run(small.write(region + 'mask_values = "forest"'))
    expected = np.zeros((60, 60), bool)
    expected[:30, 30:] = True
    np.testing.assert_array_equal(~np.isnan(read_raster(small.results / "map.tif")), expected)
    assert (small.samples().status == "ok").tolist() == expected[small.rows, small.cols].tolist()
    with pytest.raises(gf.InputError, match="Did you mean 'Forest'"):
        run(small.write(region + 'mask_values = "forrest"'))


def test_a_mask_that_ends_too_soon_is_named(small):
    write_raster(small.folder / "mask.tif", np.ones((30, 60), "uint8"))
    result = run(small.write('[region]\nmask = "mask.tif"'))
    assert "50.0 % of the area lies beyond the edge of the mask" in str(result)


def test_plots_meet_their_own_year_and_the_map_the_chosen_one(small):
    (small.folder / "s2").mkdir()
    for year in (2019, 2020, 2021):
        stored = np.uint16([small.bands[0] * 100 + 500 * (year - 2019), np.full((60, 60), 4)])
        write_raster(small.folder / f"s2/S2_{year}0115.tif", stored, names=["B8", "SCL"])
    small.plots["date"] = ["2018-12-01", "2020-02-01"] * 19 + ["", "2015-01-01"]
    source = '[[imagery]]\nsensor = "sentinel-2"\nfolder = "s2"\noffset = 0\n'
    source += "start = 2019-11-01\nend = 2020-02-29\n"
    options = {"plots": PLOTS + 'date = "date"', "sources": source}
    run(small.write(**options))
    samples, in_2019 = small.samples(), np.uint16(small.bands[0] * 100) / 1e4
    assert samples.status[-2:].tolist() == ["no date", "no imagery of its year"]
    np.testing.assert_allclose(
        samples.B8[:38], in_2019[small.rows, small.cols][:38] + [0, 0.05] * 19, atol=1.1e-4
    )
    result = run(small.write("[output]\nyear = 2021", **options))
    assert result.ran == ("map", "estimate", "report")
    # A scene outdates only the steps that read its year.
    for name, stale in (("20220115", ()), ("20210116", result.ran), ("20190116", ("sample",))):
        write_raster(small.folder / f"s2/S2_{name}.tif", stored, names=["B8", "SCL"])
        plan = gf.Study.load(small.path).plan()
        assert [line.split()[0] for line in plan if "will run" in line][:1] == list(stale[:1])
    newest = read_raster(small.folder / "s2/S2_20210115.tif").ravel() * 0.0001
    expected = gf.load_model(small.results / "model.gfm").predict({"B8": newest})
    np.testing.assert_array_equal(
        read_raster(small.results / "map.tif").ravel(), expected.astype("float32")
    )
    with pytest.raises(gf.InputError, match="no scene of sentinel-2, 2024-11-01 to 2025-02-28"):
        run(small.write("[output]\nyear = 2025", **options))


def test_predict_follows_the_recipe_on_rasters_stored_like_the_study_s(small):
    stored = np.uint16(small.bands * 100 + 1000)
    stored[:, :3] = 7
    path = write_raster(small.folder / "bands.tif", stored, names=["nir", "red"])
    source = (
        BANDS + 'scale = 0.0001\noffset = -0.1\nnodata = 7\nindices = ["NDVI"]\ncomponents = 1\n'
    )
    run(small.write('[[textures]]\nof = "PC1"', sources=source))
    gf.predict(
        small.results / "model.gfm",
        path.rename(small.folder / "next.tif"),
        small.folder / "out.tif",
    )
    np.testing.assert_array_equal(
        read_raster(small.folder / "out.tif"), read_raster(small.results / "map.tif")
    )


def test_predict_keeps_the_pixel_size_that_the_model_learned(small):
    run(small.path)
    finer = write_raster(
        small.folder / "finer.tif",
        small.bands.repeat(2, 1).repeat(2, 2),
        make_grid((120, 120), 5),
        names=["height", "cover"],
    )
    gf.predict(small.results / "model.gfm", finer, small.folder / "out.tif")
    np.testing.assert_array_equal(
        read_raster(small.folder / "out.tif"), read_raster(small.results / "map.tif")
    )


def test_sampling_reads_as_much_from_a_larger_raster(tmp_path, monkeypatch):
    real, read = Raster.read, {}

    def counting(self, bands, tile, *more, **options):
        read[side] = read.get(side, 0) + tile.height * tile.width
        return real(self, bands, tile, *more, **options)

    monkeypatch.setattr(Raster, "read", counting)
    for side in (1300, 4100):
        values = np.resize(np.arange(251, dtype="uint8"), (side, side))
        write_raster(tmp_path / "bands.tif", values, tiled=True)
        inputs = inputs_of(tmp_path, BANDS + '[[textures]]\nof = "bands"')
        inputs.stack(inputs.features).sample(*np.random.default_rng(0).integers(0, side, (2, 50)))
    assert read[4100] < 1.2 * read[1300]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('[[textures]]\nof = "hieght"', "Did you mean 'height'"),
        ('[[textures]]\nof = "height"\nwindow = 4', "odd number"),
        ('[[windows]]\nof = "height"\nwindow = "plot"', "radius_m"),
        ('[[windows]]\nof = "height"\nstatistics = ["p100"]', "p1 to p99"),
        ('[features.formulas]\nx2 = "height * age"', "no feature 'age'"),
        ('[features.formulas]\nheight = "cover"', "Several features are called height"),
        ('[features]\ndrop = ["z*"]', "to drop"),
        (
            '[[rasters]]\npath = "bands.tif"\nname = "b"\ncategorical = true\n'
            '[[textures]]\nof = "b_cover"',
            "categories",
        ),
        ("[grid]\nresolution = 1e9", "Choose from 0.001 to"),
        ("[grid]\nresolution = 50000", "5,000 times as wide"),
        ("[output]\nyear = 2020", r"year needs \[\[imagery"),
        ('[grid]\ncrs = "EPSG:5703"\nresolution = 10', "no position on a map"),
    ],
    ids=lambda value: value[-20:],
)
def test_mistakes_are_named(small, more, message):
    with pytest.raises(gf.InputError, match=message):
        run(small.write(more))


def test_a_finer_mask_keeps_its_share_of_the_land(small):
    types = np.random.default_rng(0).choice(
        np.uint8([0, 1, 2, 3]), (180, 180), p=[0.4, 0.2, 0.2, 0.2]
    )
    write_raster(small.folder / "types.tif", types, make_grid((180, 180), 10 / 3), nodata=0)
    run(small.write('[region]\nmask = "types.tif"\nmask_values = [1, 2]'))
    mapped = ~np.isnan(read_raster(small.results / "map.tif"))
    np.testing.assert_array_equal(mapped, np.isin(types[1::3, 1::3], [1, 2]))


def test_a_new_name_or_label_makes_the_samples_stale(small):
    assert "sample" in run(small.write('[features.formulas]\nfoo = "height * 2"')).ran
    assert "sample" in run(small.write('[features.formulas]\nbar = "height * 2"')).ran


def test_predict_takes_labels_in_any_case_and_refuses_unknown_ones(small):
    small.plots["species"], small.plots["volume"] = ["pine", "=oak"] * 20, [100, 300] * 20
    plots = 'path = "plots.csv"\nunit = "m3/ha"\npredictors = ["species"]'
    run(small.write(plots=plots, sources=""))
    model, table, out = small.results / "model.gfm", small.folder / "t.csv", small.folder / "o.csv"
    table.write_text("n,species\n1,PINE\n2,'=oak\n")
    gf.predict(model, table, out)
    assert pd.read_csv(out).prediction.tolist() == pytest.approx([100, 300])
    table.write_text("n,species\n1,pine\n2,pnie\n")
    with pytest.raises(gf.InputError, match=r"line 3.*Did you mean 'pine'"):
        gf.predict(model, table, out, overwrite=True)


def test_a_polygon_takes_aspect_and_plot_windows_at_its_middle(small):
    rows, cols = np.indices((80, 80))
    # It faces north, leaning east and west in turn.
    write_raster(
        small.folder / "dem.tif",
        3.0 * rows + np.sin(cols),
        make_grid((80, 80), 10, WEST - 100, NORTH + 100),
    )
    squares = shapely.buffer(shapely.points(small.plots.x, small.plots.y), 15, cap_style="square")
    write_layer(small.folder / "plots.gpkg", squares, volume=small.plots.volume)
    more = '[terrain]\ndem = "dem.tif"\nfeatures = "aspect"\n'
    more += '[[windows]]\nof = "height"\nwindow = "plot"'
    gf.Study.load(small.write(more, plots='path = "plots.gpkg"')).sample()
    samples, framed = small.samples(), np.pad(small.bands[0], 1)
    assert (np.cos(np.radians(samples.aspect.dropna())) > 0.9).all()
    largest = [
        framed[r : r + 3, c : c + 3].max() for r, c in zip(small.rows, small.cols, strict=True)
    ]
    np.testing.assert_allclose(samples.height_max_plot, largest, rtol=1e-6)


def test_a_wrong_sentinel_offset_is_caught_either_way(small):
    source = BANDS + 'scale = 0.0001\nindices = "NDVI"\n'
    write_raster(small.folder / "bands.tif", small.bands * 10, names=["nir", "red"])
    with pytest.raises(gf.InputError, match="Indices need reflectance"):
        run(small.write(sources=source + "offset = -0.1"))
    write_raster(small.folder / "bands.tif", small.bands * 10 + 1000, names=["nir", "red"])
    assert "set `offset = -0.1`" in str(run(small.write(sources=source)))


def test_only_a_staircase_is_called_one(data):
    for name in ("pennsylvania_topo/dem.tif", "bc_landsat_lidar/dem.tif"):
        assert not stair_notes(Raster(data / name))
    assert stair_notes(Raster(data / "amazon_sentinel2_landcover/srtm.tif"))
