"""The compiled loops of the posterior forms. Each pixel's terms are added in a fixed order."""

import numpy as np

from gee_forest.frozen.compiling import kernel


@kernel
def locate(
    stack: np.ndarray,
    term: np.ndarray,
    centre: np.ndarray,
    factor: np.ndarray,
    codes: np.ndarray,
    place: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each effect's value at each pixel, and the number of its coefficient."""
    pixels = stack.shape[1]
    values, numbers = np.empty((len(term), pixels)), np.empty((len(term), pixels), np.uint32)
    group = np.empty(pixels, np.uint32)
    for effect in range(len(term)):
        row, source = term[effect] - 1, factor[effect] - 1
        if effect == 0 or factor[effect] != factor[effect - 1]:
            for pixel in range(pixels):
                group[pixel] = _position(codes, stack[source, pixel]) if source >= 0 else len(codes)
        for pixel in range(pixels):
            values[effect, pixel] = stack[row, pixel] - centre[effect] if row >= 0 else 1.0
            numbers[effect, pixel] = place[effect, group[pixel]]
    return values, numbers


@kernel
def _position(codes: np.ndarray, value: float) -> int:
    """Where `value`, as a float32, is in the rising `codes`, or else their number."""
    low, span, code = 0, len(codes), np.float32(value)
    while span > 1:
        low += span // 2 * (codes[low + span // 2] <= code)
        span -= span // 2
    return low if codes[low] == code else len(codes)


@kernel
def linear_sums(values: np.ndarray, numbers: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    sums = np.zeros(values.shape[1])
    for effect in range(len(values)):
        for pixel in range(len(sums)):
            sums[pixel] += values[effect, pixel] * coefficients[numbers[effect, pixel]]
    return sums


@kernel
def quadratic_sums(values: np.ndarray, numbers: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    sums = np.zeros(values.shape[1])
    for one in range(len(values)):
        for other in range(one + 1):
            times = 1.0 if one == other else 2.0
            for pixel in range(len(sums)):
                shared = times * covariance[numbers[one, pixel], numbers[other, pixel]]
                sums[pixel] += shared * values[one, pixel] * values[other, pixel]
    return sums
