import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import ee
import numpy as np
import pytest
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS

from gee_forest.earthengine.checks import check_agreement
from gee_forest.earthengine.graph import to_image
from gee_forest.earthengine.lattice import MAX_POINTS, lattice_of, sample_batches
from gee_forest.earthengine.service import for_transfer
from gee_forest.errors import EarthEngineError, InputError
from gee_forest.features.expression import Constant
from gee_forest.grid import Grid, Tile
from tests.earthengine import truth
from tests.earthengine.truth import NORTH, WEST, bands_of, grid_of, some_pixels

RED, NIR = (bands_of("landsat")[name] for name in ("SR_B4", "SR_B5"))
GRID = grid_of()
# It spans four blocks.
FINE = grid_of(10, WEST, NORTH, (300, 300))


def red_on(grid, server):
    return np.float32(truth.landsat(server.world, "SR_B4", grid))


def points_asked(server):
    return sum(r.text.count("GeometryConstructors.Point") for r in server.requests())


def test_a_download_sends_the_request_that_the_client_would(earth_engine, new_engine):
    engine, long_chain = new_engine(), sum([RED, NIR] * 30, RED)
    service, block = engine._service, engine.blocks_under([GRID.whole])[0]
    service.sign_in()
    earth_engine.fail(400, "Only the request matters.", route="computePixels")
    with ee.data.workloadTagContext("forest"):
        with pytest.raises(EarthEngineError, match="Only the request"):
            service.download([long_chain], block)
        (ours,) = earth_engine.requests("computePixels")
        image = for_transfer(to_image([long_chain], service._place(block, [long_chain])))
        with pytest.raises(ee.EEException, match="Only the request"):
            ee.data.computePixels(
                {"expression": image, "grid": ours.body["grid"], "fileFormat": "NUMPY_NDARRAY"}
            )
    assert ours == earth_engine.requests("computePixels")[1]
    assert ours.body["workloadTag"] == "forest"
    assert ours.headers["x-goog-user-project"] == earth_engine.project


def test_a_rerun_makes_no_request(earth_engine, new_engine):
    def run(engine):
        samples = engine.sample([RED, NIR], *some_pixels(GRID, 50))
        engine.prepare([RED], [GRID.whole])
        return samples, engine.read([RED], GRID.whole), engine.scene_count(RED.scenes)

    first = run(new_engine())
    earth_engine.reset()
    np.testing.assert_equal(run(new_engine()), first)
    assert earth_engine.log == []
    assert first[2] == 10


def test_a_cached_run_in_a_new_process_does_not_import_the_client(earth_engine, tmp_path):
    script = f"""
import sys, pathlib
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.engine import EarthEngine
from tests.earthengine.truth import bands_of, grid_of
connection = Connection({earth_engine.project!r}, url={earth_engine.url!r})
engine = EarthEngine(grid_of(), connection, pathlib.Path(sys.argv[1]))
print(engine.sample([bands_of("landsat")["SR_B4"]], [3], [4]).item(), "ee" in sys.modules)
"""
    command = [sys.executable, "-W", "error::UserWarning", "-c", script, tmp_path]
    expected = red_on(GRID, earth_engine)[3, 4].item()
    outputs = [subprocess.check_output(command, text=True).split() for _ in range(2)]
    assert outputs == [[str(expected), "True"], [str(expected), "False"]]


def test_added_plots_and_features_cost_only_what_is_new(earth_engine, new_engine):
    rows, cols = some_pixels(GRID, 60)
    new_engine().sample([RED], rows[:50], cols[:50])
    earth_engine.reset()
    values = new_engine().sample([RED], rows, cols)
    assert points_asked(earth_engine) == 10
    assert_array_equal(values[0], red_on(GRID, earth_engine)[rows, cols])

    new_engine().prepare([RED], [GRID.whole])
    earth_engine.reset()
    new_engine().sample([RED, NIR], *some_pixels(GRID, 60, seed=1))
    new_engine().prepare([RED, NIR], [GRID.whole])
    assert all("SR_B5" in r.text and "SR_B4" not in r.text for r in earth_engine.requests())


