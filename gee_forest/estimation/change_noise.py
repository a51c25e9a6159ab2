"""How much two maps of the same land differ where the land has not changed.

The difference of the maps is taken as a shift that all the land shares, plus noise that may be
correlated over any distance, plus real change in patches. The patches are set aside, and the
noise of a unit is then read from square blocks of its size, so no variogram has to be assumed.
"""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation
from scipy.special import ndtri

Values = NDArray[np.floating]

FEWEST_BLOCKS = 12
# A block has really changed if it is this many standard deviations out, and has changed by this
# share of the map's mean. Anything fainter may be a seam between scenes, and stays in the noise.
PATCH_SD, PATCH_SHARE = 3.5, 0.2
PATCH_SIDES = (3, 9, 27)
LEVELS = 5
BULK, HEAVIEST_TAIL = 0.9, 1.5
# A larger map is represented by windows of this side, which together have about so many pixels.
WINDOW, MOST_PIXELS = 64, 4_000_000


class Blocks(NamedTuple):
    difference: Values
    level: Values
    pixels: float


@dataclass(frozen=True)
class Noise:
    """A level is the mean of the two maps' values."""

    # The shift at a level is offset + gain x level.
    offset: float
    gain: float
    # The standard deviation of the mean over so many pixels, and its degrees of freedom.
    sizes: Values
    sds: Values
    dfs: Values
    # How much noisier than usual the maps are at some levels.
    levels: Values
    factors: Values
    # The sign of the larger real changes: -1 where harvests dominate.
    direction: int
    # A change below this size may be the imagery's.
    faint: float

    def shift(self, level: Values) -> Values:
        return self.offset + self.gain * level

    def sd(self, pixels: Values, level: Values) -> Values:
        """Beyond the largest blocks, nothing shows that noise averages out any further."""
        return self._at(pixels, self.sds) * np.interp(level, self.levels, self.factors)

    def df(self, pixels: Values) -> Values:
        return self._at(pixels, self.dfs)

    def _at(self, pixels: Values, curve: Values) -> Values:
        size = np.log(np.maximum(pixels, 1))
        return np.exp(np.interp(size, np.log(self.sizes), np.log(curve)))


def image_noise(before: Values, after: Values, thinned: int = 1) -> Noise | None:
    """The noise of two maps, or None if they share too few pixels. NaN is unmapped.

    If the arrays hold only one in `thinned` of a map's windows along each axis, say so.
    """
    difference, level = after - before, (after + before) / 2
    free = np.where(_pinned(difference, level), np.nan, difference)
    if _blocks(free, level, PATCH_SIDES[0]):
        difference = free
    if _blocks(difference, level, PATCH_SIDES[0]) is None:
        return None
    typical = float(np.nanmean(np.abs(before)))
    direction = 1 if np.nanmean(difference) > np.nanmedian(difference) else -1
    # The shift is needed to find the patches, and is found better without them.
    offset, gain, quiet = float(np.nanmedian(difference)), 0.0, difference
    for _ in range(2):
        excess = direction * (difference - offset - gain * level)
        quiet = np.where(_patches(excess, PATCH_SHARE * typical), np.nan, difference)
        if (small := _blocks(quiet, level, PATCH_SIDES[0])) is None:
            return None
        offset, gain = _resistant_line(small.level, small.difference)
    assert small
    sizes, sds, dfs = _curve(quiet - offset - gain * level, level, thinned)
    levels, factors = _by_level(small.level, small.difference - offset - gain * small.level)
    # Rounding alone must not pass for change between maps without noise.
    sds = np.maximum(sds, max(1e-5 * typical, float(np.finfo(np.float32).tiny)))
    return Noise(offset, gain, sizes, sds, dfs, levels, factors, direction, PATCH_SHARE * typical)


