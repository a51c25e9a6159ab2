import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from xgboost import XGBRegressor

from gee_forest.ensembles.recipes import MODEL_NAMES, SELECTION_NAMES, build_pipeline
from gee_forest.errors import InputError
from gee_forest.validation.training import train


def test_the_names_load_no_heavy_library():
    code = "import sys, gee_forest.ensembles.recipes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"sklearn", "xgboost", "pandas", "scipy", "numba"}.isdisjoint(loaded)


@pytest.mark.parametrize("selection", SELECTION_NAMES)
@pytest.mark.parametrize("model", MODEL_NAMES)
def test_no_fit_at_any_depth_sees_part_of_a_group(model, selection, small_models, monkeypatch):
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(12), 3))
    features = pd.DataFrame(random.normal(size=(36, 5)), columns=["a[0]", "b<1", "c]", "树高", "e"])
    # A plot's target tells the spy its group.
    target = pd.Series(groups + random.random(36) / 2)
    seen = []
    for library in (RandomForestRegressor, GradientBoostingRegressor, XGBRegressor):

        def spy(self, X, y, fit=library.fit):
            assert not getattr(self, "oob_score", False)
            seen.append(np.unique(y.astype(int), return_counts=True)[1])
            return fit(self, X, y)

        monkeypatch.setattr(library, "fit", spy)
    monkeypatch.setattr("gee_forest.validation.fitting.cpu_count", lambda: 1)

    train(features, target, model=model, selection=selection, folds=3, groups=groups)
    assert all((sizes == 3).all() for sizes in seen)
    tunes = model == "auto" or selection != "none"
    assert min(map(len, seen)) == (5 if tunes else 8)


def test_parameters_reach_the_model_and_the_judge_of_features():
    pipeline = build_pipeline("gbrt", "importance", {"max_depth": 2}, seed=7)
    for model in (pipeline["model"], pipeline["selection"].estimator):
        assert (model.max_depth, model.random_state) == (2, 7)


@pytest.mark.parametrize(
    ("model", "selection", "parameters", "message"),
    [
        ("xgbost", "none", None, "Did you mean 'xgboost'"),
        ("rf", "importances", None, "Did you mean 'importance'"),
        ("auto", "none", {"max_depth": 3}, "belong to one model"),
        ("rf", "none", {"n_estimator": 3}, "Did you mean 'n_estimators'"),
        ("xgboost", "none", {"max_dept": 3}, "Did you mean 'max_depth'"),
        ("xgboost", "none", {"n_estimators": 0}, "whole number from 1"),
        ("gbrt", "none", {"learning_rate": 50}, "at most 1, not 50"),
        ("gbrt", "none", {"learning_rate": np.nan}, "at most 1, not nan"),
        ("rf", "none", {"random_state": 3}, "seed instead"),
        ("gbrt", "none", {"n_iter_no_change": 3}, "groups"),
    ],
)
def test_bad_names_are_explained(model, selection, parameters, message):
    with pytest.raises(InputError, match=message):
        build_pipeline(model, selection, parameters, seed=0)
