"""The compiled loops that take pixels through trees.

Similar pixels travel together in packets of `LANES`, with one bit each in a mask, so a packet
visits only the nodes that one of its pixels reaches. No loop branches on a comparison, because
the processor could not predict it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from gee_forest.frozen.compiling import aligned, inlined, kernel
from gee_forest.frozen.lanes import LANES, WORDS, above, lowest_bit, occupied
from gee_forest.frozen.vectors import load, repeat, store

GROUP = 8  # Trees walked together, so that each level has enough independent work.
BATCH = 16 * LANES  # Pixels that pass through a group while its nodes are in the cache.
NO_LANES, ALL_LANES = np.uint16(0), np.uint16(0xFFFF)

# A node's reference is (its index among splits or leaves * GROUP + its tree's slot) * 2 + is_leaf.
SPLIT = np.dtype([("channel", "u4"), ("rank", "i2"), ("left", "u4"), ("right", "u4")], align=True)

# A lane is in one node per tree, which bounds a list. One more place takes writes not kept.
LIST = GROUP * LANES + 1
# The lists of nodes lie end to end: this level's splits and the next's in turn, then the leaves.
LEAF_LIST = 2 * LIST


class Scratch(NamedTuple):
    """The working memory for one packet and one group of trees."""

    references: np.ndarray  # The listed nodes,
    masks: np.ndarray  # the lanes that reach them,
    going_right: np.ndarray  # and, at splits, the lanes that go right.
    leaf_counts: np.ndarray  # Per tree: the leaves numbered so far,
    unplaced: np.ndarray  # the lanes that are in none of them,
    leaf_values: np.ndarray  # each leaf's value, by its code,
    planes: np.ndarray  # and eight masks, which hold the bits of each lane's code.
    codes: np.ndarray  # The same memory as bytes.


def add_trees(
    roots: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    ranks: np.ndarray,
    order: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each pixel's leaves to its total, tree after tree, taking pixels in the given order."""
    scratch = Scratch(
        np.empty(3 * LIST, np.uint32),
        aligned((3 * LIST, WORDS), np.uint16),
        aligned((2 * LIST, WORDS), np.uint16),
        np.empty(GROUP, np.uint32),
        aligned((GROUP, WORDS), np.uint16),
        np.empty(GROUP * LANES, totals.dtype),
        planes := aligned((8 * GROUP, WORDS), np.uint16),
        planes.view(np.uint8).ravel(),
    )
    count = -(-min(len(order), BATCH) // LANES)
    packets = aligned((count, len(ranks), LANES), np.int16)
    sums = aligned((count, LANES), totals.dtype)
    _walk(roots, splits, leaves, ranks, order, totals, scratch, packets, sums)


@kernel
def _walk(
    roots: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    ranks: np.ndarray,
    order: np.ndarray,
    totals: np.ndarray,
    scratch: Scratch,
    packets: np.ndarray,
    sums: np.ndarray,
) -> None:
    for start in range(0, len(order), BATCH):
        pixels = order[start : start + BATCH]
        count = (len(pixels) + LANES - 1) // LANES
        for packet in range(count):
            _pack(ranks, totals, pixels[packet * LANES :], packets[packet], sums[packet])
        for first in range(0, len(roots), GROUP):
            for packet in range(count):
                end = _find_leaves(roots[first : first + GROUP], splits, packets[packet], scratch)
                _code_leaves(leaves, end, scratch)
                _planes_to_bytes(scratch.planes)
                _add_leaves(scratch.codes, scratch.leaf_values, sums[packet])
        for place in range(len(pixels)):
            totals[pixels[place]] = sums[place // LANES, _byte_of(place % LANES)]


@inlined
def _pack(
    ranks: np.ndarray, totals: np.ndarray, pixels: np.ndarray, packet: np.ndarray, sums: np.ndarray
) -> None:
    """Copy the first pixels into a packet. Spare lanes repeat the last, so they cost no visits."""
    filled = min(LANES, len(pixels))
    for lane in range(LANES):
        sums[_byte_of(lane)] = totals[pixels[min(lane, filled - 1)]]
    for channel in range(len(ranks)):
        for lane in range(filled):
            packet[channel, lane] = ranks[channel, pixels[lane]]
        for lane in range(filled, LANES):
            packet[channel, lane] = packet[channel, filled - 1]


@inlined
def _find_leaves(
    roots: np.ndarray, splits: np.ndarray, packet: np.ndarray, scratch: Scratch
) -> int:
    """List the leaves that the packet reaches, level by level. Return where that list ends."""
    start, end, leaf_end = 0, 0, LEAF_LIST
    for root in roots:
        end, leaf_end = _enlist(root, repeat(ALL_LANES), end, leaf_end, scratch)
    while end > start:
        level = range(start, end)
        start = end = LIST - start
        # Comparing first is faster, because here no address waits for an earlier result.
        for place in level:
            split = splits[scratch.references[uint64(place)] // (2 * GROUP)]
            right = load(scratch.masks, place) & above(packet, split.channel, split.rank)
            store(scratch.going_right, place, right)
        for place in level:
            split = splits[scratch.references[uint64(place)] // (2 * GROUP)]
            left_child, right_child = split.left, split.right
            right = load(scratch.going_right, place)
            left = load(scratch.masks, place) ^ right
            end, leaf_end = _enlist(left_child, left, end, leaf_end, scratch)
            end, leaf_end = _enlist(right_child, right, end, leaf_end, scratch)
    return leaf_end


@inlined
def _enlist(
    reference: int, lanes: Any, split_end: int, leaf_end: int, scratch: Scratch
) -> tuple[int, int]:
    """Write a node at the end of its list, which grows only if some lane reaches the node."""
    is_leaf = reference & 1
    place = leaf_end if is_leaf else split_end
    store(scratch.masks, place, lanes)
    scratch.references[uint64(place)] = reference
    reached = occupied(lanes)
    return split_end + (reached & ~is_leaf), leaf_end + (reached & is_leaf)


@inlined
def _code_leaves(leaves: np.ndarray, leaf_end: int, scratch: Scratch) -> None:
    """Give each tree's reached leaves successive Gray codes, and each lane the code of its leaf.

    Successive codes differ in one bit, so a leaf costs one flip in the lanes still unplaced.
    """
    for slot in range(GROUP):
        scratch.leaf_counts[slot] = 0
        scratch.leaf_values[slot * LANES] = 0.0  # A slot without a tree adds nothing.
        store(scratch.unplaced, slot, repeat(ALL_LANES))
    for plane in range(8 * GROUP):
        store(scratch.planes, plane, repeat(NO_LANES))
    for place in range(LEAF_LIST, leaf_end):
        reference = scratch.references[uint64(place)]
        slot = reference // 2 % GROUP
        count = scratch.leaf_counts[slot]
        scratch.leaf_counts[slot] = count + 1
        code = count ^ (count >> 1)
        scratch.leaf_values[slot * LANES + code] = leaves[reference // (2 * GROUP)]
        unplaced = load(scratch.unplaced, slot) ^ load(scratch.masks, place)
        store(scratch.unplaced, slot, unplaced)
        # There is no ninth plane, and none is needed: after 256 leaves no lane is unplaced.
        plane = 8 * slot + lowest_bit((count + 1) | 128)
        store(scratch.planes, plane, load(scratch.planes, plane) ^ unplaced)


@inlined
def _planes_to_bytes(planes: np.ndarray) -> None:
    """Transpose each tree's eight masks in place, leaving one byte per lane."""
    for slot in range(GROUP):
        _swap_bits(planes, 8 * slot, 4, 0x0F0F)
        _swap_bits(planes, 8 * slot, 2, 0x3333)
        _swap_bits(planes, 8 * slot, 1, 0x5555)


@inlined
def _swap_bits(planes: np.ndarray, first: int, distance: int, pattern: int) -> None:
    for pair in range(4):
        plane = first + pair + (pair & -distance)
        low, high = load(planes, plane), load(planes, plane + distance)
        change = ((low >> distance) ^ high) & pattern
        store(planes, plane, low ^ (change << distance))
        store(planes, plane + distance, high ^ change)


@inlined
def _byte_of(lane: int) -> int:
    """Where the transposition leaves a lane: the low bytes of words hold the first half."""
    return lane % (LANES // 2) * 2 + lane // (LANES // 2)


@inlined
def _add_leaves(codes: np.ndarray, leaf_values: np.ndarray, sums: np.ndarray) -> None:
    for byte in range(LANES):
        total = sums[byte]
        for slot in range(GROUP):
            total += leaf_values[slot * LANES + codes[slot * LANES + byte]]
        sums[byte] = total
