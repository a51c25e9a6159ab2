import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gee_forest.earthengine.transport import Transport
from gee_forest.errors import EarthEngineError, InputError
from tests.earthengine import truth
from tests.earthengine.truth import NORTH, WEST, bands_of, grid_of, some_pixels
from tests.standin import routes
from tests.standin.server import DROP

GRID = grid_of()
RED, NIR = (bands_of("landsat")[name] for name in ("SR_B4", "SR_B5"))
PIXEL = np.array([3]), np.array([4])


def expected_on(grid, server):
    return np.float32([truth.landsat(server.world, name, grid) for name in ("SR_B4", "SR_B5")])


def test_a_period_without_scenes_is_named_before_any_pixel_is_asked_for(earth_engine, new_engine):
    band = bands_of("sentinel-2", earth_engine.world.empty_period)["B4"]
    with pytest.raises(InputError, match=r"No scene .* 2021-01-01 to 2021-03-31.*Widen"):
        new_engine().sample([band * 2], *PIXEL)
    with pytest.raises(InputError, match="No scene"):
        new_engine().prepare([band], [GRID.whole])
    assert new_engine().scene_count(band.scenes) == 0
    assert not earth_engine.requests("computeFeatures", "computePixels")


def test_a_period_without_cloud_scores_names_the_other_mask(earth_engine, new_engine):
    period = earth_engine.world.unscored_period
    with pytest.raises(InputError, match=r'None of the 3 scenes.*cloud_mask = "scl"'):
        new_engine().sample([bands_of("sentinel-2", period)["B4"]], *PIXEL)
    band = bands_of("sentinel-2", period, cloud_mask="scl")["B4"]
    assert np.isfinite(new_engine().sample([band], *some_pixels(GRID, 20))).any()


def test_a_scene_without_a_cloud_score_is_reported_and_not_counted(new_engine, caplog):
    engine, band = new_engine(), bands_of("sentinel-2")["B4"]
    engine.sample([band], *PIXEL)
    assert "1 of the 10 scenes" in caplog.text
    assert engine.scene_count(band.scenes) == 9


@pytest.mark.parametrize(
    ("status", "message", "kind", "remedy"),
    [
        (403, "Project p is not registered to use Earth Engine.", InputError, "Register it"),
        (403, "Earth Engine API has not been used in project 1 before", InputError, "Enable it"),
        (403, "Caller does not have required permission to use project p.", InputError, "roles/"),
        (403, "Permission 'earthengine.computations.create' denied on p", InputError, "roles/"),
        (400, "Project 'projects/p' not found or deleted.", InputError, "Set project"),
        (401, "Unauthorized", InputError, "earthengine authenticate"),
        (429, "Exceeded Earth Engine concurrency limit", EarthEngineError, "over a quota"),
        (500, "An internal error has occurred.", EarthEngineError, "again later"),
        (400, "Something new.", EarthEngineError, "Something new"),
        (400, "Computation timed out.", EarthEngineError, "Shorten the period"),
        (400, "Object too large (129662248 bytes).", EarthEngineError, "Shorten the period"),
        (400, "Computed value is too large.", EarthEngineError, "Shorten the period"),
        (DROP, "", EarthEngineError, "Check the network"),
    ],
)
def test_each_failure_names_its_remedy(earth_engine, new_engine, status, message, kind, remedy):
    earth_engine.fail(status, message, route="computeFeatures")
    with pytest.raises(kind, match=remedy):
        new_engine().sample([RED], *PIXEL)


def test_an_unregistered_project(new_engine):
    with pytest.raises(InputError, match="not registered"):
        new_engine(project="another-project").sample([RED], *PIXEL)


def test_a_service_that_is_down(new_engine):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        engine = new_engine(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(EarthEngineError, match="could not be reached"):
            engine.sample([RED], *PIXEL)


def test_a_service_that_never_replies(new_engine, monkeypatch):
    monkeypatch.setattr("gee_forest.earthengine.transport.REPLY_DEADLINE_S", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        engine = new_engine(url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(EarthEngineError, match="ReadTimeout"):
            engine.sample([RED], *PIXEL)


def test_passing_faults_change_nothing(earth_engine, new_engine):
    for status in (429, 503, DROP):
        earth_engine.fail(status, "Try again.", route="computePixels", times=1)
    assert_array_equal(new_engine().read([RED, NIR], GRID.whole), expected_on(GRID, earth_engine))


def test_a_download_that_is_too_large_is_split(earth_engine, new_engine):
    earth_engine.memory_limit = 40_000
    earth_engine.fail(400, "Computation timed out.", route="computePixels", times=1)
    assert_array_equal(new_engine().read([RED, NIR], GRID.whole), expected_on(GRID, earth_engine))
    grids = [request.body["grid"] for request in earth_engine.requests("computePixels")]
    assert {grid["affineTransform"]["scaleX"] for grid in grids} == {30}


def test_sampling_is_split_down_to_one_value(earth_engine, new_engine):
    earth_engine.memory_limit = 1
    rows, cols = some_pixels(GRID, 5)
    values = new_engine().sample([RED, NIR], rows, cols)
    assert_array_equal(values, expected_on(GRID, earth_engine)[:, rows, cols])


@pytest.mark.parametrize("loss", ["row", "value"])
def test_an_incomplete_reply_is_not_taken_for_clouds(new_engine, monkeypatch, tmp_path, loss):
    def lossy(server, body):
        page = routes.compute_features(server, body)
        page["features"].pop() if loss == "row" else page["features"][0]["properties"].pop("f0")
        return page

    monkeypatch.setitem(
        routes.ROUTES, "computeFeatures", (*routes.ROUTES["computeFeatures"][:2], lossy)
    )
    with pytest.raises(EarthEngineError, match="lacks values"):
        new_engine().sample([RED], *some_pixels(GRID, 5))
    assert not list(tmp_path.rglob("samples"))


def test_downloads_run_side_by_side_up_to_the_number_of_workers(
    earth_engine, new_engine, monkeypatch
):
    grid, both_waiting = grid_of(10, WEST, NORTH, (300, 300)), threading.Barrier(2, timeout=30)
    monkeypatch.setattr(earth_engine, "spend_memory", lambda values: both_waiting.wait())
    engine = new_engine(grid, workers=2)
    engine.prepare([RED, NIR], [grid.whole])
    assert earth_engine.most_concurrent == 2
    assert_array_equal(engine.read([RED, NIR], grid.whole), expected_on(grid, earth_engine))


def test_threads_do_not_share_a_session():
    transport = Transport(use_proxy=False)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: transport.session).result() is not transport.session
