import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import BayesianRidge, Lasso, LinearRegression, Ridge, RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, SplineTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from gee_forest.errors import InputError
from gee_forest.frozen.combinators import Blend
from gee_forest.frozen.spline import Spline
from gee_forest.models.freeze import form_of, freeze
from gee_forest.models.indicators import Indicators


def plots(count=90, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(0, spread, (count, 4)) * [1, 5, 0.2, 1] + [0, 20, 1, 0]).astype(np.float32)
    X[:, 3] = rng.choice([3, 7, 12] if spread == 1 else [3, 7, 12, 5], count)
    y = X[:, 0] ** 2 + X[:, 0] + X[:, 1] / 2 + 4 * (X[:, 3] == 7) + rng.normal(size=count)
    return pd.DataFrame(X.astype(float), columns=["red", "height", "noise", "type"]), y


def assert_same(estimator):
    """On the plots, and on pixels beyond their range and with a new category."""
    table = pd.concat([plots()[0], plots(200, seed=1, spread=2.0)[0]])
    assert_allclose(freeze(estimator).predict(table), estimator.predict(table).ravel(), 1e-8, 1e-8)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def best(k):
    return SelectKBest(f_regression, k=k)


def nystroem():
    return Nystroem(n_components=20, random_state=0)


def tree():
    return DecisionTreeRegressor(random_state=0)


SUPPORTED = [
    *(LinearRegression(), Ridge(fit_intercept=False), RidgeCV(), Lasso(), BayesianRidge()),
    *(PLSRegression(2), PLSRegression(2, scale=False), SVR(), SVR(epsilon=1e3)),
    *(scaled(SVR(kernel=kernel, coef0=0.5)) for kernel in ("linear", "poly", "rbf")),
    *(scaled(KernelRidge(kernel=kernel)) for kernel in ("linear", "polynomial", "rbf")),
    KNeighborsRegressor(),
    scaled(KNeighborsRegressor(3, p=1, weights="distance")),
    *(
        make_pipeline(SplineTransformer(degree=degree, extrapolation=beyond), Ridge())
        for degree in (1, 3)
        for beyond in ("constant", "continue")
    ),
    make_pipeline(SplineTransformer(extrapolation="linear", include_bias=False), Ridge()),
    make_pipeline(Indicators([3]), SplineTransformer(knots="quantile"), Ridge()),
    scaled(SplineTransformer(), StandardScaler(with_mean=False), best(9), PLSRegression(2)),
    scaled(SplineTransformer(), best(5), SVR()),
    scaled(PCA(3), Ridge()),
    make_pipeline(PCA(2, whiten=True), MinMaxScaler((-1, 2)), SVR()),
    make_pipeline(MinMaxScaler(), PCA(2), tree()),
    scaled(nystroem(), best(9), Ridge()),
    scaled(nystroem(), best(3), KNeighborsRegressor()),
    make_pipeline(scaled(best(3)), make_pipeline(StandardScaler(with_std=False), tree())),
    make_pipeline(Indicators([3]), best(3), tree()),
    make_pipeline(best(4), Indicators([3]), scaled(Ridge())),
    TransformedTargetRegressor(scaled(SVR()), transformer=StandardScaler()),
]


@pytest.mark.parametrize("estimator", SUPPORTED, ids=lambda model: type(model).__name__)
def test_frozen_models_predict_what_the_library_does(estimator):
    assert_same(clone(estimator).fit(*plots()))


class Mixture(BaseEstimator):
    def fit(self, X, y):
        self.feature_names_in_, self.n_features_in_ = X.columns, X.shape[1]
        members = [make_pipeline(best(1), SVR()), make_pipeline(best(2), tree()), Ridge()]
        self.members_ = [member.fit(X, y) for member in members]
        self.weights_, self.intercept_ = np.array([0.3, 0.6, 0.0]), 2.0
        return self

    def predict(self, X):
        return self.intercept_ + self.weights_ @ [member.predict(X) for member in self.members_]

    def frozen_form(self):
        return Blend(tuple(map(form_of, self.members_)), self.weights_, self.intercept_)


def test_a_blend_needs_only_what_its_weighted_members_read():
    blend = Mixture().fit(*plots())
    assert freeze(blend).features == ("red", "height")
    assert_same(blend)


@pytest.mark.parametrize(
    ("estimator", "features"),
    [
        (scaled(Lasso(1.5)), ("height",)),
        (DecisionTreeRegressor(max_depth=1), ("height",)),
        (make_pipeline(Indicators([3]), best(3), Ridge()), ("height", "type")),
    ],
)
def test_features_are_those_that_matter(estimator, features):
    assert freeze(estimator.fit(*plots())).features == features


def test_an_additive_model_is_one_curve_for_each_feature():
    form = freeze(make_pipeline(SplineTransformer(), scaled(Ridge())).fit(*plots())).form
    assert isinstance(form, Spline)
    assert_array_equal(form.column, range(4))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVR(kernel="sigmoid"), "kernel"),
        (KernelRidge(kernel="laplacian"), "kernel"),
        (make_pipeline(Nystroem("poly", n_components=3), Ridge()), "kernel"),
        (KNeighborsRegressor(p=3), "distance"),
        (KNeighborsRegressor(weights=np.ones_like), "weights"),
        (make_pipeline(SplineTransformer(extrapolation="periodic"), Ridge()), "extrapolation"),
        (TransformedTargetRegressor(func=np.log, inverse_func=np.exp), "StandardScaler"),
    ],
)
def test_what_no_form_holds_is_refused(estimator, message):
    with pytest.raises(InputError, match=message):
        freeze(estimator.fit(*plots()))


@pytest.mark.parametrize("estimator", [Ridge(), KernelRidge(), KNeighborsRegressor()])
def test_several_targets_are_refused(estimator):
    X, y = plots()
    with pytest.raises(InputError, match="2 targets"):
        freeze(estimator.fit(X, np.column_stack([y, y])))


def test_indicators():
    step = Indicators([0]).fit(pd.DataFrame({"type": [7, 3, 7], "red": [0.1, 0.2, 0.3]}))
    assert list(step.get_feature_names_out()) == ["type=3", "type=7", "red"]
    assert_array_equal(step.origin_, [0, 0, 1])
    found = step.transform(pd.DataFrame({"type": [3, 5], "red": [0.4, 0.5]}))
    assert_array_equal(found, [[1, 0, 0.4], [0, 0, 0.5]])
    with pytest.raises(InputError, match="too close"):
        Indicators([0]).fit([[2**24], [2**24 + 1]])
    with pytest.raises(InputError, match="no column 1"):
        Indicators([1]).fit([[0]])
    check_estimator(Indicators(), on_skip=None)
