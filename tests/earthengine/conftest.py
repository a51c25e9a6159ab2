from types import SimpleNamespace

import pytest

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.engine import EarthEngine
from tests.earthengine.truth import grid_of


@pytest.fixture(autouse=True)
def no_pause_between_retries(monkeypatch):
    monkeypatch.setattr("googleapiclient.http.random", SimpleNamespace(random=lambda: 0))


@pytest.fixture
def new_engine(earth_engine, tmp_path):
    """Makes engines that share a cache, as successive runs of a study do."""

    def make(grid=None, cache="cache", **settings):
        settings = {"project": earth_engine.project, "url": earth_engine.url} | settings
        return EarthEngine(grid or grid_of(), Connection(**settings), tmp_path / cache)

    return make
