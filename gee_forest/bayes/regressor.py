"""The hierarchical Bayesian model as a scikit-learn estimator."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gee_forest.bayes import tables
from gee_forest.bayes.design import Design
from gee_forest.bayes.leave_out import MOST_PARETO_K, leave_out
from gee_forest.bayes.sampler import draw_coefficients, sample_points
from gee_forest.bayes.terms import STEPWISE, Formula
from gee_forest.errors import InputError
from gee_forest.frozen.posterior import PosteriorMean, PosteriorSpread
from gee_forest.models.parameters import require_positive, require_whole
from gee_forest.models.tuning import whole_seed

FEWEST_DRAWS = 100


class BayesRegressor(RegressorMixin, BaseEstimator):
    """A Gaussian linear model whose intercept and slopes vary by crossed factors.

    On standardised data, y = Xβ + Σ Zu + ε. β is normal(0, 2.5). The effects u of a factor's
    groups are multivariate normal with an LKJ prior on their correlations. Their standard
    deviations, and that of ε, are half Student-t(3, 0, 2.5).

    Parameters
    ----------
    terms : names of the population-level terms, or "stepwise", or "all".
    varying : names of the terms whose slopes vary by group, or "stepwise", or "all" of `terms`.
        They are population-level terms too. By default "stepwise" if `terms` is, and else none.
    factors : names of the columns that hold the groups' codes; by default those of `categories`.
    max_varying : the most slopes that stepwise regression lets vary by one factor.
    min_plots : a group with fewer plots is predicted like one that was never seen.
    lkj : 1 makes all correlation matrices equally likely; more favours weak correlations.
        With few groups, 1 leaves much weight near ±1, where sampling is slow.
    draws : for each of the four chains, at the first attempt.
    categories : for each categorical column, the code of each label.
    optional : names that are left out of the model if the table lacks them.

    Attributes
    ----------
    terms_, factors_ : the population-level terms, and the varying terms of each factor.
    omitted_ : the named terms and the factors that were constant or missing.
    draws_ : the posterior, standardised and in the order of `design_`.
    diagnostics_ : of each attempt to sample; the last is the one that converged.
    left_out_ : only in a copy from `leave_each_out`, the row that it lacks.
    """

    def __init__(
        self,
        *,
        terms: str | Sequence[str] = STEPWISE,
        varying: str | Sequence[str] | None = None,
        factors: Sequence[str] | None = None,
        max_varying: int = 2,
        min_plots: int = 3,
        lkj: float = 2.0,
        draws: int = 1000,
        categories: Mapping[str, Mapping[str, int]] | None = None,
        optional: Sequence[str] = (),
        random_state: int | None = 0,
    ) -> None:
        self.terms = terms
        self.varying = varying
        self.factors = factors
        self.max_varying = max_varying
        self.min_plots = min_plots
        self.lkj = lkj
        self.draws = draws
        self.categories = categories
        self.optional = optional
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        names: Sequence[str] | None = None,
        categorical: Sequence[int] = (),
    ) -> Self:
        """Raises `ConvergenceError` rather than keep draws that cannot be trusted.

        A pipeline, whose steps pass on bare arrays, says what the columns' `names` are and which
        are `categorical`.
        """
        table, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        target, seed = target.astype(float), whole_seed(self.random_state)
        unnamed = [f"x{column}" for column in range(table.shape[1])]
        names = list(getattr(self, "feature_names_in_", unnamed) if names is None else names)
        coded = [*(self.categories or {}), *(names[column] for column in categorical)]
        formula = self._formula([*names, *self.optional], coded)
        self.design_ = design = Design.of(table, target, *formula.columns(table, target, names))
        problem = design.problem(table, target, self.lkj, spare=0)
        points, self.diagnostics_ = sample_points(problem, self.draws, seed)
        self.draws_ = draw_coefficients(design.problem(table, target, self.lkj), points, seed)
        self.terms_ = [names[column] for column in design.terms]
        self.factors_ = {
            names[one.column]: [names[at] for at in one.terms] for one in design.factors
        }
        self.omitted_ = [one for one in formula.named if one not in (*self.terms_, *self.factors_)]
        covariance = np.atleast_2d(np.cov(self.draws_.coefficients.T))
        self._summarise(self.draws_.mean, covariance, np.mean(self.draws_.sigma**2))
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The posterior predictive mean, and on request its standard deviation."""
        check_is_fitted(self)
        table = validate_data(self, X, dtype=float, reset=False)
        mean = self.mean_form_.predict(table.T)
        return (mean, self.spread_form_.predict(table.T)) if return_std else mean

    def frozen_form(self) -> PosteriorMean:
        return self.mean_form_

    def frozen_spread(self) -> PosteriorSpread:
        return self.spread_form_

    def details(self, feature_names: Sequence[str]) -> list[dict[str, Any]]:
        """The report's tables: the posterior, the groups' effects and the diagnostics."""
        check_is_fitted(self)
        fit = self.design_, self.draws_, feature_names
        groups = tables.group_effects(*fit, self.categories or {}, self.min_plots)
        posterior = tables.posterior(*fit, self.omitted_)
        return [posterior, *groups, tables.diagnostics(self.diagnostics_)]

    def adopt_features(
        self, names: Sequence[str], categories: Mapping[str, Mapping[str, int]]
    ) -> list[str]:
        """Learn of all a study's features. Returns those that every feature set must include."""
        self.set_params(categories=categories, optional=tuple(names))
        factors = self._formula(names, list(categories)).factors
        if numeric := [name for name in factors if name not in categories]:
            raise InputError(
                f"The factor '{numeric[0]}' holds amounts. If they are class codes, list it under "
                "`categories` in [plots] or in its source."
            )
        return list(factors)

    @property
    def names_features(self) -> bool:
        return any(
            isinstance(one, list | tuple) for one in (self.terms, self.varying, self.factors)
        )

    @property
    def can_leave_out(self) -> bool:
        """Terms that a search chose have seen every plot, so then only refits are honest."""
        return STEPWISE not in (self.terms, self.varying)

    def leave_each_out(self, X: ArrayLike, y: ArrayLike) -> Iterator[tuple[int, Self]]:
        """For the plots that it was fitted on: a row, and the model without it, with no refit.

        Plots whose importance weights are unreliable, or without which the model has other terms,
        are skipped, and need a real refit. A copy only predicts, and gives the left-out plot's
        standard deviation everywhere.
        """
        check_is_fitted(self)
        table, target = validate_data(self, X, y, dtype=float, y_numeric=True, reset=False)
        design, target = self.design_, target.astype(float)
        found = leave_out(
            design.problem(table, target, self.lkj),
            self.draws_.points,
            design.matrix(table),
            design.target.apply(target),
            design.matrix(table, self.min_plots + 1),
        )
        certain = np.zeros((len(self.draws_.mean),) * 2)
        is_reliable = (found.pareto_k <= MOST_PARETO_K) & ~design.is_needed(table)
        for row in np.flatnonzero(is_reliable).tolist():
            without = copy(self)
            without.design_, without.left_out_ = design.without(table[row]), row
            without._summarise(found.coefficients[row], certain, found.variance[row])
            yield row, without

    def _summarise(self, mean: np.ndarray, covariance: np.ndarray, noise: float) -> None:
        """Keep standardised moments as forms in the data's own units."""
        design = self.design_
        effects, units = design.effects(self.min_plots), design.units()
        coefficients = mean * units
        coefficients[design.numbers()[-1][0]] += design.target.mean
        self.mean_form_ = PosteriorMean(**effects, coefficients=coefficients)
        covariance = (covariance + covariance.T) / 2 * np.outer(units, units)
        noise = noise * design.target.scale**2
        self.spread_form_ = PosteriorSpread(**effects, covariance=covariance, noise=noise)

    def _formula(self, known: Sequence[str], coded: Sequence[str]) -> Formula:
        """The parameters, checked. `coded` are the features known to be categorical."""
        for name in ("max_varying", "min_plots", "draws"):
            require_whole(name, getattr(self, name))
        if self.draws < FEWEST_DRAWS:
            raise InputError(f"draws must be {FEWEST_DRAWS} or more, not {self.draws}.")
        require_positive("lkj", self.lkj)
        by_default = STEPWISE if self.terms == STEPWISE else ()
        varying = by_default if self.varying is None else self.varying
        factors = list(dict.fromkeys(coded)) if self.factors is None else self.factors
        formula = Formula(self.terms, varying, factors, coded, self.max_varying)
        formula.check(known)
        return formula
