"""Shifts, windows, cell means and textures on the lattice.

Missing values are filled in first, so nothing rests on how the service treats masked neighbours.
"""

from functools import reduce

import ee
import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.masks import HUGE, filled, present
from gee_forest.earthengine.projection import pinned, projection
from gee_forest.features.neighbourhoods import CellMean, Shift, Texture, Window
from gee_forest.grid import Grid

# From the first pixel of a pair to the second, in rows and columns.
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
# The measures that need the matrix itself, and the service's names for them.
FROM_MATRIX = {"entropy": "ent", "second_moment": "asm"}


def shift(node: Shift, image: ee.Image, lattice: Grid) -> ee.Image:
    """Unlike `translate` and kernels, `changeProj` leaves no doubt which way is down."""
    moved = projection(lattice, -node.down, -node.across)
    return pinned(image, lattice).changeProj(projection(lattice), moved)


def kernel(members: NDArray[np.bool_]) -> ee.Kernel:
    """The marked pixels of a square of odd size, around its centre."""
    size = len(members)
    return ee.Kernel.fixed(size, size, members.astype(int).tolist(), size // 2, size // 2)


def kernel_sum(image: ee.Image, members: NDArray[np.bool_]) -> ee.Image:
    return image.reduceNeighborhood(ee.Reducer.sum(), kernel(members))


def window(node: Window, image: ee.Image, lattice: Grid) -> ee.Image:
    offsets = np.indices((node.size, node.size)) - node.size // 2
    members = np.hypot(*offsets) <= (node.size / 2 if node.round else np.inf)
    image = pinned(image, lattice)
    return _statistic(node.statistic, image, members).updateMask(present(image)).toDouble()


def _statistic(name: str, image: ee.Image, members: NDArray[np.bool_]) -> ee.Image:
    count = kernel_sum(present(image), members)
    match name:
        case "min":
            return filled(image, HUGE).reduceNeighborhood(ee.Reducer.min(), kernel(members))
        case "max":
            return filled(image, -HUGE).reduceNeighborhood(ee.Reducer.max(), kernel(members))
        case "mean":
            return kernel_sum(filled(image, 0), members).divide(count)
        case "variance":
            return _variance(image, members)
        case "sd":
            return _variance(image, members).sqrt()
    return _percentile(image, members, count, int(name.removeprefix("p")))


def _variance(image: ee.Image, members: NDArray[np.bool_]) -> ee.Image:
    mean, lowest, highest = (_statistic(name, image, members) for name in ("mean", "min", "max"))
    variance = _statistic("mean", image.multiply(image), members).subtract(mean.multiply(mean))
    # Rounding would leave a trace of variance, of either sign, where all values are equal.
    return variance.max(0).multiply(highest.gt(lowest))


def _percentile(image: ee.Image, members: NDArray, count: ee.Image, percent: int) -> ee.Image:
    """From the sorted values, as the service's own percentiles follow no documented rule."""
    ordered = filled(image, HUGE).neighborhoodToBands(kernel(members)).toArray().arraySort()
    last = count.round().subtract(1).max(0)
    place = last.multiply(percent / 100)
    below = place.floor()
    low, high = (ordered.arrayGet(at.toInt32()) for at in (below, below.add(1).min(last)))
    return high.subtract(low).multiply(place.subtract(below)).add(low)


def cell_mean(node: CellMean, image: ee.Image, lattice: Grid) -> ee.Image:
    row, col = (round(float(at)) % node.factor for at in lattice.to_pixels(node.x, node.y))
    cells = projection(lattice, row, col, node.factor)
    both = pinned(filled(image, 0).addBands(present(image)), lattice)
    # The service counts pixels that only touch a cell against `maxPixels`.
    means = both.reduceResolution(ee.Reducer.mean(), maxPixels=(node.factor + 2) ** 2)
    value, share = (means.reproject(cells).select([band]).toDouble() for band in range(2))
    return value.divide(share.updateMask(share.gte(0.5 / node.factor**2)))


def texture(node: Texture, image: ee.Image, lattice: Grid) -> ee.Image:
    """All but two measures are sums over the pairs of pixels in a window."""
    image = pinned(image, lattice)
    levels = filled(image, 0)
    if node.measure in FROM_MATRIX:
        measure = _from_matrix(node, levels)
    else:
        each = [_from_pairs(node, levels, *direction) for direction in DIRECTIONS]
        measure = reduce(ee.Image.add, each).divide(len(each))
    count = kernel_sum(present(image), np.ones((node.size, node.size), bool))
    return measure.updateMask(count.round().eq(node.size**2))


def _from_matrix(node: Texture, levels: ee.Image) -> ee.Image:
    measures = levels.toInt32().rename(["grey"]).glcmTexture(size=node.size // 2)
    return measures.select([f"grey_{FROM_MATRIX[node.measure]}"]).toDouble()


def _from_pairs(node: Texture, a: ee.Image, down: int, across: int) -> ee.Image:
    """The measure in one direction.

    Kernels both find the second pixel and add up the pairs. Should the service mirror its
    kernels, the four directions would only swap places.
    """
    step = np.zeros((3, 3), bool)
    step[1 + down, 1 + across] = True
    b = kernel_sum(a, step)
    rows, cols = np.indices((node.size, node.size))
    firsts = (rows + down < node.size) & (cols + across >= 0) & (cols + across < node.size)
    pairs = int(firsts.sum())
    gap = a.subtract(b).abs()
    square = gap.multiply(gap)
    terms = {
        "mean": a.add(b).divide(2),
        "contrast": square,
        "dissimilarity": gap,
        "homogeneity": ee.Image.constant(1).toDouble().divide(square.add(1)),
    }
    if node.measure in terms:
        return kernel_sum(terms[node.measure], firsts).divide(pairs)
    # The symmetric matrix holds each pair twice. In whole numbers, no variance is exactly 0.
    total = kernel_sum(a.add(b), firsts)
    squares = kernel_sum(a.multiply(a).add(b.multiply(b)), firsts)
    spread = squares.multiply(2 * pairs).subtract(total.multiply(total))
    if node.measure == "variance":
        return spread.divide((2 * pairs) ** 2)
    # The correlation is 1 - contrast / (2 variance).
    return kernel_sum(square, firsts).multiply(-2 * pairs).divide(spread.max(1)).add(1)
