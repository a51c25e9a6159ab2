"""Finding the ground in unclassified points, with the cloth simulation filter.

Zhang et al. (2016), doi:10.3390/rs8060501. The cloth cannot follow a steep slope, so it is laid
on heights above a smooth trend: first that of the lowest points, then that of the ground found.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import CSF
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from gee_forest.lidar.squares import MM, Points

CELL_MM = MM
TREND_CELLS_M = 10.0, 3.0
TREND_ROUNDS = 4
# The softest of the filter's three cloths, meant for steep land.
RIGIDNESS = 1
NEIGHBOURS = 8
# Ground spreads to points this near to it, and this close to its plane.
REACH_M, SMOOTH_M = 3.0, 0.25
# A return this far below the ground around it is a stray reflection.
PIT_M = 1.0
# Ground returns many metres apart lie this close to the plane of their neighbours.
ROUGH_M = 2.0
STDOUT = 1

_one_at_a_time = threading.Lock()


def find_ground(lowest: Points) -> Points:
    """Those of the lowest points of each `CELL_MM` that are ground."""
    if len(lowest) <= NEIGHBOURS:
        return lowest[:0]
    xyz = lowest[:, :3] / MM
    usable = ground = np.arange(len(xyz))
    centred, level = xyz - xyz.mean(axis=0), xyz.copy()
    level[:, 2] -= centred[:, :2] @ np.linalg.lstsq(centred[:, :2], centred[:, 2])[0]
    for cell_m in TREND_CELLS_M:
        # On a slope a cell's lowest point is at its edge; each round leaves less slope.
        for _ in range(TREND_ROUNDS):
            level[:, 2] -= _trend(level[ground], level, cell_m)
        ground = usable[_under_cloth(level[usable])]
        if len(ground) <= 2 * NEIGHBOURS:
            break
        ground = _grown(xyz, ground)
        # A pit holds the cloth off the ground around it, so the next pass goes without.
        pits = ground[_is_pit(xyz[ground])]
        usable, ground = np.setdiff1d(usable, pits), np.setdiff1d(ground, pits)
    return lowest[ground]


def on_one_surface(isolated: Points) -> Points:
    """Those that continue each other, as the few ground returns under a canopy do."""
    if len(isolated) <= NEIGHBOURS:
        return isolated[:0]
    xyz = isolated[:, :3] / MM
    nearest = _tree(xyz).query(xyz[:, :2], NEIGHBOURS + 1)[1][:, 1:]
    fits = np.abs(_above_plane(xyz, xyz[nearest])) < ROUGH_M
    # A stray return fits by chance now and then, but its neighbours do not, or only a handful.
    surface = isolated[fits & (fits[nearest].mean(axis=1) >= 0.5)]
    return surface if len(surface) > NEIGHBOURS else isolated[:0]


def _trend(known: NDArray, wanted: NDArray, cell_m: float) -> NDArray:
    """A smooth surface through the low points of `known`, at the places of `wanted`."""
    lows = np.full((wanted[:, :2].max(axis=0) // cell_m + 1).astype(int), np.inf)
    np.minimum.at(lows, tuple((known[:, :2] // cell_m).astype(int).T), known[:, 2])
    nearest = ndimage.distance_transform_edt(np.isinf(lows), return_indices=True)[1]
    # Stray returns, and cells without a ground return, must not bend the surface.
    lows = ndimage.median_filter(lows[tuple(nearest)], 3)
    return ndimage.map_coordinates(lows, wanted[:, :2].T / cell_m - 0.5, order=1, mode="nearest")


def _under_cloth(xyz: NDArray) -> NDArray[np.int64]:
    cloth, ground = CSF.CSF(), CSF.VecInt()
    cloth.params.cloth_resolution = CELL_MM / MM
    cloth.params.rigidness = RIGIDNESS
    cloth.setPointCloud(xyz)
    # On several threads the filter's particles race, and results would vary from run to run.
    with _one_at_a_time, _silenced(), threadpool_limits(1, "openmp"):
        cloth.do_filtering(ground, CSF.VecInt(), False)
    return np.fromiter(ground, np.int64)


def _grown(xyz: NDArray, ground: NDArray) -> NDArray[np.int64]:
    """Add the points that continue the ground beside them, as the cloth misses crests and rims."""
    is_ground = np.isin(np.arange(len(xyz)), ground)
    added = ground
    while len(added):
        rest = np.flatnonzero(~is_ground)
        distances = _tree(xyz[added]).query(xyz[rest, :2], distance_upper_bound=REACH_M)[0]
        near, known = rest[np.isfinite(distances)], xyz[is_ground]
        neighbours = known[_tree(known).query(xyz[near, :2], NEIGHBOURS)[1]]
        added = near[np.abs(_above_plane(xyz[near], neighbours)) < SMOOTH_M]
        is_ground[added] = True
    return np.flatnonzero(is_ground)


def _is_pit(xyz: NDArray) -> NDArray[np.bool_]:
    neighbours = xyz[_tree(xyz).query(xyz[:, :2], NEIGHBOURS + 1)[1][:, 1:]]
    return _above_plane(xyz, neighbours) < -PIT_M


def _tree(xyz: NDArray) -> KDTree:
    return KDTree(xyz[:, :2], balanced_tree=False, compact_nodes=False)


def _above_plane(xyz: NDArray, neighbours: NDArray) -> NDArray:
    """Each point's height over the least-squares plane of its neighbours."""
    centres = neighbours.mean(axis=1)
    spread, away = neighbours - centres[:, None], xyz - centres
    moments = spread[..., :2].mT @ spread
    # The small addition makes the plane level across neighbours that lie on a line.
    slopes = np.linalg.solve(moments[..., :2] + 0.01 * np.eye(2), moments[..., 2:])[..., 0]
    return away[:, 2] - (away[:, :2] * slopes).sum(axis=1)


@contextmanager
def _silenced() -> Iterator[None]:
    """The filter prints its progress from C++, past `sys.stdout`."""
    saved = os.dup(STDOUT)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), STDOUT)
        yield
    finally:
        os.dup2(saved, STDOUT)
        os.close(saved)