def test_samples_keep_their_order_through_repeats_batches_and_pages(earth_engine, new_engine):
    earth_engine.page_size = 200
    rows, cols = (np.tile(each, 2) for each in some_pixels(FINE, 700))
    values = new_engine(FINE).sample([RED, Constant(7), RED], rows, cols)
    expected = red_on(FINE, earth_engine)[rows, cols]
    assert_array_equal(values, [expected, np.full(1400, 7), expected])
    assert any("pageToken" in request.body for request in earth_engine.requests())


def test_crowded_pixels_are_downloaded_as_a_block(earth_engine, new_engine):
    rows, cols = some_pixels(GRID, 9000)
    values = new_engine().sample([RED], rows, cols)
    assert_array_equal(values[0], red_on(GRID, earth_engine)[rows, cols])
    assert points_asked(earth_engine) < 1000


def test_nothing_asked_needs_no_request(earth_engine, new_engine):
    engine, none = new_engine(), np.empty(0, int)
    assert engine.sample([RED], none, none).shape == (1, 0)
    assert engine.sample([], np.array([1]), np.array([1])).shape == (0, 1)
    assert engine.read([], GRID.whole).shape == (0, 99, 99)
    engine.prepare([RED], [])
    assert earth_engine.log == []


def test_more_features_than_one_request_holds(new_engine):
    engine, expressions = new_engine(), [Constant(n) for n in range(160)]
    assert_array_equal(engine.read(expressions, Tile(0, 0, 1, 1)).ravel(), np.arange(160))


def test_another_region_reuses_blocks_and_sees_the_same_pixels(earth_engine, new_engine):
    small = grid_of(west=WEST + 2115, north=NORTH - 615, shape=(3, 4))
    new_engine(small).prepare([RED], [small.whole])
    earth_engine.reset()
    large = grid_of(west=WEST + 915, shape=(40, 60))
    assert_array_equal(new_engine(large).read([RED], large.whole)[0], red_on(large, earth_engine))
    assert earth_engine.log == []


def test_shifted_pixels_and_the_live_service_have_caches_of_their_own(new_engine):
    new_engine().prepare([RED], [GRID.whole])
    assert new_engine().pending_download([RED], [GRID.whole]) == (0, 0)
    assert new_engine(grid_of(west=WEST)).pending_download([RED], [GRID.whole]) != (0, 0)
    assert new_engine(url=None).pending_download([RED], [GRID.whole]) != (0, 0)


def test_pending_download_foretells_the_requests(earth_engine, new_engine):
    engine, tiles = new_engine(FINE), [FINE.whole, Tile(0, 0, 5, 5)]
    requests, size = engine.pending_download([RED, NIR, RED], tiles)
    assert earth_engine.log == []
    engine.prepare([RED, NIR, RED], tiles)
    shapes = [r.body["grid"]["dimensions"] for r in earth_engine.requests("computePixels")]
    assert requests == len(shapes) > 1
    assert size == sum(2 * 4 * shape["width"] * shape["height"] for shape in shapes)


def test_an_interrupted_download_resumes(earth_engine, new_engine):
    total, _ = new_engine(FINE).pending_download([RED], [FINE.whole])
    earth_engine.fail(503, "The service is unavailable.", route="computePixels", after=2)
    with pytest.raises(EarthEngineError, match="resumes"):
        new_engine(FINE, workers=1).prepare([RED], [FINE.whole])
    earth_engine.reset()
    engine = new_engine(FINE)
    engine.prepare([RED], [FINE.whole])
    assert_array_equal(engine.read([RED], FINE.whole)[0], red_on(FINE, earth_engine))
    assert len(earth_engine.requests()) == total - 2


