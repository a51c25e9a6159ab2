"""The compiled loops that take packets of pixels through trees."""

import numpy as np
from numba import njit, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from gee_forest.frozen.lanes import LANES, WORDS, above, load, occupied, repeat, store

GROUP = 4
BATCH = 16
LOWEST_RANK = -(2**15)
SPLIT = np.dtype([("channel", "u4"), ("rank", "i2"), ("left", "u4"), ("right", "u4")], align=True)

LIST = GROUP * LANES + 8
LEAVES = 2 * LIST
PLANES = 3 * LIST
UNPLACED = PLANES + 8 * GROUP
MASKS = UNPLACED + GROUP

entry = njit(nogil=True, cache=True, error_model="numpy")
step = njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


@entry
def rank_values(values: np.ndarray, thresholds: np.ndarray, ranks: np.ndarray) -> None:
    low = np.empty(LANES, np.uint32)
    for start in range(0, len(values), LANES):
        part = values[start : start + LANES]
        low[:] = 0
        size = len(thresholds)
        while size > 1:
            half = uint32(size // 2)
            for lane in range(len(part)):
                low[lane] += half * (thresholds[low[lane] + half - uint32(1)] < part[lane])
            size -= size // 2
        for lane in range(len(part)):
            ranks[uint64(start + lane)] = low[lane] + (thresholds[low[lane]] < part[lane]) + LOWEST_RANK


@entry
def append_key_bit(ranks: np.ndarray, scale: int, bit: int, keys: np.ndarray) -> None:
    for pixel in range(len(keys)):
        share = uint32(uint32(ranks[pixel] - LOWEST_RANK) * uint32(scale))
        keys[pixel] = keys[pixel] * 2 + ((share & uint32(1 << bit)) != 0)


@step
def _push(masks, references, reference, lanes, split_end, leaf_end):
    is_leaf = np.intp(reference & 1)
    place = leaf_end if is_leaf else split_end
    store(masks, place, lanes)
    references[uint64(place)] = reference
    reached = occupied(lanes)
    return split_end + (reached & ~is_leaf), leaf_end + (reached & is_leaf)


@step
def _find_leaves(roots, splits, packet, masks, references):
    start, end, leaf_end = 0, 0, LEAVES
    for root in roots:
        end, leaf_end = _push(masks, references, root, repeat(0xFFFF), end, leaf_end)
    while end > start:
        level = range(start, end)
        start = end = LIST - start
        for place in level:
            split = splits[references[uint64(place)] // uint32(2 * GROUP)]
            lanes = load(masks, place)
            right = lanes & above(packet, split.channel, split.rank)
            end, leaf_end = _push(masks, references, split.left, lanes ^ right, end, leaf_end)
            end, leaf_end = _push(masks, references, split.right, right, end, leaf_end)
    return leaf_end


@step
def _number_leaves(leaves, masks, references, leaf_end, counts, values):
    for slot in range(GROUP):
        counts[slot] = 0
        values[slot * LANES] = 0.0
        store(masks, UNPLACED + slot, repeat(0xFFFF))
    for plane in range(8 * GROUP):
        store(masks, PLANES + plane, repeat(0))
    for place in range(LEAVES, leaf_end):
        reference = references[uint64(place)]
        slot = reference // 2 % GROUP
        count = counts[slot]
        counts[slot] = count + 1
        values[uint64(slot * LANES + (count ^ count >> 1))] = leaves[reference // (2 * GROUP)]
        unplaced = load(masks, UNPLACED + slot) ^ load(masks, place)
        store(masks, UNPLACED + slot, unplaced)
        plane = PLANES + 8 * slot + trailing_zeros((count + 1) | 128)
        store(masks, plane, load(masks, plane) ^ unplaced)


@step
def _swap_bits(masks, distance, pattern):
    shift = repeat(distance)
    for pair in range(4 * GROUP):
        plane = PLANES + pair + (pair & -distance)
        low, high = load(masks, plane), load(masks, plane + distance)
        change = ((low >> shift) ^ high) & repeat(pattern)
        store(masks, plane, low ^ (change << shift))
        store(masks, plane + distance, high ^ change)


@step
def _add_leaves(codes, values, sums):
    for lane in range(LANES):
        total = sums[lane]
        for slot in range(GROUP):
            total += values[slot * LANES + codes[slot * LANES + lane]]
        sums[lane] = total


@entry
def sum_leaves(roots, splits, leaves, offset, ranks, order, packets, masks, references, sums, totals):
    counts = np.empty(GROUP, np.uint32)
    values = np.empty(GROUP * LANES)
    codes = masks[PLANES:UNPLACED].reshape(-1).view(np.uint8)
    for start in range(0, len(order), BATCH * LANES):
        pixels = order[start : start + BATCH * LANES]
        count = (len(pixels) + LANES - 1) // LANES
        for channel in range(len(ranks)):
            for place in range(count * LANES):
                packets[place // LANES, channel, place % LANES] = ranks[channel, pixels[min(place, len(pixels) - 1)]]
        sums[:] = offset
        for first in range(0, len(roots), GROUP):
            group = roots[first : first + GROUP]
            for packet in range(count):
                leaf_end = _find_leaves(group, splits, packets[packet], masks, references)
                _number_leaves(leaves, masks, references, leaf_end, counts, values)
                _swap_bits(masks, 4, 0x0F0F)
                _swap_bits(masks, 2, 0x3333)
                _swap_bits(masks, 1, 0x5555)
                _add_leaves(codes, values, sums[packet * LANES :])
        for place in range(len(pixels)):
            lane = place % LANES
            totals[pixels[place]] = sums[place - lane + lane % 128 * 2 + lane // 128]
