"""Grey-level co-occurrence textures."""

import math
from collections.abc import Sequence

import numpy as np

from gee_forest.features.neighbourhoods import TEXTURES
from gee_forest.frozen.compiling import kernel


def textures(grey: np.ndarray, size: int, levels: int, measures: Sequence[str]) -> np.ndarray:
    """Each measure of every whole window; NaN where it holds a negative grey level."""
    out = np.zeros((8, *(max(side - size + 1, 0) for side in grey.shape)))
    _textures(np.ascontiguousarray(grey, np.int16), size, np.zeros((levels, levels)), out)
    return out[[TEXTURES.index(name) for name in measures]].astype(np.float32)


@kernel
def _textures(grey: np.ndarray, size: int, counts: np.ndarray, out: np.ndarray) -> None:
    for row, col in np.ndindex(out.shape[1:]):
        window, sums = grey[row : row + size, col : col + size], out[:, row, col]
        if window.min() < 0:
            sums[:] = np.nan
            continue
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
            pairs = [
                (window[y, x], window[y + down, x + across])
                for y in range(size - down)
                for x in range(max(-across, 0), size - max(across, 0))
            ]
            n, total, squares, contrast = 2 * len(pairs), 0, 0, 0
            for a, b in pairs:
                counts[a, b] += 1
                counts[b, a] += 1
                total, squares = total + a + b, squares + a * a + b * b
                contrast += (a - b) ** 2
            for a, b in pairs:
                sums[2] += 0.5 / n / (1 + (a - b) ** 2)
                sums[4] += 0.5 / n * abs(a - b)
                sums[5] -= 0.5 / n * math.log(counts[a, b] / n)
                sums[6] += 0.5 / n * counts[a, b] / n
            for a, b in pairs:
                counts[a, b] = counts[b, a] = 0
            spread = n * squares - total * total
            sums[0] += total / n / 4
            sums[1] += spread / n / n / 4
            sums[3] += contrast / n / 2
            sums[7] += (1 - n * contrast / spread if spread else 1) / 4
