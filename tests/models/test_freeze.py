import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from xgboost import XGBRegressor, XGBRFRegressor

from gee_forest.errors import InputError
from gee_forest.frozen.trees import LEAF
from gee_forest.models.freeze import form_of, freeze
from gee_forest.models.freeze_trees import XGBOOST_OBJECTIVES
from tests.frozen.reference import with_neighbours

NAMES = ["flat", "noise", "red", "height", "slope"]


def plots(count=150, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 5)) * [0, 1e-3, 1, 1000, 1]
    X[:, 4] = X[:, 4].round(1)
    return X, 20 + 3 * X[:, 2] + X[:, 3] / 400 + 2 * X[:, 4] + rng.normal(size=count)


def on_thresholds(form, X):
    """The plots, and copies with one feature on a threshold or one float32 step from it."""
    rng, rows = np.random.default_rng(0), [X]
    for feature in set(form.feature.tolist()) - {LEAF}:
        values = with_neighbours(form.value[form.feature == feature]).repeat(4)
        rows.append(X[rng.integers(len(X), size=len(values))])
        rows[-1][:, feature] = values
    return np.concatenate(rows)


def assert_same(estimator, X):
    model = freeze(estimator)
    rows = on_thresholds(form_of(estimator), X)
    # XGBoost adds in float32; scikit-learn may fuse a multiplication into each addition.
    tolerance = 5e-5 if isinstance(estimator, XGBRegressor) else 1e-12
    assert_allclose(model.predict(rows), estimator.predict(rows), rtol=0, atol=tolerance)


def forest(**settings):
    return RandomForestRegressor(9, random_state=0, **settings)


def boosting(**settings):
    return GradientBoostingRegressor(n_estimators=12, random_state=0, **settings)


def xgboost(n_estimators=12, **settings):
    return XGBRegressor(n_estimators=n_estimators, n_jobs=1, random_state=0, **settings)


SUPPORTED = [
    DecisionTreeRegressor(random_state=0),
    DecisionTreeRegressor(max_leaf_nodes=17, random_state=0),
    DecisionTreeRegressor(ccp_alpha=0.1, random_state=0),
    ExtraTreeRegressor(random_state=0),
    ExtraTreesRegressor(9, random_state=0),
    forest(),
    forest(max_leaf_nodes=12),
    forest(criterion="poisson"),
    forest(monotonic_cst=[0, 1, 1, 0, 0]),
    forest(min_samples_split=1000),
    boosting(),
    boosting(init="zero", subsample=0.5, max_leaf_nodes=7),
    boosting(n_iter_no_change=1, tol=1.0),
    *(boosting(loss=loss) for loss in ("absolute_error", "huber", "quantile")),
    xgboost(tree_method="exact", gamma=5.0),
    xgboost(tree_method="approx", base_score=3.0),
    xgboost(grow_policy="lossguide", max_leaves=9),
    xgboost(booster="dart", rate_drop=0.4),
    xgboost(gamma=1e9),
    xgboost(objective=lambda truth, guess: (guess - truth, np.ones_like(truth))),
    xgboost(objective="reg:quantileerror", quantile_alpha=0.8),
    *(xgboost(objective=name) for name in XGBOOST_OBJECTIVES if "quantile" not in name),
    XGBRFRegressor(n_estimators=9, n_jobs=1, random_state=0),
]


@pytest.mark.parametrize("estimator", SUPPORTED, ids=lambda model: type(model).__name__)
def test_frozen_trees_predict_what_the_library_does(estimator):
    X, y = plots()
    assert_same(clone(estimator).fit(X, y), X)


