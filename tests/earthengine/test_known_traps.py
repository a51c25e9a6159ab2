"""Mistakes that other Earth Engine tools have been reported to make, each at its smallest."""

import ee
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS, Transformer
from scipy.ndimage import map_coordinates
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import gee_forest as gf
from gee_forest.earthengine.session import signed_in
from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import Composite, Folder
from gee_forest.grid import Grid
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from tests.earthengine import truth
from tests.earthengine.truth import NORTH, WEST, bands_of, grid_of
from tests.local.scenes.products import image, product_xml
from tests.makers import write_layer
from tests.standin.world import NASADEM, SENTINEL_2


def study_of(folder, server, x, y, sources):
    world = server.world
    plots = pd.DataFrame({"x": x, "y": y, "volume": world.volume(x, y)})
    plots.to_csv(folder / "plots.csv", index=False)
    (folder / "study.toml").write_text(
        f'[plots]\npath = "plots.csv"\ntarget = "volume"\ncrs = "{world.crs}"\n'
        f'[earthengine]\nproject = "{server.project}"\nurl = "{server.url}"\n{sources}'
    )
    return gf.Study.load(folder)


def test_plots_on_masked_pixels_are_flagged_and_never_dropped(tmp_path, earth_engine):
    world, steps = earth_engine.world, np.arange(10)
    imagery = f'[[imagery]]\nsensor = "landsat"\nstart = {world.start}\nend = {world.end}\n'
    middle = shapely.box(*world.always_cloudy).centroid
    cloudy = np.array([middle.x + 3 * steps, middle.y + 3 * steps])
    places = np.array([WEST + 100 + 60 * steps, NORTH - 100 - 60 * steps], float)
    places[:, [2, 7]] = cloudy[:, [2, 7]]
    study = study_of(tmp_path, earth_engine, *places, imagery)
    study.sample()
    status = pd.read_csv(study.results / "samples.csv").status
    assert list(status) == ["masked pixel" if n in (2, 7) else "ok" for n in steps]
    with pytest.raises(gf.InputError, match="masked pixel"):
        study_of(tmp_path, earth_engine, *cloudy, imagery).sample()


@pytest.mark.parametrize(
    ("baseline", "day", "stored"),
    [("03.01", "20211001", 1500), ("04.00", "20220413", 2500), ("05.00", "20200601", 2500)],
)
def test_the_offset_of_a_scene_on_disk_goes_by_its_baseline(tmp_path, baseline, day, stored):
    with rasterio.open(image(tmp_path / "scene" / "B04.tif", value=stored)) as file:
        grid = Grid(CRS(32633), file.transform, *file.shape)
    product_xml(tmp_path / "scene", baseline, day)
    sensor, day = SENSORS["sentinel-2"], pd.Timestamp(day).date()
    rule = sensor.cloud_mask("none")
    scenes = sensor.scenes(day, day, rule, Folder("scene", "sentinel-2"))
    red = Composite(scenes, "median", sensor.clear_value("B4", rule))
    assert_allclose(LocalEngine(grid, Files(tmp_path)).read([red], grid.whole), 0.15, rtol=1e-6)


def test_the_harmonised_collection_is_not_shifted_again(earth_engine, evaluate):
    world, grid = earth_engine.world, grid_of(10, WEST, NORTH, (10, 10))
    [scene] = world.scenes(SENTINEL_2, world.start, world.start)
    assert scene.properties["PROCESSING_BASELINE"] == "04.00"
    red = bands_of("sentinel-2", (world.start, world.start), cloud_mask="none")["B4"]
    assert_allclose(evaluate([red], grid)[0], truth.mosaic([scene], "B4", grid) / 1e4, rtol=1e-6)


def test_scenes_that_differ_in_unused_bands_make_a_composite(earth_engine, new_engine):
    world, grid = earth_engine.world, grid_of(10, WEST, NORTH, (10, 10))
    pair = world.scenes(SENTINEL_2, world.start, world.end)[2:4]
    assert pair[0].bands.keys() - pair[1].bands.keys() == {"MSK_CLDPRB", "MSK_SNWPRB"}
    period, engine = [scene.taken.date() for scene in pair], new_engine(grid)
    found = engine.read([bands_of("sentinel-2", period)["B4"]], grid.whole)[0]
    assert_array_equal(found, np.float32(truth.sentinel_2(world, "B4", grid, period=period)))
    assert np.isfinite(found).any()
    with pytest.raises(gf.GeeForestError, match="homogeneous"), signed_in(engine.connection):
        ee.ImageCollection(SENTINEL_2).reduce(ee.Reducer.mean()).bandNames().getInfo()


