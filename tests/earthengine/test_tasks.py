import contextlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ee
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gee_forest.earthengine import storage
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.jobs import table_job
from gee_forest.earthengine.session import signed_in
from gee_forest.earthengine.storage import Storage
from gee_forest.earthengine.tasks import Tasks
from gee_forest.errors import EarthEngineError, InputError
from tests.standin.server import DROP

BUCKET, ASSETS = "gs://test-bucket/out", "projects/test-project/assets/forest/models"
SUBMITTER = """
import sys, pathlib, ee
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.jobs import table_job
from gee_forest.earthengine.tasks import Tasks

table = lambda: ee.FeatureCollection([ee.Feature(None, {"n": 0})])
job = table_job("rows-0", Destination.parse("gs://test-bucket/out"), table, ["n"])
Tasks(Connection("test-project", url=sys.argv[1]), pathlib.Path(sys.argv[2])).submit([job])
"""


def job(n=0, to=BUCKET):
    def table():
        return ee.FeatureCollection([ee.Feature(ee.Geometry.Point([0, 0]), {"n": n})])

    return table_job(f"rows-{n}", Destination.parse(to), table, ["n"])


@pytest.fixture
def connection(earth_engine, monkeypatch):
    monkeypatch.setattr("gee_forest.earthengine.tasks.FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr(storage, "RETRY", storage.RETRY.with_delay(0.001, 0.001).with_timeout(1))
    return Connection(earth_engine.project, url=earth_engine.url)


@pytest.fixture
def tasks(connection, tmp_path):
    return Tasks(connection, tmp_path)


def test_a_job_is_sent_once_and_its_file_arrives(tasks, earth_engine):
    earth_engine.batch.polls = 3
    tasks.submit([job()])
    (done,) = tasks.finish(tasks.submit([job()]), 60)
    assert tasks.submit([job()]) == [done]
    assert len(earth_engine.requests("exportTable")) == 1
    assert (done.output, done.eecu_seconds) == (f"{BUCKET}/rows-0", 1.5)
    assert earth_engine.buckets["test-bucket"] == {"out/rows-0.csv": b"n\n0\n"}


def test_a_process_killed_between_submitting_and_recording(tasks, earth_engine, tmp_path):
    def kill(request):
        if request.route == "exportTable":
            process.kill()
            process.wait()

    earth_engine.on_request = kill
    process = subprocess.Popen([sys.executable, "-c", SUBMITTER, earth_engine.url, tmp_path])
    assert process.wait(120) != 0
    assert [(task.state, task.operation) for task in tasks.recorded()] == [("unconfirmed", None)]
    (done,) = tasks.finish(tasks.submit([job()]), 60)
    assert [done.operation] == [operation.name for operation in earth_engine.batch.operations]
    assert len(earth_engine.requests("exportTable")) == 1


@pytest.mark.parametrize("refuses_repeats", [False, True])
def test_a_lost_reply_starts_no_second_task(tasks, earth_engine, refuses_repeats):
    earth_engine.batch.refuses_repeats = refuses_repeats
    earth_engine.fail(DROP, route="exportTable", times=1, late=True)
    assert [task.state for task in tasks.submit([job()])] == ["pending"]
    assert len(earth_engine.batch.operations) == 1


@pytest.mark.parametrize("folders", [["one"] * 4, ["one", "two", "three", "four"]])
def test_submitters_at_once(connection, earth_engine, tmp_path, folders):
    earth_engine.latency_s = 0.01

    def submit(folder):
        return Tasks(connection, tmp_path / folder).submit([job(0), job(1)])

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(submit, folders))
    assert len({tuple(task.operation for task in result) for result in results}) == 1
    assert len(earth_engine.batch.operations) == 2


def test_a_lost_ledger_finds_the_latest_attempt_on_any_page(tasks, earth_engine, tmp_path):
    earth_engine.batch.fail_next("Internal error.")
    tasks.retry(tasks.wait(tasks.submit([job()]), 60))
    tasks.submit([job(n) for n in range(1, 5)])
    (tmp_path / "tasks.json").unlink()
    assert [task.attempt for task in tasks.finish(tasks.submit([job()]), 60)] == [2]
    assert len(earth_engine.requests("exportTable")) == 6


FAULTS = st.tuples(
    st.sampled_from([DROP, 429, 503, 400]),
    st.sampled_from(["exportTable", "listOperations", "getOperation"]),
    st.sampled_from([1, 100]),
    st.booleans(),
)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(runs=st.lists(FAULTS, min_size=1, max_size=3), refuses_repeats=st.booleans())
def test_no_faults_start_a_task_twice(
    connection, earth_engine, tmp_path_factory, runs, refuses_repeats
):
    earth_engine.reset()
    earth_engine.batch.refuses_repeats = refuses_repeats
    tasks = Tasks(connection, tmp_path_factory.mktemp("ledger"))
    for status, route, times, late in runs:
        earth_engine.fail(status, "Fault.", route=route, times=times, late=late)
        with contextlib.suppress(EarthEngineError):
            tasks.submit([job(0), job(1)])
        earth_engine.clear_faults()
    tasks.finish(tasks.submit([job(0), job(1)]), 60)
    assert len(earth_engine.batch.operations) == 2


