"""Fitted estimators, turned into plain data."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from gee_forest.errors import listing
from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.classes import classes_of
from gee_forest.frozen.columns import Columns
from gee_forest.frozen.combinators import Blend, chain
from gee_forest.frozen.folding import folded
from gee_forest.frozen.forms import Form
from gee_forest.frozen.model import FrozenModel
from gee_forest.models import freeze_classes as classes
from gee_forest.models import freeze_smooth as smooth
from gee_forest.models import freeze_trees as trees
from gee_forest.models.refusal import refusal, require_one_target

Freezer = Callable[[Any], Form]
LIBRARIES = ("sklearn", "xgboost")


def freeze(estimator: Any) -> FrozenModel:
    """A fast, portable model that predicts what a fitted regressor or classifier does.

    Its features are those on which the prediction depends. What cannot be reproduced raises
    `InputError`.
    """
    whole, steps = form_of(estimator), list(_steps(estimator))
    form, columns = whole.narrowed(np.arange(whole.outputs))
    parts: dict[str, Any] = {}
    if is_classifier(steps[-1]):
        parts["classes"], parts["label_type"] = classes_of(steps[-1].classes_)
    names = getattr(steps[0], "feature_names_in_", None)
    if names is None:
        names = [f"x{column}" for column in range(steps[0].n_features_in_)]
        parts |= {"array_width": len(names), "array_columns": tuple(columns.tolist())}
    return FrozenModel(form, tuple(str(names[column]) for column in columns), **parts)


def form_of(estimator: Any) -> Form:
    """The form of a fitted model, which reads all the columns that it was fitted on."""
    *_, model = _steps(estimator)
    forms = _step_forms(estimator, _model_freezer(model))
    require_one_target(model, 1 if is_classifier(model) else forms[-1].outputs)
    return folded(*forms)


def _step_forms(estimator: Any, last: Freezer) -> list[Form]:
    steps = list(_steps(estimator))
    freezers = [*map(_transformer_freezer, steps[:-1]), last]
    forms: list[Form] = []
    for step, freezer in zip(steps, freezers, strict=True):
        _require_fitted(step)
        if forms:
            _require_width(step, forms[-1].outputs)
        forms.append(freezer(step))
    return forms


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


def _transformer_freezer(step: Any) -> Freezer:
    if isinstance(step, SelectorMixin) and type(step).transform is SelectorMixin.transform:
        return _freeze_selector
    if freezer := _listed(step, TRANSFORMERS, "transform"):
        return freezer
    raise refusal(step, f"only feature selectors and {listing(TRANSFORMERS)} may precede a model")


def _model_freezer(model: Any) -> Freezer:
    if freezer := _listed(model, MODELS | CLASSIFIERS, "predict"):
        return freezer
    if hasattr(model, "refit"):
        raise refusal(model, "it is not fitted with refit=True, so it has no best_estimator_")
    if isinstance(model, BaseEstimator):
        _require_fitted(model)
    known = CLASSIFIERS if isinstance(model, BaseEstimator) and is_classifier(model) else MODELS
    raise refusal(model, f"the supported models are {listing(known, 30)}")


def _listed(step: Any, freezers: dict[str, Freezer], method: str) -> Freezer | None:
    """The step's own freezer, or that of a base class whose `method` it has not overridden."""
    if hasattr(type(step), "frozen_form") and hasattr(step, method):
        return type(step).frozen_form
    # Classes are matched by name, so that XGBoost is imported only by those who use it.
    for base in type(step).__mro__:
        is_listed = base.__name__ in freezers and base.__module__.partition(".")[0] in LIBRARIES
        if is_listed and getattr(type(step), method) is getattr(base, method):
            return freezers[base.__name__]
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


def _freeze_scaled_target(model: Any) -> Form:
    if type(model.transformer_) is not StandardScaler:
        raise refusal(model, "only a StandardScaler may transform the target")
    scaling = smooth.freeze_scaler(model.transformer_)
    return Blend((form_of(model.regressor_),), scaling.scale, scaling.centre[0])


def _freeze_vote(model: Any) -> Form:
    part = classes.probabilities_of if model.voting == "soft" else classes.ballot_of
    members = [part(form_of(member)) for member in model.estimators_]
    return classes.choice(classes.mean_of(members, model._weights_not_none))


def _freeze_calibrated(model: Any) -> Form:
    if model.method != "sigmoid":
        raise refusal(model, "its method must be 'sigmoid'")
    return classes.choice(classes.mean_of(list(map(_calibrated, model.calibrated_classifiers_))))


def _calibrated(part: Any) -> Form:
    *_, model = _steps(part.estimator)
    if not (freezer := _listed(model, {"SVC": classes.svc_decisions}, "decision_function")):
        raise refusal(model, "a calibrated model must be an SVC")
    decisions = folded(*_step_forms(part.estimator, freezer))
    count = len(part.classes)
    if len(model.classes_) != count or decisions.outputs != (count if count > 2 else 1):
        raise refusal(model, "calibration needs one decision for each class in every fold")
    slopes, shifts = np.array([(curve.a_, curve.b_) for curve in part.calibrators]).T
    odds = chain(decisions, Affine(np.diag(-slopes), -shifts))
    if count == 2:
        return classes.softmax(odds)
    return chain(odds, Activation("logistic", count), Activation("shares", count))


_LINEAR = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV")
MODELS: dict[str, Freezer] = {
    "DecisionTreeRegressor": trees.freeze_tree,
    "RandomForestRegressor": trees.freeze_forest,
    "ExtraTreesRegressor": trees.freeze_forest,
    "GradientBoostingRegressor": trees.freeze_boosting,
    "XGBRegressor": trees.freeze_xgboost,
    "XGBRFRegressor": trees.freeze_xgboost,
    **dict.fromkeys((*_LINEAR, "BayesianRidge"), smooth.freeze_linear),
    "PLSRegression": smooth.freeze_pls,
    "SVR": smooth.freeze_svm,
    "KernelRidge": smooth.freeze_kernel_ridge,
    "KNeighborsRegressor": smooth.freeze_neighbours,
    "TransformedTargetRegressor": _freeze_scaled_target,
}
_LOGISTIC = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")
CLASSIFIERS: dict[str, Freezer] = {
    "DecisionTreeClassifier": classes.freeze_tree,
    "RandomForestClassifier": classes.freeze_forest,
    "ExtraTreesClassifier": classes.freeze_forest,
    "GradientBoostingClassifier": classes.freeze_boosting,
    "XGBClassifier": classes.freeze_xgboost,
    "XGBRFClassifier": classes.freeze_xgboost,
    **dict.fromkeys(_LOGISTIC, classes.freeze_logistic),
    "QuadraticDiscriminantAnalysis": classes.freeze_quadratic,
    "MLPClassifier": classes.freeze_network,
    "SVC": classes.freeze_svc,
    "NuSVC": classes.freeze_svc,
    "KNeighborsClassifier": classes.freeze_neighbours,
    "VotingClassifier": _freeze_vote,
    "CalibratedClassifierCV": _freeze_calibrated,
}
TRANSFORMERS: dict[str, Freezer] = {
    "StandardScaler": smooth.freeze_scaler,
    "MinMaxScaler": smooth.freeze_range_scaler,
    "PCA": smooth.freeze_components,
    "SplineTransformer": smooth.freeze_splines,
    "Nystroem": smooth.freeze_nystroem,
}
