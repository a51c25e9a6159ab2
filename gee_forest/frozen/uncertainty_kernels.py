"""The compiled loops of `Uncertainty`. Each passes along a row, which LLVM turns into vectors."""

import numpy as np

from gee_forest.frozen.compiling import kernel


@kernel
def place(
    values: np.ndarray,
    is_category: bool,
    centre: float,
    scale: float,
    limit: float,
    placed: np.ndarray,
) -> None:
    """Fill `placed` with the positions of a feature's values along one axis."""
    for pixel in range(len(values)):
        spot = scale * ((values[pixel] == centre) * 1.0 if is_category else values[pixel] - centre)
        spot = spot if spot < limit else limit
        placed[pixel] = spot if spot > -limit else -limit


@kernel
def keep_within(values: np.ndarray, low: float, high: float, kept: np.ndarray) -> None:
    for pixel in range(len(values)):
        kept[pixel] &= (values[pixel] >= low) & (values[pixel] <= high)


@kernel
def times_curve(
    values: np.ndarray, knots: np.ndarray, heights: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """`factors * np.interp(values, knots, heights)`. Trying every piece beats looking one up."""
    first = heights[0]
    for pixel in range(len(values)):
        out[pixel] = first * factors[pixel]
    for piece in range(len(knots) - 1):
        start, length, height = knots[piece], knots[piece + 1] - knots[piece], heights[piece]
        slope = (heights[piece + 1] - height) / length
        for pixel in range(len(values)):
            along = values[pixel] - start
            level = (height + slope * (along if along < length else length)) * factors[pixel]
            out[pixel] = level if along > 0 else out[pixel]
