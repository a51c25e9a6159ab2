"""Pairs of maps of a synthetic forest, with image noise of several kinds and planted harvests."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from gee_forest.estimation.change import estimate_change
from gee_forest.estimation.change_noise import image_noise


class Pair:
    """Stands of 50 to 350 m3/ha. `before` and `after` start out the same."""

    def __init__(self, seed, side=192, stands=300):
        self.random, self.side = np.random.default_rng(seed), side
        self.rows, self.cols = np.indices((side, side))
        self.stands = self.cells(stands)
        self.truth = self.random.uniform(50, 350, stands)[self.stands]
        self.before, self.after = self.truth.copy(), self.truth.copy()

    def cells(self, count):
        centres = KDTree(self.random.uniform(0, self.side, (count, 2)))
        return centres.query(np.dstack([self.rows, self.cols]))[1]

    def field(self, pixels):
        field = gaussian_filter(self.random.normal(size=self.truth.shape), pixels, mode="wrap")
        return field / field.std()

    def noisy(self, kind):
        self.before, self.after = self.before + kind(self), self.after + kind(self)
        return self

    def clouded(self):
        self.before[self.field(12) > 1] = self.after[self.field(12) > 1] = np.nan
        return self

    def harvested(self, share, taken=0.9):
        """Fell some stands, and return their numbers."""
        stocked = np.unique(self.stands[self.truth > 150])
        felled = self.random.choice(stocked, round(share * (self.stands.max() + 1)), replace=False)
        self.after = self.after - taken * self.truth * np.isin(self.stands, felled)
        return felled

    def change(self, units, noise=None, **model):
        both = ~np.isnan(self.after - self.before)
        count = units.max() + 1
        pixels = np.bincount(units[both], minlength=count)
        before, after = (
            np.bincount(units[both], values[both], count) / np.where(pixels, pixels, np.nan)
            for values in (self.before, self.after)
        )
        model = {"model_se": np.full(count, 30.0), "map_sd": 85.0, "response": 0.7} | model
        noise = noise or image_noise(self.before, self.after)
        return estimate_change(before, after, pixels, noise, **model)


def pixel(pair):
    return 15 * pair.field(0)


def patch(pair):
    return pixel(pair) + 8 * pair.field(5)


def scene(pair):
    return patch(pair) + pair.random.normal(0, 15)


def gain(pair):
    return patch(pair) + pair.random.normal(0, 0.08) * pair.truth


def by_stand(pair):
    return pixel(pair) + pair.random.normal(0, 8, pair.stands.max() + 1)[pair.stands]


def seam(pair):
    edge = pair.random.uniform(0.1, 0.9) * pair.side
    return patch(pair) + pair.random.normal(0, 12) * (pair.cols + 0.2 * pair.rows > edge)


def heavy_tails(pair):
    return 10 * pair.random.standard_t(3, pair.truth.shape) + 2 * pair.field(4) ** 3


def broad(pair):
    return pixel(pair) + 8 * pair.field(30)


def stripes(pair):
    return pixel(pair) + pair.random.normal(0, 8, pair.side)[pair.rows // 6]


def proportional(pair):
    return pair.truth * np.expm1(0.08 * pair.field(1) + 0.05 * pair.field(8))


def haze(pair):
    return patch(pair) - 25 * np.maximum(pair.field(9) - 0.5, 0)


def misplaced(pair):
    return pixel(pair) + np.roll(pair.truth, pair.random.integers(-1, 2, 2), (0, 1)) - pair.truth


def gradient(pair):
    return pixel(pair) + pair.random.normal(0, 30) * pair.cols / pair.side


def by_type(pair):
    """One forest type, in a tenth to a third of the stands, looks different in this image."""
    is_of_type = np.random.default_rng(0).random(pair.stands.max() + 1) < pair.random.uniform(
        0.1, 0.35
    )
    return pixel(pair) + pair.random.normal(0, 15) * is_of_type[pair.stands]


NOISES = (pixel, patch, scene, gain, by_stand, seam, heavy_tails, broad, by_type)
# These had no part in choosing the method's constants.
OTHER_NOISES = (stripes, proportional, haze, misplaced, gradient)
