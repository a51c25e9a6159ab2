"""Cholesky's method on a matrix with known zeros, which keeps a factor of many groups cheap.

Only the upper triangle is used. `links[starts[row] : starts[row + 1]]` lists the columns after
the diagonal that may be other than 0 in a row. No other entry is read or written.
"""

import numpy as np

from gee_forest.frozen.compiling import kernel


@kernel
def factorise(matrix: np.ndarray, starts: np.ndarray, links: np.ndarray) -> None:
    """Replace `matrix` by the triangle U for which it is U'U."""
    for row in range(len(matrix)):
        matrix[row, row] = np.sqrt(matrix[row, row])
        inverse = 1 / matrix[row, row]
        for at in range(starts[row], starts[row + 1]):
            matrix[row, links[at]] *= inverse
        for at in range(starts[row], starts[row + 1]):
            below, share = links[at], matrix[row, links[at]]
            for later in range(at, starts[row + 1]):
                matrix[below, links[later]] -= share * matrix[row, links[later]]


@kernel
def forward(upper: np.ndarray, starts: np.ndarray, links: np.ndarray, sides: np.ndarray) -> None:
    """Replace each row b of `sides` by the x of U'x = b."""
    for side in range(len(sides)):
        for row in range(len(upper)):
            sides[side, row] = known = sides[side, row] / upper[row, row]
            for at in range(starts[row], starts[row + 1]):
                sides[side, links[at]] -= known * upper[row, links[at]]


@kernel
def backward(upper: np.ndarray, starts: np.ndarray, links: np.ndarray, sides: np.ndarray) -> None:
    """Replace each row b of `sides` by the x of Ux = b."""
    for side in range(len(sides)):
        for row in range(len(upper) - 1, -1, -1):
            rest = sides[side, row]
            for at in range(starts[row], starts[row + 1]):
                rest -= upper[row, links[at]] * sides[side, links[at]]
            sides[side, row] = rest / upper[row, row]


@kernel
def partial_inverse(upper: np.ndarray, starts: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The inverse of U'U on the diagonal and at the links, by Takahashi's recursion."""
    inverse = np.empty(upper.shape)
    for row in range(len(upper) - 1, -1, -1):
        own = step = 1 / upper[row, row]
        for at in range(starts[row], starts[row + 1]):
            column, total = links[at], 0.0
            for other in range(starts[row], starts[row + 1]):
                total -= upper[row, links[other]] * inverse[column, links[other]]
            inverse[row, column] = inverse[column, row] = total * step
            own -= upper[row, column] * total * step
        inverse[row, row] = own * step
    return inverse
