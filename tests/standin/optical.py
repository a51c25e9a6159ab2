"""Sentinel-2 and Landsat scenes, with clouds and their shadows."""

from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

import numpy as np

from tests.standin.land import ALWAYS_CLOUDY, Scene, band, is_inside, shading, volume, widened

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
# Before Landsat 8 there was no coastal band, and the thermal band was the sixth.
OLD_LANDSAT_BANDS = {
    f"SR_B{old}": LANDSAT_BANDS[f"SR_B{new}"]
    for old, new in zip((1, 2, 3, 4, 5, 7), range(2, 8), strict=True)
}
LANDSAT_PREFIXES = {5: "LT05", 7: "LE07", 8: "LC08", 9: "LC09"}


class Look(NamedTuple):
    # The share of the true volume that stands at the time.
    stock: float = 1
    is_shaded: bool = False
    # Which tile or row of its overpass the scene is. Each has its own time, noise and clouds.
    part: int = 0


PLAIN = Look()


def sentinel_2(day, footprint, look, probabilities):
    """A scene, and its Cloud Score+ image."""
    taken = datetime.combine(day, time(2, 55), UTC) + timedelta(seconds=14 * look.part)
    tile = f"50RP{'QP'[look.part]}"
    name = f"{day:%Y%m%d}T024551_{day:%Y%m%d}T025500_T{tile}"
    view = _View(day, day.toordinal(), footprint, look, cloud_size=60)
    bands = {name: view.reflectance(*v, 0.0001, 0) for name, v in SENTINEL_2_BANDS.items()}
    bands["SCL"] = view.flags(20, np.uint8, 4, 9, 3)
    bands["QA60"] = view.flags(60, np.uint16, 0, 1 << 10, 0)
    if probabilities:
        bands["MSK_CLDPRB"] = view.flags(20, np.uint8, 0, 95, 0)
        bands["MSK_SNWPRB"] = view.flags(20, np.uint8, 0, 0, 0)
    properties = {
        "MGRS_TILE": tile,
        "PROCESSING_BASELINE": "04.00",
        "CLOUDY_PIXEL_PERCENTAGE": 15.0,
        "MEAN_SOLAR_AZIMUTH_ANGLE": view.azimuth,
        "MEAN_SOLAR_ZENITH_ANGLE": view.zenith,
    }
    scores = {
        "cs": view.flags(10, np.float32, 0.85, 0.05, 0.35),
        "cs_cdf": view.flags(10, np.float32, 0.93, 0.08, 0.55),
    }
    return Scene(name, taken, footprint, properties, bands), Scene(
        name, taken, footprint, {}, scores
    )


def landsat(mission, day, footprint, look):
    taken = datetime.combine(day, time(2, 38), UTC) + timedelta(seconds=24 * look.part)
    footprint, is_old = widened(footprint, 15), mission < 8
    view = _View(day, day.toordinal() * mission, footprint, look, 30, has_gaps=mission == 7)
    spectrum = OLD_LANDSAT_BANDS if is_old else LANDSAT_BANDS
    bands = {name: view.reflectance(*v, 0.0000275, -0.2) for name, v in spectrum.items()}
    bands["ST_B6" if is_old else "ST_B10"] = view.flags(30, np.uint16, 44000, 38000, 43000)
    quality = (5440, 5896, 7440) if is_old else (21824, 22280, 23888)
    bands["QA_PIXEL"] = view.flags(30, np.uint16, *quality, in_gap=1)
    bands["QA_RADSAT"] = view.flags(30, np.uint16, 0, 0, 0)
    properties = {
        "SPACECRAFT_ID": f"LANDSAT_{mission}",
        "PROCESSING_LEVEL": "L2SP",
        "WRS_PATH": 120,
        "WRS_ROW": 41 + look.part,
        "CLOUD_COVER": 15.0,
        "SUN_AZIMUTH": view.azimuth,
        "SUN_ELEVATION": 90 - view.zenith,
    }
    name = f"{LANDSAT_PREFIXES[mission]}_1200{41 + look.part}_{day:%Y%m%d}"
    return Scene(name, taken, footprint, properties, bands)


class _View:
    """One overpass: its sun, its clouds, their shadows, and the bands that show them."""

    def __init__(self, day, seed, bounds, look, cloud_size, has_gaps=False):
        self.seed, self.bounds, self.look = seed + 1000 * look.part, bounds, look
        self.cloud_size, self.has_gaps = cloud_size, has_gaps
        summer = np.cos(2 * np.pi * (day.timetuple().tm_yday - 172) / 365).item()
        self.zenith, self.azimuth = round(37 - 18 * summer, 4), round(132 - 30 * summer, 4)

    def reflectance(self, size, open_land, forest, scale, offset):
        def stored(x, y):
            noise = np.random.default_rng([self.seed, round(1e5 * open_land + 1e3 * forest)])
            ground = forest + (open_land - forest) * np.exp(-volume(x, y) * self.look.stock / 150)
            if self.look.is_shaded:
                # Skylight fills the shade more in the bands where the land is dark.
                ground *= shading(x, y, self.zenith, self.azimuth, c=0.05 / open_land)
            ground += noise.normal(0, 0.004, x.shape)
            seen = np.choose(self._sky(x, y), [ground, 0.6 + ground / 4, ground / 4])
            return np.where(self._gaps(x, y), 0, np.maximum(np.round((seen - offset) / scale), 1))

        return band(self.bounds, size, np.uint16, stored, nodata=0)

    def flags(self, size, dtype, *by_sky, in_gap=0):
        def stored(x, y):
            return np.where(self._gaps(x, y), in_gap, np.array(by_sky)[self._sky(x, y)])

        return band(self.bounds, size, dtype, stored)

    def _gaps(self, x, y):
        return self.has_gaps and (y + 0.15 * x + 37 * self.seed) % 480 < 90

    def _sky(self, x, y):
        # Clouds fill whole pixels of the coarsest band, so that every band agrees on them.
        size, (left, bottom, _, _) = self.cloud_size, self.bounds
        x, y = x - (x - left) % size + size / 2, y - (y - bottom) % size + size / 2
        a, b = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, 2)

        def cloudy(x, y):
            return np.sin(x / 310 + a) * np.sin(y / 270 + b) > 0.5

        stuck = is_inside(ALWAYS_CLOUDY, x, y)
        return np.select([stuck | cloudy(x, y), cloudy(x + 180, y - 120)], [CLOUD, SHADOW], CLEAR)
