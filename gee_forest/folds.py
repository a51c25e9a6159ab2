"""Dealing plots into folds, so that plots that belong together stay together.

A split is an array that gives each plot its fold, from 1, or 0 if it is never held out.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold

from gee_forest.errors import InputError


def shared_groups(*labels: ArrayLike | None) -> np.ndarray | None:
    """Numbers that join plots sharing any of the labels, also through other plots.

    Empty and missing labels join nothing. The result is None if every plot stands alone.
    """
    links = [_first_with_same_label(label) for label in labels if label is not None]
    if not links:
        return None
    plots = len(links[0])
    if any(len(link) != plots for link in links):
        raise ValueError("Every array of labels needs one label for each plot.")
    starts, ends = np.tile(np.arange(plots), len(links)), np.concatenate(links)
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(plots, plots))
    count, groups = connected_components(graph, directed=False)
    return groups if count < plots else None


def _first_with_same_label(labels: ArrayLike) -> np.ndarray:
    """For each plot, the row of the first with its label. A label may be a row, such as (x, y)."""
    rows = pd.DataFrame(labels) if getattr(labels, "ndim", 1) == 2 else None
    values = pd.Series(labels, dtype=object) if rows is None else rows.itertuples(index=False)
    first: dict[object, int] = {}
    links = [
        plot if _is_blank(label) else first.setdefault(label, plot)
        for plot, label in enumerate(values)
    ]
    return np.array(links, dtype=int)


def _is_blank(label: object) -> bool:
    if isinstance(label, tuple):
        return any(_is_blank(part) for part in label)
    return not label.strip() if isinstance(label, str) else pd.isna(label)


def group_numbers(plots: int, groups: ArrayLike | None) -> np.ndarray:
    """Each plot's group, numbered from 0. A plot without a group is a group of its own."""
    if groups is None:
        return np.arange(plots)
    links = _first_with_same_label(groups)
    if len(links) != plots:
        raise InputError(f"There are {len(links)} group labels for {plots} plots.")
    return np.unique(links, return_inverse=True)[1]


def k_fold(plots: int, groups: ArrayLike | None, folds: int, seed: int) -> np.ndarray:
    """Random folds, about equal in their numbers of plots."""
    group = group_numbers(plots, groups)
    sizes = np.bincount(group)
    if folds < 2:
        raise InputError(f"Validation needs 2 or more folds, not {folds}.")
    if folds > len(sizes):
        units = "plots" if len(sizes) == plots else "groups of plots"
        raise InputError(
            f"{folds} folds need {folds} or more {units}, but there are {len(sizes)}. "
            "Use fewer folds, or leave-one-out."
        )
    if len(sizes) == plots:
        return _deal_plots(plots, folds, seed)
    return _deal_groups(sizes, folds, seed)[group]


def _deal_plots(plots: int, folds: int, seed: int) -> np.ndarray:
    fold = np.zeros(plots, dtype=int)
    splitter = KFold(folds, shuffle=True, random_state=seed)
    for number, (_, held_out) in enumerate(splitter.split(fold), start=1):
        fold[held_out] = number
    return fold


def _deal_groups(sizes: np.ndarray, folds: int, seed: int) -> np.ndarray:
    # scikit-learn's GroupKFold either shuffles groups or balances folds, but not both.
    fold, filled = np.zeros(len(sizes), dtype=int), np.zeros(folds, dtype=int)
    for group in np.random.default_rng(seed).permutation(len(sizes)):
        emptiest = filled.argmin()
        fold[group] = emptiest + 1
        filled[emptiest] += sizes[group]
    return fold


def leave_one_out(plots: int, groups: ArrayLike | None) -> np.ndarray:
    """A fold for each plot, or for each group."""
    return group_numbers(plots, groups) + 1


def hold_out(plots: int, groups: ArrayLike | None, test_share: float, seed: int) -> np.ndarray:
    """One fold of random whole groups, which holds about `test_share` of the plots."""
    if not 0 < test_share < 1:
        raise InputError(f"test_share must lie between 0 and 1, such as 0.2, not {test_share}.")
    group = group_numbers(plots, groups)
    sizes = np.bincount(group)
    if len(sizes) < 2:
        raise InputError("A hold-out needs 2 or more plots or groups of plots.")
    order = np.random.default_rng(seed).permutation(len(sizes))
    held_out = np.cumsum(sizes[order[:-1]])
    last = np.abs(held_out - test_share * plots).argmin()
    return np.isin(group, order[: last + 1]).astype(int)


def splits(fold: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows to train on and the rows held out, for each fold in turn."""
    for number in range(1, fold.max() + 1):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)
