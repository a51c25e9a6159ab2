import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_predict

from gee_forest.ensembles.recipes import MODELS
from gee_forest.errors import InputError
from gee_forest.validation.survey import Survey
from gee_forest.validation.training import train

QUICK = {"model": "rf", "selection": "none", "parameters": {"n_estimators": 10}}
LINEAR = {"model": "mlr", "selection": "none"}


def make_plots(plots=40, features=5):
    X, y = make_friedman1(plots, features, noise=1, random_state=0)
    index = np.arange(plots)[::-1] * 3
    return pd.DataFrame(X, index).add_prefix("band"), pd.Series(y, index, name="volume")


def library_model(name, **parameters):
    return MODELS[name].build(0).set_params(**parameters)


@pytest.mark.parametrize("name", ["rf", "gbrt", "xgboost"])
def test_predictions_and_scores_equal_the_libraries(name):
    X, y = make_plots()
    model = library_model(name, n_estimators=20)
    expected = cross_val_predict(model, X, y, cv=KFold(5, shuffle=True, random_state=0))

    result = train(X, y, model=name, selection="none", parameters={"n_estimators": 20})
    assert result.predictions == pytest.approx(expected, rel=1e-5)
    assert result.summary["r2"] == pytest.approx(metrics.r2_score(y, expected), abs=1e-5)
    assert result.model.predict(X) == pytest.approx(model.fit(X, y).predict(X), rel=1e-5)


@pytest.mark.parametrize("method", ["k-fold", "leave-one-out"])
def test_importance_is_each_features_share_of_a_linear_signal(method):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["a", "b", "c"])
    X /= X.std()
    rows = train(X, X.b + 2 * X.c, method=method, **LINEAR).summary["features"]
    assert [row["name"] for row in rows] == ["c", "b", "a"]
    assert [row["importance"] for row in rows] == pytest.approx([0.8, 0.2, 0], abs=0.04)


def test_outliers_are_flagged_and_dropped_only_from_training():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"height": np.linspace(1, 30, 80)})
    clean = 10 * X.height + random.uniform(-9, 9, 80)
    y = clean.mask(X.index.isin([5, 40]), clean * 10)
    kept, dropped = train(X, y, **LINEAR), train(X, y, drop_outliers=True, **LINEAR)
    assert np.flatnonzero(kept.table.outlier).tolist() == [5, 40]
    assert np.flatnonzero(dropped.table.dropped).tolist() == [5, 40]
    assert np.abs(dropped.predictions - 10 * X.height).max() < 5 < kept.summary["mae"]
    assert dropped.summary["n"] == 80 and dropped.summary["rmse"] > 100


def test_plots_needed_shrink_with_the_unexplained_variance():
    X, y = make_plots()
    summary = train(X, y, precision=0.01, **LINEAR).summary
    field_only = (1.96 * y.std() / y.mean() / 0.01) ** 2
    assert summary["plots_needed"]["field_only"] == pytest.approx(field_only, abs=4)
    with_model = field_only * (1 - summary["r2"])
    assert summary["plots_needed"]["with_model"] == pytest.approx(with_model, abs=4)


def test_leave_one_out_with_groups_leaves_out_groups():
    X, y = make_plots()
    groups = np.array(list("abcd") * 10)
    model = library_model("rf", n_estimators=10)
    result = train(X, y, Survey(groups=groups), method="leave-one-out", **QUICK)
    expected = cross_val_predict(model, X, y, cv=LeaveOneGroupOut(), groups=groups)
    assert result.predictions == pytest.approx(expected, rel=1e-5)
    assert "leave-one-group-out" in result.summary["method"]


def test_leave_one_out_gives_strict_json():
    result = train(*make_plots(10), method="leave-one-out", **QUICK)
    assert result.fold.tolist() == list(range(1, 11))
    assert [(fold["n"], fold["r2"]) for fold in result.summary["folds"]] == [(1, None)] * 10
    assert repr(json.loads(json.dumps(result.summary, allow_nan=False))) == repr(result.summary)


def test_a_hold_out_scores_only_its_plots_but_the_model_learns_from_all():
    X, y = make_plots()
    result = train(X, y, method="hold-out", test_share=0.25, **QUICK)
    test, model = result.fold == 1, library_model("rf", n_estimators=10)
    assert result.summary["n"] == test.sum() == 10
    assert np.isnan(result.predictions[~test]).all()
    expected = clone(model).fit(X[~test], y[~test]).predict(X[test])
    assert result.predictions[test] == pytest.approx(expected, rel=1e-5)
    assert result.model.predict(X) == pytest.approx(model.fit(X, y).predict(X), rel=1e-5)


def test_weights_weight_the_scores_and_not_the_fit():
    X, y = make_plots()
    weights = np.arange(1.0, 41)
    result = train(X, y, Survey(weights=weights), **QUICK)
    assert np.array_equal(result.predictions, train(X, y, **QUICK).predictions)
    expected = metrics.r2_score(y, result.predictions, sample_weight=weights)
    assert result.summary["r2"] == pytest.approx(expected)
    assert "weighted" in result.summary["explanation"]


def test_only_a_target_that_is_never_negative_is_clipped():
    X, y = make_plots()
    y = (y - y.median()).clip(lower=0)
    settings = {"model": "gbrt", "selection": "none", "folds": 2}
    clipped, free = train(X, y, **settings), train(X, y - 1e-6, **settings)
    assert clipped.predictions.min() == clipped.model.predict(X).min() == 0
    assert clipped.summary["mae"] == pytest.approx(np.abs(clipped.predictions - y).mean())
    assert free.predictions.min() < -0.01
    assert {fold["rrmse"] for fold in [free.summary, *free.summary["folds"]]} == {None}


