"""Sensors as data: catalogue ids, bands, scaling and the rules that find clear pixels."""

import math
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from gee_forest.features.expression import Constant, Expression, apply, rescale, total
from gee_forest.features.sources import (
    Condition,
    Folder,
    Link,
    SceneBand,
    SceneProperty,
    Scenes,
)

BROAD_BAND_INDICES = ("NDVI", "EVI", "SAVI", "NDMI", "NBR")


class Band(NamedTuple):
    resolution_m: float
    # What index formulas call it.
    symbol: str | None = None
    is_default: bool = True


@dataclass(frozen=True)
class CloudMask:
    """An expression over a scene's bands that is not 0 where the ground is seen."""

    clear: Expression
    description: str
    link: Link | None = None


@dataclass(frozen=True, kw_only=True)
class Sensor:
    title: str
    collections: tuple[str, ...]
    first_day: date
    bands: dict[str, Band]
    # The first is the default; for local scenes, the first without a link.
    cloud_masks: dict[str, CloudMask]
    credit: str
    quantity: str = "reflectance"
    scale: float = 1
    offset: float = 0
    # Stored as an amplitude, so that scale and offset apply to its base-10 logarithm.
    is_amplitude: bool = False
    # Where pixel edges lie in a northern UTM zone, modulo the resolution.
    edge_m: float = 0
    conditions: tuple[Condition, ...] = ()
    # One image a year, dated 1 January.
    is_yearly: bool = False
    # The bands mean something only together, so they are kept or dropped as one.
    is_block: bool = False
    default_indices: tuple[str, ...] = ()
    # The index catalogue's name for it, under which it lists wavelengths.
    platform: str | None = None
    # The sun's "zenith" and "azimuth" in a scene, in degrees.
    sun: dict[str, Expression] = field(default_factory=dict)

    @property
    def resolution_m(self) -> float:
        return min(band.resolution_m for band in self.bands.values())

    def cloud_mask(self, name: str | None, *, is_local: bool = False) -> CloudMask:
        usable = (key for key, rule in self.cloud_masks.items() if not (is_local and rule.link))
        return self.cloud_masks[name or next(usable)]

    def scenes(
        self, start: date, end: date, rule: CloudMask, folder: Folder | None = None
    ) -> Scenes:
        if self.is_yearly:
            start, end = date(end.year, 1, 1), date(end.year, 12, 31)
        days = start.isoformat(), end.isoformat()
        return Scenes(self.collections, *days, rule.link, None, self.conditions, folder)

    def clear_value(self, band: str, rule: CloudMask) -> Expression:
        """A band of one scene in its physical unit, missing where the ground is not seen."""
        stored: Expression = SceneBand(band)
        if self.is_amplitude:
            stored = apply("log", stored) / math.log(10)
        return apply("mask", rescale(stored, self.scale, self.offset), rule.clear)


def _one_of(band: str, *classes: int) -> Expression:
    return total(apply("equal", SceneBand(band), value) for value in classes)


def _bits_unset(band: str, bits: int) -> Expression:
    return apply("equal", apply("bitwise_and", SceneBand(band), bits), 0)


NO_MASK = {"none": CloudMask(Constant(1.0), "any value")}


def _landsat(title: str, first_day: date, platform: str, *missions: str) -> Sensor:
    numbers = (1, 2, 3, 4, 5, 7) if platform in ("landsat5", "landsat7") else (2, 3, 4, 5, 6, 7)
    symbols = ("B", "G", "R", "N", "S1", "S2")
    return Sensor(
        title=f"{title} Collection 2 Level-2",
        collections=tuple(f"LANDSAT/{mission}/C02/T1_L2" for mission in missions),
        first_day=first_day,
        bands={f"SR_B{n}": Band(30, symbol) for n, symbol in zip(numbers, symbols, strict=True)},
        cloud_masks={
            "qa": CloudMask(
                _bits_unset("QA_PIXEL", 0b111111) * _one_of("QA_RADSAT", 0),
                "no fill, cloud, cirrus, shadow or snow in QA_PIXEL and no flag in QA_RADSAT",
            ),
            **NO_MASK,
        },
        credit="Landsat imagery courtesy of the U.S. Geological Survey.",
        scale=0.0000275,
        offset=-0.2,
        edge_m=15,
        default_indices=BROAD_BAND_INDICES,
        platform=platform,
        sun={
            "zenith": Constant(90.0) - SceneProperty("SUN_ELEVATION"),
            "azimuth": SceneProperty("SUN_AZIMUTH"),
        },
    )


