"""Sensors as data: catalogue ids, bands, scaling and the rules that find clear pixels."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import reduce
from operator import add

from gee_forest.features.expression import (
    Composite,
    Expression,
    Link,
    Reducer,
    SceneBand,
    Scenes,
    apply,
    rescale,
)

# Scenes reach the catalogue up to about this long after they are taken.
INGESTION_DELAY = timedelta(days=30)
BROAD_BAND_INDICES = ("NDVI", "EVI", "SAVI", "NDMI", "NBR")


@dataclass(frozen=True)
class CloudMask:
    """An expression over a scene's bands that is not 0 where the ground is seen."""

    clear: Expression
    description: str
    link: Link | None = None


@dataclass(frozen=True)
class Sensor:
    title: str
    collections: tuple[str, ...]
    first_day: date
    resolution_m: float
    # Where pixel edges lie in a northern UTM zone, modulo the resolution.
    edge_m: float
    # Each band's name, and the symbol that index formulas use for it.
    bands: dict[str, str]
    # The index catalogue's name for it, under which it lists wavelengths.
    platform: str
    scale: float
    offset: float
    # The first is the default.
    cloud_masks: dict[str, CloudMask]
    default_indices: tuple[str, ...]
    credit: str

    def reflectance(
        self, start: date, end: date, *, reducer: Reducer = "median", cloud_mask: str | None = None
    ) -> dict[str, Expression]:
        """Each band's composite of clear surface reflectance."""
        rule = self.cloud_mask(cloud_mask)
        today = date.today()
        as_of = today.isoformat() if end > today - INGESTION_DELAY else None
        scenes = Scenes(self.collections, start.isoformat(), end.isoformat(), rule.link, as_of)
        scaled = {band: rescale(SceneBand(band), self.scale, self.offset) for band in self.bands}
        return {
            band: Composite(scenes, reducer, apply("mask", value, rule.clear))
            for band, value in scaled.items()
        }

    def cloud_mask(self, name: str | None) -> CloudMask:
        return self.cloud_masks[name or next(iter(self.cloud_masks))]


def _one_of(band: str, *classes: int) -> Expression:
    return reduce(add, (apply("equal", SceneBand(band), value) for value in classes))


def _bits_unset(band: str, bits: int) -> Expression:
    return apply("equal", apply("bitwise_and", SceneBand(band), bits), 0)


def _landsat(title: str, first_day: date, *missions: str) -> Sensor:
    return Sensor(
        title=f"{title} Collection 2 Level-2",
        collections=tuple(f"LANDSAT/{mission}/C02/T1_L2" for mission in missions),
        first_day=first_day,
        resolution_m=30,
        edge_m=15,
        bands={
            "SR_B2": "B",
            "SR_B3": "G",
            "SR_B4": "R",
            "SR_B5": "N",
            "SR_B6": "S1",
            "SR_B7": "S2",
        },
        platform="landsat8",
        scale=0.0000275,
        offset=-0.2,
        cloud_masks={
            "qa": CloudMask(
                _bits_unset("QA_PIXEL", 0b111111) * _one_of("QA_RADSAT", 0),
                "no fill, cloud, cirrus, shadow or snow in QA_PIXEL and no flag in QA_RADSAT",
            )
        },
        default_indices=BROAD_BAND_INDICES,
        credit="Landsat imagery courtesy of the U.S. Geological Survey.",
    )


SENSORS = {
    "sentinel-2": Sensor(
        title="Sentinel-2 L2A",
        collections=("COPERNICUS/S2_SR_HARMONIZED",),
        first_day=date(2017, 3, 28),
        resolution_m=10,
        edge_m=0,
        bands={
            "B2": "B",
            "B3": "G",
            "B4": "R",
            "B5": "RE1",
            "B6": "RE2",
            "B7": "RE3",
            "B8": "N",
            "B8A": "N2",
            "B11": "S1",
            "B12": "S2",
        },
        platform="sentinel2a",
        scale=0.0001,
        offset=0,
        cloud_masks={
            "cloud-score": CloudMask(
                apply("at_least", SceneBand("cs_cdf"), 0.6),
                "Cloud Score+ cs_cdf of 0.6 or more",
                Link("GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED", ("cs_cdf",)),
            ),
            "scl": CloudMask(
                _one_of("SCL", 4, 5, 6), "vegetation, bare soil or water in the SCL band"
            ),
        },
        default_indices=(*BROAD_BAND_INDICES, "NDREI"),
        credit="Contains modified Copernicus Sentinel data.",
    ),
    "landsat": _landsat("Landsat 8 and 9", date(2013, 3, 18), "LC08", "LC09"),
    "landsat-8": _landsat("Landsat 8", date(2013, 3, 18), "LC08"),
    "landsat-9": _landsat("Landsat 9", date(2021, 10, 31), "LC09"),
}
