"""Coarse bands on a finer grid: smoothed, or given the detail of the fine bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gee_forest.features.expression import Expression, apply, total
from gee_forest.features.neighbourhoods import CellMean, Shift
from gee_forest.features.sources import Position, Statistic


@dataclass(frozen=True)
class Cells:
    """A coarse band's cells on a north-up grid: `factor` pixels a side, with a corner at x, y."""

    factor: int
    pixel_size: float
    x: float
    y: float

    def mean(self, value: Expression) -> Expression:
        return CellMean(value, self.factor, self.x, self.y)

    def bilinear(self, value: Expression) -> Expression:
        """Interpolated between the cells' centres. A missing neighbour counts as the cell."""
        side, step = self.factor * self.pixel_size, self.factor
        across = self._blend(self.mean(value), (Position("x") - self.x) / side, 0, step)
        return self._blend(across, (Position("y") - self.y) / -side, step, 0)

    def smooth(self, value: Expression) -> Expression:
        """Bilinear, then raised or lowered in each cell so that the cell keeps its mean."""
        bilinear = self.bilinear(value)
        return bilinear - self.mean(bilinear) + self.mean(value)

    def detail(self, value: Expression) -> Expression:
        """What is lost by seeing `value` through these cells. Its mean is 0 in each."""
        return value - self.smooth(value)

    def sharpened(self, coarse: Expression, fine: Sequence[Expression]) -> Expression:
        """`coarse` plus a mix of the fine bands' detail. Each cell keeps its mean.

        The mix is the one that best predicts the coarse band's own detail one scale up.
        """
        wider = replace(self, factor=2 * self.factor)
        samples = tuple(wider.detail(self.mean(band)) for band in (coarse, *fine))
        detail = total(
            self.detail(band) * Statistic("detail_gains", samples, index)
            for index, band in enumerate(fine)
        )
        # A cell that is partly under cloud has a mean, but its hidden pixels stay missing.
        mixed = self.bilinear(coarse) + detail + coarse * 0
        return mixed - self.mean(mixed) + self.mean(coarse)

    @staticmethod
    def _blend(value: Expression, cells: Expression, down: int, across: int) -> Expression:
        off_centre = cells - apply("floor", cells) - 0.5
        after = apply("fill", Shift(value, down, across) - value, 0)
        before = apply("fill", value - Shift(value, -down, -across), 0)
        return value + after * apply("max", off_centre, 0) + before * apply("min", off_centre, 0)