def spread(values: Values, bulk: float = BULK) -> float:
    """The standard deviation of a normal distribution that covers the middle and the tails.

    What lies beyond the share `bulk` may be real change, so it has a limited say.
    """
    shares = np.array([0.5, bulk, 0.95])
    *body, tail = np.quantile(np.abs(values), shares) / ndtri((1 + shares) / 2)
    return float(np.clip(tail, max(body), HEAVIEST_TAIL * max(body)))


def _pinned(difference: Values, level: Values) -> NDArray[np.bool_]:
    """Pixels that stay at the model's least or greatest value, like open land, show no noise."""
    lowest, highest = (extreme.reduce(level, axis=None) for extreme in (np.fmin, np.fmax))
    return (difference == 0) & ((level == lowest) | (level == highest))


def _patches(excess: Values, least: float) -> NDArray[np.bool_]:
    """The pixels in or beside a block that has really changed, in the usual direction.

    Outliers in the other direction are left in: they show how heavy the tails of the noise are.
    """
    found = np.zeros(excess.shape, bool)
    for side in PATCH_SIDES:
        means, counts = _block_means(np.where(found, np.nan, excess), side)
        if np.count_nonzero(counts) >= FEWEST_BLOCKS:
            sd = np.nanmedian(np.abs(means)) / ndtri(0.75)
            changed = means > max(PATCH_SD * sd, least)
            pixels = changed.repeat(side, axis=0).repeat(side, axis=1)
            found |= pixels[: len(excess), : excess.shape[1]]
    return binary_dilation(found, np.ones((5, 5), bool))


def _resistant_line(x: Values, y: Values) -> tuple[float, float]:
    """Through the medians of the lowest and the highest third."""
    low, _, high = np.array_split(np.argsort(x), 3)
    run = np.median(x[high]) - np.median(x[low])
    gain = float((np.median(y[high]) - np.median(y[low])) / run) if run > 0 else 0.0
    return float(np.median(y - gain * x)), gain


def _curve(noise: Values, level: Values, thinned: int) -> tuple[Values, Values, Values]:
    rows = []
    for side in (2**power for power in count()):
        if (blocks := _blocks(noise, level, side)) is None:
            break
        # A block of several windows stands for all the land between them.
        pixels = blocks.pixels * (thinned**2 if side > WINDOW else 1)
        # Quantiles use the data about half as well as a variance does.
        rows.append((pixels, spread(blocks.difference), len(blocks.difference) / 2))
    sizes, sds, dfs = np.array(rows).T
    # A mean over more land is never noisier, so a low value at some size is luck.
    return np.maximum.accumulate(sizes), np.maximum.accumulate(sds[::-1])[::-1], dfs


def _by_level(level: Values, noise: Values) -> tuple[Values, Values]:
    parts, usual = np.array_split(np.argsort(level), LEVELS), spread(noise)
    factors = [max(1.0, spread(noise[part]) / usual) if usual else 1.0 for part in parts]
    return np.array([np.median(level[part]) for part in parts]), np.array(factors)


def _blocks(difference: Values, level: Values, side: int) -> Blocks | None:
    """The means of the blocks that are reasonably full, if there are enough of them."""
    means, counts = _block_means(difference, side)
    if not counts.any():
        return None
    full = counts >= (counts**2).sum() / counts.sum() / 2
    if full.sum() < FEWEST_BLOCKS:
        return None
    levels, _ = _block_means(np.where(np.isnan(difference), np.nan, level), side)
    return Blocks(means[full], levels[full], float(counts[full].mean()))


def _block_means(values: Values, side: int) -> tuple[Values, Values]:
    def sums(array: np.ndarray) -> Values:
        for axis in (0, 1):
            starts = np.arange(0, array.shape[axis], side)
            array = np.add.reduceat(array, starts, axis, dtype=np.float64)
        return array

    known = ~np.isnan(values)
    counts = sums(known)
    return sums(np.where(known, values, 0)) / np.where(counts, counts, np.nan), counts
