"""Neighbourhoods on the lattice.

Missing values are filled in first, so nothing rests on how the service treats masked neighbours.
"""

import ee
import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.masks import HUGE, filled, present
from gee_forest.earthengine.projection import pinned, projection
from gee_forest.features.neighbourhoods import CellMean, Shift, Window
from gee_forest.grid import Grid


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
