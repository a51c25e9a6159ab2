from dataclasses import replace

import pytest

from gee_forest.ensembles.auto import CANDIDATES
from gee_forest.ensembles.recipes import MODELS


@pytest.fixture
def small_models(monkeypatch):
    """The same models with few trees, for tests that fit hundreds of them."""
    for name in CANDIDATES:

        def build(seed, full=MODELS[name].build):
            model = full(seed).set_params(n_estimators=8)
            return model.set_params(learning_rate=0.4) if hasattr(model, "learning_rate") else model

        monkeypatch.setitem(MODELS, name, replace(MODELS[name], build=build))
