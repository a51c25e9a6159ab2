import sys
from datetime import date

import ee
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, apply
from gee_forest.features.neighbourhoods import Shift
from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import (
    AssetBand,
    Composite,
    SceneBand,
    SceneConstant,
    SceneProperty,
)
from tests.earthengine import truth
from tests.earthengine.truth import PERIOD, bands_of, grid_of, some_pixels
from tests.standin.world import (
    EMBEDDING,
    LANDSAT,
    LANDSAT_8,
    LANDSAT_9,
    PALSAR,
    SENTINEL_1,
    SENTINEL_2,
    SRTM,
    World,
)

GRID = grid_of()
PIXEL = np.array([3]), np.array([4])
RED = bands_of("landsat")["SR_B4"]


def landsat_scenes(world):
    """By name, in the order in which they were taken."""
    named = {f"{c}/{s.name}": s for c in (LANDSAT_8, LANDSAT_9) for s in world.scenes(c, *PERIOD)}
    return dict(sorted(named.items(), key=lambda pair: pair[1].taken))


def layer(scene, band, grid=GRID):
    return truth.mosaic([scene], band, grid)


def clear(scene, band):
    is_clear = layer(scene, "QA_PIXEL") % 64 == 0
    return np.where(is_clear, layer(scene, band) * 0.0000275 - 0.2, np.nan)


def test_count_and_last_across_two_collections(earth_engine, evaluate):
    layers = [clear(scene, "SR_B4") for scene in landsat_scenes(earth_engine.world).values()]
    latest = layers[0]
    for each in layers:
        latest = np.where(np.isnan(each), latest, each)
    nodes = [Composite(RED.scenes, reducer, RED.per_scene) for reducer in ("count", "last")]
    count, last = evaluate(nodes, GRID)
    assert_array_equal(count, np.isfinite(layers).sum(axis=0))
    assert_array_equal(last, np.float32(latest))
    assert count.min() == 0


def test_where_no_scene_reaches_the_count_is_0_whatever_else_is_asked(new_engine):
    filled = apply("fill", RED.per_scene, 1)
    nodes = [Composite(RED.scenes, "count", each) for each in (RED.per_scene, filled, Constant(1))]
    nodes.append(Composite(RED.scenes, "last", RED.per_scene))
    engine = new_engine(grid_of(shape=(10, 9000)))
    values = engine.sample(nodes, np.array([5, 5, 5]), np.array([5, 110, 8990]))
    assert values[1:3, 0].tolist() == [10, 10]
    assert_array_equal(values[:, 1:].T, [[0, 0, 0, np.nan]] * 2)


def test_properties_and_constants_belong_to_their_scenes(earth_engine, evaluate):
    scenes = landsat_scenes(earth_engine.world)
    numbers = dict(zip(scenes, [2, 0.5, 0, np.nan, -3.25, 7], strict=False))
    factor = SceneConstant(tuple(numbers.items()), 1.5)
    per_scene = RED.per_scene * factor * SceneProperty("SUN_ELEVATION")
    layers = [
        clear(scene, "SR_B4") * numbers.get(name, 1.5) * scene.properties["SUN_ELEVATION"]
        for name, scene in scenes.items()
    ]
    nodes = [per_scene, RED.per_scene * SceneConstant((), 0)]
    values, zeros = evaluate([Composite(RED.scenes, "mean", node) for node in nodes], GRID)
    assert_allclose(values, truth.reduce(layers, "mean"), rtol=1e-6)
    assert np.nanmax(np.abs(zeros)) == 0


@pytest.mark.parametrize("mission", [5, 7])
def test_the_older_landsats(earth_engine, evaluate, mission):
    scenes = earth_engine.world.scenes(LANDSAT[mission], *World.old_period)
    expected = truth.reduce([clear(scene, "SR_B4") for scene in scenes], "median")
    (values,) = evaluate([bands_of(f"landsat-{mission}", World.old_period)["SR_B4"]], GRID)
    assert_array_equal(values, np.float32(expected))
    assert np.isnan(layer(scenes[0], "SR_B4")).any() == (mission == 7)


def test_conditions_leave_out_other_kinds_of_radar_scene(earth_engine, new_engine, evaluate):
    wanted, band = earth_engine.world.scenes(SENTINEL_1, *PERIOD)[::2], bands_of("sentinel-1")["VH"]
    layers = [np.where(layer(s, "VV") >= -30, layer(s, "VH"), np.nan) for s in wanted]
    assert_array_equal(evaluate([band], GRID)[0], np.float32(truth.reduce(layers, "median")))
    assert new_engine().scene_count(band.scenes) == 5