def in_the_service(pixels, fitted, table):
    """What the whole model gives, and what its bare classifier gives."""
    model = gf.freeze(fitted)
    features = pixels.image(list(table), table.to_numpy("float32").T)
    classified = gf.earthengine.inputs(model, features).classify(gf.earthengine.classifier(model))
    return [pixels.read(one)[0] for one in (gf.earthengine.predict(model, features), classified)]


def test_a_very_rare_class_shifts_no_label(pixels):
    table = pd.DataFrame({"height": np.arange(100.0)})
    labels = np.repeat([7, 3, 12], [50, 1, 49])
    forest = RandomForestClassifier(15, random_state=0).fit(table, labels)
    # Some trees never saw the lowest label, so that their first class is another.
    assert {tree.tree_.value[0, 0, 0] > 0 for tree in forest.estimators_} == {True, False}
    for found in in_the_service(pixels, forest, table):
        assert_array_equal(found, forest.predict(table))
        assert set(found) == {3, 7, 12}


def test_trees_grown_best_first_are_written_depth_first(pixels):
    table = pd.DataFrame({"height": np.random.default_rng(0).uniform(0, 30, 200)})
    forest = RandomForestRegressor(5, max_leaf_nodes=10, random_state=0)
    forest.fit(table, table.height**2)
    left = forest.estimators_[0].tree_.children_left
    assert (left[left > 0] != np.flatnonzero(left > 0) + 1).any()
    for found in in_the_service(pixels, forest, table):
        assert_allclose(found, forest.predict(table.astype("float32")), rtol=1e-6)


def test_a_window_asked_for_by_resolution_alone_is_not_shifted(tmp_path, earth_engine):
    world = earth_engine.world
    west, south, east, north = WEST + 707, NORTH - 1693, WEST + 1611, NORTH - 713
    write_layer(tmp_path / "region.gpkg", [shapely.box(west, south, east, north)], world.crs)
    x, y = np.random.default_rng(0).uniform((west, south), (east, north), (40, 2)).T
    sources = (
        '[region]\npath = "region.gpkg"\n[grid]\nresolution = 30\n[model]\nname = "mlr"\n'
        'selection = "none"\n[terrain]\ndem = "nasadem"\nfeatures = ["elevation"]\n'
    )
    study = study_of(tmp_path, earth_engine, x, y, sources)
    study.map()
    grid = study.open()[1].grid
    with rasterio.open(study.results / "map.tif") as file:
        assert (file.transform, file.res) == (grid.transform, (30, 30))
        mapped = file.read(1, masked=True)
    for request in earth_engine.requests("computePixels"):
        asked = request.body["grid"]["affineTransform"]
        corner = np.array(grid.to_pixels(asked["translateX"], asked["translateY"]))
        assert (asked["scaleX"], asked["scaleY"], *corner % 1) == (30, -30, 0, 0)
    dem = world.images[NASADEM].raster("elevation")
    lon, lat = Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(*truth.centres(grid))
    places = np.array([dem.north - lat, lon - dem.west]) / dem.size - 0.5
    heights = map_coordinates(dem.values.astype(float), places, order=1)[~mapped.mask]
    expected = gf.load_model(study.results / "model.gfm").predict(
        pd.DataFrame({"elevation": heights})
    )
    assert_allclose(mapped.compressed(), expected, rtol=1e-5)


def test_tiles_that_exceed_the_services_memory_shrink_and_keep_their_pixels(
    earth_engine, new_engine
):
    grid, red = grid_of(), bands_of("landsat")["SR_B4"]
    whole = new_engine(cache="whole").read([red], grid.whole)
    earth_engine.reset()
    earth_engine.memory_limit = 128 * 128
    assert_array_equal(new_engine().read([red], grid.whole), whole)
    sizes = [
        request.body["grid"]["dimensions"] for request in earth_engine.requests("computePixels")
    ]
    assert {size["width"] * size["height"] for size in sizes} == {256 * 256, 256 * 128, 128 * 128}
