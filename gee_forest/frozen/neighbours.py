"""The form of nearest-neighbour models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gee_forest.frozen.forms import MAX_POINTS, Form

if TYPE_CHECKING:
    from gee_forest.frozen.neighbour_means import NeighbourMeans

MAX_NEIGHBOURS = 2**12


@dataclass(frozen=True, eq=False)
class Neighbours(Form):
    """The mean of `values` at the `k` nearest rows of `points`; of equals, the earlier is nearer.

    A neighbour weighs `1 / distance ** power`. Unless `power` is 0, neighbours at distance 0
    share all the weight. With `losses` (points, k), each pixel uses only its nearest j + 1, for
    the column j with the least sum over its k neighbours. `values` of the shape (points, outputs)
    give several outputs.
    """

    kind = "neighbours"

    points: np.ndarray
    values: np.ndarray
    k: int
    metric: str = "euclidean"
    power: int = 0
    losses: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._seal("points", np.float64, None, None)
        columns = [None] if np.ndim(self.values) > 1 else []
        self._seal("values", np.float64, len(self.points), *columns)
        self._require(len(self.points) <= MAX_POINTS, f"it has over {MAX_POINTS:,} points")
        most = min(len(self.points), MAX_NEIGHBOURS)
        self._require(1 <= self.k <= most, f"its k must be 1 to {most}")
        self._require(self.metric in ("euclidean", "manhattan"), f"it has no '{self.metric}'")
        self._require(self.power in (0, 1, 2), "its power must be 0, 1 or 2")
        if self.losses is not None:
            self._seal("losses", np.float64, len(self.points), self.k)
        self._sized(self.points.shape[1], self.values.size // len(self.points))

    def block_pixels(self) -> int:
        return max(256, min(2**18 // max(self.k, 8), 2**21 // self.width))  # To stay in the cache.

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        return self._means(stack)

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        form = self if self.values.ndim == 1 else replace(self, values=self.values[:, wanted])
        return form, np.arange(self.width)

    @cached_property
    def _means(self) -> "NeighbourMeans":
        from gee_forest.frozen.neighbour_means import NeighbourMeans  # Reading needs no numba.

        return NeighbourMeans(self)
