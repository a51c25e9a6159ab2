import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn.datasets import make_friedman1, make_regression
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from gee_forest.errors import InputError
from gee_forest.models.forests import ForestRegressor
from gee_forest.models.knn import KNNRegressor
from gee_forest.models.linear import LinearRegressor
from gee_forest.selection.distinct import DistinctSelector
from gee_forest.selection.ranking import correlations
from gee_forest.selection.top_k import CautiousSelector, TopKSelector

TREE = DecisionTreeRegressor(max_depth=3, random_state=0)


def linear(selector=TopKSelector):
    return selector(LinearRegression(), ranking="correlation")


@parametrize_with_checks(
    [
        TopKSelector(TREE),
        TopKSelector(LinearRegressor(), ranking="correlation"),
        CautiousSelector(TREE),
        DistinctSelector(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@given(st.integers(0, 10_000), st.integers(3, 50))
def test_correlations_equal_scipys(seed, plots):
    table = np.random.default_rng(seed).normal(1e4, 1, (plots, 4))
    X, y = table[:, 1:], table[:, 0]
    assert correlations(X, y) == pytest.approx([pearsonr(x, y).statistic for x in X.T])


def test_a_constant_has_no_correlation():
    assert correlations(np.full((7, 1), 0.1), np.arange(7) ** 0.5).tolist() == [0]


def test_the_sweep_equals_a_plain_loop_that_ranks_inside_the_folds():
    X, y = make_regression(60, 12, n_informative=4, noise=30, random_state=0)
    X[:, ::2] *= -1
    folds = KFold(3, shuffle=True, random_state=0)
    plain = {
        k: make_pipeline(SelectKBest(f_regression, k=k), LinearRegression()) for k in range(2, 13)
    }
    scores = {k: r2_score(y, cross_val_predict(plain[k], X, y, cv=folds)) for k in plain}
    best = plain[max(scores, key=scores.get)].fit(X, y)

    selector = linear().fit(X, y)
    assert selector.sweep_ == pytest.approx(scores)
    assert np.array_equal(selector.get_support(), best[0].get_support())


def test_a_forest_is_ranked_by_its_importance_and_scored_out_of_bag():
    X, y = make_friedman1(60, 5, random_state=0)
    forest = RandomForestRegressor(50, oob_score=True, random_state=0)
    selector = TopKSelector(ForestRegressor(50)).fit(X, y)
    order = np.argsort(-forest.fit(X, y).feature_importances_)
    assert np.array_equal(selector.order_, order)
    assert selector.sweep_ == pytest.approx(
        {k: forest.fit(X[:, np.sort(order[:k])], y).oob_score_ for k in range(2, 6)}
    )


def test_a_linear_sweep_equals_leaving_each_plot_out_with_blocks_whole():
    X, y = make_regression(25, 5, noise=30, random_state=0)
    selector = TopKSelector(LinearRegressor(), ranking="correlation", blocks=[[0, 3]]).fit(X, y)
    assert list(selector.sweep_) == [2, 3, 4]
    for k, r2 in selector.sweep_.items():
        top = X[:, np.isin(selector.unit_, selector.ranked_units_[:k])]
        plain = cross_val_predict(LinearRegression(), top, y, cv=LeaveOneOut())
        assert r2 == pytest.approx(r2_score(y, plain))


def test_a_forest_ranks_for_a_model_without_importances():
    X = np.random.default_rng(0).normal(size=(80, 5))
    selector = TopKSelector(KNNRegressor()).fit(X, X[:, 3] ** 2 + X[:, 1])
    assert selector.get_support(indices=True).tolist() == [1, 3]


def test_a_wide_block_of_noise_does_not_outrank_a_real_feature():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 66))
    selector = TopKSelector(TREE, ranking="correlation", blocks=[range(64)])
    assert selector.fit(X, X[:, 65] + random.normal(0, 1.5, 60)).order_[0] == 65


def test_grouped_plots_are_not_scored_out_of_bag():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 5)
    X, y = random.normal(size=(30, 3))[groups], random.normal(size=30)[groups]
    assert min(TopKSelector().fit(X, y).sweep_.values()) > 0.9
    assert max(TopKSelector().fit(X, y, groups).sweep_.values()) < 0.2


def test_a_forest_without_bags_is_scored_on_folds():
    X, y = make_friedman1(30, 5, random_state=0)
    forest = ForestRegressor(50, bootstrap=False, max_depth=2, random_state=0)
    assert list(TopKSelector(forest).fit(X[:, :2], y).sweep_) == [2]


@pytest.mark.parametrize(("features", "sizes"), [(1, [1]), (2, [2]), (30, list(range(2, 31)))])
def test_every_k_is_tried_for_a_few_dozen_features(features, sizes):
    assert list(linear().fit(*make_regression(20, features, random_state=0)).sweep_) == sizes


def test_many_features_are_thinned_but_all_of_them_are_tried():
    sizes = list(linear().fit(*make_regression(20, 300, random_state=0)).sweep_)
    assert sizes[-1] == 300
    assert len(sizes) < 50


def test_the_cautious_selector_finds_a_few_features_among_many():
    X = np.random.default_rng(0).normal(size=(100, 80))
    kept = CautiousSelector().fit(X, X[:, 7] - X[:, 40]).get_support(indices=True)
    assert {7, 40} <= set(kept)
    assert len(kept) < 10


def test_the_cautious_selector_keeps_features_that_all_help():
    X = np.random.default_rng(0).normal(size=(100, 12))
    assert CautiousSelector().fit(X, X.sum(axis=1)).get_support().all()


def test_constant_and_duplicate_columns_are_dropped():
    X = np.array([[5, 2, 1, 2], [5, 3, 0, 3]])
    assert DistinctSelector().fit(X).get_support(indices=True).tolist() == [1, 2]
    assert DistinctSelector().fit(np.ones((3, 2))).get_support(indices=True).tolist() == [0]
    assert DistinctSelector(categorical=[3], blocks=[[0, 2]]).fit(X).get_support().all()


@pytest.mark.parametrize(
    ("selector", "groups", "message"),
    [
        (TopKSelector(ranking="corelation"), None, "Did you mean 'correlation'"),
        (TopKSelector(blocks=[[0, 3]]), None, "columns 0 to 2, but not 3"),
        (TopKSelector(blocks=[[0, 1], [1, 2]]), None, "one block only"),
        (linear(), np.zeros(20), "2 or more groups"),
    ],
)
def test_impossible_requests_are_named(selector, groups, message):
    with pytest.raises(InputError, match=message):
        selector.fit(*make_regression(20, 3, random_state=0), groups)
