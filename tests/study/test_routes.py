"""A study's map made inside Earth Engine, against the same map made from downloaded features."""

import shutil
from dataclasses import replace
from functools import partial

import ee
import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal

import gee_forest as gf
from gee_forest.earthengine.translation import sizes, trees
from gee_forest.earthengine.translation.parity import ParityError
from gee_forest.earthengine.translation.tree_text import leaves_of, with_leaves
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.mapping import pixel_sample
from gee_forest.mapping.land import covered
from gee_forest.mapping.pixel_sample import PixelSample
from gee_forest.study import remote_layers, route
from gee_forest.study.export.run import export
from gee_forest.study.remote_layers import feature_image, prediction_image
from tests.makers import centres, make_grid, write_raster
from tests.study.test_earth_engine import write_study

ASSETS = '[export]\nassets = "projects/test-project/assets/models"'


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, earth_engine_server):
    folder = tmp_path_factory.mktemp("fitted")
    earth_engine_server.reset()
    path = write_study(folder, earth_engine_server, "landsat")[0].path
    text = path.read_text().replace("[region]", '[region]\nmask = "none"')
    path.write_text(text.replace("n_estimators = 20", "n_estimators = 60"))
    gf.Study.load(path).fit()
    return folder


@pytest.fixture
def copy(fitted, tmp_path, earth_engine):
    """Makes copies of the fitted study, with more settings."""

    def make(more="", name="study", source=fitted):
        path = shutil.copytree(source, tmp_path / name) / "study.toml"
        path.write_text(f"{path.read_text()}\n{more}\n")
        return gf.Study.load(path)

    return make


@pytest.fixture
def large(monkeypatch):
    """The stand-in's forest counts as a large region, of which the pixel sample is a small part."""
    monkeypatch.setattr(route, "LEAST_PIXELS", 0)
    monkeypatch.setattr(pixel_sample, "SAMPLE_PIXELS", 100)


@pytest.fixture
def wrong_translation(monkeypatch):
    """Leaves that are too large by a hundred-thousandth."""
    right = trees.tree_texts

    def wrong(form, names):
        return right(with_leaves(form, leaves_of(form)[:, 0] * 1.00001), names)

    monkeypatch.setattr(trees, "tree_texts", wrong)


def forced(name):
    return f'[output]\nroute = "{name}"'


def downloads(server):
    """For each request for pixels, whether it carries a model."""
    return ["Image.classify" in one.text for one in server.requests("computePixels")]


def read(study, name):
    with rasterio.open(study.results / name) as file:
        return file.read(masked=True).astype(float).filled(np.nan), file.descriptions, file.units


def assert_same_files(here, there, rtol):
    assert {f.name for f in here.results.iterdir()} == {f.name for f in there.results.iterdir()}
    for name in ("map.tif", "uncertainty.tif"):
        (expected, *about), (found, *also) = read(here, name), read(there, name)
        assert about == also and 0.1 < np.isnan(expected).mean() < 0.5
        for band, own, title in zip(found, expected, about[0], strict=True):
            # The local search for the nearest plot works in float32, on positions of about 1.
            atol = 1e-6 if title == "dissimilarity" else rtol * np.nanmax(own)
            assert_allclose(band, own, rtol=0, atol=atol)
    one, other = (PixelSample.load(s.results / "pixel_sample.npz") for s in (here, there))
    for part, values in vars(one).items():
        assert_array_equal(getattr(other, part), values)


def test_both_routes_give_the_same_files(copy, earth_engine, large):
    there, here = copy(name="there"), copy(forced("local"), "here")
    remote = there.run()
    assert "runs inside Earth Engine, as that moves" in str(remote)
    assert set(downloads(earth_engine)) == {True}
    earth_engine.reset()
    local = here.run()
    assert set(downloads(earth_engine)) == {False}
    assert_same_files(here, there, 3e-7)
    assert all(remote.facts["map"][key] == local.facts["map"][key] for key in ("mapped", "outside"))
    tables = [pd.read_csv(study.results / "estimates.csv") for study in (here, there)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)

    # Neither computes again what its cache holds.
    earth_engine.reset()
    for study, words in [(there, "results are already in the cache"), (here, "downloaded before")]:
        study.path.write_text(study.path.read_text().partition("[output]")[0])
        study.path.write_text(study.path.read_text() + "[output]\ntile_size = 64")
        assert words in str(gf.Study.load(study.path).map())
    assert not earth_engine.requests()


def test_both_routes_give_the_same_classes(tmp_path, copy, earth_engine):
    (folder := tmp_path / "classes").mkdir()
    study, plots = write_study(folder, earth_engine, "landsat")
    labels = pd.qcut(plots.volume, 3, labels=["疏林", "young", "old"])
    plots.assign(volume=labels).to_csv(folder / "plots.csv", index=False)
    study.fit()
    here, there = (copy(forced(name), name, folder) for name in ("local", "earthengine"))
    here.map(), there.map()
    assert True in downloads(earth_engine)
    assert_same_files(here, there, 0)
    assert len(np.unique(read(there, "map.tif")[0])) == 4


