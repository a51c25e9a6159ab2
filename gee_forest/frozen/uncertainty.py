"""How far to trust a prediction: its interval, and how unlike the plots its pixel is."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gee_forest.frozen.forms import MAX_POINTS, MAX_ROWS, Checked, Form

if TYPE_CHECKING:
    import pandas as pd

    from gee_forest.frozen.model import FrozenModel
    from gee_forest.frozen.nearest import Nearest

BANDS = ("lower", "upper", "dissimilarity", "applicable")
DISSIMILARITY = -1
FARTHEST = 2.0**51  # Along an axis. Squares and their sums then stay finite in float32.


def _level_curve() -> np.ndarray:
    return np.ones(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Uncertainty(Checked):
    """Prediction intervals of probability `level`, and the area of applicability.

    An interval reaches `below` under its prediction and `above` over it. Both are given at the
    predictions `knots`, and both are multiplied by `factors`, given at the values `driver_knots`
    of feature number `driver`, or of the dissimilarity if that is -1. Curves are straight
    between their knots and level beyond them. A model that knows its own standard deviation has
    it as the form `spread`, which multiplies both again. Without a `level`, as for classes, there
    are no intervals.

    Dissimilarity is the distance to the nearest of `points`, a row for each plot, and a pixel is
    applicable up to `threshold`. Each axis of that space is `scales` times feature number `rows`
    less `centres` or, where `is_category`, times 1 if the feature equals `centres`, else 0.
    An applicable pixel also has every axis's feature between `lows` and `highs`.
    """

    kind: ClassVar[str] = "uncertainty"

    level: float | None = None
    knots: np.ndarray = field(default_factory=_level_curve)
    below: np.ndarray = field(default_factory=_level_curve)
    above: np.ndarray = field(default_factory=_level_curve)
    driver: int = DISSIMILARITY
    driver_knots: np.ndarray = field(default_factory=_level_curve)
    factors: np.ndarray = field(default_factory=_level_curve)
    rows: np.ndarray
    is_category: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    points: np.ndarray
    threshold: float
    lows: np.ndarray
    highs: np.ndarray
    spread: Form | None = None

    def __post_init__(self) -> None:
        self._seal("rows", np.int64, None)
        axes = len(self.rows)
        self._seal("is_category", np.int64, axes)
        for name in ("centres", "scales", "lows", "highs"):
            self._seal(name, np.float64, axes)
        self._seal("points", np.float64, None, axes)
        self._seal_curves("knots", "below", "above")
        self._seal_curves("driver_knots", "factors")
        self._seal_numbers("threshold")
        self._require(self.threshold >= 0, "its threshold must be 0 or more")
        self._require(self.level is None or 0 < self.level < 1, "its level must be between 0 and 1")
        self._require(self.driver >= DISSIMILARITY, "its driver is no feature")
        self._require(self.scales.any(), "no axis has a weight")
        self._require(axes <= MAX_ROWS and len(self.points) <= MAX_POINTS, "it is too large")
        self._require(np.abs(self.points).max() <= FARTHEST, "its points are too far out")
        self._require(self.spread is None or self.spread.outputs == 1, "its spread is not one row")

    def _seal_curves(self, knots: str, *curves: str) -> None:
        self._seal(knots, np.float64, None)
        places = getattr(self, knots)
        self._require((places[1:] > places[:-1]).all(), f"its {knots} must rise")
        for name in curves:
            self._seal(name, np.float64, len(places))
            self._require(getattr(self, name).min() >= 0, f"its {name} must not be negative")

    @property
    def width(self) -> int:
        """How many rows of a stack it reads."""
        own = max(int(self.rows.max()), self.driver) + 1
        return max(own, self.spread.width if self.spread else 0)

    @property
    def names(self) -> tuple[str, ...]:
        """What the rows of `bands` are."""
        return BANDS[2:] if self.level is None else BANDS

    def table(self, model: "FrozenModel", table: Any) -> "pd.DataFrame":
        """The prediction of `model` and its bands, for each row of what `predict` takes."""
        import pandas as pd

        model = replace(model, uncertainty=self)
        predicted, *bands = model.predict_layers(model._stack(table))
        columns = dict(zip(model.bands, bands, strict=True))
        index = table.index if isinstance(table, pd.DataFrame) else None
        return pd.DataFrame({"prediction": model.labels(predicted), **columns}, index)

    def bands(
        self, stack: np.ndarray, predicted: np.ndarray, limits: tuple[float, float]
    ) -> np.ndarray:
        """A row for each of `names`, from a model's float32 stack and its predictions for it.

        A pixel without a prediction gets NaN, unless that is for a category that no plot has.
        """
        bands, size = np.empty((len(self.names), len(predicted))), self._block_pixels()
        for start in range(0, len(predicted), size):
            part = slice(start, start + size)
            usable = np.isfinite(stack[:, part]).all(axis=0)
            if usable.all():
                bands[:, part] = self._bands(stack[:, part], predicted[part], limits)
            else:
                bands[:, part] = np.nan
                if len(at := start + np.flatnonzero(usable)):
                    bands[:, at] = self._bands(stack.take(at, axis=1), predicted[at], limits)
        return bands

    def _block_pixels(self) -> int:
        """More pixels at once sort into more similar packets, but leave the cache."""
        return max(256, min(2**15, 2**21 // len(self.rows)))

    def _bands(
        self, stack: np.ndarray, predicted: np.ndarray, limits: tuple[float, float]
    ) -> list[np.ndarray]:
        stack = stack if stack.flags.writeable and stack[0].flags.c_contiguous else stack.copy()
        used = self.scales != 0  # An axis without weight only records that its category was seen.
        axes = (part[used] for part in (self.rows, self.is_category, self.centres, self.scales))
        unlike = self._nearest.distances(positions(stack, *axes)).astype(np.float64)
        bands = [unlike, (unlike <= self.threshold) & self._is_in_range(stack)]
        if self.level is None:
            return bands
        driver = unlike if self.driver == DISSIMILARITY else stack[self.driver].astype(np.float64)
        spread = np.abs(self.spread.predict(stack)) if self.spread else np.ones(len(unlike))
        factor = _times_curve(driver, self.driver_knots, self.factors, spread)
        lower = predicted - _times_curve(predicted, self.knots, self.below, factor)
        upper = predicted + _times_curve(predicted, self.knots, self.above, factor)
        return [lower.clip(*limits), upper.clip(*limits), *bands]

    @cached_property
    def _nearest(self) -> "Nearest":
        from gee_forest.frozen.nearest import Nearest  # Reading a model needs no numba.

        return Nearest(self.points[:, self.scales != 0])

    def _is_in_range(self, stack: np.ndarray) -> np.ndarray:
        """A feature of no importance adds no dissimilarity, yet a wild value moves the model."""
        from gee_forest.frozen.uncertainty_kernels import keep_within

        known = np.ones(stack.shape[1], bool)
        for axis in np.flatnonzero(self.is_category == 0):
            keep_within(stack[self.rows[axis]], self.lows[axis], self.highs[axis], known)
        for row in np.unique(self.rows[self.is_category != 0]):
            known &= np.isin(stack[row], self.centres[self.rows == row])
        return known


def positions(
    stack: np.ndarray,
    rows: np.ndarray,
    is_category: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """Pixels in the space of `Uncertainty.points`, with a row for each axis."""
    from gee_forest.frozen.uncertainty_kernels import place

    placed = np.empty((len(rows), stack.shape[1]), np.float32)
    for axis, row in enumerate(rows):
        values = np.ascontiguousarray(stack[row])
        place(values, bool(is_category[axis]), centres[axis], scales[axis], FARTHEST, placed[axis])
    return placed


def _times_curve(
    values: np.ndarray, knots: np.ndarray, heights: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    from gee_forest.frozen.uncertainty_kernels import times_curve

    times_curve(values, knots, heights, factors, product := np.empty(len(values)))
    return product
