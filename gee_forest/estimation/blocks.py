"""The variance of a unit's mean residual, from the correlation between places."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gee_forest.estimation.design import df_of, ratio
from gee_forest.estimation.variogram import Variogram, in_chunks, mean_correlations

MOST_ANCHORS = 2000
DISC_NODES = 48


class Blocks(NamedTuple):
    """Pieces of land. Each is taken as equal round patches, one at each of its positions."""

    positions: np.ndarray  # (blocks, positions, axes), padded with NaN.
    area_m2: np.ndarray
    cells: np.ndarray  # How many pixels or plots it has room for.
    stand_variance: np.ndarray  # As in `Stands`.


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows. Golden steps cannot fall in time with the rows of a grid."""
    if len(rows) <= most:
        return rows
    steps = np.arange(most) * (np.sqrt(5) - 1) / 2 % 1
    return rows[np.unique((steps * len(rows)).astype(int))]


def block_variance(
    sets: Sequence[Blocks], plots: np.ndarray, same_stand: float, variogram: Variogram
) -> tuple[np.ndarray, np.ndarray]:
    """The variance of each block's mean residual less the plots', and its degrees of freedom.

    The model has absorbed the plots' mean, so only the difference is an error. It is given as a
    share of the variance that residuals show about that mean. `same_stand` is the share of the
    pairs of plots that have one stand.
    """
    ranges_m = variogram.ranges_m
    among_plots = np.r_[1 / len(plots), _with_plots(plots, plots, ranges_m).mean(axis=0)]
    parts = np.vstack([_within(blocks, ranges_m) for blocks in sets]) + among_plots
    parts[:, 1:] -= 2 * np.vstack([_blocks_with_plots(one, plots, ranges_m) for one in sets])
    of_stands = np.concatenate([blocks.stand_variance for blocks in sets])
    parts = np.insert(np.maximum(parts, 0), 1, of_stands, axis=1)
    seen = 1 - np.insert(among_plots, 1, same_stand) @ variogram.shares
    variance, doubt = parts @ variogram.shares, np.vecdot(parts @ variogram.covariance, parts)
    return variance / seen, df_of(variance, doubt)


def _within(blocks: Blocks, ranges_m: np.ndarray) -> np.ndarray:
    """The mean correlation of two places in a block, for the nugget and each range."""
    is_known = ~np.isnan(blocks.positions[..., 0])
    patches = np.maximum(is_known.sum(axis=1), 1)
    first, second = np.triu_indices(is_known.shape[1], 1)
    own_cell = np.minimum(patches / blocks.cells, 1)[:, None]
    radius = np.sqrt(blocks.area_m2 / patches / np.pi)
    in_patch = own_cell + (1 - own_cell) * _in_disc(radius, ranges_m)
    mean = in_patch / patches[:, None]
    for rows in in_chunks(len(patches), 3 * len(first)):
        axes = np.nan_to_num(np.moveaxis(blocks.positions[rows], 2, 0))
        distances = np.sqrt(sum((axis[:, first] - axis[:, second]) ** 2 for axis in axes))
        weights = 2 * (is_known[rows][:, first] & is_known[rows][:, second])
        mean[rows] += mean_correlations(distances, weights / patches[rows, None] ** 2, ranges_m)
    return np.column_stack([1 / blocks.cells, mean])


def _in_disc(radius: np.ndarray, ranges_m: np.ndarray) -> np.ndarray:
    """The mean correlation of two random points in a disc."""
    # The distances are in diameters. They crowd near zero, where a short range has all its weight.
    half = np.geomspace(1e-4, 1, DISC_NODES)
    density = half**2 * (np.arccos(half) - half * np.sqrt(1 - half**2))
    return mean_correlations(2 * radius[:, None] * half, density / density.sum(), ranges_m)


def _with_plots(places: np.ndarray, plots: np.ndarray, ranges_m: np.ndarray) -> np.ndarray:
    """Each place's mean correlation with the plots, for each range."""
    weights = np.full(len(plots), 1 / len(plots))
    distances = (cdist(places[rows], plots) for rows in in_chunks(len(places), len(plots)))
    return np.vstack([mean_correlations(one, weights, ranges_m) for one in distances])


def _blocks_with_plots(blocks: Blocks, plots: np.ndarray, ranges_m: np.ndarray) -> np.ndarray:
    """The same for blocks. It is small or changes slowly, so a nearby place's value will do."""
    block, slot = np.nonzero(~np.isnan(blocks.positions[..., 0]))
    sums = np.zeros((len(blocks.cells), len(ranges_m)))
    if len(block):
        places = blocks.positions[block, slot]
        anchors = evenly(places, MOST_ANCHORS)
        nearest = KDTree(anchors).query(places)[1]
        for at, values in enumerate(_with_plots(anchors, plots, ranges_m).T):
            sums[:, at] = np.bincount(block, values[nearest], len(sums))
    return ratio(sums, np.bincount(block, minlength=len(sums))[:, None], 0)
