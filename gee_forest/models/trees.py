"""Tree models, with defaults for 50 to 5,000 plots.

Each takes one thread, because folds run in parallel. The libraries are slow to import, so they
load on use.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def random_forest(seed: int) -> "BaseEstimator":
    """The customary regression forest: a third of the features at a split, nodes of five plots."""
    from gee_forest.models.forests import ForestRegressor

    return ForestRegressor(
        n_estimators=300, max_features=1 / 3, min_samples_split=5, random_state=seed
    )


def gradient_boosting(seed: int) -> "BaseEstimator":
    """Shallow trees, small steps and subsampling, which keep a few plots from being memorised."""
    from gee_forest.models.forests import BoostingRegressor

    return BoostingRegressor(
        n_estimators=300,
        learning_rate=0.03,
        max_depth=3,
        min_samples_leaf=3,
        subsample=0.7,
        max_features=0.5,
        random_state=seed,
    )


def extreme_boosting(seed: int) -> "BaseEstimator":
    """As `gradient_boosting`, with deeper trees that XGBoost's penalty on leaves holds in check."""
    from gee_forest.models.extreme import ExtremeBoostingRegressor

    return ExtremeBoostingRegressor(
        n_estimators=300,
        learning_rate=0.03,
        max_depth=4,
        min_child_weight=3,
        subsample=0.7,
        colsample_bynode=0.5,
        max_bin=64,
        importance_type="total_gain",  # What scikit-learn's trees call importance.
        n_jobs=1,
        random_state=seed,
    )
