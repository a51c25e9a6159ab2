"""A synthetic forest of 3 km by 3 km, and seeded scenes of it under the catalogue's names."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, partial
from typing import NamedTuple

import numpy as np

SENTINEL_2 = "COPERNICUS/S2_SR_HARMONIZED"
CLOUD_SCORE = "GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED"
LANDSAT_8 = "LANDSAT/LC08/C02/T1_L2"
LANDSAT_9 = "LANDSAT/LC09/C02/T1_L2"

CRS = "EPSG:32650"
BOUNDS = WEST, SOUTH, EAST, NORTH = 600_000, 2_997_000, 603_000, 3_000_000
WEST_PART = (WEST, SOUTH, WEST + 1800, NORTH)
CORNER = (WEST, NORTH - 300, WEST + 300, NORTH)
ALWAYS_CLOUDY = (WEST + 2100, SOUTH + 600, WEST + 2400, SOUTH + 900)
CLEAR, CLOUD, SHADOW = range(3)

# Pixel size in metres, then the reflectance of open land and of closed forest.
SENTINEL_2_BANDS = {
    "B1": (60, 0.06, 0.02),
    "B2": (10, 0.07, 0.02),
    "B3": (10, 0.10, 0.04),
    "B4": (10, 0.13, 0.02),
    "B5": (20, 0.16, 0.07),
    "B6": (20, 0.20, 0.25),
    "B7": (20, 0.21, 0.32),
    "B8": (10, 0.22, 0.36),
    "B8A": (20, 0.23, 0.37),
    "B9": (60, 0.23, 0.36),
    "B11": (20, 0.29, 0.13),
    "B12": (20, 0.21, 0.05),
}
# Atmospheric correction overshoots in the blue, so dense forest comes out negative.
LANDSAT_BANDS = {
    "SR_B1": (30, 0.04, -0.03),
    "SR_B2": (30, 0.05, -0.02),
    "SR_B3": (30, 0.10, 0.04),
    "SR_B4": (30, 0.13, 0.02),
    "SR_B5": (30, 0.23, 0.37),
    "SR_B6": (30, 0.29, 0.13),
    "SR_B7": (30, 0.21, 0.05),
}


class Raster(NamedTuple):
    """A band as stored, with the north-west corner and the size of its pixels."""

    values: np.ndarray
    west: float
    north: float
    size: float


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    taken: datetime
    footprint: tuple
    properties: dict
    # Each band's type, and a function that makes it when it is first needed.
    bands: dict[str, tuple[type, Callable[[], Raster]]]

    def raster(self, band):
        return self.bands[band][1]()


def volume(x, y):
    """The true stock volume in m3/ha: smooth, and between 20 and 300."""
    u, v = (np.asarray(x) - WEST) / 1000, (np.asarray(y) - SOUTH) / 1000
    return 160 + 80 * np.sin(2.3 * u + 0.4) * np.cos(1.9 * v) + 60 * np.sin(3.7 * v - 2.9 * u)


class World:
    """What tests may know: the place, the periods, the truth and the raw scenes."""

    crs, bounds, always_cloudy = CRS, BOUNDS, ALWAYS_CLOUDY
    # Every sensor has scenes on both of these days, between them, and just outside.
    start, end = date(2022, 5, 1), date(2022, 9, 30)
    empty_period = date(2021, 1, 1), date(2021, 3, 31)
    # Sentinel-2 scenes, none with a Cloud Score+ image.
    unscored_period = date(2018, 6, 1), date(2018, 6, 30)
    # A hundred Sentinel-2 scenes, of `corner` only.
    crowded_period = date(2023, 1, 1), date(2023, 4, 10)
    corner = CORNER
    volume = staticmethod(volume)

    def __init__(self):
        self.collections = {SENTINEL_2: [], CLOUD_SCORE: [], LANDSAT_8: [], LANDSAT_9: []}
        outside = [self.start - timedelta(1), self.end + timedelta(1)]
        for n, day in enumerate(_spread(self.start, self.end, 10) + outside):
            footprint = WEST_PART if n in (2, 6) else BOUNDS
            self._add_sentinel_2(day, footprint, scored=n != 4, probabilities=n != 3)
            self._add_landsat(8 + n % 2, day, footprint)
        for day in _spread(*self.unscored_period, 3):
            self._add_sentinel_2(day, BOUNDS, scored=False)
        for day in _spread(*self.crowded_period, 100):
            self._add_sentinel_2(day, CORNER)

    def scenes(self, collection, start, end):
        """The scenes of a collection between two days, both included."""
        return [s for s in self.collections[collection] if start <= s.taken.date() <= end]

    def _add_sentinel_2(self, day, footprint, scored=True, probabilities=True):
        taken = datetime.combine(day, time(2, 55), UTC)
        name = f"{day:%Y%m%d}T024551_{day:%Y%m%d}T025500_T50RPQ"
        view = _View(day.toordinal(), footprint, edge=0, cloud_size=60)
        bands = {band: view.reflectance(*v, 0.0001, 0) for band, v in SENTINEL_2_BANDS.items()}
        bands["SCL"] = view.flags(20, np.uint8, 4, 9, 3)
        bands["QA60"] = view.flags(60, np.uint16, 0, 1 << 10, 0)
        if probabilities:
            bands["MSK_CLDPRB"] = view.flags(20, np.uint8, 0, 95, 0)
            bands["MSK_SNWPRB"] = view.flags(20, np.uint8, 0, 0, 0)
        properties = {
            "MGRS_TILE": "50RPQ",
            "PROCESSING_BASELINE": "04.00",
            "CLOUDY_PIXEL_PERCENTAGE": 15.0,
            "MEAN_SOLAR_AZIMUTH_ANGLE": 120.0,
            "MEAN_SOLAR_ZENITH_ANGLE": 25.0,
        }
        self.collections[SENTINEL_2].append(Scene(name, taken, footprint, properties, bands))
        if scored:
            scores = {
                "cs": view.flags(10, np.float32, 0.85, 0.05, 0.35),
                "cs_cdf": view.flags(10, np.float32, 0.93, 0.08, 0.55),
            }
            self.collections[CLOUD_SCORE].append(Scene(name, taken, footprint, {}, scores))

    def _add_landsat(self, mission, day, footprint):
        taken = datetime.combine(day, time(2, 38), UTC)
        view = _View(day.toordinal() * mission, footprint, edge=15, cloud_size=30)
        bands = {band: view.reflectance(*v, 0.0000275, -0.2) for band, v in LANDSAT_BANDS.items()}
        bands["ST_B10"] = view.flags(30, np.uint16, 44000, 38000, 43000)
        bands["QA_PIXEL"] = view.flags(30, np.uint16, 21824, 22280, 23888)
        bands["QA_RADSAT"] = view.flags(30, np.uint16, 0, 0, 0)
        properties = {
            "SPACECRAFT_ID": f"LANDSAT_{mission}",
            "PROCESSING_LEVEL": "L2SP",
            "WRS_PATH": 120,
            "WRS_ROW": 41,
            "CLOUD_COVER": 15.0,
            "SUN_AZIMUTH": 110.0,
            "SUN_ELEVATION": 64.0,
        }
        scene = Scene(f"LC0{mission}_120041_{day:%Y%m%d}", taken, view.bounds, properties, bands)
        self.collections[f"LANDSAT/LC0{mission}/C02/T1_L2"].append(scene)


class _View:
    """One overpass: its clouds, their shadows, and the bands that show them."""

    def __init__(self, seed, footprint, edge, cloud_size):
        west, south, east, north = footprint
        self.bounds = west - edge, south - edge, east + edge, north + edge
        self.seed, self.cloud_size = seed, cloud_size

    def reflectance(self, size, open_land, forest, scale, offset):
        def stored(x, y):
            noise = np.random.default_rng([self.seed, round(1e5 * open_land + 1e3 * forest)])
            ground = forest + (open_land - forest) * np.exp(-volume(x, y) / 150)
            ground += noise.normal(0, 0.004, x.shape)
            seen = np.choose(self._sky(x, y), [ground, 0.6 + ground / 4, ground / 4])
            return np.maximum(np.round((seen - offset) / scale), 1)

        return self._band(size, np.uint16, stored)

    def flags(self, size, dtype, *by_sky):
        return self._band(size, dtype, lambda x, y: np.array(by_sky)[self._sky(x, y)])

    def _band(self, size, dtype, stored):
        return dtype, cache(partial(self._raster, size, dtype, stored))

    def _raster(self, size, dtype, stored):
        west, south, east, north = self.bounds
        x, y = np.arange(west + size / 2, east, size), np.arange(north - size / 2, south, -size)
        return Raster(stored(*np.meshgrid(x, y)).astype(dtype), west, north, size)

    def _sky(self, x, y):
        # Clouds fill whole pixels of the coarsest band, so that every band agrees on them.
        size, (left, bottom, _, _) = self.cloud_size, self.bounds
        x, y = x - (x - left) % size + size / 2, y - (y - bottom) % size + size / 2
        a, b = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, 2)

        def cloudy(x, y):
            return np.sin(x / 310 + a) * np.sin(y / 270 + b) > 0.5

        west, south, east, north = ALWAYS_CLOUDY
        stuck = (west <= x) & (x <= east) & (south <= y) & (y <= north)
        return np.select([stuck | cloudy(x, y), cloudy(x + 180, y - 120)], [CLOUD, SHADOW], CLEAR)


def _spread(first, last, count):
    return [first + timedelta(round(d)) for d in np.linspace(0, (last - first).days, count)]
