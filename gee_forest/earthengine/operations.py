"""Each operator of an expression in Earth Engine's terms, from doubles to a double.

The service gives 0 for x / 0 and documents no other undefined result, so each is masked here.
"""

import math
import sys
from collections.abc import Callable

import ee

from gee_forest.features.expression import Operator


def blank(bands: int = 1) -> ee.Image:
    """An image that is missing everywhere."""
    return ee.Image.constant([0] * bands).toDouble().updateMask(0)


def constant(value: float) -> ee.Image:
    return ee.Image.constant(value).toDouble() if math.isfinite(value) else blank()


def finite(image: ee.Image, limit: float = sys.float_info.max) -> ee.Image:
    return image.updateMask(image.abs().lt(limit))


def _power(base: ee.Image, exponent: ee.Image) -> ee.Image:
    is_real = base.gte(0).Or(exponent.eq(exponent.floor()))
    is_bounded = base.neq(0).Or(exponent.gte(0))
    return finite(base.updateMask(is_real.And(is_bounded)).pow(exponent).toDouble())


OPERATIONS: dict[Operator, Callable[..., ee.Image]] = {
    "add": lambda a, b: a.add(b),
    "subtract": lambda a, b: a.subtract(b),
    "multiply": lambda a, b: a.multiply(b),
    "divide": lambda a, b: finite(a.divide(b.updateMask(b.neq(0)))),
    "power": _power,
    "sqrt": lambda a: a.updateMask(a.gte(0)).sqrt(),
    "log": lambda a: a.updateMask(a.gt(0)).log(),
    "exp": lambda a: finite(a.exp()),
    "abs": lambda a: a.abs(),
    "equal": lambda a, b: a.eq(b).toDouble(),
    "at_least": lambda a, b: a.gte(b).toDouble(),
    "bitwise_and": lambda a, b: a.toInt64().bitwiseAnd(b.toInt64()).toDouble(),
    # A mask between 0 and 1 would act as a weight.
    "mask": lambda a, b: a.updateMask(b.neq(0)),
}
