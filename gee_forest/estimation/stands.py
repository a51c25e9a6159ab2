"""Errors that follow the units' borders, as they do where units are stands.

Each place belongs to the smallest unit that holds it, which is called its stand here. The stands'
effects are independent, so those of a district average out.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from gee_forest.estimation.design import Pairs, ratio
from gee_forest.estimation.survey import WHOLE


class Stands(NamedTuple):
    of_plots: np.ndarray  # Each plot's stand, numbered from 0 without gaps.
    among_plots: float  # The share of the pairs of plots that have one stand.
    variance: np.ndarray  # Of each unit's mean effect less the plots', if a stand's is 1.


def find_stands(
    plots: csr_array, cluster: np.ndarray, land: csr_array, area_ha: np.ndarray
) -> Stands:
    """`plots` and `land` are the memberships of the plots, and of points spread over the land."""
    (units, points), counts = land.shape, land.sum(axis=1)
    rank = np.argsort(np.lexsort([counts, area_ha]))
    stand, of_points = _smallest(plots, rank, cluster), _smallest(land, rank, np.arange(points))
    on_plots = np.bincount(stand, minlength=units) / len(stand)
    among_plots = float(on_plots @ on_plots)

    mix = land @ eye_array(units + points, format="csr")[of_points]
    within = ratio((mix**2).sum(axis=1), counts**2)
    with_plots = ratio(mix[:, :units] @ on_plots[:units], counts)
    # A unit that is too small to hold a point is one stand.
    alone = np.where(np.arange(units) == WHOLE, 0, 1 - 2 * on_plots[:units])
    variance = np.where(counts > 0, within - 2 * with_plots, alone) + among_plots
    return Stands(np.unique(stand, return_inverse=True)[1], among_plots, np.maximum(variance, 0))


def _smallest(members: csr_array, rank: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """Each column's first unit by `rank`. Those in none get `otherwise`, after the last unit."""
    pairs, stand = Pairs.of(members), len(rank) + otherwise
    pairs = pairs.where(pairs.unit != WHOLE)
    pairs = pairs.where(np.argsort(rank[pairs.unit]))
    columns, first = np.unique(pairs.plot, return_index=True)
    stand[columns] = pairs.unit[first]
    return stand
