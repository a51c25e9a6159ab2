"""A numba value of sixteen numbers of one type, made of a generic LLVM vector.

LLVM lowers these to whatever the processor has: NEON, SSE, AVX2 or AVX-512. Every lane goes
through the same instructions, so a pixel's place in a call cannot change its result. Bounds are
checked only under NUMBA_BOUNDSCHECK=1. numba's disk cache watches only a kernel's own file, so
empty it after editing this one.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import factorial, log
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

from gee_forest.frozen.compiling import instruction

PACKET = 16

_BITS = ir.VectorType(ir.IntType(64), PACKET)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = types.unliteral(dtype)
        super().__init__(name=f"Vector({self.dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        number = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(number, PACKET))


def repeated(builder: Any, number: Any) -> Any:
    empty = ir.VectorType(number.type, PACKET)(None)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), PACKET)(None))


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """The address of vector number `index` in a contiguous array."""
    first = builder.mul(index, index.type(PACKET))
    _element(context, builder, array_type, array, builder.add(first, index.type(PACKET - 1)))
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(
        _element(context, builder, array_type, array, first), vector.as_pointer()
    )


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    parts = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        do_boundscheck(context, builder, builder.sext(index, parts.nitems.type), parts.nitems)
    return builder.gep(parts.data, [index])


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    full_name = f"llvm.{name}.v{PACKET}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(get_or_insert_function(builder.module, signature, full_name), vectors)


def _lanewise(build: Callable[..., Any], *operands: Any, kind: Any = None) -> Any:
    """The signature and code of an operation. A plain number is repeated in every lane."""
    vector = next((one for one in operands if isinstance(one, Vector)), None) or Vector(operands[0])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(operands, arguments, strict=True)
        return build(builder, *(v if one == vector else repeated(builder, v) for one, v in pairs))

    return (kind or vector)(*(one if one == vector else vector.dtype for one in operands)), generate


def _if_below(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), then, otherwise)


def _test_below(builder: Any, first: Any, second: Any, comparison: str, bits: int) -> Any:
    below = builder.bitcast(builder.fcmp_ordered("<", first, second), ir.IntType(PACKET))
    return builder.icmp_unsigned(comparison, below, below.type(bits))


def _exp(builder: Any, power: Any) -> Any:
    """2**n × a Taylor series of the remainder. The floor keeps products from going subnormal."""

    def constant(number: float) -> Any:
        return power.type([number] * PACKET)

    floor, rounder = constant(-500.0), constant(1.5 * 2**52)
    power = _if_below(builder, power, floor, floor, power)
    rounded = _call(builder, "fmuladd", power, constant(1 / log(2)), rounder)
    rest = _call(builder, "fmuladd", builder.fsub(rounded, rounder), constant(-log(2)), power)
    series = constant(1 / factorial(12))
    for order in reversed(range(12)):
        series = _call(builder, "fmuladd", series, rest, constant(1 / factorial(order)))
    exponent = builder.shl(builder.bitcast(rounded, _BITS), _BITS([52] * PACKET))
    return builder.bitcast(builder.add(builder.bitcast(series, _BITS), exponent), power.type)


@instruction
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Vector number `index` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, array, *arguments), align=1)

    return Vector(array.dtype)(array, types.intp), generate


@instruction
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Overwrite what `load` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], address(context, builder, array, *arguments[:2]), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, Vector(array.dtype)), generate


@instruction
def picked(_typing: Any, array: Any, places: Any) -> Any:
    """The numbers of a contiguous array at a vector of 32-bit positions."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)(None)
        for lane in map(ir.IntType(32), range(PACKET)):
            place = builder.extract_element(arguments[1], lane)
            number = builder.load(_element(context, builder, array, arguments[0], place))
            vector = builder.insert_element(vector, number, lane)
        return vector

    return Vector(array.dtype)(array, places), generate


@instruction
def repeat(_typing: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _lanewise(lambda builder, vector: vector, number)


@instruction
def multiply_add(_typing: Any, first: Any, second: Any, third: Any) -> Any:
    """first × second + third."""
    return _lanewise(lambda builder, *all: _call(builder, "fmuladd", *all), first, second, third)


@instruction
def plus_square(_typing: Any, total: Any, gap: Any) -> Any:
    """total + gap × gap."""
    return _lanewise(lambda builder, sum, one: _call(builder, "fmuladd", one, one, sum), total, gap)


@instruction
def magnitude(_typing: Any, vector: Any) -> Any:
    """The absolute value."""
    return _lanewise(lambda builder, one: _call(builder, "fabs", one), vector)


@instruction
def root(_typing: Any, vector: Any) -> Any:
    """The square root."""
    return _lanewise(lambda builder, one: _call(builder, "sqrt", one), vector)


@instruction
def exp(_typing: Any, power: Any) -> Any:
    """The exponential of a float64 power that is at most 0."""
    return _lanewise(_exp, power)


@instruction
def if_below(_typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where first < second, and `otherwise` in the rest."""
    return _lanewise(_if_below, first, second, then, otherwise)


@instruction
def least(_typing: Any, first: Any, second: Any) -> Any:
    """The smaller in each lane, or `second` where either is NaN."""
    return _lanewise(lambda builder, *both: _if_below(builder, *both, *both), first, second)


@instruction
def any_below(_typing: Any, first: Any, second: Any) -> Any:
    """Whether first < second in any lane."""
    return _lanewise(partial(_test_below, comparison="!=", bits=0), first, second, kind=types.bool_)


@instruction
def all_below(_typing: Any, first: Any, second: Any) -> Any:
    """Whether first < second in every lane."""
    return _lanewise(
        partial(_test_below, comparison="==", bits=-1), first, second, kind=types.bool_
    )


@instruction
def tagged(_typing: Any, vector: Any, mask: Any, tag: Any) -> Any:
    """Each number with the bits of `mask` replaced by `tag`."""
    whole = types.int64 if vector.dtype == types.float64 else types.int32

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept, added = (repeated(builder, one) for one in (builder.not_(arguments[1]), arguments[2]))
        bits = builder.and_(builder.bitcast(arguments[0], kept.type), kept)
        return builder.bitcast(builder.or_(bits, added), arguments[0].type)

    return vector(vector, whole, whole), generate


def _define(operation: Callable[..., Any], llvm_name: str) -> None:
    """Make a Python operator act lane by lane. Unlike an overload, this needs no compiling."""

    @type_callable(operation)
    def typing(_context: Any) -> Any:
        return lambda first, second: first if isinstance(first, Vector) else None

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = arguments
        if not isinstance(signature.args[1], Vector):
            number = context.cast(builder, second, signature.args[1], signature.args[0].dtype)
            second = repeated(builder, number)
        return getattr(builder, llvm_name)(first, second)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.and_, "and_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
