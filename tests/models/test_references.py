"""The single models against statsmodels, scikit-learn and scipy, on Longley's and real data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, PredefinedSplit
from sklearn.model_selection import cross_val_predict as cross_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVR
from statsmodels.stats.outliers_influence import variance_inflation_factor

from gee_forest.folds import k_fold
from gee_forest.models.freeze import freeze
from gee_forest.models.knn import KNNRegressor
from gee_forest.models.linear import LinearRegressor
from gee_forest.models.pls import PLSRegressor, SplinePLSRegressor
from gee_forest.models.ridge import PENALTIES_PER_PLOT, RidgeRegressor
from gee_forest.models.svm import SVMRegressor

X, Y = (part[:120] for part in load_diabetes(return_X_y=True, scaled=False))
GROUPS = np.arange(120) // 4


def assert_same_table(X, y, groups=None):
    design = sm.add_constant(X)
    robust = {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    fit = sm.OLS(y, design).fit(use_t=True, **robust)
    rows = LinearRegressor().fit(X, y, groups).details(["name"] * X.shape[1])[0]["rows"]
    found = np.array([row[1:] for row in rows], float).T
    errors = np.maximum(fit.bse, sm.OLS(y, design).fit().bse)
    assert_allclose(found[:3], [fit.params, errors, fit.params / errors], rtol=1e-6)
    assert_allclose(found[3, errors == fit.bse], fit.pvalues[errors == fit.bse], rtol=1e-6)
    inflation = [variance_inflation_factor(design, at) for at in range(1, design.shape[1])]
    assert_allclose(found[4, 1:], inflation, rtol=1e-6)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_the_coefficient_table_is_that_of_statsmodels(groups):
    assert_same_table(X, Y, groups)


def test_a_class_of_one_plot_is_not_made_significant_by_grouping():
    random, significant = np.random.default_rng(0), 0
    design = np.column_stack([random.normal(size=96), np.arange(96) == 0])
    for _ in range(60):
        fit = LinearRegressor().fit(design, random.normal(size=96), np.arange(96) // 4)
        significant += fit.details(["x", "rare"])[0]["rows"][2][4] < 0.05
    assert significant <= 7


def test_longleys_nearly_collinear_data():
    longley = sm.datasets.longley.load()
    assert_same_table(longley.exog.to_numpy(), longley.endog.to_numpy())


def test_forest_plots(data):
    plots = pd.read_csv(data / "grisons_volume" / "plots.csv").dropna(subset="tvol")
    X, y = plots[["mean", "stddev", "max", "q75"]].to_numpy(), plots["tvol"].to_numpy()
    assert_same_table(X, y)
    assert_allclose(
        PLSRegressor(n_components=2).fit(X, y).coef_, PLSRegression().fit(X, y).coef_[0]
    )


def test_a_term_that_follows_from_others_has_no_numbers():
    model = LinearRegressor().fit(np.column_stack([X[:, :2], X[:, 0] - X[:, 1]]), Y)
    assert model.details("abc")[0]["rows"][-1] == ["c", *[None] * 5]
    assert_allclose(model.coef_, [*LinearRegression().fit(X[:, :2], Y).coef_, 0])


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize(
    ("model", "peer"),
    [
        (LinearRegressor(), LinearRegression()),
        (RidgeRegressor(alpha=7.0), Ridge(7.0)),
        (KNNRegressor(k=4), KNeighborsRegressor(4, weights="distance")),
    ],
)
def test_shortcuts_equal_refitting(model, peer, groups):
    table = np.column_stack([X, np.arange(120) == 5])  # Plot 5 alone fixes a coefficient.
    folds = LeaveOneOut() if groups is None else PredefinedSplit(k_fold(120, groups, 5, 0))
    expected = cross_predict(peer, scale(table), Y, cv=folds)
    width = table.shape[1]
    assert_allclose(model.sweep_predictions(table, Y, groups, range(width), [width]), [expected])


def test_ridge_chooses_the_penalty_that_scikit_learn_does():
    model, peer = RidgeRegressor().fit(X, Y), RidgeCV(120 * PENALTIES_PER_PLOT).fit(scale(X), Y)
    assert model.alpha_ == pytest.approx(peer.alpha_)
    assert_allclose(X @ model.coef_ + model.intercept_, peer.predict(scale(X)))


def squared_vip(peer):
    explained = (peer.x_scores_**2).sum(axis=0) * peer.y_loadings_[0] ** 2
    return peer.x_weights_**2 @ explained / explained.sum()


def test_pls_and_its_tables():
    model, peer = PLSRegressor(n_components=3).fit(X, Y), PLSRegression(3).fit(X, Y)
    assert_allclose(model.predict(X), peer.predict(X))
    assert_allclose(model.vip_**2, 10 * squared_vip(peer))
    _, components, plots = (np.array(one["rows"], float) for one in model.details(range(10)))
    assert components[:, 2].sum() == pytest.approx(100 * peer.score(X, Y))
    rebuilt = LinearRegression().fit(peer.x_scores_, X).score(peer.x_scores_, X)
    assert components[:, 1].sum() == pytest.approx(100 * rebuilt)
    assert_allclose(plots[:, 1:], 100 * peer.x_scores_**2 / (peer.x_scores_**2).sum(axis=0))


def test_pls_adds_components_while_q2_is_high_enough():
    y = X[:, 4] - X[:, 5] + Y / 10
    model, folds = PLSRegressor().fit(X, y), KFold(10, shuffle=True, random_state=0)
    q2, left = [], y.var()
    for peer in map(PLSRegression, range(1, model.n_components_ + 2)):
        q2.append(1 - np.mean((cross_predict(peer, X, y, cv=folds) - y) ** 2) / left)
        left = np.mean((peer.fit(X, y).predict(X) - y) ** 2)
    assert_allclose(model.q2_[: len(q2)], q2)
    assert len(q2) > 2
    assert min(q2[:-1]) >= 0.0975 > q2[-1]


def test_spline_pls_is_pls_on_b_splines_of_two_segments():
    table = X[:, 2:6]
    segments = 2 * (table - table.min(axis=0)) / np.ptp(table, axis=0)
    knots = np.arange(-3.0, 6)
    basis = np.hstack([BSpline.design_matrix(one, knots, 3).toarray() for one in segments.T])
    model, peer = SplinePLSRegressor(n_components=3).fit(table, Y), PLSRegression(3).fit(basis, Y)
    assert_allclose(model.predict(table), peer.predict(basis))
    assert_allclose(model.vip_**2, 4 * squared_vip(peer).reshape(4, 5).sum(axis=1))
    assert_allclose(model.predict(table + 1e4), model.predict(table.max(axis=0)[None])[0])


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_svm_is_scikit_learns_on_standardised_data(kernel):
    model = SVMRegressor(kernel=kernel).fit(X, Y)
    machine = SVR(kernel=kernel, C=model.C_, gamma=model.gamma_, coef0=1)
    peer = TransformedTargetRegressor(machine, transformer=StandardScaler()).fit(scale(X), Y)
    assert_allclose(model.predict(X), peer.predict(scale(X)), atol=0.2)  # libsvm's tolerance.


def test_svm_tuning_finds_a_narrow_kernel_for_a_wavy_target():
    table = np.random.default_rng(0).uniform(-2, 2, (150, 1))
    assert SVMRegressor().fit(table, np.sin(4 * table[:, 0])).gamma_ == 2


@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "mahalanobis"])
def test_knn_is_brute_force(distance):
    plots, pixels = X[:80], X[80:].astype(np.float32).astype(float)
    if distance == "mahalanobis":
        gaps = cdist(pixels, plots, distance, VI=np.linalg.inv(np.cov(plots.T)))
    else:
        metric = distance.replace("manhattan", "cityblock")
        gaps = cdist(pixels / plots.std(axis=0), plots / plots.std(axis=0), metric)
    near = gaps.argsort(axis=1)[:, :6]
    expected = np.average(Y[near], axis=1, weights=1 / np.take_along_axis(gaps, near, axis=1))
    model = KNNRegressor(distance=distance, k=6).fit(plots, Y[:80])
    assert_allclose(model.predict(pixels), expected)
    assert_allclose(freeze(model).predict(pixels), expected)


def test_the_tuned_k_is_that_of_a_search():
    folds, grid = PredefinedSplit(k_fold(120, GROUPS, 5, 0)), {"n_neighbors": range(1, 31)}
    search = GridSearchCV(KNeighborsRegressor(), grid, cv=folds, scoring="neg_mean_squared_error")
    expected = search.fit(scale(X), Y).best_params_["n_neighbors"]
    assert KNNRegressor(weights="uniform").fit(X, Y, GROUPS).k_ == expected


def test_a_k_per_pixel_helps_where_detail_and_noise_lie_apart():
    rng = np.random.default_rng(0)
    table = rng.uniform(-1, 1, (3000, 1))
    truth = np.where(table[:, 0] < 0, 3 * np.sin(40 * table[:, 0]), 0)
    y = truth + (table[:, 0] > 0) * rng.normal(size=3000)
    models = (KNNRegressor(k=k, weights="uniform") for k in ("tuned", "per-pixel"))
    tuned, local = (model.fit(table[:600], y[:600]).predict(table[600:]) for model in models)
    assert np.std(local - truth[600:]) < 0.95 * np.std(tuned - truth[600:])
