"""The classifiers made of trees. They tune nothing."""

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from gee_forest.frozen.forms import Form
from gee_forest.models.classifier import PlotClassifier, constant
from gee_forest.models.forests import gain_shares
from gee_forest.models.freeze_classes import choice, freeze_xgboost
from gee_forest.models.freeze_trees import indicator_shares
from gee_forest.models.parameters import (
    estimator_class,
    require_choice,
    require_positive,
    require_share,
    require_whole,
)
from gee_forest.models.tuning import whole_seed

DRAFT_TREES = 40


class _TreeClassifier(PlotClassifier):
    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain at all splits."""
        return self.importances_

    def _fit(self, X: np.ndarray, y: np.ndarray, group: np.ndarray) -> Form:
        if not y.any():
            self.importances_ = np.zeros(X.shape[1])
            return constant(np.ones(1))
        gains, form = self._grow(X, y)
        self.importances_ = np.nan_to_num(gains.astype(float))
        return form

    def _grow(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Form]:
        """The features' importances, and the form of the choice."""
        raise NotImplementedError


@estimator_class
class ForestClassifier(_TreeClassifier):
    """A random forest. Each tree draws as many samples as there are, up to `max_samples`.

    With `priors` "equal" in place of "plots", every class weighs the same however rare it is.
    """

    n_estimators: int = 200
    max_features: float | str = "sqrt"
    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_samples: int = 5000
    priors: str = "plots"

    def settled(self) -> PlotClassifier:
        return clone(self).set_params(n_estimators=min(self.n_estimators, DRAFT_TREES))

    def check_parameters(self) -> None:
        for name in ("n_estimators", "min_samples_leaf", "max_samples"):
            require_whole(name, getattr(self, name))
        require_positive("max_features", self.max_features, "sqrt", "log2")
        if isinstance(self.max_features, float):
            require_share("max_features", self.max_features)
        if self.max_depth is not None:
            require_whole("max_depth", self.max_depth)
        require_choice("priors", self.priors, ("plots", "equal"))

    def _grow(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Form]:
        # The squared error of the classes' indicators is the Gini impurity. On small tables,
        # RandomForestClassifier spends most of its time checking and copying for each tree.
        table, indicators = X.astype(np.float32), np.eye(y.max() + 1)[y]
        chances = 1 / np.bincount(y)[y] if self.priors == "equal" else np.ones(len(y))
        random, draws = np.random.RandomState(whole_seed(self.random_state)), self.max_samples
        names = "max_features", "max_depth", "min_samples_leaf"
        settings, trees = {name: getattr(self, name) for name in names}, []
        with config_context(skip_parameter_validation=True):
            for _ in range(self.n_estimators):
                drawn = random.multinomial(min(draws, len(y)), chances / chances.sum())
                tree = DecisionTreeRegressor(random_state=random, **settings)
                trees.append(tree.fit(table, indicators, drawn.astype(float), check_input=False))
        return gain_shares(trees), choice(indicator_shares(trees))


@estimator_class
class ExtremeBoostingClassifier(_TreeClassifier):
    """XGBoost, with shallow trees and subsampling, which keep few samples from being memorised."""

    n_estimators: int = 150
    learning_rate: float = 0.06
    max_depth: int = 4
    min_child_weight: float = 0.3
    subsample: float = 0.7
    colsample_bynode: float = 0.5
    reg_lambda: float = 1.0

    def check_parameters(self) -> None:
        for name in ("n_estimators", "max_depth"):
            require_whole(name, getattr(self, name))
        for name in ("learning_rate", "subsample", "colsample_bynode"):
            require_share(name, getattr(self, name))
        for name in ("min_child_weight", "reg_lambda"):
            if getattr(self, name) != 0:
                require_positive(name, getattr(self, name))

    def _grow(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Form]:
        from xgboost import XGBClassifier  # Slow to import.

        model = XGBClassifier(importance_type="total_gain", n_jobs=1, **self.get_params())
        return model.fit(X, y).feature_importances_, freeze_xgboost(model)
