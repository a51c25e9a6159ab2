"""The ways of holding plots out, each with its description in words."""

from dataclasses import dataclass

import numpy as np

from gee_forest.errors import InputError, suggestion
from gee_forest.folds import hold_out, k_fold, leave_one_out, splits

METHODS = ("k-fold", "leave-one-out", "hold-out")
FEWEST_GROUPS = 3
FEWEST_TO_TRAIN = 5
FEWEST_TO_SCORE = 3


@dataclass(frozen=True)
class Split:
    fold: np.ndarray
    method: str
    explanation: str


def split_plots(method: str, group: np.ndarray, folds: int, test_share: float, seed: int) -> Split:
    """The plots' folds under the named method. `group` numbers the plots' groups from 0."""
    if group.max() + 1 < FEWEST_GROUPS:
        raise InputError(
            f"Validation needs {FEWEST_GROUPS} or more independent groups of plots, but these "
            f"form {group.max() + 1}. Plots that share an id, a cluster or a position are a group."
        )
    if method == "k-fold":
        split = _k_fold(group, folds, seed)
    elif method == "leave-one-out":
        split = _leave_one_out(group)
    elif method == "hold-out":
        split = _hold_out(group, test_share, seed)
    else:
        raise InputError(f"There is no validation method '{method}'. {suggestion(method, METHODS)}")
    _check_sizes(split, group)
    return split


def _k_fold(group: np.ndarray, folds: int, seed: int) -> Split:
    return Split(
        k_fold(len(group), group, folds, seed),
        f"{folds}-fold cross-validation" + (" by group" if _is_grouped(group) else ""),
        f"The plots were dealt at random into {folds} folds{_kept_whole(group)}, and each fold "
        "was predicted by a model chosen and fitted on the others alone.",
    )


def _leave_one_out(group: np.ndarray) -> Split:
    grouped = _is_grouped(group)
    return Split(
        leave_one_out(len(group), group),
        "leave-one-group-out cross-validation" if grouped else "leave-one-out cross-validation",
        f"Each of the {group.max() + 1} {'groups of plots' if grouped else 'plots'} was predicted "
        "by a model chosen and fitted on the others alone.",
    )


def _hold_out(group: np.ndarray, test_share: float, seed: int) -> Split:
    fold = hold_out(len(group), group, test_share, seed)
    return Split(
        fold,
        f"hold-out of {100 * fold.mean():.0f} %" + (" by group" if _is_grouped(group) else ""),
        f"Of {len(fold)} plots, {fold.sum()} were set aside at random{_kept_whole(group)}, and "
        "predicted by a model chosen and fitted on the others alone.",
    )


def _is_grouped(group: np.ndarray) -> bool:
    return group.max() + 1 < len(group)


def _kept_whole(group: np.ndarray) -> str:
    return f", keeping each of their {group.max() + 1} groups whole" if _is_grouped(group) else ""


def _check_sizes(split: Split, group: np.ndarray) -> None:
    scored = np.count_nonzero(split.fold)
    if scored < FEWEST_TO_SCORE:
        raise InputError(
            f"A score needs {FEWEST_TO_SCORE} or more plots, but the {split.method} has {scored}. "
            "Raise test_share, or use k-fold."
        )
    for train, _ in splits(split.fold):
        groups = len(np.unique(group[train]))
        if len(train) < FEWEST_TO_TRAIN or groups < 2:
            raise InputError(
                f"The {split.method} leaves too little to train on (plots: {len(train)}, "
                f"groups: {groups}); it takes {FEWEST_TO_TRAIN} plots in 2 groups. "
                "Hold fewer plots out at a time, or add plots."
            )