SENSORS = {
    "sentinel-2": Sensor(
        title="Sentinel-2 L2A",
        collections=("COPERNICUS/S2_SR_HARMONIZED",),
        first_day=date(2017, 3, 28),
        bands={
            "B1": Band(60, "A", is_default=False),
            "B2": Band(10, "B"),
            "B3": Band(10, "G"),
            "B4": Band(10, "R"),
            "B5": Band(20, "RE1"),
            "B6": Band(20, "RE2"),
            "B7": Band(20, "RE3"),
            "B8": Band(10, "N"),
            "B8A": Band(20, "N2"),
            "B9": Band(60, "WV", is_default=False),
            "B11": Band(20, "S1"),
            "B12": Band(20, "S2"),
        },
        cloud_masks={
            "cloud-score": CloudMask(
                apply("at_least", SceneBand("cs_cdf"), 0.6),
                "Cloud Score+ cs_cdf of 0.6 or more",
                Link("GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED", ("cs_cdf",)),
            ),
            "scl": CloudMask(
                _one_of("SCL", 4, 5, 6), "vegetation, bare soil or water in the SCL band"
            ),
            **NO_MASK,
        },
        credit="Contains modified Copernicus Sentinel data.",
        scale=0.0001,
        default_indices=(*BROAD_BAND_INDICES, "NDREI"),
        platform="sentinel2a",
        sun={
            "zenith": SceneProperty("MEAN_SOLAR_ZENITH_ANGLE"),
            "azimuth": SceneProperty("MEAN_SOLAR_AZIMUTH_ANGLE"),
        },
    ),
    "landsat": _landsat("Landsat 8 and 9", date(2013, 3, 18), "landsat8", "LC08", "LC09"),
    "landsat-5": _landsat("Landsat 5", date(1984, 3, 16), "landsat5", "LT05"),
    "landsat-7": _landsat("Landsat 7", date(1999, 5, 28), "landsat7", "LE07"),
    "landsat-8": _landsat("Landsat 8", date(2013, 3, 18), "landsat8", "LC08"),
    "landsat-9": _landsat("Landsat 9", date(2021, 10, 31), "landsat9", "LC09"),
    "sentinel-1": Sensor(
        title="Sentinel-1 GRD",
        collections=("COPERNICUS/S1_GRD",),
        first_day=date(2014, 10, 3),
        bands={"VV": Band(10), "VH": Band(10)},
        cloud_masks={
            "border": CloudMask(
                apply("at_least", SceneBand("VV"), -30),
                "VV of -30 dB or more, which leaves out the noise at a scene's border",
            )
        },
        credit="Contains modified Copernicus Sentinel data.",
        quantity="backscatter in dB",
        conditions=(
            Condition("instrumentMode", "equals", "IW"),
            Condition("resolution_meters", "equals", 10),
            Condition("transmitterReceiverPolarisation", "contains", "VV"),
            Condition("transmitterReceiverPolarisation", "contains", "VH"),
        ),
    ),
    "palsar": Sensor(
        title="PALSAR-2 yearly mosaic",
        collections=("JAXA/ALOS/PALSAR/YEARLY/SAR_EPOCH",),
        first_day=date(2015, 1, 1),
        bands={"HH": Band(25), "HV": Band(25)},
        # Land and water. The catalogue does not list 1 and 4, their codes where ScanSAR fills gaps.
        cloud_masks={"qa": CloudMask(_one_of("qa", 255, 50, 1, 4), "no layover or shadow")},
        credit="PALSAR-2 mosaic by JAXA.",
        quantity="backscatter in dB",
        scale=20,
        offset=-83,
        is_amplitude=True,
        is_yearly=True,
    ),
    "embedding": Sensor(
        title="Satellite Embedding V1",
        collections=("GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL",),
        first_day=date(2017, 1, 1),
        bands={f"A{number:02}": Band(10) for number in range(64)},
        cloud_masks=NO_MASK,
        credit="The AlphaEarth Foundations Satellite Embedding dataset is produced by Google and "
        "Google DeepMind.",
        quantity="embedding",
        is_yearly=True,
        is_block=True,
    ),
}
