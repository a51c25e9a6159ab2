import json
from functools import partial, reduce
from itertools import product

import numpy as np
import pytest
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS, Transformer

from gee_forest.earthengine.doctor import feature_probes as patterns
from gee_forest.earthengine.operations import OPERATIONS
from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Operator, apply
from gee_forest.features.sources import Composite, SceneBand
from gee_forest.grid import Grid, Tile
from tests.earthengine import truth
from tests.earthengine.truth import NORTH, WEST, bands_of, grid_of, some_pixels
from tests.standin.world import LANDSAT_8, SENTINEL_2


@pytest.mark.parametrize(
    "options", [{}, {"cloud_mask": "scl"}, {"reducer": "mean"}], ids=["default", "scl", "mean"]
)
def test_sentinel_2_equals_numpy(earth_engine, new_engine, options):
    grid = grid_of(10, WEST, NORTH, (300, 300))
    names = ["B4", "B11"]
    bands = [bands_of("sentinel-2", **options)[name] for name in names]
    expected = np.float32([truth.sentinel_2(earth_engine.world, n, grid, **options) for n in names])
    rows, cols = some_pixels(grid, 300)
    engine = new_engine(grid)

    samples = engine.sample(bands, rows, cols)
    engine.prepare(bands, [grid.whole])

    assert_array_equal(engine.read(bands, grid.whole), expected, strict=True)
    assert_array_equal(samples, expected[:, rows, cols], strict=True)
    assert 0 < np.isnan(samples).mean() < 0.05


@pytest.mark.parametrize("reducer", ["median", "mean"])
def test_landsat_and_an_index_of_negative_reflectance_equal_numpy(
    earth_engine, new_engine, reducer
):
    grid, bands = grid_of(), bands_of("landsat", reducer=reducer)
    index = (bands["SR_B5"] - bands["SR_B2"]) / (bands["SR_B5"] + bands["SR_B2"])
    blue, nir = (
        truth.landsat(earth_engine.world, name, grid, reducer=reducer)
        for name in ("SR_B2", "SR_B5")
    )
    assert (blue < 0).any()
    values = new_engine().read([bands["SR_B2"], index], grid.whole)
    assert_array_equal(values, np.float32([blue, (nir - blue) / (nir + blue)]))


@pytest.mark.parametrize(
    ("sensor", "collection", "band"),
    [("sentinel-2", SENTINEL_2, "B8"), ("landsat", LANDSAT_8, "SR_B5")],
)
def test_an_overpass_counts_once_where_its_scenes_overlap(
    earth_engine, evaluate, sensor, collection, band
):
    period, grid = earth_engine.world.overlap_period, grid_of(30, WEST + 1, NORTH - 1)
    rule = "scl" if collection == SENTINEL_2 else "qa"
    scenes = bands_of(sensor, period, cloud_mask=rule)[band].scenes
    flag, good = ("SCL", 4) if collection == SENTINEL_2 else ("QA_PIXEL", 21824)
    clear = apply("mask", SceneBand(band), apply("equal", SceneBand(flag), good))
    layers = [
        np.where(truth.mosaic([one], flag, grid) == good, truth.mosaic([one], band, grid), np.nan)
        for one in earth_engine.world.scenes(collection, *period)
    ]
    north, south, alone, later_north, later_south = layers
    assert (north < south).any() and (north > south).any()
    days = [np.fmin(north, south), alone, np.fmin(later_north, later_south)]

    reducers = "median", "mean", "count", "last"
    median, mean, count, last = evaluate([Composite(scenes, r, clear) for r in reducers], grid)

    assert_array_equal(median, np.float32(truth.reduce(days, "median")))
    assert_array_equal(mean, np.float32(truth.reduce(days, "mean")))
    assert_array_equal(count, np.isfinite(days).sum(axis=0))
    assert (count.max(), np.isfinite(layers).sum(axis=0).max()) == (3, 5)
    seen = np.isfinite(later_south)
    assert_array_equal(last[seen], later_south[seen])


def test_only_the_masked_composite_shows_the_forest(earth_engine, new_engine):
    grid, masked = grid_of(), bands_of("landsat", reducer="mean")["SR_B6"]
    unmasked = Composite(masked.scenes, "mean", SceneBand("SR_B6"))
    clear, cloudy = new_engine().read([masked, unmasked], grid.whole)
    volume, seen = earth_engine.world.volume(*truth.centres(grid)), ~np.isnan(clear)
    assert np.corrcoef(clear[seen], volume[seen])[0, 1] < -0.9
    assert np.corrcoef(cloudy[seen], volume[seen])[0, 1] > -0.6


def test_median_of_more_than_64_values_is_exact(earth_engine, new_engine):
    world, grid = earth_engine.world, grid_of(10, WEST, NORTH, (10, 10))
    band = bands_of("sentinel-2", world.crowded_period)["B8"]
    expected = truth.sentinel_2(world, "B8", grid, period=world.crowded_period)
    values = new_engine(grid).sample([band], *np.indices((10, 10)).reshape(2, -1))
    assert_array_equal(values[0], np.float32(expected).ravel())


