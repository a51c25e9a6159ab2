"""Trees laid out for the kernel, and the steps that take pixels through it."""

import heapq

import numpy as np

from gee_forest.frozen import tree_kernel as kernel
from gee_forest.frozen.lanes import LANES, WORDS

# A rank must fit 16 bits, so a feature with more thresholds is spread over several channels.
CHANNEL_THRESHOLDS = 2**16 - 1
BLOCK_PIXELS = 2**18
BLOCK_RANKS = 2**24
KEY_BITS = 24


class TreePlan:
    """Read-only tables for the kernel, which any number of threads may share."""

    def __init__(
        self, feature: np.ndarray, value: np.ndarray, roots: np.ndarray, right: np.ndarray
    ) -> None:
        is_leaf = feature < 0
        splits = np.flatnonzero(~is_leaf)
        references = _references(is_leaf, roots)
        channel, rank = self._list_thresholds(feature[splits], value[splits].astype(np.float32))
        self.roots = references[roots]
        self.leaves = value[is_leaf]
        self.splits = np.empty(len(splits), kernel.SPLIT)
        self.splits["channel"] = channel
        self.splits["rank"] = rank + kernel.LOWEST_RANK
        self.splits["left"] = references[splits + 1]
        self.splits["right"] = references[right[splits]]
        self.key_bits = _key_bits(self.splits, self.roots, np.diff(self.starts))

    def sum_leaves(self, stack: np.ndarray, offset: float) -> np.ndarray:
        """`offset` plus each pixel's leaves, added in the order of the trees."""
        totals = np.empty(stack.shape[1])
        largest = min(BLOCK_PIXELS, max(LANES, BLOCK_RANKS // max(len(self.features), 1)))
        blocks = max(1, round(len(totals) / largest))
        for block in range(blocks):
            start, stop = (len(totals) * edge // blocks for edge in (block, block + 1))
            self._sum_block(stack[:, start:stop], offset, totals[start:stop])
        return totals

    def _sum_block(self, stack: np.ndarray, offset: float, totals: np.ndarray) -> None:
        ranks = np.empty((len(self.features), len(totals)), np.int16)
        for channel, feature in enumerate(self.features):
            thresholds = self.thresholds[self.starts[channel] : self.starts[channel + 1]]
            kernel.rank_values(stack[feature], thresholds, ranks[channel])
        order = self._z_order(ranks)
        batch = kernel.BATCH * LANES
        packets = _aligned((kernel.BATCH, len(ranks), LANES), np.int16)
        masks = _aligned((kernel.MASKS, WORDS), np.uint16)
        references = np.empty(kernel.MASKS, np.uint32)
        sums = np.empty(batch)
        kernel.sum_leaves(
            self.roots, self.splits, self.leaves, offset, ranks, order, packets, masks, references, sums, totals
        )

    def _z_order(self, ranks: np.ndarray) -> np.ndarray:
        """The pixels in an order in which neighbours mostly take the same branches."""
        keys = np.zeros(ranks.shape[1], np.uint32)
        for channel, scale, bit in self.key_bits:
            kernel.append_key_bit(ranks[channel], scale, bit, keys)
        # Sorting keys with their positions attached is several times as fast as argsort.
        tagged = keys.astype(np.uint64) << np.uint64(32) | np.arange(len(keys), dtype=np.uint64)
        tagged.sort()
        return tagged.astype(np.uint32)

    def _list_thresholds(
        self, feature: np.ndarray, threshold: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sort the distinct thresholds into channels. Return each split's channel and rank."""
        bits = (threshold + np.float32(0)).view(np.int32).astype(np.int64)
        sortable = np.where(bits < 0, ~bits, bits + 2**31)
        pairs, place = np.unique(feature.astype(np.int64) << 32 | sortable, return_inverse=True)
        owner = pairs >> 32
        rank = (np.arange(len(pairs)) - np.searchsorted(owner, owner)) % CHANNEL_THRESHOLDS
        self.thresholds = np.empty(len(pairs), np.float32)
        self.thresholds[place] = threshold
        self.features = owner[rank == 0]
        self.starts = np.append(np.flatnonzero(rank == 0), len(pairs))
        return np.cumsum(rank == 0)[place] - 1, rank[place]


def _references(is_leaf: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """For each node, the number by which the kernel finds it."""
    index = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    slot = np.repeat(np.arange(len(roots)) % kernel.GROUP, np.diff(roots, append=len(is_leaf)))
    return ((index * kernel.GROUP + slot) * 2 + is_leaf).astype(np.uint32)


def _key_bits(splits: np.ndarray, roots: np.ndarray, sizes: np.ndarray) -> list[tuple[int, ...]]:
    """The channel, scale and bit of each digit of the sorting key, most used channels first."""
    queue = [(-float(size), channel, 15) for channel, size in enumerate(np.bincount(splits["channel"]))]
    heapq.heapify(queue)
    digits: list[tuple[int, ...]] = []
    while queue and len(digits) < KEY_BITS:
        weight, channel, bit = heapq.heappop(queue)
        digits.append((channel, 2**32 // (int(sizes[channel]) + 1), bit + 16))
        if bit:
            heapq.heappush(queue, (weight / 2, channel, bit - 1))
    return digits


def _aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
