"""Algorithms on images, with the service's rules for types, masks and band names."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from tests.standin.interpreter import algorithm
from tests.standin.values import Arrays, Band, Image, Refusal, elementwise


def _divide(a, b):
    # Division by zero gives an unmasked 0, and integers stay integers.
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


ARITHMETIC = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "min": np.minimum,
    "max": np.maximum,
    "bitwiseAnd": np.bitwise_and,
}
TESTS = {
    "eq": np.equal,
    "neq": np.not_equal,
    "gt": np.greater,
    "gte": np.greater_equal,
    "lt": np.less,
    "lte": np.less_equal,
    "and": np.logical_and,
    "or": np.logical_or,
}
# Each function, and the type of its result if that is not the input's.
UNARY = {
    "abs": (np.abs, None),
    "floor": (np.floor, None),
    "round": (lambda x: np.floor(x + 0.5).astype(x.dtype), None),
    "sin": (np.sin, np.float64),
    "cos": (np.cos, np.float64),
    "atan": (np.arctan, np.float64),
    "tanh": (np.tanh, np.float64),
    "sqrt": (np.sqrt, np.float64),
    "log": (np.log, np.float64),
    "exp": (np.exp, np.float64),
    "toDouble": (np.asarray, np.float64),
    "toFloat": (np.asarray, np.float32),
    "toInt32": (np.asarray, np.int32),
    "toInt64": (np.asarray, np.int64),
}


def cast(values, dtype):
    """Casts to an integer drop the fraction and saturate, where numpy would wrap."""
    values = np.asarray(values)
    if np.dtype(dtype).kind in "iu" and values.dtype.kind == "f":
        limits = np.iinfo(dtype)
        values = np.clip(np.nan_to_num(values), limits.min, np.nextafter(limits.max + 1.0, 0))
    return values.astype(dtype, copy=False)


def _pairs(name, first, second):
    """Bands pair by position, and a single band pairs with each of the other image's."""
    a, b = first.bands, second.bands
    if not a or not b or (len(a) != len(b) and 1 not in (len(a), len(b))):
        raise Refusal(
            f"Image.{name}: Images must contain the same number of bands or only 1 band. "
            f"Got {len(a)} and {len(b)}."
        )
    if len(a) != len(b):
        a, b = ([bands[0].kept()] if len(bands) == 1 else bands for bands in (a, b))
    names = second.names if len(b) > len(a) else first.names
    return [(label, a[n % len(a)], b[n % len(b)]) for n, label in enumerate(names)]


def _binary(name, function, result_type, image1, image2):
    def band(label, a, b):
        union = np.promote_types(a.dtype, b.dtype)
        if name == "bitwiseAnd" and union.kind == "f":
            raise Refusal("Image.bitwiseAnd: Bitwise operands must be integer only.")
        dtype = np.dtype(result_type or union)
        working = np.promote_types(union, dtype)

        def apply(x, y):
            return cast(function(cast(x, working), cast(y, working)), dtype)

        def compute(pixels):
            (x, x_mask), (y, y_mask) = a.at(pixels), b.at(pixels)
            return elementwise(apply, x, y), np.minimum(x_mask, y_mask)

        return Band(label, dtype, compute, a.projection or b.projection)

    # Arithmetic drops the properties.
    bands = [band(*pair) for pair in _pairs(name, image1, image2)]
    return Image(bands, geometry=image1.geometry or image2.geometry)


def _unary(function, result_type, value):
    def band(source):
        dtype = np.dtype(result_type or source.dtype)

        def compute(pixels):
            values, mask = source.at(pixels)
            # What is undefined stays unmasked, as the service promises nothing else.
            return elementwise(lambda x: function(cast(x, dtype)), values), mask

        return Band(source.name, dtype, compute, source.projection)

    return Image([band(source) for source in value.bands], geometry=value.geometry)


for _name, _function in ARITHMETIC.items():
    algorithm(f"Image.{_name}")(partial(_binary, _name, _function, None))
for _name, _function in TESTS.items():
    algorithm(f"Image.{_name}")(partial(_binary, _name, _function, np.uint8))
for _name, _rule in UNARY.items():
    algorithm(f"Image.{_name}")(partial(_unary, *_rule))


