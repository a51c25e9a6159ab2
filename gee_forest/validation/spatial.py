"""Folds that keep neighbouring plots together. Points are those of `places.ground_points`."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import ks_2samp, wasserstein_distance

from gee_forest.folds import group_numbers, linked_groups, splits, untrained_classes
from gee_forest.validation.places import flattened

SIGNIFICANCE = 0.05
CLUSTER_COUNTS = 100
LARGEST_FOLD = 0.5
BLOCKS_PER_FOLD = 5
FEWEST_NEIGHBOURHOODS = 25
# Ward's method holds all distances, so further groups go with the nearest of so many.
MOST_CLUSTERED = 3000


def distances_to(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each of `others` to the nearest of `points`."""
    return KDTree(points, balanced_tree=False, compact_nodes=False).query(others)[0]


def held_out_distances(points: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """From each held-out plot to the nearest plot of another fold."""
    return np.concatenate([distances_to(points[rest], points[held]) for rest, held in splits(fold)])


def are_clumped(points: np.ndarray, group: np.ndarray, map_distances: np.ndarray) -> bool:
    """Whether plots lie nearer to plots of other groups than the map lies to plots."""
    nearest = np.empty(len(points))
    tree, sizes = KDTree(points), np.bincount(group)[group]
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        # Among one more neighbour than its group has plots, a plot finds one of another group.
        distances, neighbours = tree.query(points[rows], size + 1)
        nearest[rows] = np.where(group[neighbours] != group[rows, None], distances, np.inf).min(1)
    test = ks_2samp(nearest, map_distances, alternative="greater", method="asymp")
    return bool(test.pvalue < SIGNIFICANCE)


def knndm(
    points: np.ndarray,
    group: np.ndarray,
    map_distances: np.ndarray,
    folds: int,
    classes: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray] | None:
    """The folds whose held-out distances are most like the map's, and the clumps dealt into them.

    This is k-fold nearest neighbour distance matching (Linnenbrink et al. 2024,
    doi:10.5194/gmd-17-5897-2024), on whole groups. None if every split has too large a fold.
    Splits that hold out all plots of one of the `classes` at once are the last resort.
    """
    centred = points - points.mean(axis=0)
    along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    # Two folds could meet the usual limit only by being exactly equal.
    largest = max(LARGEST_FOLD, 1.5 / folds) * len(points)
    most = max(folds, min(group.max() - 1, MOST_CLUSTERED))
    counts = np.unique(np.geomspace(folds, most, CLUSTER_COUNTS).round()).astype(int)
    clumps = map(_ward(centred, group), counts)
    dealt = ((_deal_along(clump, along, folds), clump) for clump in clumps)

    def flaws(pair: tuple[np.ndarray, np.ndarray]) -> tuple[int, float]:
        untrained = 0 if classes is None else len(untrained_classes(pair[0], classes))
        return untrained, wasserstein_distance(held_out_distances(centred, pair[0]), map_distances)

    even = (pair for pair in dealt if np.bincount(pair[0]).max() <= largest)
    return min(even, key=flaws, default=None)


def neighbourhoods(points: np.ndarray, group: np.ndarray, clump: np.ndarray) -> np.ndarray:
    """The clumps, or parts of them if they are too few to test a difference or size an interval."""
    if clump.max() + 1 >= FEWEST_NEIGHBOURHOODS:
        return clump
    return _ward(points - points.mean(axis=0), group)(FEWEST_NEIGHBOURHOODS)


def _ward(points: np.ndarray, group: np.ndarray) -> Callable[[int], np.ndarray]:
    """Cuts the groups into up to so many clumps. Those of a higher count are parts of a lower's."""
    from scipy.cluster.hierarchy import linkage  # Only clumped plots need it.

    centres, leaf = _centres(points, group), np.arange(group.max() + 1)
    if len(centres) > MOST_CLUSTERED:
        anchors = np.random.default_rng(0).choice(centres, MOST_CLUSTERED, replace=False)
        centres, leaf = anchors, KDTree(anchors).query(centres)[1]
    leaves, merges = len(centres), linkage(centres, "ward")[:, :2].astype(int)

    def cut(count: int) -> np.ndarray:
        done = merges[: max(0, leaves - count)].ravel()
        clump = linked_groups(2 * leaves, done, leaves + np.arange(len(done)) // 2)
        return np.unique(clump[leaf[group]], return_inverse=True)[1]

    return cut


def _deal_along(clump: np.ndarray, along: np.ndarray, folds: int) -> np.ndarray:
    """A fold for each large clump. The others go to the other folds in turn, along an axis."""
    sizes = np.bincount(clump)
    order = np.argsort(np.bincount(clump, along) / sizes, kind="stable")
    is_large = sizes[order] >= len(clump) / folds
    large, small = order[is_large], order[~is_large]
    fold = np.zeros(len(sizes), dtype=int)
    fold[large] = np.arange(len(large))
    fold[small] = np.resize(np.arange(len(large), folds), len(small))
    return fold[clump] + 1


def square_blocks(points: np.ndarray, group: np.ndarray, size_m: float) -> np.ndarray:
    """Each plot's block, numbered from 0. A group lies in the block of its centre."""
    centres = _centres(flattened(points), group)
    return group_numbers(len(group), np.floor((centres - centres.min(axis=0)) / size_m)[group])


def block_size(points: np.ndarray, folds: int) -> float:
    """A side, in metres, that cuts the plots' extent into a few blocks for each fold."""
    sides, blocks = np.ptp(flattened(points), axis=0), BLOCKS_PER_FOLD * folds
    return float(f"{max(np.sqrt(sides.prod() / blocks), sides.max() / blocks, 1):.2g}")


def _centres(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(group, axis) / np.bincount(group) for axis in points.T])
