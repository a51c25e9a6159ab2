"""The members of the automatic blend."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from gee_forest.ensembles.kernels import directional, gaussian_process
from gee_forest.ensembles.smooth import SmoothMember, additive, linear
from gee_forest.models.catalogue import extreme_boosting
from gee_forest.models.forests import ForestRegressor

TREES = 120
TRIAL_TREES = 40
BOOSTING_ROUNDS = (100, 300)
FEATURES_PER_SPLIT = 32  # Or a third of them, if that is more.


class Member(NamedTuple):
    title: str
    prior: float  # Its relative weight before any plot is seen.
    model: BaseEstimator
    trial: BaseEstimator | None = None  # A cheaper likeness, to fit on inner folds.


def members(plots: int, features: int, seed: int) -> list[Member]:
    """From simple to flexible. Boosting is the likeliest to overfit, and has to earn all weight."""
    forest, trial = (_extra_trees(trees, features, seed) for trees in (TREES, TRIAL_TREES))
    return [
        Member("linear", 2, SmoothMember(linear, seed)),
        Member("additive splines", 1, SmoothMember(additive, seed)),
        Member("directional kernel", 1, SmoothMember(directional, seed)),
        Member("Gaussian process", 1, SmoothMember(gaussian_process, seed)),
        Member("extra trees", 1, forest, trial),
        Member("boosted trees", 0, _boosting(plots, seed)),
    ]


def _extra_trees(trees: int, features: int, seed: int) -> BaseEstimator:
    tried = max(min(features, FEATURES_PER_SPLIT), features // 3)
    return ForestRegressor(
        trees,
        splitter="random",
        bootstrap=False,
        max_features=tried,
        min_samples_leaf=2,
        random_state=seed,
    )


def _boosting(plots: int, seed: int) -> BaseEstimator:
    """More plots support more and deeper trees."""
    return extreme_boosting(seed).set_params(
        n_estimators=int(np.clip(plots / 5, *BOOSTING_ROUNDS)),
        learning_rate=0.05,
        max_depth=int(np.clip(np.log2(plots) - 4, 3, 7)),
        min_child_weight=5,
        max_bin=128,
    )
