"""One square of points to terrain, surface and canopy height."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from gee_forest.frozen.compiling import kernel
from gee_forest.lidar.ground import NEIGHBOURS, on_one_surface
from gee_forest.lidar.noise import clean_points
from gee_forest.lidar.repair import FAR_BELOW_M, fill_pinholes, repair
from gee_forest.lidar.squares import EAST, GROUND, LABEL, MM, SOUTH, UP, Points, Square, Squares
from gee_forest.lidar.tin import Tin, lowest_points

# Ground is thinned to this spacing, and the terrain under a point is read from cells this wide.
FINE_MM = 500
# Terrain this near to ground returns that lie far under it is not to be trusted.
DOUBT_MM = 25 * MM
# Ground is plentiful where each place has `NEIGHBOURS` of its returns within this distance.
PLENTY_MM = 6 * MM


def classed_ground(squares: Squares, square: Square) -> Iterator[Points]:
    return (points[points[:, LABEL] == GROUND] for points in squares.read(square))


def square_layers(
    squares: Squares, filtered: Squares | None, square: Square, pixel: int, gap: int, limit_m: float
) -> tuple[dict[str, NDArray[np.float32]], Counter[str]]:
    """The layers in metres. `filtered` holds the ground that the filter found, if it ran."""
    ground = chain(classed_ground(squares, square), filtered.read(square) if filtered else ())
    lowest = lowest_points(ground, squares.span, FINE_MM)
    tin = Tin(lowest, gap)
    terrain = tin.raster(np.zeros(2), FINE_MM, squares.span // FINE_MM)

    # One more pixel all round gives the outermost ones their neighbours.
    corner, size = squares.corner(square), squares.side // pixel
    surface, heights = np.full((2, size + 2, size + 2), np.nan)
    dropped = [np.empty((0, 4), np.int32)]
    for points in clean_points(squares, square, dropped):
        _keep_highest(points, corner - pixel, pixel, terrain, surface, heights)

    chm, counts = repair(heights / MM, limit_m)
    dtm, dsm = tin.raster(corner, pixel, size) / MM, fill_pinholes(surface / MM)
    counts["groundless"] = int((np.isfinite(surface) & np.isnan(heights))[1:-1, 1:-1].sum())
    counts["returnless"] = int((np.isfinite(dtm) & np.isnan(surface[1:-1, 1:-1])).sum())
    noise = np.unique(np.concatenate(dropped), axis=0)
    counts["isolated"] = int(sum(squares.inside(square, points).sum() for points in dropped))
    above = noise[:, UP] - terrain[noise[:, SOUTH] // FINE_MM, noise[:, EAST] // FINE_MM]
    sunken = noise[above < FAR_BELOW_M * MM]
    counts["sunken"] = int(squares.inside(square, sunken).sum())
    if filtered and len(hidden := _hidden_ground(sunken, lowest)):
        is_doubtful = _near(hidden, corner, pixel, size) & np.isfinite(dtm)
        chm[is_doubtful] = dtm[is_doubtful] = np.nan
        counts["doubtful"] = int(is_doubtful.sum())
    return {"chm": chm, "dtm": dtm.astype(np.float32), "dsm": dsm}, counts


def _hidden_ground(sunken: Points, ground: Points) -> Points:
    """Returns under the terrain are stray only where plenty of ground was found above them."""
    distances = KDTree(ground[:, :UP]).query(sunken[:, :UP], [NEIGHBOURS])[0][:, 0]
    return np.concatenate([sunken[distances > PLENTY_MM], on_one_surface(sunken)])


def _near(hidden: Points, corner: NDArray, pixel: int, size: int) -> NDArray[np.bool_]:
    """The pixels around true ground that the filter missed, where it took canopy for ground."""
    centres = (np.indices((size, size))[::-1].transpose(1, 2, 0) + 0.5) * pixel + corner[:UP]
    distances = KDTree(hidden[:, :UP]).query(centres, distance_upper_bound=DOUBT_MM)[0]
    return np.isfinite(distances)


@kernel
def _keep_highest(
    points: Points,
    corner: NDArray,
    pixel: int,
    terrain: NDArray,
    surface: NDArray,
    heights: NDArray,
) -> None:
    """Each point is measured from the terrain right under it, or slopes would add height."""
    for i in range(len(points)):
        east, south, up = points[i, EAST], points[i, SOUTH], points[i, UP]
        row, col = (south - corner[SOUTH]) // pixel, (east - corner[EAST]) // pixel
        if 0 <= row < len(surface) and 0 <= col < len(surface):
            surface[row, col] = np.fmax(surface[row, col], up)
            height = up - _between(terrain, south / FINE_MM - 0.5, east / FINE_MM - 0.5)
            heights[row, col] = np.fmax(heights[row, col], height)


@kernel
def _between(terrain: NDArray, row: float, col: float) -> float:
    """Bilinear interpolation among those of the four nearest cells that have a value."""
    total = weights = 0.0
    for r in range(int(row), int(row) + 2):
        for c in range(int(col), int(col) + 2):
            if not np.isnan(terrain[r, c]):
                weight = (1 - abs(row - r)) * (1 - abs(col - c))
                total += weight * terrain[r, c]
                weights += weight
    return total / weights
