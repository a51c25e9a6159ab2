"""The user's own settings for a library's model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

from gee_forest.errors import InputError, suggestion

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

TUNED = "tuned"
Estimator = TypeVar("Estimator")

_BY_POSITION = "it names features by position, which selection changes"
_SPLITS_GROUPS = "early stopping would set plots aside without regard to their groups"
REFUSED = {
    "random_state": "set [model] seed instead",
    "n_jobs": "folds already run in parallel",
    "missing": "plots with missing values are never trained on",
    "categories": "list categorical columns under [plots] categories",
    "optional": "the study knows its features",
    "monotonic_cst": _BY_POSITION,
    "monotone_constraints": _BY_POSITION,
    "interaction_constraints": _BY_POSITION,
    "feature_types": _BY_POSITION,
    "feature_weights": _BY_POSITION,
    "n_iter_no_change": _SPLITS_GROUPS,
    "early_stopping_rounds": _SPLITS_GROUPS,
}


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator_class(cls: type[Estimator]) -> type[Estimator]:
    """Makes the fields of an estimator, and those that it inherits, its keyword parameters."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


def with_parameters(model: "BaseEstimator", parameters: Mapping[str, object]) -> "BaseEstimator":
    """`model` with the parameters set. Names are checked, as XGBoost would ignore a wrong one."""
    known = [name for name in model.get_params(deep=False) if name not in REFUSED]
    for name in parameters:
        if name in REFUSED:
            raise InputError(f"[model] parameters cannot set '{name}': {REFUSED[name]}.")
        if name not in known:
            raise InputError(
                f"[model] parameters: {type(model).__name__} has no parameter '{name}'. "
                + suggestion(name, known)
            )
    _check_steps(parameters)
    model.set_params(**parameters)
    if hasattr(model, "check_parameters"):
        model.check_parameters()
    return model


def _check_steps(parameters: Mapping[str, object]) -> None:
    """The libraries accept values of these that give an empty or a diverging model."""
    trees, rate = parameters.get("n_estimators", 1), parameters.get("learning_rate", 1)
    if not isinstance(trees, Integral) or int(trees) < 1:
        raise InputError(
            f"[model] parameters: n_estimators must be a whole number from 1, not {trees!r}."
        )
    if not (isinstance(rate, Real) and 0 < float(rate) <= 1):
        raise InputError(
            f"[model] parameters: learning_rate must be above 0 and at most 1, not {rate!r}."
        )


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"There is no {name} {value!r}. {suggestion(str(value), choices)}")


def require_whole(name: str, value: object, *words: str) -> None:
    """`value` is a whole number from 1, or one of `words`."""
    _require(name, value, Integral, "a whole number from 1", words)


def require_positive(name: str, value: object, *words: str) -> None:
    """`value` is a finite number above 0, or one of `words`."""
    _require(name, value, Real, "a number above 0", words)


def require_share(name: str, value: Any) -> None:
    require_positive(name, value)
    if value > 1:
        raise InputError(f"{name} must be at most 1, not {value!r}.")


def require_level(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.05, not {value!r}.")


def _require(name: str, value: Any, kind: type, wanted: str, words: tuple[str, ...]) -> None:
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if not (0 < value < float("inf") if is_number else value in words):
        options = " or ".join([wanted, *(f'"{word}"' for word in words)])
        raise InputError(f"{name} must be {options}, not {value!r}.")
