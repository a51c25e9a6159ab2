"""How far to trust a prediction: its interval, and how unlike the plots its pixel is."""

from dataclasses import dataclass, field, fields, replace
from math import isfinite
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gee_forest.errors import InputError
from gee_forest.frozen.forms import Form

if TYPE_CHECKING:
    import pandas as pd

    from gee_forest.frozen.model import FrozenModel

BANDS = ("lower", "upper", "dissimilarity", "applicable")
DISSIMILARITY = -1
_WHOLE = {"rows": np.int32, "is_category": np.int32}


def _level_curve() -> np.ndarray:
    return np.ones(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Uncertainty:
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
        # Private, read-only copies keep what was checked true.
        for part in fields(self):
            if part.type is np.ndarray:
                values = np.array(getattr(self, part.name), _WHOLE.get(part.name, np.float64))
                values.flags.writeable = False
                _require(np.isfinite(values).all(), f"{part.name} must be finite")
                object.__setattr__(self, part.name, values)
        _require(self.level is None or 0 < self.level < 1, "level must lie between 0 and 1")
        _require(isfinite(self.threshold) and self.threshold >= 0, "threshold must be 0 or more")
        _require(self.driver >= DISSIMILARITY and self.driver % 1 == 0, "driver is no feature")
        object.__setattr__(self, "driver", int(self.driver))
        _check_curves(self.knots, self.below, self.above)
        _check_curves(self.driver_knots, self.factors)
        axes = {
            part.shape
            for part in (
                self.rows,
                self.is_category,
                self.centres,
                self.scales,
                self.lows,
                self.highs,
            )
        }
        _require(self.points.ndim == 2 and self.points.size > 0, "points must be a table")
        _require(axes == {self.points.shape[1:]} and self.rows.min() >= 0, "axes do not match")
        _require(self.scales.any(), "no axis has a weight")
        _require(self.spread is None or self.spread.outputs == 1, "spread must give one number")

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
        bands = np.full((len(self.names), len(predicted)), np.nan)
        usable = np.isfinite(stack).all(axis=0)
        if not usable.any():
            return bands
        if not usable.all():
            stack, predicted = stack.compress(usable, axis=1), predicted[usable]
        bands[-2, usable] = unlike = self._dissimilarity(stack)
        bands[-1, usable] = (unlike <= self.threshold) & self._is_in_range(stack)
        if self.level is not None:
            for band, end in zip(bands, self._interval(stack, predicted, unlike), strict=False):
                band[usable] = end.clip(*limits)
        return bands

    def _interval(
        self, stack: np.ndarray, predicted: np.ndarray, unlike: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        driver = unlike if self.driver == DISSIMILARITY else stack[self.driver]
        factor = np.interp(driver, self.driver_knots, self.factors)
        if self.spread:
            factor = factor * np.abs(self.spread.predict(stack))
        lower = predicted - factor * np.interp(predicted, self.knots, self.below)
        return lower, predicted + factor * np.interp(predicted, self.knots, self.above)

    def _dissimilarity(self, stack: np.ndarray) -> np.ndarray:
        from gee_forest.frozen.neighbours import nearest_distances  # Reading needs no numba.

        # An axis without weight only records that its category was seen.
        used = self.scales != 0
        axes = (part[used] for part in (self.rows, self.is_category, self.centres, self.scales))
        return nearest_distances(positions(stack, *axes), self.points[:, used])

    def _is_in_range(self, stack: np.ndarray) -> np.ndarray:
        """A feature of no importance adds no dissimilarity, yet a wild value moves the model."""
        known = np.ones(stack.shape[1], bool)
        for axis in np.flatnonzero(self.is_category == 0):
            values = stack[self.rows[axis]]
            known &= (values >= self.lows[axis]) & (values <= self.highs[axis])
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
    placed = np.empty((len(rows), stack.shape[1]), np.float32)
    limit = np.finfo(np.float32).max ** 0.4  # Squares and their sums stay finite.
    for axis, row in enumerate(rows):
        values = stack[row] == centres[axis] if is_category[axis] else stack[row] - centres[axis]
        np.clip(values * scales[axis], -limit, limit, out=placed[axis])
    return placed


def _check_curves(knots: np.ndarray, *curves: np.ndarray) -> None:
    _require(knots.ndim == 1 and knots.size > 0 and (np.diff(knots) > 0).all(), "knots must rise")
    for curve in curves:
        _require(curve.shape == knots.shape and curve.min() >= 0, "each knot needs a size")


def _require(holds: bool | np.bool_, rule: str) -> None:
    if not holds:
        raise InputError(f"The model's uncertainty is unsound: {rule}.")
