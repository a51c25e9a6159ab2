"""Radar, embeddings, terrain and maps of the synthetic land."""

from datetime import UTC, datetime, time

import numpy as np

from tests.standin.land import (
    BOUNDS,
    CRS,
    EAST,
    NORTH,
    SOUTH,
    WEST,
    WEST_PART,
    Scene,
    band,
    elevation,
    is_inside,
    volume,
    widened,
)

DEGREES = "EPSG:4326"
ARC_SECOND = 1 / 3600
# The land with a margin, and where tiles in degrees meet.
LON_LAT = LON_WEST, LAT_SOUTH, LON_EAST, LAT_NORTH = 118.0, 27.08, 118.05, 27.13
LON_SEAM = 118.025
HALVES = WEST_PART, (WEST_PART[2], SOUTH, EAST, NORTH)
LAKE = WEST + 600, SOUTH + 300, WEST + 900, SOUTH + 600


def _layer(name, year, bounds, size, bands, crs=CRS, nodata=None):
    """An image dated 1 January, from each band's type and function."""
    made = {key: band(bounds, size, *how, crs, nodata) for key, how in bands.items()}
    return Scene(name, datetime(year, 1, 1, tzinfo=UTC), bounds, {}, made, crs)


def _noise(x, sd, *seed):
    return np.random.default_rng(seed).normal(0, sd, x.shape)


def _everywhere(value):
    return lambda x, y: np.full(x.shape, value)


def _decibels(forest, *seed):
    return lambda x, y: forest - 6 * np.exp(-volume(x, y) / 120) + _noise(x, 0.7, *seed)


# What sets the scenes apart that a study must leave out. Their values are 20 dB too high.
UNWANTED_RADAR = {
    1: {"instrumentMode": "EW"},
    3: {"resolution_meters": 25},
    5: {"transmitterReceiverPolarisation": ["VV"]},
    7: {"transmitterReceiverPolarisation": ["HH", "HV"]},
}


def sentinel_1(day, number):
    """Scenes with odd numbers are unwanted. The first has noise along its western border."""
    properties = {
        "instrumentMode": "IW",
        "resolution_meters": 10,
        "transmitterReceiverPolarisation": ["VV", "VH"],
        "orbitProperties_pass": "ASCENDING",
    } | UNWANTED_RADAR.get(number, {})

    def backscatter(n):
        signal = _decibels(-7 - 6 * n + 20 * (number in UNWANTED_RADAR), day.toordinal(), n)
        return lambda x, y: np.where((number == 0) & (x < WEST + 200), -45, signal(x, y))

    names = properties["transmitterReceiverPolarisation"]
    bands = {name: band(BOUNDS, 10, np.float64, backscatter(n)) for n, name in enumerate(names)}
    bands["angle"] = band(BOUNDS, 1000, np.float32, _everywhere(38))
    name = f"S1A_{properties['instrumentMode']}_GRDH_1SDV_{day:%Y%m%d}T101500"
    return Scene(name, datetime.combine(day, time(10, 15), UTC), BOUNDS, properties, bands)


def palsar(year):
    def amplitude(n):
        signal = _decibels(-6 - 5 * n + (year - 2022), year, n)
        return np.uint16, lambda x, y: np.round(10 ** ((signal(x, y) + 83) / 20))

    def quality(x, y):
        is_layover = elevation(x + 1, y) - elevation(x, y) > 0.5
        is_scansar = x > (BOUNDS[0] + BOUNDS[2]) / 2
        return np.select([is_inside(LAKE, x, y), is_layover, is_scansar], [50, 100, 1], 255)

    bands = {"HH": amplitude(0), "HV": amplitude(1), "angle": (np.uint8, _everywhere(36))}
    return _layer(
        str(year), year, LON_LAT, 0.8 * ARC_SECOND, bands | {"qa": (np.uint8, quality)}, DEGREES
    )


def embedding(year):
    """Two tiles. Each pair of bands is the sine and cosine of an angle, so the length is 1."""

    def component(n):
        def stored(x, y):
            pair = n // 2
            angle = volume(x, y) / (60 + 9 * pair) + elevation(x, y) * (pair % 3) / 400
            return np.sin(angle + pair + 0.4 * (year - 2022) + n % 2 * np.pi / 2) / np.sqrt(32)

        return np.float64, stored

    bands = {f"A{n:02}": component(n) for n in range(64)}
    return [_layer(f"x{year}tile{n}", year, half, 10, bands) for n, half in enumerate(HALVES)]


def copernicus_dem():
    """Two tiles in degrees that meet without overlap."""
    bands = {"DEM": (np.float32, elevation), "WBM": (np.uint8, _everywhere(0))}
    sides = {"west": (LON_WEST, LON_SEAM), "east": (LON_SEAM, LON_EAST)}
    return [
        _layer(name, 2011, (west, LAT_SOUTH, east, LAT_NORTH), ARC_SECOND, bands, DEGREES)
        for name, (west, east) in sides.items()
    ]


WHOLE_METRES = {"elevation": (np.int16, lambda x, y: np.round(elevation(x, y)))}


def nasadem():
    bands = WHOLE_METRES | {"num": (np.uint8, _everywhere(3))}
    return _layer("001", 2000, LON_LAT, ARC_SECOND, bands, DEGREES)


def srtm():
    """Unlike the real one it is on Landsat's pixels, so that a test needs no warping."""
    return _layer("SRTMGL1_003", 2000, widened(BOUNDS, 615), 30, WHOLE_METRES)


def worldcover():
    def cover(x, y):
        stock = volume(x, y)
        return np.select([is_inside(LAKE, x, y), stock < 60, stock < 90], [80, 40, 30], 10)

    return _layer("2021", 2021, LON_LAT, 0.3 * ARC_SECOND, {"Map": (np.uint8, cover)}, DEGREES)


def _height(seed):
    def stored(x, y):
        height = np.round(np.maximum(1.6 * np.sqrt(volume(x, y)) + _noise(x, 1.5, seed), 0))
        return np.where(is_inside(LAKE, x, y), 255, height)

    return np.uint8, stored


def eth_height():
    return _layer("height", 2020, BOUNDS, 10, {"b1": _height(0)}, nodata=255)


def meta_height():
    """Two tiles. Their pixels are of 2 m, not 1 m, so that a 10 m pixel's centre is no corner."""
    return [
        _layer(f"tile{n}", 2020, half, 2, {"cover_code": _height(1 + n)}, nodata=255)
        for n, half in enumerate(HALVES)
    ]


def soil():
    """A user's image: a depth that is missing in the lake, and a kind from 1 to 3."""

    def depth(x, y):
        return np.where(is_inside(LAKE, x, y), -9999, volume(x, y) / 4 + _noise(x, 3, 3))

    bands = {"depth": (np.float32, depth), "kind": (np.int16, lambda x, y: 1 + x // 600 % 3)}
    return _layer("soil", 2020, BOUNDS, 60, bands, nodata=-9999)