@pytest.mark.parametrize("year", World.years)
def test_yearly_products(earth_engine, evaluate, year):
    world, period = earth_engine.world, (date(year, 1, 1), date(year, 12, 31))
    nodes = [bands_of("palsar", period)["HV"], bands_of("embedding", period)["A63"]]
    (radar,) = world.scenes(PALSAR, *period)
    decibels = 10 * np.log10(layer(radar, "HV") ** 2) - 83
    expected = [
        np.where(layer(radar, "qa") == 100, np.nan, decibels),
        truth.mosaic(world.scenes(EMBEDDING, *period), "A63", GRID),
    ]
    assert_allclose(evaluate(nodes, GRID), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("sensor", "year", "remedy"),
    [
        ("landsat", 2016, "Widen start and end"),
        ("sentinel-2", 2010, "begins on 2017-03-28"),
        ("embedding", 2019, "one image a year from 2017 on.*another year"),
    ],
)
def test_a_year_without_scenes_has_a_remedy_that_suits_the_sensor(new_engine, sensor, year, remedy):
    band, *_ = bands_of(sensor, (date(year, 1, 1), date(year, 12, 31))).values()
    with pytest.raises(InputError, match=f"No scene .* from {year}-01-01 .*{remedy}"):
        new_engine().sample([RED, band], *PIXEL)
    with pytest.raises(InputError, match="No scene"):
        new_engine().sample_scenes(band.scenes, [band.per_scene], *PIXEL)


def test_each_scene_is_sampled_under_its_name_and_only_once(earth_engine, new_engine):
    world, (rows, cols) = earth_engine.world, (np.tile(each, 2) for each in some_pixels(GRID, 700))
    scenes = landsat_scenes(world)
    number = SceneConstant(tuple((name, n) for n, name in enumerate(scenes)), -1)
    nodes = [RED.per_scene, Shift(AssetBand(SRTM, "elevation"), 1, 0) + number]
    found = new_engine().sample_scenes(RED.scenes, nodes, rows, cols)

    below = layer(world.images[SRTM], "elevation", GRID.crop(GRID.whole._replace(row=1)))
    assert sorted(found) == sorted(scenes)
    for n, (name, scene) in enumerate(scenes.items()):
        inside = np.where(np.isnan(layer(scene, "SR_B4")), np.nan, below + n)
        expected = np.float32([clear(scene, "SR_B4"), inside])[:, rows, cols]
        assert_array_equal(found[name], expected, strict=True)
    earth_engine.reset()
    np.testing.assert_equal(new_engine().sample_scenes(RED.scenes, nodes, rows, cols), found)
    assert earth_engine.log == []


def test_many_scenes_are_sampled_in_few_requests_which_split_if_they_must(earth_engine, new_engine):
    world, grid = earth_engine.world, grid_of(shape=(9, 9000))
    scenes = bands_of("sentinel-2", world.crowded_period)["B8"].scenes
    nodes, pixels = [SceneBand(name) for name in ("B8", "B4", "cs_cdf")], ([2, 2], [5, 8990])
    found = new_engine(grid).sample_scenes(scenes, nodes, *map(np.array, pixels))
    assert len(earth_engine.requests("computeFeatures")) == 2
    for scene in world.scenes(SENTINEL_2, *world.crowded_period):
        expected = [layer(scene, "B4", grid_of(shape=(9, 9)))[2, 5], np.nan]
        assert_array_equal(found[f"{SENTINEL_2}/{scene.name}"][1], expected)

    pixels = np.array([2, 3]), np.array([5, 5])
    whole = new_engine(grid).sample_scenes(scenes, nodes, *pixels)
    earth_engine.memory_limit = 100
    np.testing.assert_equal(new_engine(grid, "other").sample_scenes(scenes, nodes, *pixels), whole)


@pytest.mark.parametrize("period", [World.shaded_period, World.earlier_period])
def test_the_terrain_shades_only_the_shaded_period(earth_engine, period):
    world, scene = earth_engine.world, earth_engine.world.scenes(LANDSAT_8, *period)[-1]
    nir, azimuth = clear(scene, "SR_B5"), np.radians(scene.properties["SUN_AZIMUTH"])
    south, east = np.gradient(layer(world.images[SRTM], "elevation"))
    towards_sun, seen = south * np.cos(azimuth) - east * np.sin(azimuth), np.isfinite(nir)
    correlation = np.corrcoef(nir[seen], towards_sun[seen])[0, 1]
    assert correlation > 0.8 if period == World.shaded_period else abs(correlation) < 0.2


def test_the_world_has_every_band_of_every_sensor(earth_engine):
    for sensor in SENSORS.values():
        for collection in sensor.collections:
            assert set(sensor.bands) <= set(earth_engine.world.collections[collection][0].bands)


def test_an_expression_that_is_hundreds_of_nodes_deep(new_engine, earth_engine):
    node = RED.per_scene
    for _ in range(100):
        node = node * 3 / 3
        hash(node)
    # As in a new process.
    ee.Reset()
    sys.setrecursionlimit(1000)
    deep, plain = new_engine().sample([Composite(RED.scenes, "median", node), RED], *PIXEL)
    assert_allclose(deep, plain, rtol=1e-6)
