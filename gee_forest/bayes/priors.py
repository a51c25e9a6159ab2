"""The priors, and the map from the sampler's free numbers to scales and correlations.

A factor with k effects in each group has k(k + 1)/2 numbers, which fill the lower triangle of the
root L of its covariance LL' row by row. On the diagonal is the log of a standard deviation, and
before it are the inverse tanh of partial correlations. Under the LKJ prior these are independent
beta variables (Lewandowski, Kurowicka and Joe 2009).
"""

import numpy as np

from gee_forest.frozen.compiling import kernel

PRIOR_SCALE = 2.5  # Of the normal prior of coefficients and the half Student-t of deviations.
PRIOR_FREEDOM = 3.0
LEAST_SIGMA = 1e-3  # Without a floor, a perfect fit would have no posterior.


@kernel
def half_t(deviation: float) -> tuple[float, float]:
    """The log prior of a standard deviation, up to a constant, and its derivative."""
    size = PRIOR_FREEDOM * PRIOR_SCALE**2 + deviation * deviation
    return -(PRIOR_FREEDOM + 1) / 2 * np.log(size), -(PRIOR_FREEDOM + 1) * deviation / size


@kernel
def fill_root(point: np.ndarray, at: int, width: int, root: np.ndarray) -> None:
    """Fill `root` from the numbers that start at `point[at]`."""
    for row in range(width):
        left = np.exp(point[at + row])
        for column in range(row):
            root[row, column] = left * np.tanh(point[at + column])
            left /= np.cosh(point[at + column])
        root[row, row] = left
        at += row + 1


@kernel
def root_prior(
    point: np.ndarray,
    at: int,
    width: int,
    lkj: float,
    root: np.ndarray,
    slope: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """The log prior of a factor's numbers.

    `gradient` gets its derivatives plus those of the likelihood, which are `slope` for `root`.
    """
    total = 0.0
    for row in range(width):
        # `later` sums slope × root over the entries to the right, and `left` is their length.
        later, left = slope[row, row] * root[row, row], root[row, row]
        for column in range(row - 1, -1, -1):
            partial, stretch = np.tanh(point[at + column]), np.cosh(point[at + column])
            shape = 2 * lkj + width - 2 - column
            total -= shape * np.log(stretch)
            gradient[at + column] = slope[row, column] * left / stretch - partial * (later + shape)
            later += slope[row, column] * root[row, column]
            left *= stretch
        prior, change = half_t(left)
        total += prior + point[at + row]
        gradient[at + row] = later + change * left + 1
        at += row + 1
    return total
