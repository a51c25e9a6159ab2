"""Retries, deadlines, concurrency and the pieces of split requests."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gee_forest.earthengine import transport
from gee_forest.earthengine.failures import NoAnswerError, TooLargeError
from gee_forest.earthengine.pieces import in_pieces
from gee_forest.earthengine.transport import REPLIES_PER_STEP, Throttle, Transport
from gee_forest.errors import EarthEngineError
from tests.earthengine.test_failures import GRID, NIR, PIXEL, RED, expected_on
from tests.standin.server import DROP
from tests.study.test_earth_engine import write_study

BUSY = 429, "Exceeded Earth Engine concurrency limit."
PASSING = [BUSY, (503, "Unavailable."), (DROP, "")]
RESTRICTED = {"x-earth-engine-quota-status": "parallelism_restricted=true"}


def ask(http, server, number=0, method="value:compute"):
    body = json.dumps({"expression": {"result": "0", "values": {"0": {"constantValue": number}}}})
    url = f"{server.url}/v1/projects/{server.project}/{method}"
    return json.loads(http.request(url, "POST", body)[1]).get("result")


def ask_many(http, server, count):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda number: ask(http, server, number), range(count)))


def test_a_thousand_calls_survive_a_third_of_requests_failing(earth_engine):
    http = Transport(use_proxy=False, workers=8)
    earth_engine.fail_randomly(1 / 3, PASSING)
    assert ask_many(http, earth_engine, 1000) == list(range(1000))
    assert 1350 < len(earth_engine.log) < 1650


def test_concurrency_falls_to_one_and_recovers(earth_engine):
    http = Transport(use_proxy=False, workers=8)
    earth_engine.fail(*BUSY, times=3)
    ask(http, earth_engine)
    earth_engine.latency_s = 0.005
    ask_many(http, earth_engine, REPLIES_PER_STEP - 1)
    assert earth_engine.most_concurrent == 1
    ask_many(http, earth_engine, 8 * REPLIES_PER_STEP)
    assert earth_engine.most_concurrent > 1 and http.throttle.limit == 8


def test_a_server_with_room_for_one_is_seldom_overrun(earth_engine):
    earth_engine.max_concurrent, earth_engine.latency_s = 1, 0.002
    assert ask_many(Transport(use_proxy=False, workers=8), earth_engine, 100) == list(range(100))
    assert len(earth_engine.log) < 140


def test_a_burst_of_refusals_halves_the_limit_once():
    throttle = Throttle(8)
    with ExitStack() as stack:
        for report in [stack.enter_context(throttle.turn()) for _ in range(8)]:
            report(True)
    assert throttle.limit == 4


@pytest.mark.parametrize("status", [503, DROP])
def test_a_request_that_starts_a_task_is_repeated_only_if_turned_away(earth_engine, status):
    earth_engine.fail(*BUSY, route="exportImage", times=2)
    earth_engine.fail(status, route="exportImage")
    with pytest.raises(NoAnswerError):
        ask(Transport(use_proxy=False), earth_engine, method="image:export")
    assert [request.status for request in earth_engine.log] == [429, 429, status]


def test_retries_are_not_multiplied_by_the_clients_own(earth_engine, new_engine):
    earth_engine.fail(503, "Unavailable.", route="computeFeatures")
    with pytest.raises(EarthEngineError, match="Unavailable"):
        new_engine().sample([RED], *PIXEL)
    assert len(earth_engine.requests("computeFeatures")) == transport.MAX_ATTEMPTS


def test_the_deadline_ends_a_slow_reply_and_its_retries(earth_engine, monkeypatch):
    monkeypatch.setattr(transport, "CALL_DEADLINE_S", 0.01)
    earth_engine.latency_s = 0.02
    with pytest.raises(NoAnswerError, match="Timeout"):
        ask(Transport(use_proxy=False), earth_engine)
    assert len(earth_engine.log) == 1


def test_a_time_out_is_split_at_once_whatever_its_status(earth_engine, new_engine):
    earth_engine.fail(504, "Deadline exceeded.", route="computePixels", times=1)
    assert_array_equal(new_engine().read([RED, NIR], GRID.whole), expected_on(GRID, earth_engine))
    sent = [request.body["grid"] for request in earth_engine.requests("computePixels")]
    assert [grid["dimensions"]["height"] for grid in sent[:3]] == [256, 128, 128]


def test_what_cannot_be_split_outlasts_a_passing_lack_of_memory(earth_engine, new_engine):
    for route in ("computeValue", "computeFeatures"):
        earth_engine.fail(400, "User memory limit exceeded.", route=route, times=2)
    assert new_engine().sample([RED], *PIXEL) > 0


@given(st.integers(1, 4), st.integers(1, 9), st.integers(1, 12), st.sets(st.integers(0, 40)))
def test_no_piece_is_sent_twice_wherever_runs_are_stopped(
    tmp_path_factory, bands, rows, limit, stops
):
    folder, sent, count = tmp_path_factory.mktemp("pieces") / "request", [], iter(range(10**6))

    def request(subjects, places, splits):
        if next(count) in stops:
            raise KeyboardInterrupt
        sent.append((tuple(subjects), tuple(places)))
        if len(subjects) * len(places) > limit:
            raise TooLargeError
        return np.float32(np.add.outer(np.multiply(subjects, 100), places))

    values = None
    while values is None:
        try:
            values = in_pieces(request, range(bands), np.arange(rows), folder)
        except KeyboardInterrupt:
            continue
    assert_array_equal(values, np.add.outer(np.arange(bands) * 100, np.arange(rows)))
    assert len(sent) == len(set(sent)) and not folder.exists()


def test_a_later_run_finishes_a_split_tile(earth_engine, new_engine):
    earth_engine.memory_limit = 40_000
    earth_engine.fail(400, "Something new.", route="computePixels", after=4, times=1)
    with pytest.raises(EarthEngineError, match="Something new"):
        new_engine().read([RED, NIR], GRID.whole)
    assert [r.status for r in earth_engine.requests("computePixels")] == [400, 400, 200, 200, 400]
    assert_array_equal(new_engine().read([RED, NIR], GRID.whole), expected_on(GRID, earth_engine))
    sent = [request.text for request in earth_engine.requests("computePixels")]
    assert len(set(sent)) == len(sent) - 1


@pytest.mark.filterwarnings("error:.*restricted mode")
def test_restricted_mode_is_noted_once_in_a_run(earth_engine, tmp_path):
    study, _ = write_study(tmp_path, earth_engine, "landsat")
    earth_engine.headers = RESTRICTED
    assert sum("restricted mode" in note for note in study.map().notes) == 1


def test_restricted_mode_is_logged_again_by_a_later_run(earth_engine, new_engine, caplog):
    for run, headers in enumerate([RESTRICTED, {}, RESTRICTED]):
        earth_engine.headers = headers
        caplog.clear()
        new_engine(cache=str(run)).sample([RED], *PIXEL)
        assert caplog.text.count("restricted mode") == len(headers)
