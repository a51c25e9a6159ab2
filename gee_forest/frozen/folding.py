"""Merging a linear model into the steps before it, so that a map computes no wide basis."""

from dataclasses import replace

import numpy as np

from gee_forest.frozen.affine import Affine
from gee_forest.frozen.columns import Columns, Scale
from gee_forest.frozen.combinators import Chain, chain
from gee_forest.frozen.forms import Form
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.spline import Spline


def folded(*steps: Form) -> Form:
    """What `chain` gives, up to rounding, in as few steps as a final `Affine` allows."""
    whole = chain(*steps)
    *before, last = whole.steps if isinstance(whole, Chain) else [whole]
    while before and isinstance(last, Affine) and (merged := _merged(before[-1], last)):
        before, last = before[:-1], merged
    return chain(*before, last)


def _merged(step: Form, last: Affine) -> Form | None:
    weights = np.pad(last.weights, [(0, 0), (0, step.outputs - last.width)])
    if isinstance(step, Columns):
        spread = np.zeros((step.width, last.outputs))
        np.add.at(spread, step.column, weights.T)
        return Affine(spread.T, last.offset)
    if isinstance(step, Scale):
        weights = weights / step.scale
        return Affine(weights, last.offset - weights @ step.centre)
    if isinstance(step, Affine | Kernel):
        offset = last.offset + weights @ step.offset
        return replace(step, weights=weights @ step.weights, offset=offset)
    if isinstance(step, Spline) and last.outputs == 1:
        curves = np.zeros((step.width, *step.coefficients.shape[1:]))
        np.add.at(curves, step.column, weights[0, step.output, None, None] * step.coefficients)
        column, offset = np.arange(step.width), last.offset + weights @ step.offset
        return Spline(step.breaks, column, np.zeros_like(column), curves, offset)
    return None
