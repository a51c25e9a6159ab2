"""Sort many short columns at once: a sorting network has no branches, so columns share vectors."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gee_forest.frozen.compiling import inlined, instruction

ROW_BYTES = 256
VECTOR_BYTES = 64


@lru_cache(maxsize=256)
def sorting_network(length: int) -> np.ndarray:
    """The pairs of places that Batcher's odd-even merge sort puts in order, one after another."""
    places = np.arange(length)
    layers = [np.empty((0, 3), np.intp)]
    for level in range((length - 1).bit_length()):
        run = 1 << level  # Two sorted runs of this length become one.
        run_end = places | (2 * run - 1)
        for gap in (run >> halvings for halvings in range(level + 1)):
            leads = (places // gap) % 2 == (gap < run)
            has_partner = places + gap <= np.minimum(run_end, length - 1)
            layers.append(np.column_stack([places, places + gap, run_end])[leads & has_partner])
    steps = np.concatenate(layers)
    # Finishing each run before the next begins keeps its rows in the processor's cache.
    return steps[np.argsort(steps[:, 2], kind="stable"), :2].astype(np.uint32)


@inlined
def sort_columns(block: np.ndarray, network: np.ndarray) -> None:
    """Sort each column of a block with rows of `ROW_BYTES`: unsigned, or floats without NaN."""
    for step in range(len(network)):
        _order_rows(block, network[step, 0], network[step, 1])


@instruction
def _order_rows(_typing: Any, block: Any, first: Any, second: Any) -> Any:
    """Leave the lesser of each column's two values in row `first`, the greater in `second`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(block.dtype)
        vector = ir.VectorType(element, VECTOR_BYTES * 8 // block.dtype.bitwidth)
        row = ir.ArrayType(vector, ROW_BYTES // VECTOR_BYTES)
        data = context.make_array(block)(context, builder, arguments[0]).data
        rows = builder.bitcast(data, row.as_pointer())
        is_float = isinstance(block.dtype, types.Float)
        # Unless told that there is no NaN, LLVM makes slow masked stores of these.
        flags = ("nnan", "nsz") if is_float else ()
        compare = partial(builder.fcmp_ordered, flags=flags) if is_float else builder.icmp_unsigned
        for part in range(row.count):
            places = [builder.gep(rows, [index, ir.IntType(32)(part)]) for index in arguments[1:]]
            one, other = (builder.load(place, align=1) for place in places)
            for place, relation in zip(places, "<>", strict=True):
                chosen = builder.select(compare(relation, one, other), one, other, flags=flags)
                builder.store(chosen, place, align=1)
        return context.get_dummy_value()

    return types.none(block, types.intp, types.intp), generate
