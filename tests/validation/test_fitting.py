import os
import time
from functools import partial

import pytest

from gee_forest.validation import fitting


def meet(folder):
    """Ends only once another process runs it too."""
    (folder / str(os.getpid())).touch()
    for _ in range(6000):
        if len(list(folder.iterdir())) > 1:
            break
        time.sleep(0.05)
    return os.getpid()


def fail_elsewhere(folder, home):
    if meet(folder) != home:
        raise ValueError("from the other process")


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(fitting, "cpu_count", lambda: 2)


@pytest.fixture
def impatient(two_cores, monkeypatch):
    monkeypatch.setattr(fitting, "PATIENCE_SECONDS", 0)


def test_quick_work_starts_no_process(two_cores):
    assert dict(fitting.run_each([os.getpid] * 6)) == dict.fromkeys(range(6), os.getpid())


def test_slow_work_is_shared(impatient, tmp_path):
    found = dict(fitting.run_each([partial(meet, tmp_path)] * 3))
    assert set(found) == {0, 1, 2} and len(set(found.values())) == 2


def test_an_error_in_another_process_is_raised_here(impatient, tmp_path):
    with pytest.raises(ValueError, match="from the other process"):
        list(fitting.run_each([partial(fail_elsewhere, tmp_path, os.getpid())] * 2))
