"""Each frozen form as operations on a stack of bands."""

from collections.abc import Sequence
from functools import reduce

import ee
import numpy as np

from gee_forest.earthengine.translation.arrays import (
    column,
    input_names,
    joined,
    matched,
    matrix,
    numbers,
    picked,
    scalar,
    total,
    weighted,
)
from gee_forest.earthengine.translation.choices import activation, hierarchy, winner
from gee_forest.earthengine.translation.distances import kernel, neighbours
from gee_forest.earthengine.translation.tree_text import UntranslatableError
from gee_forest.earthengine.translation.trees import Classifiers, trees
from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.choices import Hierarchy, Winner
from gee_forest.frozen.columns import Columns, Indicators, Scale
from gee_forest.frozen.combinators import Blend, Chain, Join
from gee_forest.frozen.forms import Form
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.posterior import PosteriorMean, PosteriorSpread
from gee_forest.frozen.spline import Spline
from gee_forest.frozen.trees import Trees


def translate(form: Form, stack: ee.Image, classifiers: Classifiers) -> ee.Image:
    """What `form.apply` gives: a band of doubles for each output."""
    width = max(form.width, 1)
    stack = stack.select(list(range(width)))

    def each(members: Sequence[Form]) -> list[ee.Image]:
        return [translate(member, stack, classifiers) for member in members]

    match form:
        case Chain():
            return reduce(lambda got, step: translate(step, got, classifiers), form.steps, stack)
        case Blend():
            # Added in the local order, so that a tied vote falls the same way.
            terms = map(ee.Image.multiply, each(form.members), form.weights.tolist())
            return reduce(ee.Image.add, terms, numbers([form.offset]))
        case Join():
            return joined(each(form.members), form.outputs)
        case Hierarchy():
            return hierarchy(form, each(form.nodes))
        case Winner():
            return winner(stack, form.size)
        case Activation():
            return activation(form, stack)
        case Trees():
            return trees(form, stack.rename(input_names(width)), classifiers(form))
        case Columns():
            return picked(stack, form.column)
        case Scale():
            return stack.subtract(numbers(form.centre)).divide(numbers(form.scale))
        case Indicators():
            codes = form.code.astype(np.float32)
            return matched(picked(stack, form.column), codes, form.copied == 0)
        case Affine():
            return weighted(column(stack), form.weights, form.offset)
        case Spline():
            return _spline(form, stack)
        case Kernel():
            return kernel(form, stack)
        case Neighbours():
            return neighbours(form, stack)
        case PosteriorMean():
            design, places = _design(form, stack)
            return weighted(design, form.coefficients[None, places], [0])
        case PosteriorSpread():
            return _posterior_spread(form, stack)
    raise UntranslatableError(f"the form '{form.kind}' has no translation")


def _spline(form: Spline, stack: ee.Image) -> ee.Image:
    """A row for each curve and a column for each piece, with 0 outside the value's own piece."""
    breaks, (curves, pieces, _) = form.breaks[form.column], form.coefficients.shape
    values = column(picked(stack, form.column))
    piece = total(values.arrayRepeat(1, pieces - 1).gte(matrix(breaks)).toDouble(), axis=1)
    is_own = piece.arrayRepeat(1, pieces).eq(matrix(np.tile(np.arange(pieces), (curves, 1))))

    def own(table: np.ndarray) -> ee.Image:
        return total(matrix(table).multiply(is_own), axis=1)

    beyond = values.subtract(own(np.c_[breaks[:, :1], breaks]))
    powers = map(own, np.moveaxis(form.coefficients, 2, 0)[::-1])
    heights = reduce(lambda higher, lower: higher.multiply(beyond).add(lower), powers)
    return weighted(heights, np.eye(form.outputs)[:, form.output], form.offset)


def _posterior_spread(form: PosteriorSpread, stack: ee.Image) -> ee.Image:
    design, places = _design(form, stack)
    covariance = matrix(form.covariance[np.ix_(places, places)])
    variance = scalar(total(covariance.matrixMultiply(design).multiply(design)))
    return variance.max(0).add(form.noise).sqrt()


def _design(form: PosteriorMean | PosteriorSpread, stack: ee.Image) -> tuple[ee.Image, np.ndarray]:
    """A row of the design matrix, as a column, and the coefficient of each entry.

    An effect has an entry for each group with a coefficient of its own, and one for all others.
    """
    is_own = (form.place[:, :-1] != form.place[:, -1:]) & (form.factor[:, None] > 0)
    effects, groups = np.nonzero(np.c_[is_own, np.ones(len(is_own), bool)])
    is_rest = groups == len(form.codes)
    # Inputs count from 1, so row 0 of this table picks none.
    picks, inputs = np.eye(form.width + 1)[:, 1:], column(stack)
    terms = matrix(picks[form.term[effects]]).matrixMultiply(inputs)
    values = terms.add(matrix(np.where(form.term > 0, -form.centre, 1)[effects]))
    factors = matrix(picks[form.factor[effects]]).matrixMultiply(column(stack.toFloat()))
    is_code = factors.eq(matrix(np.r_[form.codes, 0][groups])).multiply(matrix(~is_rest))
    of_effect = np.eye(len(form.term))[effects]
    matches = matrix(of_effect.T).matrixMultiply(is_code)
    is_other = matrix(is_rest).subtract(
        matrix(of_effect * is_rest[:, None]).matrixMultiply(matches)
    )
    return values.multiply(is_code.add(is_other)), form.place[effects, groups]
