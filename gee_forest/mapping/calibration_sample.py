"""The pixels on which a recipe is calibrated: seeded, and as many in any size of region."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gee_forest.grid import Grid
from gee_forest.mapping.land import Land, on_all

PIXELS = 8192
# They lie in a few squares, since reading one pixel costs nearly as much as reading its square.
SQUARES, SIDE = 64, 64
# With fewer pixels than this in the masks, the whole region is used.
LEAST_IN_MASKS = 500


def calibration_pixels(
    grid: Grid, region: Sequence[Land], masks: Sequence[Land]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    random, shape = np.random.default_rng(0), (grid.height, grid.width)

    def within(lands: Sequence[Land], pixels: NDArray[np.int64]) -> NDArray[np.int64]:
        return pixels[on_all(lands, *(pixels.T + 0.5))]

    squares = within(region, random.integers(0, shape, (4 * PIXELS, 2))) // SIDE
    _, firsts = np.unique(squares, axis=0, return_index=True)
    corners = squares[np.sort(firsts)[:SQUARES]] * SIDE
    pixels = (corners[:, None] + np.indices((SIDE, SIDE)).reshape(2, -1).T).reshape(-1, 2)
    pixels = random.permutation(pixels[(pixels < shape).all(axis=1)])
    pixels = within(region, pixels[: 4 * PIXELS])[:PIXELS]
    represented = within(masks, pixels)
    rows, cols = (represented if len(represented) >= LEAST_IN_MASKS else pixels).T
    return rows, cols
