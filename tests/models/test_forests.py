import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from gee_forest.models.forests import ForestRegressor

X, Y = make_friedman1(80, 6, noise=1, random_state=0)
EXTRA = {"splitter": "random", "bootstrap": False}


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_features": 1 / 3, "min_samples_split": 5}, {"max_leaf_nodes": 6, "max_depth": 3}],
)
@pytest.mark.parametrize(
    ("library", "kind"), [(RandomForestRegressor, {}), (ExtraTreesRegressor, EXTRA)]
)
def test_the_trees_are_those_of_scikit_learn(library, kind, settings):
    ours = ForestRegressor(8, random_state=3, **kind, **settings).fit(X[:50], Y[:50])
    theirs = library(8, random_state=3, **settings).fit(X[:50], Y[:50])
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)


def test_smaller_bags_and_their_left_out_plots_are_those_of_scikit_learn():
    theirs = RandomForestRegressor(20, max_samples=0.5, oob_score=True, random_state=0).fit(X, Y)
    ours = ForestRegressor(20, max_samples=0.5).out_of_bag(X, Y)
    assert ours == pytest.approx(theirs.oob_prediction_)


@pytest.mark.parametrize(
    "settings",
    [{"min_samples_leaf": -1}, {"bootstrap": "false"}, {"max_samples": 0.5, "bootstrap": False}],
)
def test_what_scikit_learn_refuses_is_refused(settings):
    for forest in (RandomForestRegressor, ForestRegressor):
        with pytest.raises(ValueError, match=next(iter(settings)).removesuffix("s")):
            forest(**settings).fit(X, Y)
