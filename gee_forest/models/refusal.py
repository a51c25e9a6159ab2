"""The errors for an estimator that no form reproduces."""

from typing import Any

from gee_forest.errors import InputError


def refusal(estimator: Any, reason: str) -> InputError:
    return InputError(f"{type(estimator).__name__} cannot be frozen: {reason}.")


def require_one_target(estimator: Any, targets: int) -> None:
    if targets > 1:
        raise refusal(estimator, f"it predicts {targets} targets. Fit one model for each")
