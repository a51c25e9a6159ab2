"""The single models that a study can name.

Settings are checked against these names, so the slow libraries load only when one is built.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True)
class ModelRecipe:
    """A model's name in reports, and a function from a seed to the unfitted estimator."""

    title: str
    build: Callable[[int], "BaseEstimator"]


def seeded(path: str, seed: int, **settings: Any) -> "BaseEstimator":
    """The estimator whose class is at `path` within the package."""
    return resolve_name(f"gee_forest.{path}")(random_state=seed, **settings)


# The customary regression forest: a third of the features at a split, and nodes of five plots.
_FOREST = {"n_estimators": 300, "max_features": 1 / 3, "min_samples_split": 5}
# Shallow trees, small steps and subsampling keep a few plots from being memorised.
_STEPS = {"n_estimators": 300, "learning_rate": 0.03, "subsample": 0.7}
_BOOSTING = _STEPS | {"max_depth": 3, "min_samples_leaf": 3, "max_features": 0.5}
_EXTREME: dict[str, Any] = _STEPS | {
    "max_depth": 4,  # XGBoost's penalty on leaves holds deeper trees in check.
    "min_child_weight": 3,
    "colsample_bynode": 0.5,
    "max_bin": 64,
    "importance_type": "total_gain",  # What scikit-learn's trees call importance.
    "n_jobs": 1,  # Folds run in parallel.
}
SINGLE_MODELS = {
    name: ModelRecipe(title, partial(seeded, f"models.{path}", **settings))
    for name, title, path, settings in [
        ("rf", "random forest", "forests:ForestRegressor", _FOREST),
        ("gbrt", "gradient-boosted trees", "forests:BoostingRegressor", _BOOSTING),
        ("xgboost", "XGBoost", "extreme:ExtremeBoostingRegressor", _EXTREME),
        ("mlr", "multiple linear regression", "linear:LinearRegressor", {}),
        ("ridge", "ridge regression", "ridge:RidgeRegressor", {}),
        ("pls", "partial least squares", "pls:PLSRegressor", {}),
        ("spline-pls", "spline PLS", "pls:SplinePLSRegressor", {}),
        ("svm", "support vector machine", "svm:SVMRegressor", {}),
        ("knn", "k nearest neighbours", "knn:KNNRegressor", {}),
    ]
}
random_forest, extreme_boosting = SINGLE_MODELS["rf"].build, SINGLE_MODELS["xgboost"].build
SINGLE_CLASSIFIERS = {
    name: ModelRecipe(title, partial(seeded, f"models.{path}"))
    for name, title, path in [
        ("mlc", "Gaussian maximum likelihood", "smooth_classifiers:GaussianClassifier"),
        ("network", "neural network", "smooth_classifiers:NetworkClassifier"),
        ("svm", "support vector machine", "smooth_classifiers:SVMClassifier"),
        ("rf", "random forest", "tree_classifiers:ForestClassifier"),
        ("xgboost", "XGBoost", "tree_classifiers:ExtremeBoostingClassifier"),
        ("knn", "k nearest neighbours", "smooth_classifiers:KNNClassifier"),
    ]
}
