"""scikit-learn's linear, kernel and neighbour models and its transformers, as forms."""

from math import factorial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gee_forest.frozen.affine import Affine
from gee_forest.frozen.columns import Scale
from gee_forest.frozen.forms import Form
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.spline import Spline
from gee_forest.models.refusal import refusal

METRICS = {"euclidean": "euclidean", "l2": "euclidean"} | dict.fromkeys(
    ("manhattan", "cityblock", "l1"), "manhattan"
)
# How many terms of the polynomial at its end a spline keeps beyond the range of the plots.
TERMS_BEYOND = {"constant": 1, "linear": 2, "continue": None}


def freeze_scaler(scaler: Any) -> Scale:
    width = scaler.n_features_in_
    centre = scaler.mean_ if scaler.with_mean else np.zeros(width)
    return Scale(centre, scaler.scale_ if scaler.with_std else np.ones(width))


def freeze_range_scaler(scaler: Any) -> Scale:
    if scaler.clip:
        raise refusal(scaler, "it must not clip")
    return Scale(-scaler.min_ / scaler.scale_, 1 / scaler.scale_)


def freeze_components(step: Any) -> Affine:
    weights = step.components_.astype(float)
    if step.whiten:
        spread = np.sqrt(step.explained_variance_)
        weights /= np.maximum(spread, np.finfo(spread.dtype).eps)[:, None]
    return Affine(weights, -weights @ step.mean_)


def freeze_linear(model: Any) -> Affine:
    weights = np.atleast_2d(dense(model.coef_))
    return Affine(weights, np.broadcast_to(model.intercept_, len(weights)))


def freeze_pls(model: Any) -> Affine:
    return Affine(model.coef_, model.intercept_ - model.coef_ @ model._x_mean)


def freeze_svm(model: Any) -> Form:
    points, weights = dense(model.support_vectors_), dense(model.dual_coef_)
    if model.kernel in ("linear", "rbf", "poly") and not len(points):
        return Affine(np.zeros((1, model.n_features_in_)), model.intercept_)
    return kernel_sum(model, points, weights, model.intercept_, model._gamma)


def freeze_kernel_ridge(model: Any) -> Form:
    weights = np.atleast_2d(model.dual_coef_.T)
    return kernel_sum(model, dense(model.X_fit_), weights, np.zeros(len(weights)), model.gamma)


def freeze_nystroem(step: Any) -> Form:
    if step.kernel != "rbf" or step.kernel_params:
        raise refusal(step, "its kernel must be 'rbf', without kernel_params")
    offset = np.zeros(len(step.normalization_))
    return kernel_sum(step, dense(step.components_), step.normalization_, offset, step.gamma)


def kernel_sum(
    model: Any, points: np.ndarray, weights: np.ndarray, offset: np.ndarray, gamma: float | None
) -> Form:
    gamma = 1 / model.n_features_in_ if gamma is None else gamma
    if model.kernel == "linear":
        return Affine(weights @ points, offset)
    if model.kernel == "rbf":
        return Kernel(points, weights, offset, gamma)
    if model.kernel in ("poly", "polynomial") and model.degree == int(model.degree) > 0:
        return Kernel(points, weights, offset, gamma, "poly", int(model.degree), model.coef0)
    raise refusal(model, "its kernel must be 'linear', 'rbf', or 'poly' of a whole degree from 1")


def freeze_neighbours(model: Any) -> Neighbours:
    return neighbours_of(model, np.asarray(model._y, float))


def neighbours_of(model: Any, values: np.ndarray) -> Neighbours:
    metric, settings = METRICS.get(model.effective_metric_), model.effective_metric_params_
    if metric is None or settings.get("w") is not None:
        raise refusal(model, "its distance must be plain Euclidean or Manhattan")
    if callable(model.weights):
        raise refusal(model, "its weights must be 'uniform' or 'distance'")
    power = int(model.weights == "distance")
    return Neighbours(dense(model._fit_X), values, int(model.n_neighbors), metric, power)


def freeze_splines(step: Any) -> Spline:
    if step.extrapolation not in TERMS_BEYOND:
        raise refusal(step, "its extrapolation must be 'constant', 'linear' or 'continue'")
    breaks = np.array([basis.t[basis.k : len(basis.t) - basis.k] for basis in step.bsplines_])
    curves = step.n_features_out_ // len(breaks)  # Without a bias, the last of each is left out.
    coefficients = np.concatenate(
        [_pieces(*pair)[:curves] for pair in zip(step.bsplines_, breaks, strict=True)]
    )
    if (terms := TERMS_BEYOND[step.extrapolation]) is not None:
        coefficients[:, [0, -1], terms:] = 0
    column, output = np.arange(len(breaks)).repeat(curves), np.arange(len(coefficients))
    return Spline(breaks, column, output, coefficients, np.zeros(len(output)))


def _pieces(basis: Any, breaks: np.ndarray) -> np.ndarray:
    """Taylor coefficients at the start of each piece, in the shape (curves, pieces, powers)."""
    starts = np.concatenate([breaks[:1], breaks])
    terms = [basis(starts, nu=power) / factorial(power) for power in range(basis.k + 1)]
    return np.array(terms).transpose(2, 1, 0)


def dense(array: Any) -> np.ndarray:
    return array.toarray() if issparse(array) else np.asarray(array)
