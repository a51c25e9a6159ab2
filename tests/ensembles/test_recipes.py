import json
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import r2_score

from gee_forest.ensembles import findings
from gee_forest.ensembles.recipes import MODEL_NAMES, SELECTION_NAMES, SELECTIONS, build_pipeline
from gee_forest.ensembles.smooth import SmoothMember
from gee_forest.errors import InputError
from gee_forest.models.forests import ForestRegressor
from gee_forest.models.freeze import freeze
from gee_forest.models.tuning import fit_copy


def test_the_names_load_no_heavy_library():
    code = "import sys, gee_forest.ensembles.recipes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"sklearn", "xgboost", "pandas", "scipy", "numba"}.isdisjoint(loaded)


def mixed_plots():
    """The target follows "b<1", one level of the category "type", and one band of the block."""
    random = np.random.default_rng(0)
    names = ["flat", "a[0]", "e0", "b<1", "copy", "type", "树高", "e1", "e2"]
    X = pd.DataFrame(random.normal(size=(60, 9)).astype(np.float32), columns=names, dtype=float)
    X["flat"], X["copy"], X["type"] = 1.0, X["a[0]"], np.resize([10.0, 20.0, 30.0], 60)
    return X, (X["b<1"] + 2 * (X["type"] == 20) + X["e1"] + random.normal(0, 0.2, 60)).to_numpy()


def mixed_pipeline(model, selection):
    return build_pipeline(model, selection, None, 0, categorical=[5], blocks=[[2, 7, 8]])


# Sampling takes seconds, and for this model these take the same path as `stepwise` or `auto`.
SLOW_REPEATS = {("bayes", "pearson"), ("bayes", "bootstrap"), ("bayes", "none")}


@pytest.mark.parametrize(
    ("model", "selection"), sorted(set(product(MODEL_NAMES, SELECTION_NAMES)) - SLOW_REPEATS)
)
def test_any_selector_works_with_any_model(model, selection, small_models):
    X, y = mixed_plots()
    pipeline = fit_copy(mixed_pipeline(model, selection), X, y, None)
    frozen = freeze(pipeline)
    assert frozen.predict(X) == pytest.approx(pipeline.predict(X), abs=1e-4)
    assert r2_score(y, pipeline.predict(X)) > 0.5

    ranked = findings.ranked_features(pipeline)
    assert sorted(ranked) == sorted(X)
    assert ranked[-2:] == ["flat", "copy"]
    assert all(k <= 5 for k in findings.sweep(pipeline))
    for table in json.loads(json.dumps(findings.tables(pipeline), allow_nan=False)):
        assert all(len(row) == len(table["columns"]) for row in table["rows"])


@pytest.mark.parametrize("selection", SELECTIONS)
def test_categories_and_blocks_survive_the_dropping_of_earlier_columns(selection, small_models):
    X, y = mixed_plots()
    pipeline = fit_copy(mixed_pipeline("mlr", selection), X, y, None)
    given = set(pipeline[:-1].get_feature_names_out())
    assert {"b<1", "e0", "e1", "e2", "type=10", "type=20", "type=30"} <= given
    assert pipeline.score(X, y) > 0.97
    assert "type=20" in [row[0] for row in findings.tables(pipeline)[-1]["rows"]]
    assert np.array_equal(pipeline.predict(X), pipeline.fit(X, y).predict(X))


def test_without_a_selector_the_models_importances_rank():
    forest = fit_copy(mixed_pipeline("rf", "none"), *mixed_plots(), None)
    assert set(findings.ranked_features(forest)[:3]) == {"b<1", "type", "e1"}


@pytest.mark.parametrize("selection", ["auto", "correlation", "importance"])
@pytest.mark.parametrize("model", ["auto", "rf", "gbrt"])
def test_no_fit_at_any_depth_sees_part_of_a_group(model, selection, small_models, monkeypatch):
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(12), 3))
    # A plot's target tells the spy its group.
    X, y = random.normal(size=(36, 6)), groups + random.random(36) / 2
    seen = []
    for library in (ForestRegressor, GradientBoostingRegressor, SmoothMember):

        def spy(self, X, y, fit=library.fit, **groups):
            seen.append(np.unique(y.astype(int), return_counts=True)[1])
            return fit(self, X, y, **groups)

        monkeypatch.setattr(library, "fit", spy)
    monkeypatch.delattr(ForestRegressor, "out_of_bag")

    fit_copy(build_pipeline(model, selection, None, 0), X, y, groups)
    assert all((sizes == 3).all() for sizes in seen)
    assert min(map(len, seen)) < 12


@pytest.mark.parametrize(
    ("model", "selection"), [*((name, "auto") for name in MODEL_NAMES), ("gbrt", "importance")]
)
def test_five_plots_in_two_groups_are_enough(model, selection, small_models):
    X, y = np.split(np.random.default_rng(0).normal(size=(5, 9)), [8], axis=1)
    fitted = fit_copy(build_pipeline(model, selection, None, 0), X, y[:, 0], [0, 1, 1, 1, 1])
    assert freeze(fitted).predict(X) == pytest.approx(fitted.predict(X), abs=1e-4)


def test_the_selectors_parameters_reach_it():
    pipeline = build_pipeline("mlr", "stepwise", None, 0, selection_parameters={"max_vif": 5})
    assert pipeline["selection"].max_vif == 5


@pytest.mark.parametrize(
    ("selection", "settings", "message"),
    [
        ("stepwise", {"max_fiv": 5}, "Did you mean 'max_vif'"),
        ("none", {"alpha": 0.1}, "takes none"),
        ("auto", {"max_vif": 5}, "takes none"),
        ("pearson", {"alpha": "0.1"}, "must be a number, not '0.1'"),
    ],
)
def test_bad_parameters_of_a_selector_are_explained(selection, settings, message):
    with pytest.raises(InputError, match=message):
        build_pipeline("mlr", selection, None, 0, selection_parameters=settings)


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
