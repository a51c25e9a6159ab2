"""A numba value of sixteen float64, one per pixel of a packet, made of a generic LLVM vector.

Every lane goes through the same instructions, so a pixel's place in a call cannot change its
result. Nothing here checks bounds. Empty numba's disk cache after editing this file.
"""

import operator
from collections.abc import Callable
from math import factorial, log
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, overload, register_model

from gee_forest.frozen.compiling import instruction

PACKET = 16

_VECTOR = ir.VectorType(ir.DoubleType(), PACKET)
_BITS = ir.VectorType(ir.IntType(64), PACKET)


class _DoublesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Doubles")


@register_model(_DoublesType)
class _DoublesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, doubles_type: _DoublesType) -> None:
        super().__init__(manager, doubles_type, _VECTOR)


_doubles = _DoublesType()


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, PACKET)(None), number, _position(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), PACKET)(None))


def _position(lane: int) -> Any:
    return ir.IntType(32)(lane)


def _constant(number: float) -> Any:
    return _VECTOR([number] * PACKET)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    function = get_or_insert_function(builder.module, signature, f"llvm.{name}.v{PACKET}f64")
    return builder.call(function, vectors)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _lanewise(build: Callable[..., Any], *operands: Any) -> Any:
    """The signature and code of an operation. A float64 operand is repeated in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = (one if one.type == _VECTOR else _repeated(builder, one) for one in arguments)
        return build(builder, *vectors)

    return _doubles(*(one if one == _doubles else types.float64 for one in operands)), generate


def _if_below(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), then, otherwise)


def _exp(builder: Any, power: Any) -> Any:
    """2**n × a Taylor series of the remainder. The floor keeps products from going subnormal."""
    floor, rounder = _constant(-500.0), _constant(1.5 * 2**52)
    power = _if_below(builder, power, floor, floor, power)
    rounded = _call(builder, "fmuladd", power, _constant(1 / log(2)), rounder)
    rest = _call(builder, "fmuladd", builder.fsub(rounded, rounder), _constant(-log(2)), power)
    series = _constant(1 / factorial(12))
    for order in reversed(range(12)):
        series = _call(builder, "fmuladd", series, rest, _constant(1 / factorial(order)))
    exponent = builder.shl(builder.bitcast(rounded, _BITS), _BITS([52] * PACKET))
    return builder.bitcast(builder.add(builder.bitcast(series, _BITS), exponent), _VECTOR)


@instruction
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The sixteen numbers from flat position `index` of a contiguous float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return _doubles(array, types.intp), generate


@instruction
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Overwrite what `load` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, _doubles), generate


@instruction
def repeat(_typing: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _lanewise(lambda builder, vector: vector, number)


@instruction
def multiply_add(_typing: Any, first: Any, second: Any, third: Any) -> Any:
    """first × second + third."""
    return _lanewise(lambda builder, *all: _call(builder, "fmuladd", *all), first, second, third)


@instruction
def magnitude(_typing: Any, vector: Any) -> Any:
    """The absolute value."""
    return _lanewise(lambda builder, one: _call(builder, "fabs", one), vector)


@instruction
def exp(_typing: Any, power: Any) -> Any:
    """The exponential of a power that is at most 0."""
    return _lanewise(_exp, power)


@instruction
def if_below(_typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where first < second, and `otherwise` in the rest."""
    return _lanewise(_if_below, first, second, then, otherwise)


@instruction
def any_below(_typing: Any, first: Any, second: Any) -> Any:
    """Whether first < second in any lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(PACKET))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_doubles, _doubles), generate


@instruction
def tagged(_typing: Any, vector: Any, mask: Any, tag: Any) -> Any:
    """Each number with the bits of `mask` replaced by `tag`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept = _repeated(builder, builder.not_(arguments[1]))
        bits = builder.and_(builder.bitcast(arguments[0], _BITS), kept)
        return builder.bitcast(builder.or_(bits, _repeated(builder, arguments[2])), _VECTOR)

    return _doubles(_doubles, types.int64, types.int64), generate


def _define(operation: Callable[..., Any], llvm_name: str) -> None:
    """Make a Python operator act lane by lane."""

    @instruction
    def apply(_typing: Any, first: Any, second: Any) -> Any:
        return _lanewise(lambda builder, *both: getattr(builder, llvm_name)(*both), first, second)

    @overload(operation)
    def on_doubles(first, second):  # type: ignore[no-untyped-def]
        if _doubles in (first, second):
            return lambda first, second: apply(first, second)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