def test_interrupted_sampling_resumes(earth_engine, new_engine):
    rows, cols = some_pixels(FINE, 700)
    earth_engine.fail(500, "Internal error.", route="computeFeatures", after=1)
    with pytest.raises(EarthEngineError):
        new_engine(FINE, workers=1).sample([RED], rows, cols)
    done = earth_engine.requests("computeFeatures")[0].text.count("GeometryConstructors.Point")
    earth_engine.reset()
    new_engine(FINE).sample([RED], rows, cols)
    assert points_asked(earth_engine) == 700 - done


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:130] + bytes([b[130] ^ 1]) + b[131:]],
    ids=["empty", "cut short", "one bit"],
)
def test_damaged_files_are_fetched_again_once(earth_engine, new_engine, tmp_path, damage):
    rows, cols = some_pixels(GRID, 20)
    new_engine().sample([RED], rows, cols)
    new_engine().prepare([RED], [GRID.whole])
    first_run = len(earth_engine.requests())
    for path in tmp_path.rglob("*.npy"):
        path.write_bytes(damage(path.read_bytes()))
    earth_engine.reset()
    engine, expected = new_engine(), red_on(GRID, earth_engine)
    assert_array_equal(engine.sample([RED], rows, cols)[0], expected[rows, cols])
    with ThreadPoolExecutor(4) as pool:
        for values in pool.map(lambda _: engine.read([RED], GRID.whole), range(4)):
            assert_array_equal(values[0], expected)
    assert len(earth_engine.requests()) == first_run


def test_a_catalogue_that_changed_since_sampling_is_refused(earth_engine, new_engine, monkeypatch):
    new_engine().sample([RED, NIR], *some_pixels(GRID, 200))
    new_engine().prepare([NIR], [GRID.whole])
    monkeypatch.setitem(earth_engine.catalogue, RED.scenes.collections[1], [])
    for _ in ("downloaded", "cached"):
        with pytest.raises(InputError, match="differ from the values sampled"):
            new_engine().prepare([NIR, RED], [GRID.whole])


@pytest.mark.parametrize(
    ("pixels", "count", "factor", "is_refused"),
    [
        (300, 300, 1 + 1e-6, False),
        (300, 300, 1.001, True),
        (300, 3, 2, False),
        (300, 4, np.nan, True),
        (20, 1, 2, False),
        (20, 2, 2, True),
    ],
)
def test_only_rounding_and_stray_pixels_may_differ(pixels, count, factor, is_refused):
    pairs = np.float32([np.linspace(1, 2, pixels)] * 2).T
    pairs[:count, 1] *= factor
    pairs[-1] = np.nan
    with pytest.raises(InputError, match="No map") if is_refused else nullcontext():
        check_agreement(pairs)


def test_any_tile_is_a_window_of_the_whole(earth_engine, new_engine):
    engine, expected = new_engine(FINE), red_on(FINE, earth_engine)
    engine.prepare([RED], [FINE.whole])
    corners, sides = st.integers(0, 299), st.integers(1, 300)

    @settings(suppress_health_check=[HealthCheck.nested_given])
    @given(st.builds(Tile, corners, corners, sides, sides))
    def check(tile):
        tile = tile.overlap(FINE.whole)
        assert_array_equal(engine.read([RED], tile)[0], expected[tile.within(FINE.whole)])

    check()


@given(
    size=st.sampled_from([10, 30, 0.3, 1 / 3600, 0.00025]),
    phase=st.sampled_from([0, 0.5, 0.25, 1 / 3]),
    corners=st.lists(st.integers(-500_000, 500_000), min_size=4, max_size=4),
)
def test_grids_with_the_same_pixels_share_a_lattice(size, phase, corners):
    x1, y1, x2, y2 = ((corner + phase) * size for corner in corners)
    grids = [
        Grid(CRS(32650), Affine(size, 0, x, 0, -size, y), 5, 7) for x, y in [(x1, y1), (x2, y2)]
    ]
    (lattice, place), (other, _) = map(lattice_of, grids)
    assert str(lattice.to_json()) == str(other.to_json())
    assert_allclose(lattice.to_world(place.row, place.col), (x1, y1), rtol=0, atol=size * 1e-5)


@given(seed=st.integers(0, 1000), count=st.integers(1, 1500), span=st.sampled_from([30, 20_000]))
def test_batches_ask_for_each_wanted_value_once(seed, count, span):
    random = np.random.default_rng(seed)
    pixels = np.unique(random.integers(-span, span, (count, 2)), axis=0)
    wanted = random.random((2, len(pixels))) < 0.9
    batches = sample_batches([0, 1], pixels, wanted)
    asked = [(e, *pixel) for some, at in batches for e in some for pixel in at.tolist()]
    assert sorted(asked) == [(e, *pixel) for e in (0, 1) for pixel in pixels[wanted[e]].tolist()]
    assert all(len(at) <= MAX_POINTS for _, at in batches)
