"""Nodes that look at a pixel's neighbours. Sizes are in pixels of the study's grid.

The grid has no edge for them: they see their input wherever it exists.
"""

from dataclasses import dataclass

from gee_forest.features.expression import Expression

TEXTURE_FORMULAS = {
    "mean": "Σ i p",
    "variance": "Σ (i − mean)² p",
    "homogeneity": "Σ p / (1 + (i − j)²)",
    "contrast": "Σ (i − j)² p",
    "dissimilarity": "Σ |i − j| p",
    "entropy": "−Σ p ln p",
    "second_moment": "Σ p²",
    "correlation": "Σ (i − mean)(j − mean) p / variance",
}
TEXTURES = tuple(TEXTURE_FORMULAS)
# And percentiles, written "p1" to "p99".
STATISTICS = ("min", "max", "mean", "sd", "variance")


@dataclass(frozen=True, eq=False, repr=False)
class Shift(Expression):
    """The input's value `down` rows below and `across` columns to the right."""

    input: Expression
    down: int
    across: int


@dataclass(frozen=True, eq=False, repr=False)
class Window(Expression):
    """A statistic of the values that are not missing in a square of odd `size`.

    It is missing where the centre is. `sd` and `variance` divide by n; a percentile interpolates
    linearly, as numpy's default does. A `round` window leaves out the pixels whose centres lie
    further than size / 2 from its own.
    """

    input: Expression
    size: int
    statistic: str
    round: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class FineWindow(Expression):
    """A `Window` in the cells of a finer local raster, around the cell at each pixel's centre.

    The input is arithmetic on the bands of rasters that share one grid. It needs half of its
    cells, since one missing cell at the centre says nothing of the pixel.
    """

    input: Expression
    size: int
    statistic: str
    round: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Texture(Expression):
    """One of `TEXTURES`, of grey levels from 0 to `levels` - 1 in a square of odd `size`.

    Each of the four directions at distance 1 has its own symmetric, normalised co-occurrence
    matrix of the pairs that lie wholly inside the window, and the measure is the mean over the
    four. Entropy uses the natural logarithm. A direction without variance has correlation 1.
    It is missing where any pixel of the window is.
    """

    input: Expression
    size: int
    levels: int
    measure: str


@dataclass(frozen=True, eq=False, repr=False)
class CellMean(Expression):
    """The mean of the values that are not missing in the coarse cell that holds the pixel.

    Cells are `factor` pixels a side, and one has a corner at (`x`, `y`), a corner of a pixel.
    """

    input: Expression
    factor: int
    x: float
    y: float


def reach(node: Expression) -> int:
    """How many pixels beyond its own a node needs of its inputs."""
    match node:
        case Shift(down=down, across=across):
            return max(abs(down), abs(across))
        case Window(size=size) | Texture(size=size):
            return size // 2
        case CellMean(factor=factor):
            return factor - 1
    return 0
