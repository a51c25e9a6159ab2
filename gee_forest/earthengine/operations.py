"""Each operator of an expression in Earth Engine's terms, from doubles to a double.

The service gives 0 for x / 0 and documents no other undefined result, so each is masked here.
"""

import math
from collections.abc import Callable

import ee

from gee_forest.earthengine.masks import filled, finite
from gee_forest.features.expression import Operator


def _power(base: ee.Image, exponent: ee.Image) -> ee.Image:
    """Built on `exp`, as the service's own is documented to give single precision."""
    is_zero, odd = base.eq(0), exponent.subtract(exponent.divide(2).floor().multiply(2))
    size = finite(base.abs().add(is_zero).log().multiply(exponent).exp())
    sign = base.lt(0).multiply(odd).multiply(-2).add(1).subtract(is_zero.And(exponent.gt(0)))
    is_real = base.gte(0).Or(exponent.eq(exponent.floor()))
    return size.multiply(sign).updateMask(is_real.And(base.neq(0).Or(exponent.gte(0))))


def _atan2(y: ee.Image, x: ee.Image) -> ee.Image:
    """Built on `atan`, as the service's own takes x first and is documented to give floats."""
    is_upright = x.eq(0)
    within = y.multiply(x.neq(0)).divide(x.add(is_upright)).atan()
    quarters = x.lt(0).multiply(2).add(is_upright.And(y.neq(0))).toDouble()
    side = y.gte(0).toDouble().subtract(0.5)
    return quarters.multiply(side).multiply(math.pi).add(within)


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
    "floor": lambda a: a.floor().toDouble(),
    "min": lambda a, b: a.min(b),
    "max": lambda a, b: a.max(b),
    "sin": lambda a: a.sin(),
    "cos": lambda a: a.cos(),
    "atan": lambda a: a.atan(),
    "atan2": _atan2,
    "equal": lambda a, b: a.eq(b).toDouble(),
    "at_least": lambda a, b: a.gte(b).toDouble(),
    "bitwise_and": lambda a, b: a.toInt64().bitwiseAnd(b.toInt64()).toDouble(),
    # A mask between 0 and 1 would act as a weight.
    "mask": lambda a, b: a.updateMask(b.neq(0)),
    "fill": filled,
}
