"""k nearest neighbours."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from gee_forest.errors import InputError
from gee_forest.folds import splits
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.combinators import chain
from gee_forest.frozen.forms import Form
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.models.base import StandardisedRegressor, best_row, is_ungrouped, table
from gee_forest.models.basis import Basis, basis_of, unsaturated_basis
from gee_forest.models.parameters import TUNED, estimator_class, require_choice, require_whole

DISTANCES = ("euclidean", "manhattan", "mahalanobis")
POWERS = {"uniform": 0, "distance": 1, "squared-distance": 2}
PER_PIXEL = "per-pixel"
LARGEST_K = 30
ROWS_AT_ONCE = 128


@estimator_class
class KNNRegressor(StandardisedRegressor):
    """The weighted mean of the k plots that are nearest in standardised features.

    Parameters
    ----------
    distance : "euclidean", "manhattan" or "mahalanobis".
    weights : "uniform", "distance" (1 / d) or "squared-distance" (1 / d²).
    k : a number; "tuned", the k up to 30 with the least held-out error; or "per-pixel", the k
        for which the held-out error at the pixel's 30 nearest plots, plus that at all, is least.

    Of plots at the same distance the earlier is nearer. `k_` is the k used, or the largest.
    """

    distance: str = "euclidean"
    weights: str = "distance"
    k: int | str = TUNED

    def check_parameters(self) -> None:
        require_choice("distance", self.distance, DISTANCES)
        require_choice("weights", self.weights, POWERS)
        require_whole("k", self.k, TUNED, PER_PIXEL)

    def _fit(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> None:
        self.whitening_ = None
        if self.distance == "mahalanobis":
            basis = unsaturated_basis(Z, "Mahalanobis distance", "Euclidean distance")
            self.whitening_ = _whitening(basis, Z.shape[1])
        self.points_, self.values_ = self._placed(Z), y
        self.k_, self.losses_ = self._tune(self.points_, y, group)

    def _placed(self, Z: np.ndarray) -> np.ndarray:
        if self.whitening_ is None:
            return Z
        # Not BLAS, which may round equal rows differently and so break their tie.
        return np.einsum("pf,wf->pw", np.ascontiguousarray(Z), self.whitening_)

    def _tune(
        self, points: np.ndarray, y: np.ndarray, group: np.ndarray
    ) -> tuple[int, np.ndarray | None]:
        """k, and each plot's loss at every k up to it if pixels choose their own."""
        if not isinstance(self.k, str):
            return self._largest_k(len(y)), None
        predicted = self._held_out(points, y, group, np.array([points.shape[1]]))[0]
        if self.k == TUNED:
            return best_row(predicted, y) + 1, None
        errors = (predicted - y).T ** 2
        return len(predicted), errors + errors.mean(axis=0)

    def _largest_k(self, plots: int) -> int:
        if isinstance(self.k, str):
            return min(LARGEST_K, plots)
        if self.k > plots:
            raise InputError(f"k is {self.k}, but only {plots} plots can be neighbours. Lower k.")
        return int(self.k)

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return self._estimate(self._placed(Z), self.points_, self.values_, self.k_, self.losses_)

    def _estimate(
        self, at: np.ndarray, points: np.ndarray, y: np.ndarray, k: int, losses: np.ndarray | None
    ) -> np.ndarray:
        predicted = np.empty(len(at))
        for rows in _batches(len(at)):
            near, means = self._running_means(self._gaps(at[rows], points), y, k)
            used = k - 1 if losses is None else losses[near].sum(axis=1).argmin(axis=1)
            predicted[rows] = means[np.arange(len(means)), used]
        return predicted

    def _gaps(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Distances in the form that adds up over features."""
        return cdist(first, second, "cityblock" if self.distance == "manhattan" else "sqeuclidean")

    def _running_means(
        self, gaps: np.ndarray, y: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, its k nearest columns, and its predictions from the first 1 to k."""
        # The column's number replaces the last bits, as in the frozen form, so ties keep order.
        mask = 2 ** len(y).bit_length() - 1
        keys = gaps.view(np.int64) & ~mask | np.arange(len(y))
        keys.partition(k - 1, axis=1)
        keys = np.sort(keys[:, :k], axis=1)
        near, gaps = keys & mask, (keys & ~mask).view(float)
        power = POWERS[self.weights] / (1 if self.distance == "manhattan" else 2)
        weights = np.divide(gaps[:, :1], gaps, out=np.ones_like(gaps), where=gaps > 0) ** power
        return near, (weights * y[near]).cumsum(axis=1) / weights.cumsum(axis=1)

    def _held_out(
        self, points: np.ndarray, y: np.ndarray, group: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Predictions in the shape (sizes, k, plots), from plots outside each plot's fold."""
        fold = np.arange(len(y)) if is_ungrouped(group) else self._folds(group)
        k = self._largest_k(len(y) - np.bincount(fold).max())
        predicted = np.empty((len(sizes), k, len(y)))
        for rows in _batches(len(y)):
            gaps = np.where(fold[rows, None] == fold, np.inf, 0.0)
            for step, (done, size) in enumerate(zip([0, *sizes], sizes, strict=False)):
                gaps += self._gaps(points[rows, done:size], points[:, done:size])
                predicted[step, :, rows] = self._running_means(gaps, y, k)[1].T
        return predicted

    def _sweep(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        if self.distance == "mahalanobis":
            basis = basis_of(Z, len(Z) - 2)
            Z = np.einsum("pf,wf->pw", np.ascontiguousarray(Z), _whitening(basis, Z.shape[1]))
            sizes = basis.ranks(sizes)
        if self.k == PER_PIXEL:
            return np.array([self._refitted(Z[:, :size], y, group) for size in sizes])
        trials = self._held_out(Z, y, group, sizes)
        return np.array([rows[best_row(rows, y) if self.k == TUNED else -1] for rows in trials])

    def _refitted(self, points: np.ndarray, y: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Predictions over folds, as a plot would otherwise shape the losses that choose its k."""
        predicted = np.empty(len(y))
        for train, test in splits(self._folds(group)):
            own = np.unique(group[train], return_inverse=True)[1]
            k, losses = self._tune(points[train], y[train], own)
            predicted[test] = self._estimate(points[test], points[train], y[train], k, losses)
        return predicted

    def _form(self) -> Form:
        metric = "manhattan" if self.distance == "manhattan" else "euclidean"
        power = POWERS[self.weights]
        form = Neighbours(self.points_, self.values_, self.k_, metric, power, self.losses_)
        if self.whitening_ is None:
            return form
        return chain(Affine(self.whitening_, np.zeros(len(self.whitening_))), form)

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """The settings in use."""
        k = self.k_ if self.losses_ is None else f"1 to {self.k_}, chosen for each pixel"
        rows = [["distance", self.distance], ["weights", self.weights], ["k", k]]
        return [table("Settings", ["setting", "value"], rows, "The features are standardised.")]


def _whitening(basis: Basis, width: int) -> np.ndarray:
    """The matrix that turns Mahalanobis distance into Euclidean, with a row for each output."""
    matrix = np.zeros((max(len(basis.columns), 1), width))
    matrix[: len(basis.columns), basis.columns] = basis.mixing.T * np.sqrt(len(basis.vectors) - 1)
    return matrix


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE))
