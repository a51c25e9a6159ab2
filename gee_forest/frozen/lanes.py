"""A numba value of 256 bits, one per pixel of a packet, made of generic LLVM vectors.

LLVM lowers these to whatever the processor has: NEON, SSE, AVX2 or AVX-512. Nothing here checks
bounds. numba's disk cache watches only the file of a kernel, so empty it after editing this one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from gee_forest.frozen.compiling import instruction

WORDS = 16
LANES = 16 * WORDS  # Lane n is bit n // WORDS of word n % WORDS.

_VECTOR = ir.VectorType(ir.IntType(16), WORDS)
_WIDE_VECTOR = ir.VectorType(ir.IntType(32), WORDS)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_lanes = _LanesType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """The address of vector number `index` in a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index])


def _repeated(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), word, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _WIDE_VECTOR(None))


def _rounded_mean(builder: Any, first: Any, second: Any) -> Any:
    """(first + second + 1) // 2, spelled so that LLVM finds the one instruction for it."""
    one = _WIDE_VECTOR([1] * WORDS)
    total = builder.add(builder.zext(first, _WIDE_VECTOR), builder.zext(second, _WIDE_VECTOR))
    return builder.trunc(builder.lshr(builder.add(total, one), one), _VECTOR)


@instruction
def repeat(_typing: Any, word: Any) -> Any:
    """The same 16 bits in every word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0])

    return _lanes(types.uint16), generate


@instruction
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Vector number `index` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=2)

    return _lanes(array, types.intp), generate


@instruction
def store(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Overwrite vector number `index` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=2)
        return context.get_dummy_value()

    return types.none(array, types.intp, _lanes), generate


@instruction
def occupied(_typing: Any, lanes: Any) -> Any:
    """1 if any lane is set, else 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(LANES))
        is_set = builder.icmp_unsigned("!=", bits, bits.type(0))
        return builder.zext(is_set, context.get_value_type(types.intp))

    return types.intp(_lanes), generate


@instruction
def above(_typing: Any, array: Any, row: Any, limit: Any) -> Any:
    """The lanes that exceed `limit`, in one row of a contiguous int16 array, `LANES` wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, row_number, word = arguments
        number = row_number.type
        first = _address(context, builder, array, values, builder.mul(row_number, number(16)))
        limits = _repeated(builder, word)
        bits = _VECTOR(None)
        for bit in range(16):
            part = builder.load(builder.gep(first, [number(bit)]), align=2)
            exceeds = builder.sext(builder.icmp_signed(">", part, limits), _VECTOR)
            # The mean with 0 or 0xFFFF shifts the earlier bits down and sets the top one.
            bits = _rounded_mean(builder, bits, exceeds)
        return bits

    return _lanes(array, types.intp, types.int16), generate


@instruction
def lowest_bit(_typing: Any, number: Any) -> Any:
    """The position of the lowest set bit of a whole number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.intp(types.intp), generate


def _define(operation: Callable[..., Any], llvm_name: str) -> None:
    """Make a Python operator act word by word on two vectors."""

    @instruction
    def apply(_typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, llvm_name)(*arguments)

        return _lanes(_lanes, _lanes), generate

    @overload(operation)
    def on_lanes(first, second):  # type: ignore[no-untyped-def]
        if first == _lanes and second == _lanes:
            return lambda first, second: apply(first, second)
        return None


_define(operator.and_, "and_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
