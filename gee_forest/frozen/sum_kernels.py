"""The compiled loops of the affine, spline and kernel forms.

Each copies a packet of pixels into a small tile, and adds terms in a fixed order. BLAS is avoided:
its order of addition depends on the shape of the call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gee_forest.frozen.compiling import aligned, inlined, kernel
from gee_forest.frozen.forms import doubles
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


def summed(
    add: Callable[..., None], stack: np.ndarray, offset: np.ndarray, *parts: Any, terms: int = 0
) -> np.ndarray:
    """`offset` plus what one of the kernels here adds. It gets a tile with room for `terms`."""
    pixels = stack.shape[1]
    if spare := -pixels % PACKET:
        stack = np.concatenate([stack, np.zeros((len(stack), spare), stack.dtype)], axis=1)
    sums = offset[:, None].repeat(pixels + spare, axis=1)
    add(doubles(stack), aligned((len(stack) + terms, PACKET)), sums, *parts)
    return sums[:, :pixels]


@kernel
def affine(stack: np.ndarray, tile: np.ndarray, sums: np.ndarray, weights: np.ndarray) -> None:
    for packet in range(stack.shape[1] // PACKET):
        _fill(tile, stack, packet)
        _add_products(tile, weights, sums, packet)


@kernel
def spline(
    stack: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
    breaks: np.ndarray,
    column: np.ndarray,
    output: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Trying every piece is faster than looking one up."""
    degree = coefficients.shape[2] - 1
    for packet in range(stack.shape[1] // PACKET):
        _fill(tile, stack, packet)
        for curve in range(len(column)):
            values, height = load(tile, column[curve]), repeat(0.0)
            for piece in range(coefficients.shape[1]):
                edge = breaks[column[curve], piece - 1 if piece else 0]
                beyond, trial = values - edge, repeat(coefficients[curve, piece, degree])
                for power in range(degree - 1, -1, -1):
                    trial = multiply_add(trial, beyond, coefficients[curve, piece, power])
                height = if_below(values, edge if piece else -np.inf, height, trial)
            own = sums[output[curve]]
            store(own, packet, load(own, packet) + height)


@kernel
def radial(
    stack: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    gamma: float,
) -> None:
    similarities = tile[len(stack) :]
    for packet in range(stack.shape[1] // PACKET):
        _fill(tile, stack, packet)
        for point in range(len(points)):
            squares = repeat(0.0)
            for row in range(len(stack)):
                squares = plus_square(squares, load(tile, row) - points[point, row])
            store(similarities, point, squares * -gamma)
        # In a loop of their own, successive exponentials overlap in the processor.
        for point in range(len(points)):
            store(similarities, point, exp(load(similarities, point)))
        _add_products(similarities, weights, sums, packet)


@kernel
def polynomial(
    stack: np.ndarray,
    tile: np.ndarray,
    sums: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    gamma: float,
    shift: float,
    degree: int,
) -> None:
    similarities = tile[len(stack) :]
    for packet in range(stack.shape[1] // PACKET):
        _fill(tile, stack, packet)
        for point in range(len(points)):
            product = repeat(0.0)
            for row in range(len(stack)):
                product = multiply_add(load(tile, row), points[point, row], product)
            similarity = base = multiply_add(product, gamma, shift)
            for _ in range(degree - 1):
                similarity = similarity * base
            store(similarities, point, similarity)
        _add_products(similarities, weights, sums, packet)


@inlined
def _fill(tile: np.ndarray, stack: np.ndarray, packet: int) -> None:
    for row in range(len(stack)):
        store(tile, row, load(stack[row], packet))


@inlined
def _add_products(terms: np.ndarray, weights: np.ndarray, sums: np.ndarray, packet: int) -> None:
    for output in range(len(sums)):
        total = load(sums[output], packet)
        for term in range(len(terms)):
            total = multiply_add(load(terms, term), weights[output, term], total)
        store(sums[output], packet, total)
