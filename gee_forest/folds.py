"""Dealing plots into folds, so that plots that belong together stay together.

A split is an array that gives each plot its fold, from 1, or 0 if it is never held out.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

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
    groups = linked_groups(plots, np.tile(np.arange(plots), len(links)), np.concatenate(links))
    return groups if len(set(groups)) < plots else None


def linked_groups(plots: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Numbers from 0 that join each plot in `starts` to its partner in `ends`, and so on."""
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(plots, plots))
    return connected_components(graph, directed=False)[1]


def _first_with_same_label(labels: ArrayLike) -> np.ndarray:
    """For each plot, the row of the first with its label. A label may be a row, such as (x, y)."""
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind == "i":
        # Every inner fit comes here with numbered groups.
        _, firsts, number = np.unique(labels, return_index=True, return_inverse=True)
        return firsts[number]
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


def k_fold(
    plots: int, groups: ArrayLike | None, folds: int, seed: int, classes: ArrayLike | None = None
) -> np.ndarray:
    """Random folds, about equal in their numbers of plots, and of each of any `classes`."""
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
    if len(sizes) == plots and classes is None:
        return _deal_plots(plots, folds, seed)
    return _deal_groups(_class_counts(group, classes), folds, seed)[group]


def _deal_plots(plots: int, folds: int, seed: int) -> np.ndarray:
    fold = np.zeros(plots, dtype=int)
    # These are the folds of scikit-learn's shuffled KFold, which takes a second to import.
    fold[np.random.RandomState(seed).permutation(plots)] = np.sort(np.arange(plots) % folds) + 1
    return fold


def _deal_groups(counts: np.ndarray, folds: int, seed: int) -> np.ndarray:
    # scikit-learn's GroupKFold either shuffles groups or balances folds, but not both.
    fold, filled = np.zeros(len(counts), dtype=int), np.zeros((folds, counts.shape[1]), dtype=int)
    for rarest, members in _by_rarest_class(counts, seed):
        for group in members:
            emptiest = np.lexsort((filled.sum(axis=1), filled[:, rarest]))[0]
            fold[group] = emptiest + 1
            filled[emptiest] += counts[group]
    return fold


def _class_counts(group: np.ndarray, classes: ArrayLike | None) -> np.ndarray:
    """Each group's plots of each class. The classes in the fewest groups come first."""
    kind = np.zeros_like(group) if classes is None else pd.factorize(np.asarray(classes))[0]
    counts = coo_array((np.ones_like(group), (group, kind))).toarray()
    return counts[:, np.argsort(np.count_nonzero(counts, axis=0), kind="stable")]


def _by_rarest_class(counts: np.ndarray, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each class with the groups whose rarest class it is, in random order."""
    order = np.random.default_rng(seed).permutation(len(counts))
    rarest = (counts[order] > 0).argmax(axis=1)
    return ((kind, order[rarest == kind]) for kind in np.unique(rarest))


def untrained_classes(fold: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The classes whose plots all lie in one fold, so that its model cannot predict them."""
    folds = pd.Series(fold).groupby(classes).agg(["min", "max"])
    return folds.index[(folds["min"] == folds["max"]) & (folds["min"] > 0)].to_numpy()


def leave_one_out(plots: int, groups: ArrayLike | None) -> np.ndarray:
    """A fold for each plot, or for each group."""
    return group_numbers(plots, groups) + 1


def hold_out(
    plots: int,
    groups: ArrayLike | None,
    test_share: float,
    seed: int,
    classes: ArrayLike | None = None,
) -> np.ndarray:
    """One fold of random whole groups, with about `test_share` of the plots of each class.

    A class in two groups or more lies on both sides, and one in a single group is trained on.
    """
    group = group_numbers(plots, groups)
    counts = _class_counts(group, classes)
    is_held = np.zeros(len(counts), bool)
    for kind, members in _by_rarest_class(counts, seed):
        sizes = counts[:, kind]
        held = sizes[is_held].sum() + np.cumsum([0, *sizes[members]])
        misses = np.abs(held - test_share * sizes.sum())
        misses[held == 0] += plots
        misses[held == sizes.sum()] = np.inf
        is_held[members[: misses.argmin()]] = True
    return is_held[group].astype(int)


def splits(fold: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows to train on and the rows held out, for each fold in turn."""
    for number in range(1, fold.max() + 1):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)
