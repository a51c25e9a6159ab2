"""How far a surface model lies from a terrain model, measured on open ground.

A shift makes the difference of the two follow the slope (Nuth and Kääb 2011). So do real tree
heights, which is why only open ground counts: the sharp floor beneath all other differences.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

SEARCH_M = 10
SEARCH_CELLS = 8000
# Open ground lies within one of these of the floor; a noisier surface needs a wider one.
TOLERANCES_M = 0.3, 0.6, 1.2
LEAST_OPEN_CELLS = 100
# A floor holds this many times the cells just above it, and those anywhere below it.
CONTRAST = 3
# A higher floor may as well be a smooth, low canopy.
HIGHEST_FLOOR_M = 5.0
TREE_M = 3.0
# Slopes must vary by this much in every direction for a shift to show.
LEAST_SLOPE_SD = 0.03
AGREEMENT_M = 0.5

NO_FLOOR = (
    "No offset could be estimated: there is too little open ground, or the models are more than "
    f"{SEARCH_M} m apart."
)
NO_SHIFT = (
    "The horizontal offset could not be estimated: the open ground is too flat, too even in slope "
    "or too scarce."
)


@dataclass(frozen=True)
class Offset:
    """The surface's position minus the terrain's, as far as it is corrected.

    `doubt` says what could not be estimated, and so is left at zero.
    """

    east_m: float = 0.0
    north_m: float = 0.0
    up_m: float = 0.0
    open_share: float | None = None
    doubt: str | None = None


@dataclass(frozen=True)
class Sample:
    """Cells of the surface, and patches of terrain around them, stacked into one raster."""

    surface: NDArray
    rows_cols: NDArray
    terrain: NDArray
    # Turns metres east and north into rows and columns.
    to_pixels: NDArray
    # Which of two interleaved sets of blocks each cell is in.
    half: NDArray

    def only(self, chosen: NDArray | slice) -> "Sample":
        surface, half = self.surface[chosen], self.half[chosen]
        return replace(self, surface=surface, half=half, rows_cols=self.rows_cols[chosen])

    def heights(self, shift: NDArray) -> NDArray:
        places = (self.rows_cols - self.to_pixels @ shift).T
        return self.surface - map_coordinates(self.terrain, places, order=1, cval=np.nan)

    def slopes(self, shift: NDArray) -> NDArray:
        """The change in each height per metre of shift east and north."""
        steps = np.eye(2)
        return np.transpose([self.heights(shift + s) - self.heights(shift - s) for s in steps]) / 2


class Floor(NamedTuple):
    shift: NDArray
    level: float
    is_open: NDArray


def estimate_offset(sample: Sample) -> Offset:
    shift = _agreed_shift(sample)
    shifted = None if shift is None else _floor(sample, shift, movable=True)
    floor = shifted or _floor(sample, np.zeros(2), movable=False)
    if floor is None:
        return Offset(doubt=NO_FLOOR)
    (east, north), up = map(float, floor.shift), floor.level
    has_trees = np.mean(sample.heights(floor.shift) > up + TREE_M) > 0.05
    if up > HIGHEST_FLOOR_M or (up > TOLERANCES_M[0] and not has_trees):
        doubt = (
            f"The lowest smooth surface lies {east:.2f} m east, {north:.2f} m north and {up:.2f} m "
            "up from the terrain. That is not removed, as it may be canopy and not open ground on "
            "another vertical datum."
        )
        return Offset(doubt=doubt)
    return Offset(east, north, up, float(floor.is_open.mean()), None if shifted else NO_SHIFT)


def _agreed_shift(sample: Sample) -> NDArray | None:
    """The shift, if two halves of the land give the same one independently."""
    shifts = []
    for half in (sample.only(sample.half), sample.only(~sample.half)):
        floor = _floor(half, _search(half.only(slice(SEARCH_CELLS))), movable=True)
        if floor is None:
            return None
        slopes = half.only(floor.is_open).slopes(floor.shift)
        if np.linalg.eigvalsh(np.cov(slopes.T))[0] < LEAST_SLOPE_SD**2:
            return None
        shifts.append(floor.shift)
    return np.mean(shifts, axis=0) if np.hypot(*np.subtract(*shifts)) <= AGREEMENT_M else None


def _search(sample: Sample) -> NDArray:
    """The shift in whole metres that puts most cells on the floor."""
    shifts = np.array(list(product(range(-SEARCH_M, SEARCH_M + 1), repeat=2)), float)
    return max(shifts, key=lambda shift: _fullest_layer(sample.heights(shift), TOLERANCES_M[0])[0])


def _fullest_layer(heights: NDArray, tolerance: float) -> tuple[int, float]:
    """The count and level of the fullest thin layer that has few cells below it."""
    ordered = np.sort(heights[np.isfinite(heights)])
    if not len(ordered):
        return 0, 0.0
    below = np.arange(len(ordered) // CONTRAST + 1)
    inside = np.searchsorted(ordered, ordered[below] + 2 * tolerance) - below
    best = np.argmax(inside * (inside >= CONTRAST * below))
    return inside[best], ordered[best] + tolerance


def _floor(sample: Sample, shift: NDArray, *, movable: bool) -> Floor | None:
    """The open ground near a shift, if there is a distinct floor."""
    for tolerance in TOLERANCES_M:
        floor = _settle(sample, shift, tolerance, movable)
        above = sample.heights(floor.shift) - floor.level
        just_above = np.sum((above > tolerance) & (above < 3 * tolerance))
        rivals = max(just_above, np.sum(above < -tolerance))
        if floor.is_open.sum() >= max(LEAST_OPEN_CELLS, CONTRAST * rivals):
            return floor
    return None


def _settle(sample: Sample, shift: NDArray, tolerance: float, movable: bool) -> Floor:
    """Gauss-Newton steps with Tukey's weights, which ignore all that is off the floor."""
    level = _fullest_layer(sample.heights(shift), tolerance)[1]
    for _ in range(30):
        misfit, slopes = sample.heights(shift) - level, sample.slopes(shift) * movable
        is_open = (np.abs(misfit) < tolerance) & np.isfinite(slopes).all(axis=1)
        roots = 1 - (misfit[is_open] / tolerance) ** 2
        design = np.column_stack([-slopes[is_open], np.ones(len(roots))]) * roots[:, None]
        step = np.linalg.lstsq(design, misfit[is_open] * roots)[0]
        shift, level = shift + step[:2], level + step[2]
        if np.abs(step).max() < 0.002:
            break
    return Floor(shift, float(level), is_open)
