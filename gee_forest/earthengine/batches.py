"""Cutting the work into requests of a size that the service accepts."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.lattice import BLOCK, group_by_square, group_equal_rows
from gee_forest.features.expression import Expression
from gee_forest.grid import Tile

# The service counts 5 bytes a value, so a block of these is 33 MB of the 48 MB that it allows.
MAX_FEATURES = 100
MAX_POINTS = 500
# A request's points lie within one square of this many pixels a side, so few scenes touch it.
NEIGHBOURHOOD = 16 * BLOCK


class Download(NamedTuple):
    expressions: Sequence[Expression]
    block: Tile


class Batch(NamedTuple):
    expressions: Sequence[Expression]
    pixels: NDArray[np.int64]


def downloads_of(block: Tile, expressions: Sequence[Expression]) -> list[Download]:
    return [Download(group, block) for group in _feature_groups(expressions)]


def sample_batches(
    expressions: Sequence[Expression], pixels: NDArray[np.int64], wanted: NDArray[np.bool_]
) -> list[Batch]:
    """Requests for exactly the values that `wanted`, shaped (expressions, pixels), marks."""
    return [
        Batch(group, nearby)
        for marks, members in group_equal_rows(wanted.T)
        for group in _feature_groups(list(compress(expressions, marks)))
        for nearby in nearby_groups(pixels[members])
    ]


def _feature_groups(expressions: Sequence[Expression]) -> list[Sequence[Expression]]:
    return [expressions[at : at + MAX_FEATURES] for at in range(0, len(expressions), MAX_FEATURES)]


def nearby_groups(pixels: NDArray[np.int64], size: int = NEIGHBOURHOOD) -> list[NDArray[np.int64]]:
    """Squares of pixels, quartered until none holds too many."""
    groups = []
    for members in group_by_square(pixels, size).values():
        if len(members) <= MAX_POINTS:
            groups.append(pixels[members])
        else:
            groups += nearby_groups(pixels[members], size // 2)
    return groups