@given(
    estimator=st.sampled_from([forest(), boosting(), xgboost(), xgboost(tree_method="exact")]),
    values=st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=12),
    seed=st.integers(0, 2**32 - 1),
)
def test_any_scale_of_feature_and_any_ties(estimator, values, seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([*values, *with_neighbours(values)], (40, 3))
    assert_same(clone(estimator).fit(X, rng.normal(size=40)), X)


@pytest.mark.parametrize("estimator", [forest(), xgboost(), xgboost(tree_method="exact")])
def test_a_model_trained_with_gaps_agrees_on_complete_rows(estimator):
    X, y = plots()
    gappy = np.where(y[:, None] > 24, np.nan, X)
    assert_same(clone(estimator).fit(gappy, y), X)


def test_a_very_deep_tree():
    X, y = np.arange(1500.0)[:, None], np.arange(1500.0) % 2
    tree = DecisionTreeRegressor().fit(X, y)
    assert tree.get_depth() > 1000
    assert_same(tree, X)


def test_more_than_65535_thresholds_on_one_feature():
    X = np.arange(70_000.0)[:, None]
    tree = DecisionTreeRegressor().fit(X, X[:, 0])
    assert tree.get_n_leaves() == len(X)
    assert_same(tree, X)


@pytest.mark.parametrize(
    "settings", [{}, {"num_parallel_tree": 3}, {"booster": "dart", "rate_drop": 0.2}]
)
def test_rounds_after_the_best_are_left_out(settings):
    (X, y), held_out = plots(), plots(seed=1)
    estimator = xgboost(200, early_stopping_rounds=3, learning_rate=0.8, **settings)
    estimator.fit(X, y, eval_set=[held_out], verbose=False)
    assert estimator.best_iteration + 1 < estimator.get_booster().num_boosted_rounds()
    assert_same(estimator, X)


def test_xgboost_read_from_its_own_file(tmp_path):
    X, y = plots()
    xgboost().fit(X, y).save_model(tmp_path / "model.json")
    loaded = XGBRegressor()
    loaded.load_model(tmp_path / "model.json")
    assert_same(loaded, X)


def selecting(model):
    return make_pipeline(VarianceThreshold(), "passthrough", SelectKBest(f_regression, k=3), model)


@pytest.mark.parametrize(
    "estimator",
    [
        selecting(forest()),
        selecting(xgboost()).set_output(transform="pandas"),
        make_pipeline(
            "passthrough", selecting(GridSearchCV(forest(), {"max_depth": [2, 4]}, cv=2))
        ),
        GridSearchCV(selecting(forest()), {"randomforestregressor__max_depth": [2, 4]}, cv=2),
    ],
)
def test_only_selected_features_are_needed(estimator):
    X, y = plots()
    table = pd.DataFrame(X, columns=NAMES)
    model = freeze(estimator.fit(table, y))
    assert model.features == ("red", "height", "slope")
    assert_allclose(model.predict(table[NAMES[:1:-1]]), estimator.predict(table), rtol=1e-6)
    with pytest.raises(InputError, match="by name"):
        model.predict(X)


def test_a_pipeline_fitted_without_names_takes_the_whole_array():
    X, y = plots()
    pipeline = selecting(forest()).fit(X, y)
    model = freeze(pipeline)
    assert model.features == ("x2", "x3", "x4")
    assert_array_equal(model.predict(X), pipeline.predict(X))
    with pytest.raises(InputError, match="5 columns"):
        model.predict(X[:, 2:])


class Doubling(DecisionTreeRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


class Scaling(VarianceThreshold):
    def transform(self, X):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (HistGradientBoostingRegressor(max_iter=2), "supported models"),
        (Doubling(), "supported models"),
        (make_pipeline(Normalizer(), forest()), "Normalizer.*selectors"),
        (make_pipeline(Scaling(), forest()), "Scaling.*selectors"),
        (GridSearchCV(forest(), {}, cv=2, refit=False), "refit"),
        (boosting(init=LinearRegression()), "init"),
        (xgboost(objective="count:poisson"), "count:poisson"),
        (xgboost(objective="reg:logistic"), "reg:logistic"),
        (xgboost(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), "2 targets"),
        (xgboost(booster="gblinear"), "booster"),
        (xgboost(missing=0), "missing"),
        (xgboost(0), "no trees"),
    ],
)
def test_what_cannot_be_exact_is_refused(estimator, message):
    X, y = plots()
    with pytest.raises(InputError, match=message):
        freeze(estimator.fit(X, (y > 20).astype(int)))


@pytest.mark.parametrize("estimator", [forest(), xgboost()])
def test_several_targets_are_refused(estimator):
    X, y = plots()
    with pytest.raises(InputError, match="targets"):
        freeze(estimator.fit(X, np.column_stack([y, y])))


def test_categories_are_refused():
    table = pd.DataFrame({"species": pd.Categorical([3, 7, 12] * 20)})
    with pytest.raises(InputError, match="categorical"):
        freeze(xgboost(enable_categorical=True).fit(table, [1, 9, 2] * 20))


@pytest.mark.parametrize(
    "estimator", [forest(), boosting(), xgboost(), selecting(forest()), GridSearchCV(forest(), {})]
)
def test_unfitted_is_refused(estimator):
    with pytest.raises(InputError, match="not fitted"):
        freeze(estimator)


@pytest.mark.parametrize("thing", [None, "rf", RandomForestRegressor])
def test_what_is_no_estimator_is_refused(thing):
    with pytest.raises(InputError, match="supported models"):
        freeze(thing)
