"""An orthonormal basis that grows column by column, so that every prefix has its own."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from gee_forest.errors import InputError

# An index computed in float32 from other features differs from their combination by about 1e-7.
RANK_TOLERANCE = 1e-5


class Basis(NamedTuple):
    """`vectors` is orthonormal and equals `(Z[:, columns] - centre) @ mixing`, upper triangular."""

    columns: np.ndarray
    centre: np.ndarray
    mixing: np.ndarray
    vectors: np.ndarray

    def coordinates(self, Z: np.ndarray) -> np.ndarray:
        return (Z[:, self.columns] - self.centre) @ self.mixing

    def ranks(self, sizes: np.ndarray) -> np.ndarray:
        """How many vectors the first `sizes` columns span."""
        return np.searchsorted(self.columns, sizes)


def basis_of(Z: np.ndarray, limit: int | None = None) -> Basis:
    """Gram-Schmidt on standardised columns, skipping those that earlier columns explain."""
    centre, most = Z.mean(axis=0), min(Z.shape[1], len(Z) - 1 if limit is None else limit)
    vectors, triangle = np.zeros((most, len(Z))), np.zeros((most, most))
    columns: list[int] = []
    for column, rest in enumerate((Z - centre).T.copy()):
        if (rank := len(columns)) == most:
            break
        shares = np.zeros(rank)
        for _ in range(2):  # A second pass removes what rounding left of the earlier vectors.
            overlap = vectors[:rank] @ rest
            rest -= overlap @ vectors[:rank]
            shares += overlap
        if (length := np.sqrt(rest @ rest)) > RANK_TOLERANCE * np.sqrt(len(Z)):
            vectors[rank], triangle[:rank, rank], triangle[rank, rank] = (
                rest / length,
                shares,
                length,
            )
            columns.append(column)
    rank = len(columns)
    mixing = solve_triangular(triangle[:rank, :rank], np.eye(rank)) if rank else np.zeros((0, 0))
    return Basis(np.array(columns, int), centre[columns], mixing, vectors[:rank].T)


def unsaturated_basis(Z: np.ndarray, method: str, alternative: str) -> Basis:
    """The basis, unless it spans every way in which the plots could differ."""
    basis = basis_of(Z)
    if len(basis.columns) >= len(Z) - 1:
        raise InputError(
            f"{method} needs at least 2 more plots than features, but has {len(Z)} plots to train "
            f'on and {Z.shape[1]} features. Select fewer, as with selection = "stepwise", or use '
            f"{alternative}."
        )
    return basis