def test_a_failed_task_waits_for_retry(tasks, earth_engine):
    earth_engine.batch.fail_next("User memory limit exceeded.")
    for _ in range(2):
        with pytest.raises(EarthEngineError, match=r"Shorten the period.*tasks retry.*memory"):
            tasks.finish(tasks.submit([job()]), 60)
    failed = tasks.recorded()
    tasks.finish(tasks.retry(failed), 60)
    # As another process would, which had seen the same failure.
    assert [task.state for task in tasks.retry(failed)] == ["succeeded"]
    assert len(earth_engine.batch.operations) == 2


def test_a_full_queue_leaves_the_task_to_be_sent_later(tasks, earth_engine):
    earth_engine.batch.max_queued, earth_engine.batch.polls = 1, 100
    with pytest.raises(EarthEngineError, match="Too many tasks"):
        tasks.submit([job(0), job(1)])
    first, second = tasks.recorded()
    with pytest.raises(EarthEngineError, match=r"still running(.|\n)*never started"):
        tasks.finish([first, second], 0.01)
    assert [task.state for task in tasks.cancel([first])] == ["cancelled"]
    assert [(task.state, task.attempt) for task in tasks.retry([second])] == [("pending", 1)]


def test_a_forgotten_task_is_not_repeated_unasked(tasks, earth_engine):
    tasks.submit([job()])
    earth_engine.batch.operations[0].is_forgotten = True
    with pytest.raises(EarthEngineError, match="no longer known"):
        tasks.finish(tasks.submit([job()]), 60)
    assert len(earth_engine.batch.operations) == 1


def test_an_asset_is_made_only_while_it_is_absent(tasks, connection, earth_engine, tmp_path):
    earth_engine.fail(DROP, route="createAsset", times=1, late=True)
    (done,) = tasks.finish(tasks.submit([job(7, ASSETS)]), 60)
    earth_engine.batch.operations[0].is_forgotten = True
    assert Tasks(connection, tmp_path / "other").submit([job(7, ASSETS)])[0].state == "succeeded"
    assert len(earth_engine.batch.operations) == 1
    with signed_in(connection):
        ee.data.deleteAsset(done.output)
    tasks.finish(tasks.submit([job(7, ASSETS)]), 60)
    with signed_in(connection):
        assert ee.FeatureCollection(f"{ASSETS}/rows-7").aggregate_array("n").getInfo() == [7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b"\xff\xfe\xfd", "damaged"),
        (b"[]", "damaged"),
        (json.dumps({"version": 1, "tasks": [{"id": "../x"}]}).encode(), "damaged"),
        (b'{"version": 2, "tasks": []}', "needs a newer gee-forest"),
    ],
)
def test_an_unreadable_ledger_stops_everything(tasks, earth_engine, tmp_path, content, message):
    (tmp_path / "tasks.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        tasks.submit([job()])
    assert not earth_engine.batch.operations


@pytest.mark.parametrize(
    "text", ["bucket", "gs://", "gs://A", "s3://bucket", "drive://a/b", "projects/p/assets/a b"]
)
def test_other_destinations_are_refused(text):
    with pytest.raises(InputError, match="no place for an export"):
        Destination.parse(text)


def test_storage_keeps_to_its_own_address(connection, earth_engine, tmp_path, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "http://127.0.0.1:9")
    earth_engine.fail(503, route=("storageList", "storageDownload", "storageUpload"), times=2)
    bucket = Storage(connection)
    for name in "a", "b", "c", "森林 d", "deeper/e", "a":
        bucket.write(f"{BUCKET}/{name}", f"{name} {len(earth_engine.log)}")
    files = bucket.files(f"{BUCKET}/")
    assert [file.name for file in files] == ["out/a", "out/b", "out/c", "out/森林 d"]
    bucket.download(files[3], tmp_path / "d")
    assert (tmp_path / "d").read_bytes() == earth_engine.buckets["test-bucket"]["out/森林 d"]
    earth_engine.damages_downloads = True
    with pytest.raises(EarthEngineError, match="damaged on the way"):
        bucket.download(files[0], tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == ["d"]


def test_a_wrong_bucket_is_named(connection, earth_engine):
    Storage(connection).check_writable(BUCKET)
    with pytest.raises(InputError, match="has no gs://other"):
        Storage(connection).check_writable("gs://other")
    earth_engine.read_only_buckets.add("test-bucket")
    with pytest.raises(InputError, match=r"lacks storage\.objects\.create"):
        Storage(connection).check_writable(BUCKET)
