"""The forms that choose a class.

Each gives a *choice*: first the winning class's position, from 0, then every class's probability.
"""

from dataclasses import dataclass

import numpy as np

from gee_forest.frozen.columns import Columns
from gee_forest.frozen.combinators import chain, narrowed_together
from gee_forest.frozen.forms import BLOCK_VALUES, Form


@dataclass(frozen=True, eq=False)
class Winner(Form):
    """The position of the first greatest of `size` inputs, followed by those inputs."""

    kind = "winner"

    size: int

    def __post_init__(self) -> None:
        self._require(self.size >= 1, "its size must be 1 or more")
        self._sized(self.size, 1 + self.size)

    def block_pixels(self) -> int:
        return 16 * super().block_pixels()  # Trees often precede, and gain from large blocks.

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        return np.concatenate([stack.argmax(axis=0)[None], stack], dtype=np.float64)

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        if wanted[0] > 0:
            return Columns(np.arange(len(wanted))), wanted - 1
        return chain(self, Columns(wanted)), np.arange(self.size)


@dataclass(frozen=True, eq=False)
class Hierarchy(Form):
    """A tree of classes. Each of `nodes` reads the same stack and chooses among its branches.

    Class k lies in branch `paths[k, n]` of node n, counted from 1; 0 means that it is not under
    that node. Its probability is the product of its branches'. The winner is the first class
    whose branches all win, which need not be the most probable.
    """

    kind = "hierarchy"

    nodes: tuple[Form, ...]
    paths: np.ndarray

    def __post_init__(self) -> None:
        self._seal_forms("nodes")
        self._seal("paths", np.int64, None, len(self.nodes))
        for node, branches in zip(self.nodes, self.paths.T, strict=True):
            self._require(branches.max() < node.outputs, "a path takes a branch that is not there")
        self._sized(max(node.width for node in self.nodes), 1 + len(self.paths))

    def block_pixels(self) -> int:
        widest = max(self.width, self.outputs, *(node.outputs for node in self.nodes))
        return min(16 * BLOCK_VALUES // widest + 1, max(node.block_pixels() for node in self.nodes))

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        choice = np.ones((self.outputs, stack.shape[1]))
        wins = np.ones((len(self.paths), stack.shape[1]), bool)
        for node, branches in zip(self.nodes, self.paths.T, strict=True):
            own = node.apply(stack)
            for position in np.flatnonzero(branches):
                choice[1 + position] *= own[branches[position]]
                wins[position] &= own[0] == branches[position] - 1
        choice[0] = np.where(wins.any(axis=0), wins.argmax(axis=0), np.nan)
        return choice

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        nodes, rows = narrowed_together([(node, np.arange(node.outputs)) for node in self.nodes])
        return chain(Hierarchy(nodes, self.paths), Columns(wanted)), rows
