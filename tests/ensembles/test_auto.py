import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from gee_forest.ensembles.auto import LEAST_WEIGHT, PRIOR_STRENGTH, AutoRegressor, blend_weights
from gee_forest.errors import InputError
from gee_forest.frozen.model import load_model
from gee_forest.models.freeze import freeze

FOLDS = KFold(5, shuffle=True, random_state=0)


def weights_of(auto):
    return {title: weight for title, weight, _ in auto.details([])[0]["rows"]}


@pytest.mark.usefixtures("small_models")
@parametrize_with_checks([AutoRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_smooth_function_is_learnt_almost_to_its_noise():
    X, y = make_friedman1(1200, 8, noise=1, random_state=0)
    auto = AutoRegressor().fit(X[:200], y[:200])
    error = root_mean_squared_error(y[200:], auto.predict(X[200:]))
    assert error < 1.4
    assert root_mean_squared_error(y[:200], auto.held_out_) == pytest.approx(error, rel=0.2)
    assert len(auto.members_) == len(auto.weights_) < len(weights_of(auto))
    assert auto.weights_.min() > 0


def test_thresholds_go_to_the_trees():
    X = np.random.default_rng(0).normal(size=(200, 4))
    weights = weights_of(AutoRegressor().fit(X, (X[:, 0] > 0) * (X[:, 1] > -0.5) * 1e-6))
    assert weights["extra trees"] + weights["boosted trees"] > 0.9


def test_a_linear_truth_costs_little_against_least_squares():
    random = np.random.default_rng(0)
    X = random.normal(size=(1060, 3))
    y = X @ [2, -1, 1] + random.normal(size=1060)
    auto, linear = (
        root_mean_squared_error(y[60:], model.fit(X[:60], y[:60]).predict(X[60:]))
        for model in (AutoRegressor(), LinearRegression())
    )
    assert auto < 1.05 * linear


def test_a_few_features_are_found_among_hundreds():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 300))
    y = 2 * X[:, 7] + 2 * np.tanh(2 * X[:, 40]) + random.normal(size=600)
    assert r2_score(y[100:], AutoRegressor().fit(X[:100], y[:100]).predict(X[100:])) > 0.75


@pytest.mark.usefixtures("small_models")
def test_copies_of_a_plot_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 5)
    X, y = random.normal(size=(30, 3))[groups], random.normal(size=30)[groups]
    assert r2_score(y, AutoRegressor().fit(X, y).held_out_) > 0.5
    assert r2_score(y, AutoRegressor().fit(X, y, groups).held_out_) < 0.2


@pytest.mark.usefixtures("small_models")
def test_threads_change_nothing_and_the_saved_model_predicts_the_same(tmp_path):
    X, y = make_friedman1(260, 20, noise=3, random_state=0)
    X = X.astype(np.float32)
    with threadpool_limits(1):
        one = AutoRegressor().fit(X, y).predict(X)
    with threadpool_limits(2):
        auto = AutoRegressor().fit(X, y)
        assert np.array_equal(auto.predict(X), one)
    freeze(auto).save(tmp_path / "auto.gfm")
    assert load_model(tmp_path / "auto.gfm").predict(X) == pytest.approx(one, abs=1e-4)


@pytest.mark.usefixtures("small_models")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plots", [2, 5, 30])
def test_degenerate_plots_give_their_mean(plots):
    varied = np.random.default_rng(0).normal(size=(plots, 3))
    for X, y in [(varied, np.full(plots, 0.7)), (np.full((plots, 2), 0.1), varied[:, 0])]:
        auto = AutoRegressor().fit(X, y)
        assert freeze(auto).predict(X) == pytest.approx(y.mean(), abs=0.2 * y.std() + 1e-6)


def test_one_group_is_refused():
    with pytest.raises(InputError, match="2 or more groups"):
        AutoRegressor().fit(*make_friedman1(20, random_state=0), groups=np.zeros(20))


@given(st.integers(0, 10_000), st.integers(5, 200))
def test_the_weights_solve_their_stated_problem(seed, groups):
    random = np.random.default_rng(seed)
    errors = random.normal(size=(200, 1)) + random.normal(size=(200, 4)) * random.uniform(0, 2, 4)
    prior = np.array([0.5, 0.25, 0.25, 0])

    def loss(weights):
        ratio = ((errors @ weights) ** 2).sum() / (errors**2).sum(axis=0).min()
        return ratio + PRIOR_STRENGTH / groups * ((weights - prior) ** 2).sum()

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(loss, prior, bounds=[(0, 1)] * 4, constraints=whole, tol=1e-12).x
    best[best < LEAST_WEIGHT] = 0
    assert blend_weights(errors, prior, groups) == pytest.approx(best / best.sum(), abs=1e-4)


def test_it_beats_the_forest_on_the_grisons_plots(data):
    plots = pd.read_csv(data / "grisons_volume" / "plots.csv").dropna(subset="tvol")
    X, y = plots[["mean", "stddev", "max", "q75"]], plots["tvol"]
    forest = 176.2  # Of 200 trees, on these folds.
    assert (
        root_mean_squared_error(y, cross_val_predict(AutoRegressor(), X, y, cv=FOLDS))
        < 0.89 * forest
    )
