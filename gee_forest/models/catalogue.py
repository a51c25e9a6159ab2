"""The single models that a study can name.

Settings are checked against these names, so the slow libraries load only when one is built.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from gee_forest.models import trees

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


@dataclass(frozen=True)
class ModelRecipe:
    """A model's name in reports, and a function from a seed to the unfitted estimator."""

    title: str
    build: Callable[[int], "BaseEstimator"]


def _seeded(name: str, seed: int) -> "BaseEstimator":
    return resolve_name(f"gee_forest.models.{name}")(random_state=seed)


SINGLE_MODELS = {
    "rf": ModelRecipe("random forest", trees.random_forest),
    "gbrt": ModelRecipe("gradient-boosted trees", trees.gradient_boosting),
    "xgboost": ModelRecipe("XGBoost", trees.extreme_boosting),
    "mlr": ModelRecipe("multiple linear regression", partial(_seeded, "linear:LinearRegressor")),
    "ridge": ModelRecipe("ridge regression", partial(_seeded, "ridge:RidgeRegressor")),
    "pls": ModelRecipe("partial least squares", partial(_seeded, "pls:PLSRegressor")),
    "spline-pls": ModelRecipe("spline PLS", partial(_seeded, "pls:SplinePLSRegressor")),
    "svm": ModelRecipe("support vector machine", partial(_seeded, "svm:SVMRegressor")),
    "knn": ModelRecipe("k nearest neighbours", partial(_seeded, "knn:KNNRegressor")),
}
