from dataclasses import replace

import pytest

from gee_forest.ensembles import auto, members
from gee_forest.ensembles.recipes import MODELS
from gee_forest.selection import top_k


def few_trees(model):
    model.set_params(n_estimators=4)
    return model.set_params(learning_rate=0.5) if hasattr(model, "learning_rate") else model


@pytest.fixture
def small_models(monkeypatch):
    """The same models with few trees and folds, for tests that fit hundreds of them."""
    for name in ("rf", "gbrt", "xgboost"):

        def build(seed, full=MODELS[name].build):
            return few_trees(full(seed))

        monkeypatch.setitem(MODELS, name, replace(MODELS[name], build=build))
    monkeypatch.setattr(top_k, "random_forest", MODELS["rf"].build)
    monkeypatch.setattr(auto, "FOLDS", 2)
    for constant in ("TREES", "TRIAL_TREES"):
        monkeypatch.setattr(members, constant, 4)
    monkeypatch.setattr(members, "BOOSTING_ROUNDS", (4, 4))
