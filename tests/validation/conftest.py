import pytest


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """Starting processes costs these small fits more than it saves."""
    monkeypatch.setattr("gee_forest.validation.fitting.cpu_count", lambda: 1)
