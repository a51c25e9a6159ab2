"""A study's features: bands and indices from each source, under distinct names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.features.feature import Feature
from gee_forest.features.formula import parse, symbols
from gee_forest.features.indices import (
    COMMON_BAND_NAMES,
    index_formula,
    index_name,
    require_bands,
    substitute,
)
from gee_forest.features.sensors import Sensor

MAX_FEATURES = 5000


@dataclass(frozen=True)
class Source:
    """The features of one composite or one set of rasters."""

    features: tuple[Feature, ...]
    # Put before the features' names where another source has the same ones.
    label: str

    def prefixed(self, prefix: str) -> "Source":
        features = tuple(replace(one, name=f"{prefix}_{one.name}") for one in self.features)
        return Source(features, self.label)


def spectral_features(
    bands: Sequence[Feature],
    *,
    keep: Sequence[str] | None,
    indices: Sequence[str],
    sensor: Sensor | None,
) -> tuple[Feature, ...]:
    """The bands named in `keep` (by default all), then the `indices` made of any of them."""
    kept = bands if keep is None else [_find_band(name, bands) for name in dict.fromkeys(keep)]
    known = {_plain(n): b.symbol for n, b in (sensor.bands if sensor else {}).items() if b.symbol}
    known |= COMMON_BAND_NAMES
    by_symbol = {known[key]: band for band in bands if (key := _plain(band.name)) in known}
    names = dict.fromkeys(map(index_name, indices))
    if not kept and not names:
        raise InputError(f"{bands[0].source} gives no feature. List some `bands` or `indices`.")
    if names and len(by_symbol) < sum(_plain(band.name) in known for band in bands):
        raise InputError(
            f"Several bands of {bands[0].source} stand for the same colour, so an index cannot "
            "choose. Give each date its own [[rasters]] section."
        )
    return (*kept, *(_index(name, by_symbol, bands[0].source, sensor) for name in names))


def combine(sources: Sequence[Source]) -> tuple[Feature, ...]:
    """All the sources' features, each under a name of its own."""
    shared = _repeated(one.name for source in sources for one in source.features)
    features: list[Feature] = []
    for source in sources:
        clashes = any(one.name.casefold() in shared for one in source.features)
        features += (source.prefixed(source.label) if clashes else source).features
    if twice := _repeated(one.name for one in features):
        raise InputError(
            f"Several features are called {listing(sorted(twice))}. Give each source its own "
            "`name`, or a raster's bands their own `band_names`."
        )
    if len(features) > MAX_FEATURES:
        raise InputError(
            f"The study has {len(features):,} features; the limit is {MAX_FEATURES:,}."
        )
    return tuple(features)


def _index(name: str, bands: Mapping[str, Feature], source: str, sensor: Sensor | None) -> Feature:
    formula = index_formula(name, sensor.platform if sensor else None)
    names = {symbol: band.name for symbol, band in bands.items()}
    require_bands(name, formula, names, source)
    expression = parse(formula, {symbol: band.expression for symbol, band in bands.items()})
    used = tuple(bands[symbol] for symbol in symbols(formula))
    return Feature(name, expression, source, substitute(formula, names), used)


def _find_band(name: str, bands: Sequence[Feature]) -> Feature:
    exact = [band for band in bands if band.name == name]
    for band in exact or bands:
        if _plain(band.name) == _plain(name):
            return band
    hint = suggestion(name, (band.name for band in bands))
    raise InputError(f"{bands[0].source} has no band '{name}'. {hint}")


def _plain(band: str) -> str:
    """One spelling for B4, B04 and SR_B4, or for red_edge_1 and RedEdge1."""
    return re.sub(r"^(?:sr)?b0*(?=\d)", "b", re.sub(r"[ _-]", "", band.casefold()))


def _repeated(names: Iterable[str]) -> set[str]:
    return {name for name, count in Counter(map(str.casefold, names)).items() if count > 1}
