"""A vector as 256 bits, one for each pixel of a packet. What `vectors` says holds here too."""

from typing import Any

from llvmlite import ir
from numba import types

from gee_forest.frozen.compiling import instruction
from gee_forest.frozen.vectors import PACKET, Vector, address, repeated

WORDS = PACKET
LANES = 16 * WORDS  # Lane n is bit n // WORDS of word n % WORDS.

_VECTOR = ir.VectorType(ir.IntType(16), WORDS)
_WIDE_VECTOR = ir.VectorType(ir.IntType(32), WORDS)
_lanes = Vector(types.uint16)


def _rounded_mean(builder: Any, first: Any, second: Any) -> Any:
    """(first + second + 1) // 2, spelled so that LLVM finds the one instruction for it."""
    one = _WIDE_VECTOR([1] * WORDS)
    total = builder.add(builder.zext(first, _WIDE_VECTOR), builder.zext(second, _WIDE_VECTOR))
    return builder.trunc(builder.lshr(builder.add(total, one), one), _VECTOR)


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
        first = builder.mul(row_number, number(16))
        limits = repeated(builder, word)
        bits = _VECTOR(None)
        for bit in range(16):
            place = address(context, builder, array, values, builder.add(first, number(bit)))
            part = builder.load(place, align=2)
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
