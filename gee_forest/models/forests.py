"""Forests and boosting of scikit-learn's trees, for a target of any scale.

Those trees stop splitting at a fixed variance of 2e-16. A target with a tiny spread is therefore
multiplied by a power of two, which is exact, and the fitted trees are divided by it again.
"""

from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from gee_forest.errors import InputError
from gee_forest.frozen.trees import Trees
from gee_forest.models.freeze_trees import freeze_forest
from gee_forest.models.parameters import require_share, require_whole

TINY_SPREAD = 1e-3
_OF_THE_FOREST = ("n_estimators", "bootstrap", "max_samples", "random_state")


class ForestRegressor(RegressorMixin, BaseEstimator):
    """The trees of `RandomForestRegressor`, or with a random `splitter` of `ExtraTreesRegressor`.

    On a few hundred plots those spend half their time copying and checking for each tree, which
    this does once. It tunes nothing, so it ignores `groups`.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_features: float | str = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        bootstrap: bool = True,
        max_samples: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.splitter = splitter
        self.max_features = max_features
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self._grow(X, y)
        return self

    def out_of_bag(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Fit, and predict each plot from the trees that did not draw it."""
        is_outside = np.array(self._grow(X, y)) == 0
        by_tree = list(self._by_tree(X))
        return (by_tree * is_outside).sum(axis=0) / is_outside.sum(axis=0).clip(1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return np.divide(sum(self._by_tree(X)), len(self.estimators_))

    @property
    def feature_importances_(self) -> np.ndarray:
        return gain_shares(self.estimators_)

    def frozen_form(self) -> Trees:
        return freeze_forest(self)

    def check_parameters(self) -> None:
        """The first tree checks the others."""
        require_whole("n_estimators", self.n_estimators)
        require_share("max_samples", self.max_samples)
        if self.bootstrap not in (True, False):
            raise InputError(f"bootstrap must be true or false, not {self.bootstrap!r}.")
        if self.max_samples < 1 and not self.bootstrap:
            raise InputError("max_samples needs bootstrap = true. Remove one of them.")

    def _by_tree(self, X: ArrayLike) -> Iterator[np.ndarray]:
        table = validate_data(self, X, dtype=np.float32, reset=False)
        return (tree.tree_.predict(table)[:, 0] for tree in self.estimators_)

    def _grow(self, X: ArrayLike, y: ArrayLike) -> list[np.ndarray | None]:
        """Set `estimators_`. Returns how often each tree drew each plot."""
        self.check_parameters()
        table, target = validate_data(self, X, checked_target(y), dtype=np.float32)
        settings = {key: one for key, one in self.get_params().items() if key not in _OF_THE_FOREST}
        unit, plots, random = _unit(target), len(target), np.random.RandomState(0)
        target, draws = target / unit, max(1, int(self.max_samples * plots))
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        self.estimators_: list[DecisionTreeRegressor] = []
        bags: list[np.ndarray | None] = []
        for seed in seeds:
            bag = None
            if self.bootstrap:
                random.seed(seed)  # Far quicker than a new generator.
                bag = np.bincount(random.randint(0, plots, draws), minlength=plots).astype(float)
            random.seed(seed)
            tree = DecisionTreeRegressor(random_state=random, **settings)
            with config_context(skip_parameter_validation=bool(bags)):
                self.estimators_.append(tree.fit(table, target, bag, check_input=not bags))
            bags.append(bag)
        _rescale(self.estimators_, unit)
        return bags


class BoostingRegressor(GradientBoostingRegressor):
    """`GradientBoostingRegressor`. It tunes nothing, so it ignores `groups`."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        target = checked_target(y)
        # These settings refer to the target's own unit, or to what was fitted earlier.
        is_tied = self.ccp_alpha or self.min_impurity_decrease or self.warm_start
        unit = _unit(target) if self.init in (None, "zero") and not is_tied else 1.0
        super().fit(X, target / unit)
        _rescale(self.estimators_.ravel(), unit)
        if self.init is None:
            self.init_.constant_ = self.init_.constant_ * unit
        return self


def gain_shares(trees: Iterable[DecisionTreeRegressor]) -> np.ndarray:
    """Each feature's share of the gain at a tree's splits, over all trees."""
    gains = np.sum([tree.tree_.compute_feature_importances() for tree in trees], axis=0)
    return gains / (gains.sum() or 1)


def checked_target(y: ArrayLike) -> np.ndarray:
    target = column_or_1d(y, warn=True)
    return check_array(target, dtype=float, ensure_2d=False, ensure_min_samples=2, input_name="y")


def _unit(y: np.ndarray) -> float:
    return 2.0 ** np.frexp(y.std())[1] if y.std() < TINY_SPREAD else 1.0


def _rescale(trees: Iterable[DecisionTreeRegressor], unit: float) -> None:
    for tree in trees:
        tree.tree_.value[...] *= unit
