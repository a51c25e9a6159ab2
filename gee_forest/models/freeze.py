"""Fitted estimators, turned into plain data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from gee_forest.errors import listing
from gee_forest.frozen.columns import Columns
from gee_forest.frozen.combinators import Blend, chain
from gee_forest.frozen.folding import folded
from gee_forest.frozen.forms import Form
from gee_forest.frozen.model import FrozenModel
from gee_forest.models import freeze_smooth as smooth
from gee_forest.models import freeze_trees as trees
from gee_forest.models.refusal import refusal

Freezer = Callable[[Any], Form]


def freeze(estimator: Any) -> FrozenModel:
    """A fast, portable model that predicts what a fitted regressor does.

    Its features are those on which the prediction depends. What cannot be reproduced raises
    `InputError`.
    """
    form, columns = form_of(estimator).narrowed(np.zeros(1, int))
    first = next(_steps(estimator))
    names = _feature_names(estimator, first)
    if names is not None:
        return FrozenModel(form, tuple(str(names[column]) for column in columns))
    features, width = tuple(f"x{column}" for column in columns), first.n_features_in_
    return FrozenModel(form, features, array_width=width, array_columns=tuple(columns.tolist()))


def form_of(estimator: Any) -> Form:
    """The form of a fitted regressor, which reads all the columns that it was fitted on."""
    *transformers, model = steps = list(_steps(estimator))
    freezers = [*map(_transformer_freezer, transformers), _model_freezer(model)]
    forms: list[Form] = []
    for step, freezer in zip(steps, freezers, strict=True):
        _require_fitted(step)
        if forms:
            _require_width(step, forms[-1].outputs)
        forms.append(freezer(step))
    if (targets := forms[-1].outputs) != 1:
        raise refusal(model, f"it predicts {targets} targets. Fit one model for each")
    return folded(*forms)


def freeze_spread(estimator: Any) -> Form | None:
    """The standard deviation of each prediction, if the model offers it as `frozen_spread`.

    That form must read the same columns as the model's, so this one reads the features of `freeze`.
    """
    *transformers, model = _steps(estimator)
    if not hasattr(model, "frozen_spread"):
        return None
    forms = [_transformer_freezer(step)(step) for step in transformers]
    return chain(*forms, model.frozen_spread()).narrowed(np.zeros(1, int))[0]


def _steps(estimator: Any) -> Iterator[Any]:
    """The estimators that the data passes through, with searches and pipelines opened up."""
    inner = [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else []
    if hasattr(estimator, "best_estimator_") and not hasattr(estimator, "frozen_form"):
        yield from _steps(estimator.best_estimator_)
    elif active := [step for step in inner if step not in (None, "passthrough")]:
        for step in active:
            yield from _steps(step)
    else:
        yield estimator


def _feature_names(estimator: Any, first_step: Any) -> Sequence[str] | None:
    if hasattr(first_step, "feature_names_in_"):
        return first_step.feature_names_in_
    # A search may know the names although it gave its candidates bare arrays.
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        _require_width(first_step, len(names))
    return names


def _transformer_freezer(step: Any) -> Freezer:
    if isinstance(step, SelectorMixin) and type(step).transform is SelectorMixin.transform:
        return _freeze_selector
    if freezer := _listed(step, TRANSFORMERS, "transform"):
        return freezer
    names = listing(name for _, name in TRANSFORMERS)
    raise refusal(step, f"only feature selectors and {names} may precede the model in a pipeline")


def _model_freezer(model: Any) -> Freezer:
    if freezer := _listed(model, MODELS, "predict"):
        return freezer
    if all(hasattr(model, name) for name in ("members_", "weights_", "intercept_")):
        return _freeze_blend
    if hasattr(model, "refit"):
        raise refusal(model, "it is not fitted with refit=True, so it has no best_estimator_")
    if isinstance(model, BaseEstimator):
        _require_fitted(model)
    raise refusal(model, f"the supported models are {listing((name for _, name in MODELS), 30)}")


def _listed(step: Any, freezers: dict[tuple[str, str], Freezer], method: str) -> Freezer | None:
    """The step's own freezer, or that of a base class whose `method` it has not overridden."""
    if hasattr(type(step), "frozen_form") and hasattr(step, method):
        return type(step).frozen_form
    # Classes are matched by name, so that XGBoost is imported only by those who use it.
    for base in type(step).__mro__:
        freezer = freezers.get((base.__module__.partition(".")[0], base.__name__))
        if freezer and getattr(type(step), method) is getattr(base, method):
            return freezer
    return None


def _require_fitted(estimator: Any) -> None:
    try:
        check_is_fitted(estimator)
    except NotFittedError as error:
        raise refusal(estimator, "it is not fitted. Call its fit method first") from error


def _require_width(estimator: Any, width: int) -> None:
    if (fitted := getattr(estimator, "n_features_in_", width)) != width:
        raise refusal(estimator, f"it was fitted on {fitted} features, but is given {width}")


def _freeze_selector(selector: Any) -> Form:
    if not selector.get_support().any():
        raise refusal(selector, "it kept no feature")
    return Columns(selector.get_support(indices=True))


def _freeze_blend(model: Any) -> Form:
    return Blend(tuple(map(form_of, model.members_)), np.asarray(model.weights_), model.intercept_)


def _freeze_scaled_target(model: Any) -> Form:
    if type(model.transformer_) is not StandardScaler:
        raise refusal(model, "only a StandardScaler may transform the target")
    scaling = smooth.freeze_scaler(model.transformer_)
    return Blend((form_of(model.regressor_),), scaling.scale, scaling.centre[0])


_LINEAR = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV")
MODELS: dict[tuple[str, str], Freezer] = {
    ("sklearn", "DecisionTreeRegressor"): trees.freeze_tree,
    ("sklearn", "RandomForestRegressor"): trees.freeze_forest,
    ("sklearn", "ExtraTreesRegressor"): trees.freeze_forest,
    ("sklearn", "GradientBoostingRegressor"): trees.freeze_boosting,
    ("xgboost", "XGBRegressor"): trees.freeze_xgboost,
    ("xgboost", "XGBRFRegressor"): trees.freeze_xgboost,
    **{("sklearn", name): smooth.freeze_linear for name in (*_LINEAR, "BayesianRidge")},
    ("sklearn", "PLSRegression"): smooth.freeze_pls,
    ("sklearn", "SVR"): smooth.freeze_svm,
    ("sklearn", "KernelRidge"): smooth.freeze_kernel_ridge,
    ("sklearn", "KNeighborsRegressor"): smooth.freeze_neighbours,
    ("sklearn", "TransformedTargetRegressor"): _freeze_scaled_target,
}
TRANSFORMERS: dict[tuple[str, str], Freezer] = {
    ("sklearn", "StandardScaler"): smooth.freeze_scaler,
    ("sklearn", "SplineTransformer"): smooth.freeze_splines,
    ("sklearn", "Nystroem"): smooth.freeze_nystroem,
}
