"""Whole studies through the real client and the stand-in."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from pyproj import Transformer

import gee_forest as gf
from gee_forest.features import sources
from gee_forest.features.products import ELEVATION_MODELS, PRODUCTS
from gee_forest.study.inputs import Inputs
from gee_forest.study.staleness import step_keys
from tests.earthengine import truth
from tests.makers import QUICK_MODEL, centres, make_grid, values_at, write_layer, write_raster
from tests.standin.world import ETH_HEIGHT, PALSAR, USER_IMAGE, WORLDCOVER

SENSORS = {
    "sentinel-2": ('bands = ["B4", "B8", "B11"]', "B11", truth.sentinel_2),
    "landsat": ("", "SR_B6", truth.landsat),
}


def write_study(folder, server, sensor, more="", period=None):
    world, random = server.world, np.random.default_rng(0)
    west, south, east, north = world.bounds
    x, y = random.uniform((west + 600, south + 600), (east - 600, north - 600), (80, 2)).T
    x[0], y[0] = shapely.box(*world.always_cloudy).centroid.coords[0]
    plots = pd.DataFrame({"x": x, "y": y, "volume": world.volume(x, y) + random.normal(0, 5, 80)})
    plots.to_csv(folder / "plots.csv", index=False)
    outline = shapely.box(*world.bounds).centroid.buffer(1400, quad_segs=5000)
    write_layer(folder / "region.gpkg", [outline], world.crs, to_crs=4326)
    start, end = period or (world.start, world.end)
    (folder / "study.toml").write_text(
        f'[plots]\npath = "plots.csv"\ntarget = "volume"\ncrs = "{world.crs}"\n'
        f'[region]\npath = "region.gpkg"\n{QUICK_MODEL}{more}\n'
        f'[earthengine]\nproject = "{server.project}"\nurl = "{server.url}"\n'
        f'[[imagery]]\nsensor = "{sensor}"\nstart = {start}\nend = {end}\n'
        f'indices = ["NDVI", "EVI"]\n{SENSORS[sensor][0]}\n'
    )
    return gf.Study.load(folder), plots


@pytest.mark.parametrize("sensor", SENSORS)
def test_samples_tiles_and_map_agree_with_the_scenes(tmp_path, earth_engine, sensor):
    study, plots = write_study(tmp_path, earth_engine, sensor)
    study.run()
    samples = pd.read_csv(study.results / "samples.csv")
    assert len(samples) == 80 and samples.status[0] == "masked pixel"
    assert json.loads((study.results / "validation.json").read_text())["r2"] > 0.8

    inputs = Inputs(study.settings, tmp_path, study.results / ".cache/earthengine")
    grid, (_, band, composite) = inputs.grid, SENSORS[sensor]
    rows, cols = np.floor(grid.to_pixels(plots.x, plots.y)).astype(int)
    tiles = inputs.stack(inputs.features).read(grid.whole)
    names = [feature.name for feature in inputs.features]
    np.testing.assert_array_equal(samples[names].to_numpy("float32").T, tiles[:, rows, cols])
    expected = composite(earth_engine.world, band, grid)
    np.testing.assert_allclose(tiles[names.index(band)], expected, rtol=1e-6)
    predicted = gf.load_model(study.results / "model.gfm").predict(samples).astype("float32")
    np.testing.assert_array_equal(values_at(study.results / "map.tif", plots.x, plots.y), predicted)


def test_the_map_of_a_season_still_gaining_scenes_ages(tmp_path, earth_engine, monkeypatch):
    study, _ = write_study(tmp_path, earth_engine, "landsat", "[output]\nyear = 2040")

    def keys_on(*day):
        monkeypatch.setattr(sources, "date", type("Day", (date,), {"today": lambda: date(*day)}))
        return step_keys(study.open()[1], {})

    early, later = keys_on(2040, 7, 1), keys_on(2040, 7, 2)
    assert early["fit"] == later["fit"] and early["map"] != later["map"]
    assert keys_on(2042, 1, 1) == keys_on(2042, 1, 2)


def test_the_outline_stays_local_and_refitting_costs_no_request(tmp_path, earth_engine):
    write_study(tmp_path, earth_engine, "landsat")[0].run()
    assert max(len(json.dumps(request.body)) for request in earth_engine.log) < 60_000
    earth_engine.reset()
    path = tmp_path / "study.toml"
    path.write_text(path.read_text().replace("[model]", "[model]\nseed = 1"))
    assert gf.Study.load(path).run().ran == ("fit", "map", "estimate", "report")
    assert not earth_engine.log


def test_one_study_mixes_both_engines(tmp_path, earth_engine):
    west, _, _, north = earth_engine.world.bounds
    fine = make_grid((600, 600), 5, west, north)
    write_raster(tmp_path / "chm.tif", earth_engine.world.volume(*centres(fine)) / 10, fine)
    study, plots = write_study(tmp_path, earth_engine, "landsat", '[[rasters]]\npath = "chm.tif"')
    assert study.run().facts["map"]["grid"]["transform"][0] == 30
    samples = pd.read_csv(study.results / "samples.csv")
    assert np.corrcoef(samples.chm, plots.volume)[0, 1] > 0.98
    predicted = gf.load_model(study.results / "model.gfm").predict(samples).astype("float32")
    np.testing.assert_array_equal(values_at(study.results / "map.tif", plots.x, plots.y), predicted)


def test_a_period_without_scenes_names_the_remedy(tmp_path, earth_engine):
    study, _ = write_study(
        tmp_path, earth_engine, "landsat", period=earth_engine.world.empty_period
    )
    assert "Download of at most" in study.plan()[-1] and not earth_engine.log
    with pytest.raises(gf.InputError, match=r"No .*scene"):
        study.run()


def test_radar_embedding_products_and_a_land_cover_mask(tmp_path, earth_engine):
    world = earth_engine.world
    more = "".join(
        f'[[imagery]]\nsensor = "{sensor}"\nstart = {world.start}\nend = {world.end}\n'
        for sensor in ("sentinel-1", "palsar", "embedding")
    )
    more += "".join(
        f'[[assets]]\nid = "{name}"\n'
        for name in (*PRODUCTS, USER_IMAGE)
        if name not in ELEVATION_MODELS
    )
    study, plots = write_study(tmp_path, earth_engine, "landsat", more + "[terrain]")
    study.path.write_text(
        study.path.read_text().replace("[region]", '[region]\nmask = "worldcover"')
    )
    facts = gf.Study.load(tmp_path).sample().facts["sample"]
    samples = pd.read_csv(study.results / "samples.csv")
    assert sum("block" in one for one in facts["features"]) == 64
    assert {"VH", "A63", "eth_canopy_height", "meta_canopy_height", "depth", "slope"} < set(samples)
    x, y = (np.floor(plots[axis] / 10) * 10 + 5 for axis in "xy")

    def stored(scene, band):
        raster = scene.raster(band)
        place = Transformer.from_crs(world.crs, raster.crs, always_xy=True).transform(x, y)
        return raster.values[rasterio.transform.rowcol(raster.transform, *place)].astype(float)

    is_forest = np.isin(stored(world.collections[WORLDCOVER][0], "Map"), [10, 95])
    assert ((samples.status == "masked out") == ~is_forest).all() and not is_forest.all()
    used = samples.status == "ok"
    assert used.sum() > 40 and set(samples.land_cover[used]) == {"trees"}
    decibels = 10 * np.log10(stored(world.collections[PALSAR][1], "HV")[used] ** 2) - 83
    np.testing.assert_allclose(samples.HV[used], decibels, rtol=1e-6)


def test_an_asset_that_is_replaced_under_its_id_is_sampled_again(
    tmp_path, earth_engine, monkeypatch
):
    study, _ = write_study(tmp_path, earth_engine, "landsat", f'[[assets]]\nid = "{ETH_HEIGHT}"')
    study.sample()
    assert study.sample().ran == ()
    images = earth_engine.world.images
    monkeypatch.setitem(images, ETH_HEIGHT, images[USER_IMAGE])
    earth_engine.update_time = "2025-01-01T00:00:00Z"
    assert "depth" in study.sample().samples


def test_plots_of_two_years_meet_their_own_composites(tmp_path, earth_engine):
    world = earth_engine.world
    study, plots = write_study(tmp_path, earth_engine, "sentinel-2")
    plots.assign(year=[2021, 2022] * 40).to_csv(tmp_path / "plots.csv", index=False)
    study.path.write_text(study.path.read_text().replace("[region]", 'date = "year"\n[region]'))
    gf.Study.load(tmp_path).sample()
    grid = Inputs(study.settings, tmp_path, tmp_path).grid
    rows, cols = np.floor(grid.to_pixels(plots.x, plots.y)).astype(int)
    found = pd.read_csv(study.results / "samples.csv").B8
    for first, period in enumerate([world.earlier_period, (world.start, world.end)]):
        expected = truth.sentinel_2(world, "B8", grid, period=period)[rows, cols]
        np.testing.assert_allclose(found[first::2], expected[first::2], rtol=1e-6)
