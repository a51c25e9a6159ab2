"""The pieces of the blend's smooth members. Each computes in numpy, and gives its frozen form."""

from typing import NamedTuple

import numpy as np

from gee_forest.frozen.affine import Affine
from gee_forest.frozen.combinators import chain
from gee_forest.frozen.forms import Form
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.spline import Spline
from gee_forest.models.base import Standard

MARGIN = 0.1  # Of the plots' range, beyond it.
FENCE = 2.0  # Of the range of the central 90 % of the plots, beyond that.


class Clamp(NamedTuple):
    """Holds each feature near the range of the plots, then standardises it.

    So a cloud or an exploding band ratio can neither steer a fit nor send a prediction far away.
    """

    low: np.ndarray
    high: np.ndarray
    standard: Standard

    @classmethod
    def of(cls, X: np.ndarray) -> "Clamp":
        least, lower, upper, most = np.quantile(X, [0, 0.05, 0.95, 1], axis=0)
        # A rare indicator has no central range, and must not be flattened.
        fence = FENCE * np.where(upper > lower, upper - lower, most - least)
        low = np.maximum(least - MARGIN * (most - least), lower - fence)
        high = np.minimum(most + MARGIN * (most - least), upper + fence)
        return cls(low, high, Standard.of(X.clip(low, high)))

    def apply(self, X: np.ndarray) -> np.ndarray:
        return self.standard.apply(X.clip(self.low, self.high))

    def form(self) -> Form:
        breaks, each = np.array([self.low, self.high]), np.arange(len(self.low))
        heights = self.apply(breaks)[[0, 0, 1]].T
        slopes = np.outer(self.standard.varies / self.standard.scale, [0, 1, 0])
        return Spline(breaks.T, each, each, np.dstack([heights, slopes]), np.zeros(len(each)))


class Plane(NamedTuple):
    slopes: np.ndarray

    def apply(self, Z: np.ndarray) -> np.ndarray:
        return Z @ self.slopes

    def form(self) -> Form:
        return Affine(self.slopes[None], np.zeros(1))


class Bends(NamedTuple):
    """The sum of `turns` × the excess of a feature over `knots`. Each has a row per feature."""

    knots: np.ndarray
    turns: np.ndarray

    def apply(self, Z: np.ndarray) -> np.ndarray:
        return (excesses(Z, self.knots) * self.turns).sum(axis=(1, 2))

    def form(self) -> Form:
        heights = (excesses(self.knots.T, self.knots) * self.turns).sum(axis=2).T
        pieces = np.pad(np.dstack([heights, self.turns.cumsum(axis=1)]), [(0, 0), (1, 0), (0, 0)])
        each = np.arange(len(self.knots))
        return Spline(self.knots, each, np.zeros_like(each), pieces, np.zeros(1))


class Bumps(NamedTuple):
    """A sum of Gaussian bumps around `centres`, in the space that `projection` leads to."""

    projection: np.ndarray
    centres: np.ndarray
    heights: np.ndarray

    def apply(self, Z: np.ndarray) -> np.ndarray:
        return similarities(Z @ self.projection, self.centres) @ self.heights

    def form(self) -> Form:
        projection = Affine(self.projection.T, np.zeros(self.projection.shape[1]))
        return chain(projection, Kernel(self.centres, self.heights[None], np.zeros(1), gamma=0.5))


Term = Plane | Bends | Bumps


def excesses(Z: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How far each value lies above each knot, in the shape (plots, features, knots)."""
    return np.maximum(Z[:, :, None] - knots, 0)


def similarities(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """exp(-distance² / 2) between each row of `first` and each of `second`."""
    exponent = first @ second.T
    exponent -= (first**2).sum(axis=1, keepdims=True) / 2
    exponent -= (second**2).sum(axis=1) / 2
    return np.exp(exponent, out=exponent)
