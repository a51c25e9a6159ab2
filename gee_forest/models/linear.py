"""Multiple linear regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtr

from gee_forest.folds import splits
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.forms import Form
from gee_forest.models.base import StandardisedRegressor, is_ungrouped, table
from gee_forest.models.basis import Basis, basis_of, unsaturated_basis

# A plot with a leverage this near 1 fixes a coefficient alone, and the closed form is 0 / 0.
LEVERAGE_TOLERANCE = 1e-6


class WeightedSum(StandardisedRegressor):
    """A model whose fit is `slopes_`: one coefficient for each standardised feature."""

    slopes_: np.ndarray

    @property
    def coef_(self) -> np.ndarray:
        """The change in the target per unit of each feature."""
        return self._by_feature(self.slopes_) * self.target_standard_.scale / self.standard_.scale

    @property
    def intercept_(self) -> float:
        return float(self.target_standard_.mean - self.coef_ @ self.standard_.mean)

    def _by_feature(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros(self.n_features_in_)
        spread[self.columns_] = values
        return spread

    def _predict(self, Z: np.ndarray) -> np.ndarray:
        return Z @ self.slopes_

    def _form(self) -> Form:
        return Affine(self.slopes_[None], np.zeros(1))


class LinearRegressor(WeightedSum):
    """Ordinary least squares. A feature that earlier ones explain exactly is left out, as in R.

    Standard errors are the classical ones, or for grouped plots cluster-robust (CR1) if larger.
    """

    def _fit(self, Z: np.ndarray, y: np.ndarray, group: np.ndarray) -> None:
        basis = unsaturated_basis(Z, "Linear regression", "ridge or pls")
        effects = y @ basis.vectors
        self.slopes_ = np.zeros(Z.shape[1])
        self.slopes_[basis.columns] = basis.mixing @ effects
        self.terms_ = self.columns_[basis.columns]
        self.vif_ = len(Z) * (basis.mixing**2).sum(axis=1)
        self._estimate_errors(basis, y - basis.vectors @ effects, group)

    def _estimate_errors(self, basis: Basis, residuals: np.ndarray, group: np.ndarray) -> None:
        """Set the standard errors of the intercept and `terms_`, and their degrees of freedom."""
        plots, groups = len(group), group.max() + 1
        # Each coefficient is a weighted sum of the plots' targets.
        slopes = basis.vectors @ basis.mixing.T / self.standard_.scale[self.terms_]
        weights = np.column_stack([1 / plots - slopes @ self.standard_.mean[self.terms_], slopes])
        spare = plots - weights.shape[1]
        self.clustered_ = not is_ungrouped(group)
        variances = residuals @ residuals / spare * (weights**2).sum(axis=0)
        if self.clustered_:
            sums = np.zeros((groups, weights.shape[1]))
            np.add.at(sums, group, weights * residuals[:, None])
            correction = groups / (groups - 1) * (plots - 1) / spare if groups > 1 else np.nan
            # The robust variance collapses for a term that only a few groups carry.
            variances = np.maximum(variances, correction * (sums**2).sum(axis=0))
        self.degrees_of_freedom_ = int(groups - 1 if self.clustered_ else spare)
        self.standard_errors_ = np.sqrt(variances) * self.target_standard_.scale

    def _sweep(
        self, Z: np.ndarray, y: np.ndarray, group: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        # Features beyond those that `fit` would accept change nothing.
        basis = basis_of(Z, len(Z) - 2)
        Z, sizes = Z[:, basis.columns], basis.ranks(sizes)
        if is_ungrouped(group):
            residuals = y - _running(basis.vectors * (y @ basis.vectors), sizes)
            slack = 1 - 1 / len(y) - _running(basis.vectors**2, sizes)
            predicted = y - residuals / np.maximum(slack, LEVERAGE_TOLERANCE)
            alone = np.flatnonzero((slack < LEVERAGE_TOLERANCE).any(axis=0))
            refits = [(np.delete(np.arange(len(y)), plot), np.array([plot])) for plot in alone]
        else:
            predicted, refits = np.empty((len(sizes), len(y))), list(splits(self._folds(group)))
        for train, test in refits:
            own, mean = basis_of(Z[train]), y[train].mean()
            terms = own.coordinates(Z[test]) * ((y[train] - mean) @ own.vectors)
            predicted[:, test] = mean + _running(terms, own.ranks(sizes))
        return predicted

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """The coefficient table."""
        names = ["(intercept)", *(feature_names[term] for term in self.terms_)]
        estimates = np.array([self.intercept_, *self.coef_[self.terms_]])
        with np.errstate(divide="ignore", invalid="ignore"):
            t = estimates / self.standard_errors_
        p = 2 * stdtr(self.degrees_of_freedom_, -np.abs(t))
        rows = zip(names, estimates, self.standard_errors_, t, p, [None, *self.vif_], strict=True)
        left_out = np.setdiff1d(np.arange(self.n_features_in_), self.terms_)
        blanks = [[feature_names[column], *[None] * 5] for column in left_out]
        assumption = "allow for the groups of" if self.clustered_ else "assume independent"
        note = (
            f"Standard errors {assumption} plots; t has {self.degrees_of_freedom_} degrees of "
            "freedom. If the features were selected on these plots, p is too small."
        )
        if blanks:
            note += " A term without numbers is constant, or follows from the terms before it."
        columns = ["term", "coefficient", "SE", "t", "p", "VIF"]
        return [table("Coefficients", columns, [*rows, *blanks], note)]


def _running(terms: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each of `counts`, the sum of so many first columns, as a row."""
    return np.vstack([np.zeros(len(terms)), terms.T.cumsum(axis=0)])[counts]
