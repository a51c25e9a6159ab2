import numpy as np
import pandas as pd
import pytest
import rasterio
from shapely import box
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import gee_forest as gf
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.columns import Indicators
from gee_forest.frozen.combinators import Chain
from gee_forest.frozen.model import FrozenModel
from tests.makers import NORTH, WEST, read_raster, write_layer, write_raster


@pytest.fixture
def model(small):
    gf.Study.load(small.path).map()
    return small.results / "model.gfm"


def test_a_map_equals_scikit_learn_and_is_cloud_optimised(tmp_path):
    random = np.random.default_rng(0)
    bands = random.normal(size=(2, 700, 600)).astype("float32")
    table = pd.DataFrame(bands.reshape(2, -1).T, columns=["a", "b"])
    forest = RandomForestRegressor(5, random_state=0).fit(table[:99], table.a[:99] - table.b[:99])
    expected = forest.predict(table).reshape(700, 600)
    bands[1, 5, 5] = expected[5, 5] = np.nan
    path = write_raster(tmp_path / "in.tif", bands[::-1], names=["b", "a"])
    counts = gf.predict(gf.freeze(forest), path, tmp_path / "out.tif")
    assert (counts.wanted, counts.mapped) == (420_000, 419_999)
    with rasterio.open(tmp_path / "out.tif") as dataset:
        np.testing.assert_allclose(dataset.read(1), expected, atol=1e-6)
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.overviews(1) == [2] and np.isnan(dataset.nodata)


def test_separate_files_give_the_study_s_map(small, model):
    files = [write_raster(small.folder / f"{name}.tif", small.bands[band]) for name, band in
             (("Cover", 1), ("height", 0))]  # fmt: skip
    gf.predict(model, files, small.folder / "out.tif")
    expected = read_raster(small.results / "map.tif")
    np.testing.assert_array_equal(read_raster(small.folder / "out.tif"), expected)


def test_bands_are_never_matched_by_position(small, model):
    unnamed = write_raster(small.folder / "x.tif", small.bands)
    with pytest.raises(gf.InputError, match="needs height, cover, but the rasters hold x_1, x_2"):
        gf.predict(model, unnamed, small.folder / "out.tif")
    twin = write_raster(small.folder / "height.tif", small.bands[0])
    with pytest.raises(gf.InputError, match="Several bands are called height"):
        gf.predict(model, [twin, small.folder / "bands.tif"], small.folder / "out.tif")


@pytest.mark.parametrize("factor", [1e4, 1e-4])
def test_other_units_are_refused(small, model, factor):
    path = write_raster(small.folder / "x.tif", small.bands * factor, names=["height", "cover"])
    with pytest.raises(gf.InputError, match="other units"):
        gf.predict(model, path, small.folder / "out.tif")
    assert not list(small.folder.glob("*out*")) and not list(small.folder.glob(".*"))
    assert gf.predict(model, path, small.folder / "out.tif", extrapolate=True).mapped == 3600


def test_a_table_keeps_its_rows_and_gains_a_prediction(small, model):
    (small.folder / "t.csv").write_text("name;Cover;height\n=1+1;20,5;12\n007;;25\n")
    gf.predict(model, small.folder / "t.csv", small.folder / "out.csv")
    table = pd.read_csv(small.folder / "out.csv", dtype={"name": str})
    expected = gf.load_model(model).predict({"height": [12], "cover": [20.5]})
    assert table.name.tolist() == ["'=1+1", "007"]
    np.testing.assert_allclose(table.prediction, [*expected, np.nan])


def test_only_its_own_output_is_replaced(small, model):
    bands = small.folder / "bands.tif"
    for _ in range(2):
        gf.predict(model, bands, small.folder / "out.tif")
    with pytest.raises(gf.InputError, match="is an input"):
        gf.predict(model, bands, bands, overwrite=True)
    with pytest.raises(gf.InputError, match="already exists"):
        gf.predict(model, bands, small.results / "map.tif")
    with pytest.raises(gf.InputError, match="already exists"):
        gf.predict(model, small.results / "samples.csv", small.folder / "plots.csv")


def test_a_class_map_is_finished_as_the_study_s(small, caplog):
    small.plots["volume"] = np.where(small.bands[0, small.rows, small.cols] > 20, "tall", "low")
    write_layer(small.folder / "out.gpkg", [box(WEST, NORTH - 10, WEST + 10, NORTH)])
    region = '[region]\nexclude = "out.gpkg"\nexclude_class = "town"\n'
    for area, colour in (0.02, "blue"), (0.05, "red"):
        output = f'[output]\nmin_area_ha = {area}\ncolours = {{ low = "{colour}", town = "black" }}'
        gf.Study.load(small.write(region + output)).map()
    made, own = small.folder / "out.tif", small.results / "map.tif"
    assert gf.predict(small.results / "model.gfm", small.folder / "bands.tif", made).sieved > 10
    assert "'town'" in caplog.text and made.with_suffix(".tif.aux.xml").exists()
    np.testing.assert_array_equal(read_raster(made)[5:], read_raster(own)[5:])
    with rasterio.open(made) as ours, rasterio.open(own) as theirs:
        assert ours.colormap(1) == theirs.colormap(1) and ours.colormap(1)[1] == (255, 0, 0, 255)


def test_codes_are_not_averaged_and_new_ones_are_named(tmp_path, caplog):
    form = Chain((Indicators([0], [3.0], [0]), Affine([[100.0]], [0.0])))
    known = {"soil": {"clay": 1, "sand": 3}}
    model = FrozenModel(form, ("soil",), categories=known, recipe={"pixel_size_m": 20})
    codes = np.tile(np.float32([[3, 3], [3, 1]]), (4, 4))
    codes[:2, :2] = 9
    gf.predict(model, write_raster(tmp_path / "soil.tif", codes), tmp_path / "out.tif")
    assert (read_raster(tmp_path / "out.tif")[1:4, :4] == 100).all()
    assert "soil has the values 9," in caplog.text


def test_class_values_that_a_map_would_round_are_refused(tmp_path):
    model = gf.freeze(RandomForestClassifier(2).fit(pd.DataFrame({"a": [0, 1]}), [1, 20_210_101]))
    with pytest.raises(gf.InputError, match="unlike 20210101"):
        gf.predict(model, write_raster(tmp_path / "a.tif", np.ones((4, 4))), tmp_path / "out.tif")
