"""The error for an estimator that no form reproduces."""

from typing import Any

from gee_forest.errors import InputError


def refusal(estimator: Any, reason: str) -> InputError:
    return InputError(f"{type(estimator).__name__} cannot be frozen: {reason}.")