@pytest.mark.parametrize("day", truth.PERIOD)
def test_a_period_includes_its_first_and_last_day_and_no_other(new_engine, day):
    assert new_engine().scene_count(bands_of("landsat", (day, day))["SR_B4"].scenes) == 1


def test_pixels_that_no_scene_reaches_are_missing(new_engine):
    grid, red = grid_of(shape=(10, 9000)), bands_of("landsat")["SR_B4"]
    engine = new_engine(grid)
    near, far = engine.sample([red], np.array([5, 5]), np.array([5, 8990]))[0]
    assert near > 0 and np.isnan(far)
    assert np.isnan(engine.read([red], grid.whole._replace(col=8000, width=10))).all()


@pytest.mark.parametrize(
    ("crs", "size"),
    [("EPSG:4326", 0.0003), ("EPSG:4548", 25), ("+proj=laea +lat_0=27 +lon_0=118", 25)],
)
def test_a_grid_in_another_crs(earth_engine, new_engine, crs, size):
    x, y = Transformer.from_crs(32650, crs, always_xy=True).transform(WEST + 503, NORTH - 507)
    grid, red = (
        Grid(CRS(crs), Affine(size, 0, x, 0, -size, y), 20, 20),
        bands_of("landsat")["SR_B4"],
    )
    expected = np.float32(truth.landsat(earth_engine.world, "SR_B4", grid))
    engine, (rows, cols) = new_engine(grid), some_pixels(grid, 30)
    assert_array_equal(engine.sample([red], rows, cols)[0], expected[rows, cols])
    assert_array_equal(engine.read([red], grid.whole)[0], expected)


def test_a_crs_that_the_service_places_elsewhere_is_refused(new_engine, monkeypatch):
    monkeypatch.setattr("tests.standin.values.reproject", lambda x, y, **_: (x + 0.001, y))
    grid = Grid(CRS(4490), Affine(0.0003, 0, 118.02, 0, -0.0003, 27.11), 5, 5)
    with pytest.raises(InputError, match=r"99 m from.*UTM"):
        new_engine(grid).read([bands_of("landsat")["SR_B4"]], grid.whole)


def test_the_graph_is_compact_and_names_only_what_it_needs(earth_engine, new_engine):
    bands = bands_of("sentinel-2")
    red, nir = bands["B4"], bands["B8"]
    new_engine().sample([red, nir, (nir - red) / (nir + red)], np.array([1]), np.array([1]))
    (request,) = earth_engine.requests("computeFeatures")
    text = json.dumps(request.body)
    assert text.count('"ImageCollection.reduce"') == 1
    assert '"B4"' in text and '"B3"' not in text and '"scale"' not in text
    assert len(text) < 12_000


NUMPY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "equal": np.equal,
    "at_least": np.greater_equal,
    "bitwise_and": lambda a, b: int(a) & int(b),
    "mask": lambda a, b: a if b else np.nan,
    "sqrt": np.sqrt,
    "log": np.log,
    "exp": np.exp,
    "abs": np.abs,
    "floor": np.floor,
    "min": np.minimum,
    "max": np.maximum,
    "sin": np.sin,
    "cos": np.cos,
    "atan": np.arctan,
    # Adding 0 drops the sign of a zero.
    "atan2": lambda y, x: np.arctan2(y + 0, x + 0),
    "fill": lambda a, b: b if np.isnan(a) else a,
}
UNARY = ("sqrt", "log", "exp", "abs", "floor", "sin", "cos", "atan")
SPECIAL = [0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 800, np.nan]


def by_numpy(operator, *operands):
    with np.errstate(all="ignore"):
        is_missing = np.isnan(operands).any() and operator != "fill"
        result = np.nan if is_missing else NUMPY[operator](*np.float64(operands))
    return float(result) if np.isfinite(result) else np.nan


def test_every_operator_is_translated_and_tested():
    assert set(Operator.__args__) == set(OPERATIONS) == set(NUMPY)


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(others=st.lists(st.floats(-50, 50), min_size=6, max_size=6))
def test_operators_equal_numpy_and_undefined_results_stay_missing(new_engine, others):
    numbers = [*SPECIAL, *others]

    def along(place):
        parts = (apply("mask", x, apply("equal", place, n)) for n, x in enumerate(numbers))
        return reduce(partial(apply, "fill"), parts)

    # Each pixel holds another pair of the numbers.
    expressions, expected, pairs = [], [], list(product(numbers, repeat=2))
    for operator in NUMPY:
        count = 1 if operator in UNARY else 2
        node = apply(operator, *[along(patterns.ROW), along(patterns.COL)][:count])
        values = [by_numpy(operator, *pair[:count]) for pair in pairs]
        # A comparison would turn an unmasked NaN or infinity into a number.
        expressions += [node, apply("at_least", node, Constant(0))]
        expected += [values, [by_numpy("at_least", value, 0) for value in values]]
    expected = np.where(np.abs(expected) < np.finfo(np.float32).max, expected, np.nan)
    rows, cols = np.indices((len(numbers),) * 2).reshape(2, -1)
    found = new_engine(patterns.GRID.crop(Tile(0, 0, 20, 20))).sample(expressions, rows, cols)
    assert_allclose(found, np.float32(expected), rtol=1e-6)
