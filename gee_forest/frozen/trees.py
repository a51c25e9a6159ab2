"""The form of forests and boosted trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gee_forest.errors import InputError
from gee_forest.frozen.forms import Form, rows_read

if TYPE_CHECKING:
    from gee_forest.frozen.tree_plan import TreePlan

LEAF = -1
MAX_NODES = 2**26


@dataclass(frozen=True, eq=False)
class Trees(Form):
    """Binary trees that predict `(offset + the sum of one leaf per tree) / divisor`.

    Nodes are listed tree after tree, depth first: a split, its left subtree, its right subtree.
    That order fixes the shape of every tree, so there are no pointers that could be wrong.
    At a split, `feature` (int32) is a position in the model's features and `value` (float64) is
    a float32 threshold: a pixel goes left if its feature is at most that. At a leaf, `feature`
    is `LEAF` and `value` is what the leaf adds. With a `table`, which has a column for each
    output, a leaf's value is the number of the row that it adds. If `single`, the sums are
    rounded to float32 at each step.
    """

    kind: ClassVar[str] = "trees"

    feature: np.ndarray
    value: np.ndarray
    offset: float = 0.0
    divisor: float = 1.0
    table: np.ndarray | None = None
    single: bool = False

    def __post_init__(self) -> None:
        # Private, read-only copies keep what was checked true.
        object.__setattr__(self, "feature", _sealed(self.feature, np.int32))
        object.__setattr__(self, "value", _sealed(self.value, np.float64))
        self._seal_numbers("offset", "divisor")
        self._check_shape()
        self._check_numbers()
        if self.table is not None:
            self._require(not self.single, "a table is not added in float32")
            self._seal("table", np.float64, None, None)
            is_row = np.isin(self.value[self.feature == LEAF], np.arange(len(self.table)))
            self._require(is_row.all(), "a leaf names a row that its table lacks")
        self._sized(int(self.feature.max()) + 1, 1 if self.table is None else self.table.shape[1])

    def roots(self) -> np.ndarray:
        """The first node of each tree."""
        owed = self._owed()
        return np.flatnonzero(np.diff(np.minimum.accumulate(owed[:-1]), prepend=1))

    def right_children(self) -> np.ndarray:
        """Each split's right child; its left child is the next node. Meaningless at leaves."""
        # The right child is the first later node at which as many subtrees are owed.
        order = np.argsort(self._owed()[:-1], kind="stable")
        right = np.zeros_like(order)
        right[order[:-1]] = order[1:]
        return right

    def block_pixels(self) -> int:
        return max(256, 2**19 // self.outputs)  # Larger blocks sort into more similar packets.

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        sums = self._plan.sum_leaves(stack, self.offset, np.float32 if self.single else np.float64)
        return np.divide(sums, self.divisor, dtype=np.float64)

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        is_leaf = self.feature == LEAF
        rows = rows_read(self.feature[~is_leaf]).astype(np.int64)
        feature = np.where(is_leaf, LEAF, np.searchsorted(rows, self.feature))
        value, table = self.value, None if self.table is None else self.table[:, wanted]
        if table is not None and len(wanted) == 1:
            row = np.where(is_leaf, value, 0).astype(int)
            value, table = np.where(is_leaf, table[row, 0], value), None
        return replace(self, feature=feature.astype(np.int32), value=value, table=table), rows

    @cached_property
    def _plan(self) -> "TreePlan":
        from gee_forest.frozen.tree_plan import TreePlan  # Reading a model needs no numba.

        return TreePlan(self.feature, self.value, self.roots(), self.right_children(), self.table)

    def _owed(self) -> np.ndarray:
        """Splits minus leaves before each node, and at the end. A finished tree sets a new low."""
        return np.concatenate([[0], np.cumsum(np.where(self.feature == LEAF, -1, 1))])

    def _check_shape(self) -> None:
        if not 0 < len(self.feature) <= MAX_NODES:
            raise InputError(f"Trees need 1 to {MAX_NODES:,} nodes, not {len(self.feature):,}.")
        if len(self.value) != len(self.feature) or self.feature.min() < LEAF:
            raise InputError("Each node of a tree needs one feature number and one value.")
        owed = self._owed()
        if owed[-1] >= owed[:-1].min():
            raise InputError("The last tree lacks some of its leaves.")

    def _check_numbers(self) -> None:
        is_leaf = self.feature == LEAF
        thresholds = self.value[~is_leaf]
        with np.errstate(over="ignore", invalid="ignore"):
            if (thresholds.astype(np.float32) != thresholds).any():
                raise InputError("A threshold of a tree is not a float32 number.")
        self._require(np.isfinite(self.value[is_leaf]).all(), "its leaves must be finite")
        self._require(self.divisor > 0, "its divisor must be positive")


def _sealed(array: np.ndarray, dtype: type) -> np.ndarray:
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype != dtype:
        raise InputError(f"The nodes of trees need a flat array of {dtype.__name__}.")
    copy = array.copy()
    copy.flags.writeable = False
    return copy
