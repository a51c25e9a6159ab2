import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.metrics import r2_score

from gee_forest.ensembles.kernels import directional, gaussian_process
from gee_forest.ensembles.relevance import JITTER, misfit
from gee_forest.ensembles.shrinkage import Sample, shrunk_ridge
from gee_forest.ensembles.smooth import SmoothMember, additive, linear
from gee_forest.models.freeze import freeze

each_member = pytest.mark.parametrize("learn", [linear, additive, directional, gaussian_process])


def awkward_plots(seed, plots=40):
    """A skewed, a binary, a rare, a constant and a far-off feature."""
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, plots))
    X = np.column_stack([np.exp(2 * a), b > 0, np.arange(plots) == 3, 0 * a + 0.1, 1e4 + b])
    return X.astype(np.float32).astype(float), a + b**2 + noise


@each_member
@settings(max_examples=8)
@given(st.integers(0, 10_000))
def test_the_frozen_form_predicts_the_same(learn, seed):
    member = SmoothMember(learn, seed).fit(*awkward_plots(seed))
    X = awkward_plots(seed + 1)[0]
    X = np.vstack([X, -4 * X, 1024 * X])
    assert freeze(member).predict(X) == pytest.approx(member.predict(X), abs=1e-6)


@each_member
def test_units_do_not_matter_and_the_mean_error_is_zero(learn):
    X, y = awkward_plots(0)
    predicted = SmoothMember(learn, 0).fit(X, y).predict(X)
    rescaled = SmoothMember(learn, 0).fit(X * 1e-4, y * 1e5 + 7).predict(X * 1e-4)
    assert (rescaled - 7) / 1e5 == pytest.approx(predicted, abs=1e-4)
    assert predicted.mean() == pytest.approx(y.mean())


@each_member
def test_wild_pixels_stay_near_the_range_of_the_plots(learn):
    X = np.random.default_rng(0).random((60, 2))
    predicted = SmoothMember(learn, 0).fit(X, X[:, 0]).predict(np.array([[1e9, 0], [-1e9, 1e9]]))
    assert predicted == pytest.approx([1.1, -0.1], abs=0.05)


@each_member
def test_a_mistyped_plot_does_little_harm(learn):
    random = np.random.default_rng(0)
    X = random.normal(size=(580, 3))
    truth = X.sum(axis=1)
    y = truth[:80] + random.normal(0, 0.3, 80)
    y[0], X[1, 0] = 25, 1e4
    assert r2_score(truth[80:], SmoothMember(learn, 0).fit(X[:80], y).predict(X[80:])) > 0.85
    assert r2_score(truth[80:], LinearRegression().fit(X[:80], y).predict(X[80:])) < 0.7


def test_the_directional_kernel_finds_a_contrast_of_features():
    X = np.random.default_rng(0).normal(size=(600, 10))
    y = np.cos(X[:, 0] - X[:, 1] + X[:, 2] / 2)
    assert (
        r2_score(y[150:], SmoothMember(directional, 0).fit(X[:150], y[:150]).predict(X[150:])) > 0.9
    )


@pytest.mark.parametrize("shape", [(200, 20), (60, 80)])
def test_the_shrinkage_is_that_of_scikit_learns_bayesian_ridge(shape):
    random = np.random.default_rng(0)
    Z = random.normal(size=(shape[0], 10)) @ random.normal(size=(10, shape[1]))
    y = Z @ random.normal(size=shape[1]) + random.normal(0, 15, shape[0])
    fit = shrunk_ridge(Z, Sample(Z, y, np.arange(len(y)), 0), np.ones(len(y)))
    assert Z @ fit.slopes + fit.offset == pytest.approx(
        BayesianRidge().fit(Z, y).predict(Z), abs=0.5
    )


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_the_likelihood_equals_scikit_learns_and_has_the_right_gradient(seed):
    random = np.random.default_rng(seed)
    Z, y, weight = random.normal(size=(20, 2)), random.normal(size=20), random.uniform(0.5, 2, 20)
    logs, rows = random.normal(0, 0.5, 6), np.arange(20)
    kernel = np.exp(logs[3]) * RBF(2 / np.exp(logs[:2] + logs[2]))
    noise = np.exp(logs[4]) / weight + JITTER
    peer = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(Z, y)
    ours = misfit(logs, Sample(Z, y, rows, 0), weight, rows)[0] + 10 * np.log(2 * np.pi)
    assert -ours == pytest.approx(peer.log_marginal_likelihood_value_)

    grouped = Sample(Z, y, rows // 4, 0)
    numeric = approx_fprime(logs, lambda at: misfit(at, grouped, weight, rows)[0])
    assert misfit(logs, grouped, weight, rows)[1] == pytest.approx(numeric, abs=1e-4)
