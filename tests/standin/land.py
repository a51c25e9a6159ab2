"""A synthetic forest of 3 km by 3 km in the mountains, and how rasters of it are stored."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import NamedTuple

import numpy as np
from affine import Affine

from tests.standin.values import reproject

CRS = "EPSG:32650"
BOUNDS = WEST, SOUTH, EAST, NORTH = 600_000, 2_997_000, 603_000, 3_000_000
WEST_PART = (WEST, SOUTH, WEST + 1800, NORTH)
NORTH_PART, SOUTH_PART = (WEST, SOUTH + 1200, EAST, NORTH), (WEST, SOUTH, EAST, NORTH - 1200)
CORNER = (WEST, NORTH - 300, WEST + 300, NORTH)
ALWAYS_CLOUDY = (WEST + 2100, SOUTH + 600, WEST + 2400, SOUTH + 900)


class Raster(NamedTuple):
    """A band as stored, with the north-west corner and the size of its pixels."""

    values: np.ndarray
    west: float
    north: float
    size: float
    crs: str
    # The service masks this value.
    nodata: float | None

    @property
    def transform(self):
        return Affine(self.size, 0, self.west, 0, -self.size, self.north)


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    taken: datetime
    footprint: tuple
    properties: dict
    # Each band's type, and a function that makes it when it is first needed.
    bands: dict[str, tuple[type, Callable[[], Raster]]]
    crs: str = CRS

    def raster(self, band):
        return self.bands[band][1]()


def band(bounds, size, dtype, stored, crs=CRS, nodata=None):
    """An entry of `Scene.bands`. Whatever the `crs`, `stored` takes the land's own x and y."""

    def make():
        west, south, east, north = bounds
        x, y = np.arange(west + size / 2, east, size), np.arange(north - size / 2, south, -size)
        values = stored(*reproject(*np.meshgrid(x, y), crs, CRS))
        return Raster(values.astype(dtype), west, north, size, crs, nodata)

    return dtype, cache(make)


def widened(bounds, margin):
    west, south, east, north = bounds
    return west - margin, south - margin, east + margin, north + margin


def is_inside(bounds, x, y):
    west, south, east, north = bounds
    return (west <= x) & (x <= east) & (south <= y) & (y <= north)


def volume(x, y):
    """The true stock volume in m3/ha: smooth, and between 20 and 300."""
    u, v = (np.asarray(x) - WEST) / 1000, (np.asarray(y) - SOUTH) / 1000
    return 160 + 80 * np.sin(2.3 * u + 0.4) * np.cos(1.9 * v) + 60 * np.sin(3.7 * v - 2.9 * u)


def elevation(x, y):
    """The true height in metres, with slopes that face every way."""
    u, v = (np.asarray(x) - WEST) / 1000, (np.asarray(y) - SOUTH) / 1000
    return 900 + 30 * u + 55 * np.sin(7.1 * u + 1) * np.sin(8.3 * v) + 25 * np.sin(5 * u + 11 * v)


def shading(x, y, zenith, azimuth, c):
    """How much brighter than on flat land the canopy looks, by the SCS+C model."""
    east = (elevation(x + 1, y) - elevation(x - 1, y)) / 2
    north = (elevation(x, y + 1) - elevation(x, y - 1)) / 2
    zenith, azimuth = np.radians([zenith, azimuth])
    cos_slope = 1 / np.sqrt(1 + east**2 + north**2)
    towards_sun = east * np.sin(azimuth) + north * np.cos(azimuth)
    illumination = cos_slope * (np.cos(zenith) - np.sin(zenith) * towards_sun)
    return (np.maximum(illumination, 0) + c) / (cos_slope * np.cos(zenith) + c)
