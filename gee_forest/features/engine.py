"""What the rest of the package asks of an engine."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.expression import Expression
from gee_forest.features.sources import Scenes
from gee_forest.grid import Tile


class Engine(Protocol):
    """Evaluates expressions on one grid, to float32 with NaN for a missing value.

    `sample` and `read` give the very same number for the same pixel.
    """

    def sample(
        self, expressions: Sequence[Expression], rows: NDArray[np.int64], cols: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        """The values at some pixels of the grid, shaped (expressions, pixels)."""

    def sample_scenes(
        self,
        scenes: Scenes,
        expressions: Sequence[Expression],
        rows: NDArray[np.int64],
        cols: NDArray[np.int64],
    ) -> dict[str, NDArray[np.float32]]:
        """`sample` in each scene, of expressions as a composite takes them, by the scene's name."""

    def scene_count(self, scenes: Scenes) -> int:
        """How many of the scenes touch the grid."""

    def prepare(self, expressions: Sequence[Expression], tiles: Sequence[Tile]) -> None:
        """Fetch whatever `read` will need for these tiles."""

    def read(self, expressions: Sequence[Expression], tile: Tile) -> NDArray[np.float32]:
        """A prepared tile, shaped (expressions, height, width). Threads may call this at once."""
