"""The nodes that look at neighbours, in numpy and the tuned kernels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.neighbourhoods import CellMean, FineWindow, Shift, Texture, Window, reach
from gee_forest.grid import Grid, Tile


def shift(node: Shift, values: NDArray, tile: Tile) -> NDArray:
    """As in the other functions here, `values` is the input on `tile` padded by the reach."""
    moved = Tile(tile.row + node.down, tile.col + node.across, *tile.shape)
    return values[moved.within(tile.padded(reach(node)))]


def windows(
    nodes: Sequence[Window | FineWindow],
    values: NDArray,
    rows: NDArray | None = None,
    cols: NDArray | None = None,
) -> NDArray:
    # The kernels are imported on use, as numba takes half a second to load.
    from gee_forest.local.kernels.windows import window_statistics

    first, names = nodes[0], [node.statistic for node in nodes]
    return window_statistics(values, first.size, names, round=first.round, rows=rows, cols=cols)


def textures(nodes: Sequence[Texture], values: NDArray) -> NDArray:
    from gee_forest.local.kernels.texture import textures

    grey = np.where(np.isnan(values), -1, values).astype(np.int16)
    return textures(grey, nodes[0].size, nodes[0].levels, [node.measure for node in nodes])


def cell_mean(node: CellMean, values: NDArray, tile: Tile, grid: Grid) -> NDArray:
    step, outer = node.factor, tile.padded(reach(node))
    corner_row, corner_col = (round(float(index)) for index in grid.to_pixels(node.x, node.y))
    above, beside = (tile.row - corner_row) % step, (tile.col - corner_col) % step
    height, width = -(-(above + tile.height) // step), -(-(beside + tile.width) // step)
    cells = Tile(tile.row - above, tile.col - beside, height * step, width * step)
    values = values[cells.within(outer)]
    total, count = np.zeros((2, height, width))
    # A fixed order of addition gives the same bits in any tile, which numpy's sum does not.
    for down, across in np.ndindex(step, step):
        part = values[down::step, across::step]
        known = ~np.isnan(part)
        np.add(total, part, out=total, where=known)
        count += known
    mean = total / np.where(count > 0, count, np.nan)
    return mean.repeat(step, axis=1).repeat(step, axis=0)[tile.within(cells)]
