"""Missing values. The service's masks are fractions, and end at an image's footprint."""

import math
import sys

import ee

# JSON has no infinity, so this stands for it.
HUGE = sys.float_info.max


def blank(bands: int = 1) -> ee.Image:
    """An image that is missing everywhere."""
    return ee.Image.constant([0] * bands).toDouble().updateMask(0)


def constant(value: float) -> ee.Image:
    return ee.Image.constant(value).toDouble() if math.isfinite(value) else blank()


def finite(image: ee.Image, limit: float = HUGE) -> ee.Image:
    return image.updateMask(image.abs().lt(limit))


def solid(image: ee.Image) -> ee.Image:
    """The image with no mask between 0 and 1, which would act as a weight."""
    return image.updateMask(image.mask().gt(0))


def filled(image: ee.Image, value: ee.Image | float) -> ee.Image:
    """The image, or `value` where it is missing, also outside its footprint."""
    return solid(image).unmask(value, sameFootprint=False)


def present(image: ee.Image) -> ee.Image:
    """1 where the image has a value, and 0 everywhere else."""
    return filled(image.mask().gt(0), 0).toDouble()


def or_blank(reduced: ee.Image, bands: int = 1) -> ee.Image:
    """An empty collection reduces to no bands, and then blank ones move up into their places."""
    return reduced.addBands(blank(bands)).select(list(range(bands))).toDouble()
