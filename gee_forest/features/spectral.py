"""Features made of one image's bands: indices, ratios, tasseled cap, principal components."""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.features.expression import total
from gee_forest.features.feature import Feature
from gee_forest.features.formula import parse, symbols
from gee_forest.features.indices import (
    COMMON_BAND_NAMES,
    index_formula,
    index_name,
    substitute,
)
from gee_forest.features.sensors import Sensor
from gee_forest.features.sources import Statistic

MAX_RATIO_BANDS = 30
# Brightness, greenness and wetness, as weights of these bands.
TASSELED_CAP_BANDS = ("B", "G", "R", "N", "S1", "S2")
_CRIST_1985 = (
    (0.2043, 0.4158, 0.5524, 0.5741, 0.3124, 0.2303),
    (-0.1603, -0.2819, -0.4934, 0.7940, -0.0002, -0.1446),
    (0.0315, 0.2021, 0.3102, 0.1594, -0.6806, -0.6109),
)
TASSELED_CAP = {
    "landsat5": _CRIST_1985,
    "landsat7": _CRIST_1985,
    # Zhai and others 2022, for surface reflectance. They advise leaving blue out.
    "landsat8": (
        (0, 0.4596, 0.5046, 0.5458, 0.4114, 0.2589),
        (0, -0.3374, -0.4901, 0.7909, 0.0177, -0.1416),
        (0, 0.2254, 0.3681, 0.2250, -0.6053, -0.6298),
    ),
    # Shi and Xu 2019.
    "sentinel2a": (
        (0.3510, 0.3813, 0.3437, 0.7196, 0.2396, 0.1949),
        (-0.3599, -0.3533, -0.4734, 0.6633, 0.0087, -0.2856),
        (0.2578, 0.2305, 0.0883, 0.1071, -0.7611, -0.5308),
    ),
}


class Spectrum:
    """The bands of one image, known by their names and by their colours."""

    def __init__(self, bands: Sequence[Feature], sensor: Sensor | None) -> None:
        self.bands, self.source = bands, bands[0].source
        self._platform = sensor.platform if sensor else None
        own = {plain(n): b.symbol for n, b in (sensor.bands if sensor else {}).items() if b.symbol}
        known = own | COMMON_BAND_NAMES
        self._coloured = [
            (known[key], band) for band in bands if (key := plain(band.name)) in known
        ]

    def band(self, name: str) -> Feature:
        exact = [band for band in self.bands if band.name == name]
        for band in exact or self.bands:
            if plain(band.name) == plain(name):
                return band
        hint = suggestion(name, (band.name for band in self.bands))
        raise InputError(f"{self.source} has no band '{name}'. {hint}")

    def index(self, typed: str) -> Feature:
        name = index_name(typed)
        return self._from_formula(name, index_formula(name, self._platform))

    def can_give(self, index: str) -> bool:
        return set(symbols(index_formula(index, self._platform))) <= set(self._by_symbol())

    def tasseled_cap(self) -> list[Feature]:
        if self._platform not in TASSELED_CAP:
            raise InputError(f"The tasseled cap of {self.source} needs an optical `sensor`.")
        features = []
        names = ("brightness", "greenness", "wetness")
        for name, weights in zip(names, TASSELED_CAP[self._platform], strict=True):
            terms = (
                f"{w:g}*{band}" for w, band in zip(weights, TASSELED_CAP_BANDS, strict=True) if w
            )
            features.append(self._from_formula(name, " + ".join(terms).replace("+ -", "- ")))
        return features

    def _by_symbol(self) -> Mapping[str, Feature]:
        by_symbol = dict(self._coloured)
        if len(by_symbol) < len(self._coloured):
            raise InputError(
                f"Several bands of {self.source} stand for the same colour, so an index cannot "
                "choose. Give each date its own [[rasters]] section."
            )
        return by_symbol

    def _from_formula(self, name: str, formula: str) -> Feature:
        bands = self._by_symbol()
        names = {symbol: band.name for symbol, band in bands.items()}
        if lacking := [symbol for symbol in symbols(formula) if symbol not in bands]:
            common = {symbol: band for band, symbol in COMMON_BAND_NAMES.items()}
            raise InputError(
                f"The index {name} needs {listing(common.get(s, s) for s in lacking)}, and no band "
                f"of {self.source} is known as such. Leave the index out or, for a raster, set "
                f"`sensor` or give `band_names` from: {', '.join(COMMON_BAND_NAMES)}."
            )
        expression = parse(formula, {symbol: band.expression for symbol, band in bands.items()})
        used = tuple(bands[symbol] for symbol in symbols(formula))
        return Feature(name, expression, self.source, substitute(formula, names), used)


def ratios(bands: Sequence[Feature]) -> list[Feature]:
    """Each band divided by each other one."""
    if not 2 <= len(bands) <= MAX_RATIO_BANDS:
        raise InputError(
            f"`ratios` takes 2 to {MAX_RATIO_BANDS} bands, but {bands[0].source} has {len(bands)}."
        )
    return [
        Feature(
            f"{a.name}_over_{b.name}", a.expression / b.expression, a.source, f"{a.name}/{b.name}"
        )
        for a, b in permutations(bands, 2)
    ]


def principal_components(bands: Sequence[Feature], count: int) -> list[Feature]:
    """The first components of the bands' covariance, centred."""
    if count > len(bands) or len(bands) < 2:
        raise InputError(
            f"`components` = {count} needs {max(count, 2)} bands or more, but {bands[0].source} "
            f"has {len(bands)}."
        )
    samples, width, features = tuple(band.expression for band in bands), len(bands) + 1, []
    for number in range(count):
        *loadings, mean = (
            Statistic("principal_components", samples, number * width + position)
            for position in range(width)
        )
        terms = list(zip(loadings, bands, strict=True))
        expression = total(band.expression * loading for loading, band in terms) - mean
        formula = " + ".join(f"{loading.key}*{band.name}" for loading, band in terms)
        features.append(
            Feature(f"PC{number + 1}", expression, bands[0].source, f"{formula} - {mean.key}")
        )
    return features


def plain(band: str) -> str:
    """One spelling for B4, B04 and SR_B4, or for red_edge_1 and RedEdge1."""
    return re.sub(r"^(?:sr)?b0*(?=\d)", "b", re.sub(r"[ _-]", "", band.casefold()))
