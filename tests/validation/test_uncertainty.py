import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

import gee_forest as gf
from gee_forest.validation.applicability import fit_applicability
from gee_forest.validation.intervals import fit_intervals, widening
from gee_forest.validation.training import train

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "check_intervals.py"))
LINEAR = {"model": "mlr", "selection": "none"}


def plots(count, noise, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.random((count, 3)), columns=["a", "b", "c"])
    return X, 100 * X.a + 30 * X.b + noise(random, X)


@pytest.fixture(scope="module")
def fitted():
    X, y = plots(80, lambda random, X: random.normal(0, 15, len(X)))
    X["kind"] = np.arange(80) % 3
    categories = {"kind": {"oak": 0, "pine": 1, "fir": 2, "yew": 3}}
    return X, train(X, (y + 20 * X.kind).clip(0), categories=categories, **LINEAR)


def test_intervals_cover_the_lidar_pixels(data):
    pixels = SCRIPT["lidar_pixels"](data / "bc_landsat_lidar")
    forest = {"model": "rf", "selection": "none", "parameters": {"n_estimators": 20}}
    found = SCRIPT["repeat"](pixels, 100, 15, **forest).mean()
    assert 0.87 < found.covered < 0.93 and found[["low", "middle", "high"]].min() > 0.8


def test_intervals_follow_an_error_that_triples():
    found = SCRIPT["repeat"](SCRIPT["synthetic_pixels"](), 100, 25, **LINEAR).mean()
    assert found[["low", "middle", "high"]].between(0.85, 0.95).all()
    assert found.score < found.constant_score


def test_intervals_follow_skew_and_a_feature_that_drives_the_error():
    def noise(random, X):
        return (2 + 10 * X.c) * (random.exponential(size=len(X)) - 1)

    result, (X, y) = train(*plots(1500, noise), **LINEAR), plots(6000, noise, seed=1)
    found = result.model.uncertainty.table(result.model, X)
    assert result.summary["uncertainty"]["widens_with"] == "c"
    assert y.between(found.lower, found.upper).groupby(X.c // 0.34).mean().between(0.85, 0.95).all()
    assert (found.upper - found.prediction).mean() > 1.4 * (found.prediction - found.lower).mean()


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(10, 60), st.floats(0, 1), st.sampled_from([1e-6, 1, 1e6]))
def test_any_errors_give_finite_intervals_that_cover_them(seed, count, zeros, unit):
    random = np.random.default_rng(seed)
    predicted, error = (
        random.standard_cauchy((2, count)) * (random.random((2, count)) > zeros) * unit
    )
    shape, (down, up) = fit_intervals(
        predicted, error, np.zeros(count), np.ones(count), np.arange(count), 0
    )
    reach = shape.reach(predicted, np.zeros(count))
    assert np.isfinite(reach).all() and reach.min() >= 0
    assert np.mean((-down * 1.001 <= error) & (error <= up * 1.001)) >= 0.9


def test_dissimilarity_and_its_threshold_are_casts(fitted):
    X, result = fitted
    importance = {row["name"]: row["importance"] for row in result.summary["features"]}
    new = X.sample(frac=1, random_state=0).assign(a=np.linspace(-1, 2, 80))
    old, other = (pd.get_dummies(one, columns=["kind"], dtype=float) for one in (X, new))
    weights = [importance[name.split("_")[0]] for name in old]
    other, old = ((one - old.mean()) / old.std() * weights for one in (other, old))
    mean, fold = pdist(old).mean(), result.fold
    own = np.where(fold[:, None] != fold, cdist(old, old), np.inf).min(axis=1) / mean
    low, high = np.quantile(own, [0.25, 0.75])
    threshold = min(high + 1.5 * (high - low), own.max())

    labelled = new.assign(kind=new.kind.map(dict(enumerate(["oak", "pine", "fir"]))))
    found = result.model.uncertainty.table(result.model, labelled)
    expected = cdist(other, old).min(axis=1) / mean
    assert found.dissimilarity.to_numpy() == pytest.approx(expected, abs=1e-4)
    assert result.model.uncertainty.threshold == pytest.approx(threshold, abs=1e-5)
    assert found.applicable.tolist() == (expected <= threshold).tolist()
    assert 0 < found.applicable.mean() < 1


def test_a_pixel_equal_to_a_plot_is_applicable_even_at_a_threshold_of_zero():
    X, y = pd.DataFrame({"level": [0.1, 0.7, 1234.5] * 10}), pd.Series(np.arange(30.0))
    model = train(X, y, **LINEAR).model
    assert model.uncertainty.threshold == 0
    found = model.uncertainty.table(model, {"level": [0.1, 0.7, 1234.5, 5]})
    assert found.applicable.tolist() == [1, 1, 1, 0]


def test_a_saved_model_keeps_its_uncertainty_and_its_rules(fitted, tmp_path):
    fitted[1].model.save(tmp_path / "model.gfm")
    model = gf.load_model(tmp_path / "model.gfm")
    kinds = ["oak", "yew", "elm", "oak", "oak", "oak"]
    new = pd.DataFrame({"a": [0.5, 0.5, 0.5, -5, 1e30, np.nan], "b": 0.5, "c": 0.5, "kind": kinds})
    found = model.uncertainty.table(model, new)
    assert found.equals(fitted[1].model.uncertainty.table(fitted[1].model, new))
    assert found.applicable[:5].tolist() == [1, 0, 0, 0, 0] and found.iloc[5].isna().all()
    assert found.lower[3] == found.prediction[3] == 0 < found.upper[3]
    assert found.prediction[:5].between(found.lower[:5], found.upper[:5]).all()
    lenient = replace(model.uncertainty, threshold=1e9)
    assert lenient.table(model, new).applicable[:3].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "change",
    [
        {"level": 90},
        {"driver": -2},
        {"threshold": np.nan},
        {"factors": np.array([-1.0]), "driver_knots": np.zeros(1)},
        {"knots": np.zeros(21)},
        {"points": np.zeros((5, 1))},
        {"scales": np.zeros(6)},
    ],
)
def test_an_unsound_uncertainty_is_refused(fitted, change):
    with pytest.raises(gf.InputError, match="unsound"):
        replace(fitted[1].model.uncertainty, **change)


def test_the_threshold_of_applicability_is_never_above_every_plots_dissimilarity():
    # Nearest neighbours are 1 or 3 away, so the quartiles' whisker would reach to 6.
    places = np.cumsum([10.0, 1, 10, 3] * 5)
    found, unlike = fit_applicability(
        places[None].astype("float32"), [], np.ones(1), np.arange(20) + 1
    )
    low, high = np.quantile(unlike, [0.25, 0.75])
    assert high + 1.5 * (high - low) > unlike.max() == found["threshold"]


def test_a_models_own_intervals_are_widened_only_if_they_are_clearly_short():
    needed, weight = np.abs(np.random.default_rng(0).normal(size=2000)) / 1.645, np.ones(2000)
    assert widening(needed, weight, 2000) == 1
    assert widening(1.5 * needed, weight, 2000) == pytest.approx(1.5, rel=0.05)
