"""The compiled loops of the affine, spline and kernel forms.

Each copies a packet of pixels into a small tile, adds terms to it in a fixed order, and copies the
totals out. BLAS is avoided: its order of addition depends on the shape of the call.
"""

import numpy as np

from gee_forest.frozen.compiling import inlined, kernel
from gee_forest.frozen.vectors import (
    PACKET,
    exp,
    if_below,
    load,
    multiply_add,
    plus_square,
    repeat,
    store,
)


@kernel
def affine_sums(
    stack: np.ndarray, weights: np.ndarray, offset: np.ndarray, sums: np.ndarray
) -> None:
    """Fill `sums` with what `Affine` gives."""
    tile, totals = np.empty((len(stack), PACKET)), np.empty((len(sums), PACKET))
    for start in range(0, stack.shape[1], PACKET):
        _begin(stack, start, tile, offset, totals)
        _add_products(tile, weights, totals)
        _finish(totals, start, sums)


@kernel
def spline_sums(
    stack: np.ndarray,
    breaks: np.ndarray,
    column: np.ndarray,
    output: np.ndarray,
    coefficients: np.ndarray,
    offset: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums` with what `Spline` gives. Trying every piece is faster than looking one up."""
    tile, totals = np.empty((len(stack), PACKET)), np.empty((len(sums), PACKET))
    degree = coefficients.shape[2] - 1
    for start in range(0, stack.shape[1], PACKET):
        _begin(stack, start, tile, offset, totals)
        for curve in range(len(column)):
            values, height = load(tile, column[curve]), repeat(0.0)
            for piece in range(coefficients.shape[1]):
                edge = breaks[column[curve], piece - 1 if piece else 0]
                beyond, trial = values - edge, repeat(coefficients[curve, piece, degree])
                for power in range(degree - 1, -1, -1):
                    trial = multiply_add(trial, beyond, coefficients[curve, piece, power])
                height = if_below(values, edge if piece else -np.inf, height, trial)
            store(totals, output[curve], load(totals, output[curve]) + height)
        _finish(totals, start, sums)


@kernel
def radial_sums(
    stack: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    sums: np.ndarray,
    gamma: float,
) -> None:
    """Fill `sums` with what an "rbf" `Kernel` gives."""
    tile, totals = np.empty((len(stack), PACKET)), np.empty((len(sums), PACKET))
    similarities = np.empty((len(points), PACKET))
    for start in range(0, stack.shape[1], PACKET):
        _begin(stack, start, tile, offset, totals)
        for point in range(len(points)):
            squares = repeat(0.0)
            for row in range(len(tile)):
                squares = plus_square(squares, load(tile, row) - points[point, row])
            store(similarities, point, squares * -gamma)
        # In a loop of their own, successive exponentials overlap in the processor.
        for point in range(len(points)):
            store(similarities, point, exp(load(similarities, point)))
        _add_products(similarities, weights, totals)
        _finish(totals, start, sums)


@kernel
def polynomial_sums(
    stack: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    sums: np.ndarray,
    gamma: float,
    shift: float,
    degree: int,
) -> None:
    """Fill `sums` with what a "poly" `Kernel` gives."""
    tile, totals = np.empty((len(stack), PACKET)), np.empty((len(sums), PACKET))
    similarities = np.empty((len(points), PACKET))
    for start in range(0, stack.shape[1], PACKET):
        _begin(stack, start, tile, offset, totals)
        for point in range(len(points)):
            product = repeat(0.0)
            for row in range(len(tile)):
                product = multiply_add(load(tile, row), points[point, row], product)
            similarity = base = multiply_add(product, gamma, shift)
            for _ in range(degree - 1):
                similarity = similarity * base
            store(similarities, point, similarity)
        _add_products(similarities, weights, totals)
        _finish(totals, start, sums)


@inlined
def _begin(
    stack: np.ndarray, start: int, tile: np.ndarray, offset: np.ndarray, totals: np.ndarray
) -> None:
    """Fill the tile and set the totals to the offsets. A short packet is padded with zeros."""
    pixels = stack.shape[1]
    for row in range(len(tile)):
        if start + PACKET <= pixels:
            store(tile, row, load(stack[row, start:], 0))
        else:
            for lane in range(PACKET):
                tile[row, lane] = stack[row, start + lane] if start + lane < pixels else 0.0
    for output in range(len(totals)):
        store(totals, output, repeat(offset[output]))


@inlined
def _add_products(terms: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for output in range(len(totals)):
        total = load(totals, output)
        for term in range(len(terms)):
            total = multiply_add(load(terms, term), weights[output, term], total)
        store(totals, output, total)


@inlined
def _finish(totals: np.ndarray, start: int, sums: np.ndarray) -> None:
    pixels = sums.shape[1]
    for output in range(len(totals)):
        if start + PACKET <= pixels:
            store(sums[output, start:], 0, load(totals, output))
        else:
            for lane in range(pixels - start):
                sums[output, start + lane] = totals[output, lane]
