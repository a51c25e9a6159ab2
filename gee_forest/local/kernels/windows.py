"""Statistics of moving windows."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def window_statistics(
    values: np.ndarray,
    size: int,
    statistics: Sequence[str],
    *,
    round: bool = False,
    rows: np.ndarray | None = None,
    cols: np.ndarray | None = None,
) -> np.ndarray:
    """Each statistic of every whole window, or of those centred at `rows` and `cols`."""
    half = size // 2
    if rows is None or cols is None:
        rows, cols = np.mgrid[half : values.shape[0] - half, half : values.shape[1] - half]
    out = np.full((len(statistics), *rows.shape), np.nan)
    known = (np.minimum(rows, cols) >= half) & (rows < values.shape[0] - half)
    known &= cols < values.shape[1] - half
    known[known] = ~np.isnan(values[rows[known], cols[known]])
    if not known.any():
        return out
    inside = np.hypot(*(np.indices((size, size)) - half)) <= (size / 2 if round else size)
    windows = sliding_window_view(values, (size, size))[rows[known] - half, cols[known] - half]
    cells = np.ascontiguousarray(windows[:, inside], np.float64)
    for layer, name in zip(out, statistics, strict=True):
        if name.startswith("p"):
            layer[known] = np.nanpercentile(cells, int(name[1:]), axis=1)
        else:
            reduce = getattr(np, "nan" + {"sd": "std", "variance": "var"}.get(name, name))
            layer[known] = reduce(cells, axis=1)
    return out
