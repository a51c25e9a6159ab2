import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from gee_forest.ensembles.recipes import build_pipeline
from gee_forest.errors import InputError
from gee_forest.validation.survey import Survey
from gee_forest.validation.training import train

LINEAR = {"model": "mlr", "selection": "none", "uncertainty": False}


def noise(seed, plots=50, features=6):
    table = np.random.default_rng(seed).normal(size=(plots, features + 1))
    return pd.DataFrame(table[:, 1:]).add_prefix("f"), pd.Series(table[:, 0])


def each_alone(X):
    return {name: [name] for name in X}


def test_the_headline_is_a_nested_cross_validation():
    X, y = noise(0)
    result = train(X, y, feature_sets=each_alone(X), **LINEAR)
    fold, expected = result.fold, np.empty(50)

    def rmse(name, rows):
        folds = PredefinedSplit(fold[rows])
        found = cross_val_predict(LinearRegression(), X.loc[rows, [name]], y[rows], cv=folds)
        return np.sqrt(np.mean((found - y[rows]) ** 2))

    for number in range(1, 6):
        rest = fold != number
        best = min(X, key=lambda name, rest=rest: rmse(name, rest))
        model = LinearRegression().fit(X.loc[rest, [best]], y[rest])
        expected[~rest] = model.predict(X.loc[~rest, [best]])
        assert set(result.table.candidate[~rest]) == {f"mlr / none / {best}"}
    assert result.table.candidate.nunique() > 1
    assert result.predictions == pytest.approx(expected, abs=1e-5)
    assert result.summary["r2"] == pytest.approx(r2_score(y, expected), abs=1e-5)
    table = {row["feature_set"]: row["rmse"] for row in result.summary["comparison"]}
    assert table == pytest.approx({name: rmse(name, fold > 0) for name in X}, abs=1e-5)
    assert result.model.features == (min(table, key=table.get),)


@pytest.mark.parametrize(
    "settings",
    [{"folds": 2}, {"method": "hold-out"}, {"folds": 7}, {"folds": 2, "drop_outliers": True}],
)
def test_a_held_out_target_cannot_reach_the_choice_for_its_fold(settings):
    X, y = noise(1, features=2)
    before = train(X, y, feature_sets=each_alone(X), **LINEAR, **settings)
    first = before.fold == 1
    for name in X:
        after = train(
            X, y.mask(first, 50 * X[name]), feature_sets=each_alone(X), **LINEAR, **settings
        )
        assert np.array_equal(before.predictions[first], after.predictions[first])


def test_the_table_tells_real_differences_from_noise():
    X, y = noise(2, plots=100)
    sets = {"weak": ["f[12]"], "height": ["F0"], "both": ["f0", "f1"]}
    result = train(
        X,
        y + 3 * X.f0,
        model=["mlr", "rf"],
        selection="none",
        parameters={"rf": {"n_estimators": 5}},
        feature_sets=sets,
    )
    rows = {row["label"]: row for row in result.summary["comparison"]}
    assert len(rows) == 6 and sum(row["folds_picked"] for row in rows.values()) == 5
    assert not any(
        rows[f"mlr / none / {name}"]["clearly_worse_than"] for name in ("height", "both")
    )
    assert rows["mlr / none / weak"]["clearly_worse_than"] == [1, 2, 3, 4]


def test_selecting_first_finds_skill_in_noise_and_the_headline_does_not():
    X, y = noise(0, plots=100, features=200)
    summary = train(X, y, model="mlr", selection="pearson", select_first=True).summary
    assert summary["r2"] < 0 and summary["optimistic"]["r2"] > 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"feature_sets": {"optical": ["B*"]}}, r"'B\*' in the feature set 'optical' matches no"),
        ({"feature_sets": {"optical": []}}, "'optical' is empty"),
        ({"model": []}, "at least one"),
        ({"model": ["rf", "gbrt"], "parameters": {"max_depth": 2}}, "which of rf, gbrt"),
        ({"model": ["rf", "mlr"], "parameters": {"gbrt": {}}}, "'gbrt', which is not tried"),
        ({"model": ["mlr", "rf"], "parameters": {"rf": {"max_depth": -1}}}, "rf / none: .* -1"),
        (
            {"model": ["mlr", "rf"], "survey": Survey(groups=np.arange(50) % 3), "folds": 3},
            "folds within folds",
        ),
    ],
)
def test_unusable_comparisons_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        train(*noise(0), **LINEAR | settings)


def test_a_candidate_that_cannot_be_fitted_is_left_out_and_named(monkeypatch, caplog):
    def refuse(*_, **__):
        raise np.linalg.LinAlgError("singular")

    alone = train(*noise(0), **LINEAR)
    monkeypatch.setattr(type(build_pipeline("knn", "none", {}, 0)["model"]), "fit", refuse)
    result = train(*noise(0), **LINEAR | {"model": ["knn", "mlr"]})
    assert [row["model"] for row in result.summary["comparison"]] == ["mlr"]
    assert result.summary["rmse"] == pytest.approx(alone.summary["rmse"])
    assert "Left out of the comparison: knn / none: singular" in caplog.text
    with pytest.raises(InputError, match="singular"):
        train(*noise(0), model="knn", selection=["none", "correlation"])