def test_a_held_out_target_cannot_reach_its_own_prediction():
    X, y = make_plots(features=8)
    settings = {**QUICK, "selection": "correlation", "folds": 2}
    before = train(X, y, **settings)
    first = before.fold == 1
    after = train(X, y.mask(first, 1000 * X["band7"]), **settings)
    assert np.array_equal(before.predictions[first], after.predictions[first])
    assert not np.array_equal(before.predictions[~first], after.predictions[~first])


def test_results_depend_on_the_seed_and_not_on_the_cores(monkeypatch):
    X, y = make_plots(30)
    monkeypatch.setattr("gee_forest.validation.fitting.PATIENCE_ON_THREADS", 0)
    results, forest = [], {"model": "rf", "parameters": {"n_estimators": 40}, "selection": "none"}
    for cores, seed in [(2, 0), (1, 0), (1, 1)]:
        monkeypatch.setattr("gee_forest.validation.fitting.cpu_count", lambda cores=cores: cores)
        results.append(train(X, y, seed=seed, **forest).summary)
    assert results[0] == results[1] != results[2]


def test_the_summary_describes_the_selection():
    X, y = make_plots(60, 8)
    X = X.assign(flat=1.0, copy=X["band3"])[["flat", *X, "copy"]]
    result = train(X, y, **{**QUICK, "selection": "correlation"})
    rows, sweep = result.summary["features"], result.summary["sweep"]
    correlation = X.drop(columns=["flat", "copy"]).corrwith(y).sort_values(key=abs, ascending=False)
    k = max(sweep, key=lambda step: step["r2"])["k"]

    assert [step["k"] for step in sweep] == list(range(2, 9))
    assert [row["name"] for row in rows[k:]] == [*correlation.index[k:], "flat", "copy"]
    assert {row["name"]: row["correlation"] for row in rows[:8]} == pytest.approx(dict(correlation))
    assert [row["kept"] for row in rows] == [True] * k + [False] * (10 - k)
    assert set(result.model.features) == set(correlation.index[:k])
    assert sum(row["importance"] for row in rows[:k]) == pytest.approx(1)
    assert (rows[0]["folds_kept"], rows[-1]["folds_kept"], rows[-1]["importance"]) == (5, 0, None)
    assert repr(json.loads(json.dumps(result.summary, allow_nan=False))) == repr(result.summary)


def test_the_smallest_and_oddest_table_trains():
    rare = pd.DataFrame({"rare": [True] + [False] * 9})
    result = train(rare, pd.Series([0] * 9 + [4]), folds=2)
    assert np.isfinite(result.predictions).all()
    assert result.summary["model"]["name"] == "auto"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X[:9], y[:9]), "10 or more usable plots, but there are 9"),
        (lambda X, y: (X, y * 0 + 3), "'volume' is 3 at every plot"),
        (lambda X, y: (X, y.astype(str)), "'volume' must hold numbers"),
        (lambda X, y: (X, y.sort_index()), "same order"),
        (lambda X, y: (X * 0, y), "No feature varies"),
        (lambda X, y: (X[[]], y), "no features"),
        (lambda X, y: (X[["band1", "band1"]], y), "same name: band1"),
        (lambda X, y: (X.assign(gap=np.nan), y), "'gap' is nan at 40 of 40"),
        (lambda X, y: (X.assign(ratio=np.inf), y), "'ratio' is inf"),
        (lambda X, y: (X.assign(height=-3.4e38), y), "'height' is -3.4e"),
    ],
)
def test_unusable_plots_are_explained(spoil, message):
    with pytest.raises(InputError, match=message):
        train(*spoil(*make_plots()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "kfold"}, "Did you mean 'k-fold'"),
        ({"folds": 1}, "folds: .* greater than or equal to 2"),
        ({"folds": 41}, "41 or more plots, but there are 40"),
        (
            {"survey": Survey(groups=np.arange(40) % 4), "folds": 6},
            "6 or more groups of plots, but there are 4",
        ),
        ({"survey": Survey(groups=np.arange(40) % 2)}, "3 or more independent groups"),
        (
            {"survey": Survey(groups=np.arange(40).clip(max=2)), "folds": 3},
            "too little to train on",
        ),
        ({"method": "hold-out", "test_share": 20}, "test_share: .* less than 1"),
        ({"method": "hold-out", "test_share": 0.02}, "Raise test_share"),
        ({"survey": Survey(weights=np.zeros(40))}, "weight"),
        ({"survey": Survey(design="randm")}, "Did you mean 'random'"),
        ({"survey": Survey(by={"type": ["oak"]})}, "1 labels in 'type' for 40 plots"),
        ({"seed": -1}, "seed"),
        ({"model": "rf", "parameters": {"max_depth": -2}}, "max_depth = -2"),
        ({"model": "gbrt", "parameters": {"loss": "small"}}, "loss = 'small'"),
        ({"model": "xgboost", "parameters": {"objective": "x"}}, "used: Unknown objective"),
        ({"model": "xgboost", "parameters": {"objective": "reg:gamma"}}, "cannot be frozen"),
        ({"model": "xgboost", "parameters": {"subsample": 3}}, "subsample = 3"),
        ({"model": "xgboost", "parameters": {"max_depth": "deep"}}, "max_depth = 'deep'"),
    ],
)
def test_unusable_settings_are_explained(settings, message, monkeypatch):
    monkeypatch.setattr("gee_forest.validation.fitting.cpu_count", lambda: 1)
    with pytest.raises(InputError, match=message):
        train(*make_plots(), **settings)
