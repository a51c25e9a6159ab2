import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks

from gee_forest.ensembles.auto import AutoRegressor
from gee_forest.ensembles.recipes import MODELS


@pytest.mark.usefixtures("small_models")
@parametrize_with_checks([AutoRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_clear_evidence_leaves_the_forest():
    X, y = make_friedman1(300, 8, random_state=0)
    auto = AutoRegressor().fit(X, y)
    assert auto.best_name_ in ("gbrt", "xgboost")
    assert np.array_equal(auto.predict(X), MODELS[auto.best_name_].build(0).fit(X, y).predict(X))


@pytest.mark.parametrize("seed", range(3))
def test_noise_keeps_the_forest(seed):
    table = np.random.default_rng(seed).normal(size=(50, 6))
    assert AutoRegressor(random_state=seed).fit(table[:, 1:], table[:, 0]).best_name_ == "rf"