def constant_band(name, number, mask=1):
    # JSON does not tell 2.0 from 2, so a whole number makes an integer band.
    is_whole = number == int(number) and abs(number) < 2**63
    value = np.int64(number) if is_whole else np.float64(number)
    return Band(name, value.dtype, lambda pixels: (value, np.float32(mask)))


@algorithm("Image.constant")
def constant(value):
    if isinstance(value, np.ndarray):
        same = Arrays(value.shape, lambda: value[None])
        return Image([Band("constant", value.dtype, lambda pixels: (same, np.float32(1)))])
    if not isinstance(value, list):
        return Image([constant_band("constant", value)])
    return Image([constant_band(f"constant_{n}", number) for n, number in enumerate(value)])


@algorithm("Image.select")
def select(input, bandSelectors):
    chosen = []
    for selector in bandSelectors:
        if isinstance(selector, str):
            matches = [band for band in input.bands if re.fullmatch(selector, band.name)]
        else:
            matches = input.bands[selector : selector + 1]
        if not matches:
            raise Refusal(f"Image.select: Pattern '{selector}' did not match any bands.")
        chosen += matches
    if len({band.name for band in chosen}) < len(chosen):
        raise Refusal("The stand-in does not select a band twice.")
    return replace(input, bands=chosen)


@algorithm("Image.rename")
def rename(input, names):
    if len(set(names)) != len(input.bands):
        raise Refusal(
            f"Image.rename: The number of names ({len(set(names))}) must match the number of "
            f"bands ({len(input.bands)})."
        )
    bands = [replace(band, name=name) for band, name in zip(input.bands, names, strict=True)]
    return replace(input, bands=bands)


@algorithm("Image.addBands")
def add_bands(dstImg, srcImg):
    # The footprint is the first image's. Whether that cuts the other is not said: take the worse.
    if dstImg.geometry and dstImg.geometry is not srcImg.geometry:
        srcImg = clip(srcImg, dstImg.geometry)
    bands = {band.name: band for band in dstImg.bands}
    for band in srcImg.bands:
        name, suffix = band.name, 0
        while name in bands:
            suffix += 1
            name = f"{band.name}_{suffix}"
        bands[name] = replace(band, name=name)
    return replace(dstImg, bands=list(bands.values()))


@algorithm("Image.updateMask")
def update_mask(image, mask):
    def band(source, new):
        def compute(pixels):
            (values, old), (weights, known) = source.at(pixels), new.at(pixels)
            weights = np.clip(weights, 0, 1).astype(np.float32)
            return values, np.where((old > 0) & (known > 0), weights, np.float32(0))

        return replace(source, compute=compute)

    return replace(image, bands=[band(a, b) for _, a, b in _pairs("updateMask", image, mask)])


def _is_inside(geometry, pixels):
    return geometry is None or shapely.contains_xy(geometry.shape, *pixels.centres(geometry.crs))


@algorithm("Image.mask")
def get_mask(image):
    def band(source):
        def compute(pixels):
            # The mask itself is masked outside the footprint.
            return source.at(pixels)[1], np.float32(_is_inside(image.geometry, pixels))

        return replace(source, dtype=np.dtype(np.float32), compute=compute)

    return replace(image, bands=[band(source) for source in image.bands])


@algorithm("Image.clip")
def clip(input, geometry):
    inside = Band("inside", np.dtype(bool), lambda pixels: (_is_inside(geometry, pixels), 1))
    return replace(update_mask(input, Image([inside])), geometry=geometry)


@algorithm("Image.bandNames")
def band_names(image):
    return image.names


@algorithm("Image.unmask")
def unmask(input, value, sameFootprint):
    footprint = input.geometry if sameFootprint else None

    def band(source, filler):
        dtype = np.promote_types(source.dtype, filler.dtype)

        def compute(pixels):
            (values, mask), (fill, fill_mask) = source.at(pixels), filler.at(pixels)
            fill_mask = fill_mask * _is_inside(footprint, pixels)
            return cast(np.where(mask > 0, values, fill), dtype), np.where(mask, mask, fill_mask)

        return Band(source.name, dtype, compute, source.projection)

    pairs = _pairs("unmask", input, value or constant(0))
    return Image([band(a, b) for _, a, b in pairs], input.properties, footprint)
