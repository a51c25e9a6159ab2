import os
import subprocess
import sys
import time
from functools import partial
from multiprocessing import active_children
from threading import Barrier, Event, current_thread, main_thread

import pytest

from gee_forest.validation import fitting


def wait_for_another_process(folder):
    """Slow, until a second process has run it too."""
    (folder / str(os.getpid())).touch()
    if len(list(folder.iterdir())) < 2:
        time.sleep(0.5)
    return os.getpid()


def fail_elsewhere(folder, home):
    if wait_for_another_process(folder) != home:
        raise ValueError("from the other process")


KILLED_RUN = """
import os, time
from gee_forest.validation import fitting

def job(run=os.getpid()):
    if os.getpid() != run:
        os.kill(run, 9)
        return bytes(10_000_000)
    time.sleep(0.1)

fitting.PATIENCE_SECONDS, fitting.cpu_count = 0, lambda: 2
list(fitting.run_each([job] * 1000, on_threads=False))
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows does not tell that a parent has ended")
def test_a_killed_run_leaves_no_worker():
    # The output ends only once every process that inherited it has.
    run = subprocess.run([sys.executable, "-c", KILLED_RUN], capture_output=True, timeout=120)
    assert run.returncode == -9


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(fitting, "cpu_count", lambda: 2)


@pytest.fixture
def impatient(two_cores, monkeypatch):
    monkeypatch.setattr(fitting, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(fitting, "PATIENCE_ON_THREADS", 0)


def test_quick_work_starts_no_process(two_cores):
    found = dict(fitting.run_each([os.getpid] * 6, on_threads=True))
    assert found == dict.fromkeys(range(6), os.getpid())


def test_slow_work_that_is_nearly_done_starts_no_process(two_cores, monkeypatch):
    done = []
    monkeypatch.setattr(fitting, "process_time", lambda: len(done))
    monkeypatch.setattr(fitting, "PATIENCE_ON_THREADS", 7)
    monkeypatch.setattr(fitting, "ProcessPoolExecutor", lambda *_, **__: done.append(None))
    list(fitting.run_each([lambda: done.append(time.sleep(0.01))] * 12, on_threads=True))
    assert len(done) == 12


def test_a_worker_that_is_still_loading_ends_with_the_work(impatient):
    before = set(active_children())
    list(fitting.run_each([partial(time.sleep, 0.02)] * 6, on_threads=True))
    assert set(active_children()) <= before


def test_quick_work_is_shared_between_threads(two_cores):
    meeting = Barrier(2, timeout=60)
    found = fitting.run_each([meeting.wait] * 2, on_threads=True)
    assert sorted(place for _, place in found) == [0, 1]


def test_work_that_holds_the_gil_stays_on_one_thread(two_cores):
    def job():
        time.sleep(0.01)
        return current_thread()

    assert {one for _, one in fitting.run_each([job] * 6, on_threads=False)} == {main_thread()}


@pytest.mark.parametrize("on_threads", [True, False])
def test_slow_work_is_shared_between_processes(impatient, tmp_path, on_threads):
    slow = [partial(wait_for_another_process, tmp_path)] * 400
    assert any(pid != os.getpid() for _, pid in fitting.run_each(slow, on_threads=on_threads))


def test_an_error_in_another_process_is_raised_here_and_ends_it(impatient, tmp_path):
    before = set(active_children())
    with pytest.raises(ValueError, match="from the other process"):
        list(
            fitting.run_each(
                [partial(fail_elsewhere, tmp_path, os.getpid())] * 400, on_threads=True
            )
        )
    assert set(active_children()) <= before


@pytest.mark.parametrize(("error", "seconds"), [(ValueError, 0.1), (KeyboardInterrupt, 60)])
def test_no_job_outlives_an_error_or_ctrl_c(two_cores, error, seconds):
    begun, naps, threads = Event(), [], []

    def job():
        if current_thread() is main_thread():
            begun.wait(60)
            raise error
        threads.append(current_thread())
        begun.set()
        while len(naps) < seconds * 100:
            naps.append(time.sleep(0.01))

    with pytest.raises(error):
        list(fitting.run_each([job] * 9, on_threads=True))
    assert not any(thread.is_alive() for thread in threads)
    assert len(naps) < 6000
