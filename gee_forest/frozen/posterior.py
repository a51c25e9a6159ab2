"""The forms of a hierarchical model: a linear model whose coefficients depend on the groups."""

from dataclasses import dataclass, replace

import numpy as np

from gee_forest.frozen.forms import Form, doubles, rows_read

MAX_EFFECTS = 2**12  # Their number, squared, is the work for each pixel.
MAX_COVARIANCE = 2**13  # Its side, cubed, is the work of checking it.


@dataclass(frozen=True, eq=False)
class _Effects(Form):
    """A list of effects, each of which gives a pixel one value and one coefficient.

    Inputs are numbered from 1 here, and 0 stands for none. The value of effect i is input
    `term[i]` less `centre[i]`, or 1. Its coefficient is number `place[i, j]`, where j is the
    position of input `factor[i]` in the rising `codes`. For any other code, or without a factor,
    j is the last column.
    """

    term: np.ndarray
    centre: np.ndarray
    factor: np.ndarray
    codes: np.ndarray
    place: np.ndarray

    def _seal_effects(self, coefficients: int) -> None:
        self._seal("term", np.int64, None)
        self._require(len(self.term) <= MAX_EFFECTS, f"it has over {MAX_EFFECTS:,} effects")
        self._seal("centre", np.float64, len(self.term))
        self._seal("factor", np.int64, len(self.term))
        self._seal("codes", np.float64, None)
        self._seal("place", np.int64, len(self.term), len(self.codes) + 1)
        self._require((self.codes[1:] > self.codes[:-1]).all(), "its codes must rise")
        self._require(self.place.max() < coefficients, "an effect has no coefficient")
        self._sized(max(self.term.max(), self.factor.max(), 1))

    def _located(self, stack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and the coefficients' numbers, with a row for each effect."""
        from gee_forest.frozen.posterior_kernels import locate  # Reading a model needs no numba.

        return locate(doubles(stack), self.term, self.centre, self.factor, self.codes, self.place)

    def block_pixels(self) -> int:
        return max(256, 2**16 // len(self.term))  # What `_located` gives stays in the cache.

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        read = np.r_[self.term, self.factor]
        rows = rows_read(read[read > 0] - 1)
        term, factor = np.searchsorted(rows, [self.term, self.factor])
        return replace(self, term=term, factor=factor), rows


@dataclass(frozen=True, eq=False)
class PosteriorMean(_Effects):
    """The sum of each effect's value times its entry in `coefficients`."""

    kind = "posterior-mean"

    coefficients: np.ndarray

    def __post_init__(self) -> None:
        self._seal("coefficients", np.float64, None)
        self._seal_effects(len(self.coefficients))

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        from gee_forest.frozen.posterior_kernels import linear_sums

        return linear_sums(*self._located(stack), self.coefficients)[None]


@dataclass(frozen=True, eq=False)
class PosteriorSpread(_Effects):
    """The standard deviation of that sum, given the coefficients' `covariance`, with `noise`.

    `noise` is the variance of a plot about its expected value.
    """

    kind = "posterior-spread"

    covariance: np.ndarray
    noise: float

    def __post_init__(self) -> None:
        self._seal("covariance", np.float64, None, None)
        self._require(len(self.covariance) <= MAX_COVARIANCE, "its covariance is too large")
        self._seal_effects(len(self.covariance))
        self._seal_numbers("noise")
        self._require(self.noise > 0, "its noise must be above 0")
        self._require(_is_covariance(self.covariance), "its covariance is not a covariance")

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        from gee_forest.frozen.posterior_kernels import quadratic_sums

        variance = quadratic_sums(*self._located(stack), self.covariance)
        return np.sqrt(np.maximum(variance, 0) + self.noise)[None]


def _is_covariance(matrix: np.ndarray) -> bool:
    if not np.array_equal(matrix, matrix.T) or matrix.diagonal().min() < 0:
        return False
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    return bool(np.linalg.eigvalsh(matrix / scale / scale[:, None]).min() > -1e-8)
