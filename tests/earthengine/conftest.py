import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.engine import EarthEngine
from gee_forest.earthengine.session import signed_in
from tests.earthengine.models import Pixels
from tests.earthengine.truth import grid_of, some_pixels


@pytest.fixture(autouse=True)
def no_pause_between_retries(monkeypatch):
    monkeypatch.setattr("gee_forest.earthengine.transport.FIRST_PAUSE_S", 0)


@pytest.fixture
def new_engine(earth_engine, tmp_path):
    """Makes engines that share a cache, as successive runs of a study do."""

    def make(grid=None, cache="cache", **settings):
        settings = {"project": earth_engine.project, "url": earth_engine.url} | settings
        return EarthEngine(grid or grid_of(), Connection(**settings), tmp_path / cache)

    return make


@pytest.fixture
def evaluate(new_engine):
    """Downloads a whole grid, having checked that some of its pixels sample to the same."""

    def run(expressions, grid):
        engine, (rows, cols) = new_engine(grid), some_pixels(grid, 25)
        samples = engine.sample(expressions, rows, cols)
        values = engine.read(expressions, grid.whole)
        assert_array_equal(samples, values[:, rows, cols])
        return values

    return run


@pytest.fixture
def pixels(earth_engine, monkeypatch):
    connection = Connection(project=earth_engine.project, url=earth_engine.url)
    with signed_in(connection), threadpool_limits(1):
        yield Pixels(earth_engine, monkeypatch)
