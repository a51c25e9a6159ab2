"""The usual spellings of band names, and the catalogue's name for each."""

import re
from collections.abc import Collection

from gee_forest.features.indices import COMMON_BAND_NAMES
from gee_forest.features.sensors import Sensor
from gee_forest.local.scenes.names import (
    EARLY_LANDSAT,
    EXTRA,
    LANDSAT,
    LATE_LANDSAT,
    RESOLUTION,
    SENTINEL_2,
    word,
)

# The bands of classes or bits, each with its fill value.
FLAGS = {"SCL": 0, "QA_PIXEL": 1, "QA_RADSAT": None}
_CODE = word(r"(SR_)?B(?:(?<=SR_B)and)?0?(8A|\d\d?)|(SCL|QA_PIXEL|QA_RADSAT)")
# Common names, with the symbols of the sensor table that they may mean, the better first.
_SYMBOLS = {name: [symbol] for name, symbol in COMMON_BAND_NAMES.items()} | {
    **{f"re{number}": [f"RE{number}"] for number in (1, 2, 3)},
    **{name: ["N2", "N"] for name in ("nir08", "narrownir", "nirnarrow")},
    "rededge4": ["N2"],
    "nir09": ["WV"],
    "swir16": ["S1"],
    "swir22": ["S2"],
}
# As in red_edge_1.
MOST_WORDS = 3


def band_label(text: str) -> str | None:
    """The one band that a description or a file's name speaks of, in a tidy spelling."""
    if EXTRA.search(text):
        return None
    codes = {(flag or f"{sr}B{number}").upper() for sr, number, flag in _CODE.findall(text)}
    if codes:
        return codes.pop() if len(codes) == 1 else None
    # A colour counts only at the end, so that red_river_dem is no band.
    words = re.findall("[a-z0-9]+", RESOLUTION.sub("", text).lower())
    endings = ("".join(words[start:]) for start in range(-MOST_WORDS, 0))
    return next((ending for ending in endings if ending in _SYMBOLS), None)


def catalogue_name(label: str, sensor: Sensor) -> str | None:
    """The catalogue's name for a labelled band, if the sensor has it."""
    if label in _SYMBOLS:
        names = {band.symbol: name for name, band in sensor.bands.items()}
        return next((names[symbol] for symbol in _SYMBOLS[label] if symbol in names), None)
    if label in FLAGS:
        return label if (label == "SCL") == is_sentinel_2(sensor) else None
    code = label.removeprefix("SR_")
    return next((name for name in (code, f"SR_{code}") if name in sensor.bands), None)


def missions_with(labels: Collection[str]) -> frozenset[str]:
    """The missions that a file with these bands can be from; none where they do not tell."""
    codes = {label.removeprefix("SR_") for label in labels}
    if codes & {"B8", "B8A", "B12", "SCL"}:
        return SENTINEL_2
    if codes >= {"B1", "B5", "B7"} and "B6" not in codes:
        return EARLY_LANDSAT
    if "SR_B6" in labels:
        return LATE_LANDSAT
    return LANDSAT if any(label.startswith(("SR_", "QA_")) for label in labels) else frozenset()


def missions_of(sensor: Sensor) -> frozenset[str]:
    if is_sentinel_2(sensor):
        return SENTINEL_2
    numbers = re.findall(r"LANDSAT/L[A-Z]0(\d)", " ".join(sensor.collections))
    return frozenset(f"Landsat {number}" for number in numbers)


def is_sentinel_2(sensor: Sensor) -> bool:
    return "B8A" in sensor.bands
