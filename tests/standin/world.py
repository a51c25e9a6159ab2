"""Seeded scenes and maps of the synthetic land, under the catalogue's names."""

from datetime import date, timedelta

import numpy as np

from tests.standin import layers, optical
from tests.standin.land import (
    ALWAYS_CLOUDY,
    BOUNDS,
    CORNER,
    CRS,
    NORTH_PART,
    SOUTH_PART,
    WEST_PART,
    elevation,
    volume,
)

SENTINEL_2 = "COPERNICUS/S2_SR_HARMONIZED"
CLOUD_SCORE = "GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED"
LANDSAT = {
    5: "LANDSAT/LT05/C02/T1_L2",
    7: "LANDSAT/LE07/C02/T1_L2",
    8: "LANDSAT/LC08/C02/T1_L2",
    9: "LANDSAT/LC09/C02/T1_L2",
}
LANDSAT_5, LANDSAT_7, LANDSAT_8, LANDSAT_9 = LANDSAT.values()
SENTINEL_1 = "COPERNICUS/S1_GRD"
PALSAR = "JAXA/ALOS/PALSAR/YEARLY/SAR_EPOCH"
EMBEDDING = "GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL"
COPERNICUS_DEM = "COPERNICUS/DEM/GLO30_2024_1"
NASADEM = "NASA/NASADEM_HGT/001"
SRTM = "USGS/SRTMGL1_003"
WORLDCOVER = "ESA/WorldCover/v200"
ETH_HEIGHT = "users/nlang/ETH_GlobalCanopyHeight_2020_10m_v1"
META_HEIGHT = "projects/meta-forest-monitoring-okw37/assets/CanopyHeight"
USER_IMAGE = "projects/test-project/assets/soil"
USER_TABLE = "projects/test-project/assets/stands"


class World:
    """What tests may know: the place, the periods, the truth and the raw scenes.

    `collections` holds lists of `Scene` and `images` single ones, by their ids. A scene's
    `raster(band)` has the stored `values`, with their `crs`, `transform` and `nodata`.
    """

    crs, bounds, always_cloudy = CRS, BOUNDS, ALWAYS_CLOUDY
    # Sentinel-2 and Landsat 8 or 9 have scenes on both days, between them, and just outside.
    start, end = date(2022, 5, 1), date(2022, 9, 30)
    # The same season a year before, when the forest was thinner.
    earlier_period = date(2021, 5, 1), date(2021, 9, 30)
    # Sentinel-2 and Landsat 8 under a low sun. In no other period does the terrain shade scenes.
    shaded_period = date(2020, 10, 1), date(2020, 12, 15)
    # Landsat 5, and Landsat 7 with its scan-line gaps.
    old_period = date(2010, 5, 1), date(2010, 9, 30)
    empty_period = date(2021, 1, 1), date(2021, 3, 31)
    # Sentinel-2 scenes, none with a Cloud Score+ image.
    unscored_period = date(2018, 6, 1), date(2018, 6, 30)
    # A hundred Sentinel-2 scenes, of `corner` only.
    crowded_period = date(2023, 1, 1), date(2023, 4, 10)
    corner = CORNER
    # Three overpasses of Sentinel-2 and Landsat 8. Two come as a pair of scenes that overlap.
    overlap_period = date(2019, 6, 1), date(2019, 6, 30)
    # Of Sentinel-1 (from May to September), PALSAR and the embedding.
    years = 2021, 2022
    volume, elevation = staticmethod(volume), staticmethod(elevation)

    def __init__(self):
        self.collections = {name: [] for name in (SENTINEL_2, CLOUD_SCORE, *LANDSAT.values())}
        self._add_optical()
        radar_days = [day for y in self.years for day in _spread(date(y, 5, 3), date(y, 9, 27), 9)]
        self.collections |= {
            SENTINEL_1: [layers.sentinel_1(day, n % 9) for n, day in enumerate(radar_days)],
            PALSAR: [layers.palsar(year) for year in self.years],
            EMBEDDING: [tile for year in self.years for tile in layers.embedding(year)],
            COPERNICUS_DEM: layers.copernicus_dem(),
            WORLDCOVER: [layers.worldcover()],
            META_HEIGHT: layers.meta_height(),
        }
        self.images = {
            NASADEM: layers.nasadem(),
            SRTM: layers.srtm(),
            ETH_HEIGHT: layers.eth_height(),
            USER_IMAGE: layers.soil(),
        }
        self.tables = {USER_TABLE}

    def scenes(self, collection, start, end):
        """The scenes of a collection between two days, both included."""
        return [s for s in self.collections[collection] if start <= s.taken.date() <= end]

    def _add_optical(self):
        outside = [self.start - timedelta(1), self.end + timedelta(1)]
        for n, day in enumerate(_spread(self.start, self.end, 10) + outside):
            footprint = WEST_PART if n in (2, 6) else BOUNDS
            self._add_sentinel_2(day, footprint, scored=n != 4, probabilities=n != 3)
            self._add_landsat(8 + n % 2, day, footprint)
        for day in _spread(*self.unscored_period, 3):
            self._add_sentinel_2(day, BOUNDS, scored=False)
        for day in _spread(*self.crowded_period, 100):
            self._add_sentinel_2(day, CORNER)
        for period, look in [
            (self.earlier_period, optical.Look(stock=0.6)),
            (self.shaded_period, optical.Look(is_shaded=True)),
        ]:
            for n, day in enumerate(_spread(*period, 6)):
                footprint = WEST_PART if n == 2 else BOUNDS
                self._add_sentinel_2(day, footprint, look)
                self._add_landsat(8, day, footprint, look)
        for n, day in enumerate(_spread(*self.overlap_period, 3)):
            for part, footprint in enumerate([BOUNDS] if n == 1 else [NORTH_PART, SOUTH_PART]):
                self._add_sentinel_2(day, footprint, optical.Look(part=part))
                self._add_landsat(8, day, footprint, optical.Look(part=part))
        for day in _spread(*self.old_period, 6):
            self._add_landsat(5, day, BOUNDS)
            self._add_landsat(7, day, BOUNDS)

    def _add_sentinel_2(self, day, footprint, look=optical.PLAIN, scored=True, probabilities=True):
        scene, scores = optical.sentinel_2(day, footprint, look, probabilities)
        self.collections[SENTINEL_2].append(scene)
        if scored:
            self.collections[CLOUD_SCORE].append(scores)

    def _add_landsat(self, mission, day, footprint, look=optical.PLAIN):
        self.collections[LANDSAT[mission]].append(optical.landsat(mission, day, footprint, look))


def _spread(first, last, count):
    return [first + timedelta(round(d)) for d in np.linspace(0, (last - first).days, count)]
