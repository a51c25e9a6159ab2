"""Co-occurrence textures. All but two are sums over the pairs of pixels in a window."""

from functools import reduce

import ee
import numpy as np

from gee_forest.earthengine.kernels import kernel_sum
from gee_forest.earthengine.masks import filled, present
from gee_forest.earthengine.projection import pinned
from gee_forest.features.neighbourhoods import Texture
from gee_forest.grid import Grid

# From the first pixel of a pair to the second, in rows and columns.
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
# The measures that need the matrix itself, and the service's names for them.
FROM_MATRIX = {"entropy": "ent", "second_moment": "asm"}


def texture(node: Texture, image: ee.Image, lattice: Grid) -> ee.Image:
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