def test_a_wrong_translation_is_stopped(copy, earth_engine, wrong_translation, large, monkeypatch):
    monkeypatch.setattr(remote_layers, "OTHER_PIXELS", 1200)
    study = copy(forced("earthengine"))
    for work in (gf.Study.map, prediction_image, partial(export, to="gs://test-bucket/out")):
        with pytest.raises(ParityError, match="'prediction' differs at"):
            work(study)
    assert not downloads(earth_engine) and not (study.results / "map.tif").exists()
    assert not earth_engine.requests("exportImage")

    run = copy(name="auto").map()
    assert "on this computer" in run.facts["map"]["route"] and "parity check" in str(run.notes)
    assert set(downloads(earth_engine)) == {False}


def test_trees_beyond_the_limit_go_up_once_and_only_where_told(
    copy, earth_engine, large, monkeypatch
):
    monkeypatch.setattr(sizes, "MAX_BYTES", 80_000)
    here, there = copy(name="here"), copy(ASSETS, "there")
    assert "[export] assets names no folder" in str(here.map())
    assert not earth_engine.requests("exportTable", "createAsset")
    earth_engine.reset()
    assert "inside Earth Engine" in str(there.map())
    assert max(len(one.text) for one in earth_engine.requests("computePixels")) < 80_000
    assert_same_files(here, there, 3e-7)
    prediction_image(there)
    assert len(earth_engine.requests("exportTable")) == 1


def test_an_exported_prediction_of_uploaded_trees_serves_the_map(
    copy, earth_engine, large, monkeypatch
):
    monkeypatch.setattr(sizes, "MAX_BYTES", 80_000)
    export(study := copy(), to="gs://test-bucket/out", wait=True)
    assert "inside Earth Engine" in str(study.map())
    assert not downloads(earth_engine) and len(earth_engine.requests("exportTable")) == 1


def test_the_plan_weighs_the_region_and_the_model(copy, earth_engine, monkeypatch):
    with copy().through("fit") as (inputs, done, _):
        model = gf.load_model(done["fit"].folder / "model.gfm")
        stack = inputs.map_stack(model.features, done["sample"].facts)

    def plan(**changes):
        return route.plan_route(inputs, replace(model, **changes), stack, inputs.lands)

    assert "so small" in plan().reason and not plan().is_remote
    # It is the land that counts, however many blocks it is strewn over.
    land = int(covered(inputs.lands, inputs.grid.whole).sum())
    monkeypatch.setattr(route, "LEAST_PIXELS", land + 1)
    assert "so small" in plan().reason
    monkeypatch.setattr(route, "LEAST_PIXELS", land)
    assert plan().is_remote and plan(form=Affine([[1.0]], [0])).is_remote
    many = np.tile(model.uncertainty.points, (20, 1))
    assert len(many) > 1000
    assert plan(form=Affine([[1.0]], [0]), uncertainty=replace(model.uncertainty, points=many))[0]
    nearest = Neighbours(np.ones((1200, 2)), np.ones(1200), 1)
    repeated = {name: np.tile(getattr(model.form, name), 20) for name in ("feature", "value")}
    for form, words in [(nearest, "sort 1,200 plots"), (replace(model.form, **repeated), "moves")]:
        assert words in plan(form=form).reason and not plan(form=form).is_remote
    assert not earth_engine.log


def test_a_local_source_keeps_the_model_here(copy, earth_engine, large):
    study = copy('[[rasters]]\npath = "chm.tif"')
    west, _, _, north = earth_engine.world.bounds
    grid = make_grid((100, 100), 30, west, north)
    write_raster(study.path.parent / "chm.tif", earth_engine.world.volume(*centres(grid)), grid)
    assert "it reads chm from local files" in str(study.map())
    study.path.write_text(study.path.read_text() + forced("earthengine"))
    with pytest.raises(gf.InputError, match="cannot run in Earth Engine: it reads chm"):
        gf.Study.load(study.path).map()


def test_the_images_of_a_study_equal_its_map(copy):
    study = copy()
    grid = study.map().facts["map"]["grid"]
    model, (expected, *_) = gf.load_model(study.results / "model.gfm"), read(study, "map.tif")
    keys = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")
    pixels = {
        "dimensions": {"height": expected.shape[1], "width": expected.shape[2]},
        "affineTransform": dict(zip(keys, grid["transform"], strict=False)),
        "crsCode": "EPSG:32650",
    }
    whole = prediction_image(study)
    assert whole.bandNames().getInfo() == ["prediction", *model.bands]
    for image in (whole, gf.earthengine.predict(model, feature_image(study))):
        request = {"expression": image, "grid": pixels, "fileFormat": "NUMPY_NDARRAY"}
        found, is_mapped = ee.data.computePixels(request)["prediction"], ~np.isnan(expected[0])
        assert_allclose(found[is_mapped], expected[0, is_mapped], rtol=3e-7)
