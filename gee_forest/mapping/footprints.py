"""The pixels under each plot, and a plot's value from theirs."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from gee_forest.grid import Grid, grouped

# A larger polygon is represented by an even spread of about this many of its pixels.
MAX_PIXELS_PER_PLOT = 1024
# A polygon needs data over this share of its area.
LEAST_COVER = 0.5


@dataclass(frozen=True)
class Footprints:
    """One entry per pixel of each plot, weighted by the share of the plot that lies in it."""

    plot_count: int
    plots: NDArray[np.int64]
    rows: NDArray[np.int64]
    cols: NDArray[np.int64]
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, shapes: NDArray[np.object_], grid: Grid) -> Self:
        """The footprints of points and polygons given in pixels. None has no footprint."""
        is_area = shapely.get_dimensions(shapes) == 2
        points, index = shapely.get_coordinates(shapes[~is_area], return_index=True)
        owners = np.flatnonzero(~is_area)[index]
        cols, rows = np.floor(points).T
        parts = [np.array([owners, rows, cols, 1 / np.bincount(owners)[owners]])]
        parts += [_under_polygon(plot, shapes[plot]) for plot in np.flatnonzero(is_area).tolist()]
        plots, rows, cols, weights = np.concatenate(parts, axis=1)
        on_grid = (rows >= 0) & (rows < grid.height) & (cols >= 0) & (cols < grid.width)
        plots, rows, cols = (array[on_grid].astype(np.int64) for array in (plots, rows, cols))
        return cls(len(shapes), plots, rows, cols, weights[on_grid])

    def subset(self, entries: NDArray) -> Self:
        """These entries alone, each with an equal share of its plot."""
        plots = self.plots[entries]
        weights = 1 / np.bincount(plots, minlength=1)[plots]
        return type(self)(self.plot_count, plots, self.rows[entries], self.cols[entries], weights)

    def best(self, merit: NDArray) -> NDArray[np.float64]:
        """For each entry, the greatest `merit` among the entries of its plot."""
        most = np.full(self.plot_count, -np.inf)
        np.maximum.at(most, self.plots, merit)
        return most[self.plots]

    def spread(self, most: int, seed: int) -> NDArray[np.int64]:
        """Up to `most` entries of each plot: one at random from each of as many equal runs."""
        random, chosen = np.random.default_rng(seed), [self.plots[:0]]
        for entries in grouped(self.plots):
            edges = np.unique(np.linspace(0, len(entries), most + 1).astype(int))
            chosen.append(entries[random.integers(edges[:-1], edges[1:])])
        return np.concatenate(chosen)

    def mean(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Each plot's weighted mean of one feature's `values`, or NaN where too few are known."""
        known = ~np.isnan(values)
        plots, weights = self.plots[known], self.weights[known]
        cover = np.bincount(plots, weights, self.plot_count)
        total = np.bincount(plots, weights * values[known], self.plot_count)
        return (total / np.where(cover >= LEAST_COVER - 1e-9, cover, np.nan)).astype(np.float32)

    def mode(self, codes: NDArray[np.float32]) -> NDArray[np.float32]:
        """The code that covers most of each plot, or NaN where too few are known."""
        known = ~np.isnan(codes)
        classes, positions = np.unique(codes[known], return_inverse=True)
        if not known.any():
            return self.mean(codes)
        pairs, pair = np.unique(self.plots[known] * len(classes) + positions, return_inverse=True)
        # Written in order of rising share, so the largest share of each plot is written last.
        pairs = pairs[np.argsort(np.bincount(pair, self.weights[known]), kind="stable")]
        result = np.empty(self.plot_count, np.float32)
        result[pairs // len(classes)] = classes[pairs % len(classes)]
        return np.where(np.isnan(self.mean(codes)), np.float32("nan"), result)


def _under_polygon(plot: int, polygon: shapely.Geometry) -> NDArray[np.float64]:
    step = max(1, math.ceil(math.sqrt(polygon.area / MAX_PIXELS_PER_PLOT)))
    shapely.prepare(polygon)
    rows, cols = _candidates(polygon, step)
    cells = shapely.box(cols, rows, cols + 1, rows + 1)
    areas = shapely.contains(polygon, cells).astype(float)
    edge = (areas == 0) & shapely.intersects(polygon, cells)
    areas[edge] = shapely.area(shapely.intersection(cells[edge], polygon))
    if not areas.any():
        col, row = np.floor(shapely.get_coordinates(polygon.point_on_surface())[0])
        return np.array([[plot], [row], [col], [1.0]])
    used = areas > 1e-9 * areas.max()
    return np.array([np.full(used.sum(), plot), rows[used], cols[used], areas[used] / areas.sum()])


def _candidates(polygon: shapely.Geometry, step: int) -> NDArray[np.int64]:
    """Every `step`th row and column around each part, for parts may lie far apart."""
    pixels = []
    for bounds in shapely.bounds(shapely.get_parts(polygon)):
        left, top, right, bottom = (math.floor(edge) for edge in bounds)
        top, left = top + -top % step, left + -left % step
        pixels.append(np.mgrid[top : bottom + 1 : step, left : right + 1 : step].reshape(2, -1))
    return np.unique(np.concatenate(pixels, axis=1), axis=1)
