"""The area of applicability (Meyer and Pebesma 2021, doi:10.1111/2041-210X.13650)."""

from collections.abc import Collection
from typing import Any

import numpy as np

from gee_forest.frozen.uncertainty import positions

ROWS_AT_ONCE = 64
# How far outside the plots' range any feature may lie, as a share of that range.
FAR_BEYOND = 0.5


def fit_applicability(
    stack: np.ndarray, categorical: Collection[int], importance: np.ndarray, fold: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """The fields of `Uncertainty` that give dissimilarity, and that of each plot in its fold.

    `stack` has a row for each feature, and `importance` a weight of 0 or more.
    """
    axes = [
        (row, row in categorical, centre)
        for row, values in enumerate(stack)
        for centre in (np.unique(values) if row in categorical else [values.mean(dtype=float)])
    ]
    rows, is_category, centres = (np.array(part) for part in zip(*axes, strict=True))
    plain = np.where(is_category[:, None], stack[rows] == centres[:, None], stack[rows])
    sd = plain.std(axis=1, ddof=1, dtype=float)
    inverse = np.divide(1, sd, out=np.zeros_like(sd), where=np.ptp(plain, axis=1) > 0)
    # A model without skill has no important feature, and then all count alike.
    scales = weighted if (weighted := inverse * importance[rows]).any() else inverse
    scales = scales / (scales * sd).max()
    nearest, mean = _distances(positions(stack, rows, is_category, centres, scales).T, fold)
    scales, unlike = scales / mean, nearest / mean
    low, high = np.quantile(unlike[fold > 0], [0.25, 0.75])
    least, most = (np.array(extreme(stack[rows], axis=1), float) for extreme in (np.min, np.max))
    return {
        "lows": least - FAR_BEYOND * (most - least),
        "highs": most + FAR_BEYOND * (most - least),
        "rows": rows,
        "is_category": is_category,
        "centres": centres,
        "scales": scales,
        "points": positions(stack, rows, is_category, centres, scales).T,
        "threshold": float(min(high + 1.5 * (high - low), unlike[fold > 0].max())),
    }, unlike


def _distances(points: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, float]:
    """From each plot to the nearest of another fold, and the mean over all pairs of plots."""
    points = np.ascontiguousarray(points[:, np.ptp(points, axis=0) > 0], dtype=float)
    nearest, total = np.empty(len(points), int), 0.0
    squares = np.vecdot(points, points)
    for start in range(0, len(points), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        distances = -2 * points[part] @ points.T
        distances += squares
        distances += squares[part, None]
        total += np.sqrt(np.abs(distances)).sum()
        distances[fold[part, None] == fold] = np.inf
        nearest[part] = distances.argmin(axis=1)
    # Products find the neighbours quickly, but only a difference is exactly 0 between equal plots.
    mean = total / len(points) / (len(points) - 1)
    return np.linalg.norm(points - points[nearest], axis=1), mean
