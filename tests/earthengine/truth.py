"""Composites computed straight from the raw scenes, by neither the engine nor the interpreter."""

import warnings

import numpy as np
from affine import Affine
from pyproj import CRS, Transformer

from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import Composite
from gee_forest.grid import Grid
from tests.standin.world import CLOUD_SCORE, LANDSAT_8, LANDSAT_9, SENTINEL_2, World

PERIOD = World.start, World.end
WEST, SOUTH, EAST, NORTH = World.bounds


def grid_of(size=30, west=WEST + 15, north=NORTH - 15, shape=(99, 99)):
    """By default, Landsat's pixels."""
    return Grid(CRS(World.crs), Affine(size, 0, west, 0, -size, north), *shape)


def bands_of(sensor, period=PERIOD, *, reducer="median", cloud_mask=None):
    """The plain composite of each default band."""
    sensor = SENSORS[sensor]
    rule = sensor.cloud_mask(cloud_mask)
    scenes = sensor.scenes(*period, rule)
    names = [name for name, band in sensor.bands.items() if band.is_default]
    return {name: Composite(scenes, reducer, sensor.clear_value(name, rule)) for name in names}


def some_pixels(grid, count, seed=0):
    chosen = np.random.default_rng(seed).choice(grid.height * grid.width, count, replace=False)
    return np.divmod(chosen, grid.width)


def centres(grid):
    rows, cols = np.indices((grid.height, grid.width)) + 0.5
    t = grid.transform
    to_world = Transformer.from_crs(grid.crs, World.crs, always_xy=True)
    return to_world.transform(t.c + t.a * cols, t.f + t.e * rows)


def stored(scene, band, x, y):
    values, west, north, size, crs, nodata = scene.raster(band)
    if crs != World.crs:
        x, y = Transformer.from_crs(World.crs, crs, always_xy=True).transform(x, y)
    framed = np.pad(
        np.where(values == nodata, np.nan, np.float64(values)), 1, constant_values=np.nan
    )
    rows = np.clip((north - y) // size + 1, 0, framed.shape[0] - 1).astype(int)
    cols = np.clip((x - west) // size + 1, 0, framed.shape[1] - 1).astype(int)
    return framed[rows, cols]


def mosaic(scenes, band, grid):
    values = np.full((grid.height, grid.width), np.nan)
    for scene in scenes:
        layer = stored(scene, band, *centres(grid))
        values = np.where(np.isnan(layer), values, layer)
    return values


def sentinel_2(world, band, grid, *, period=PERIOD, reducer="median", cloud_mask="cloud-score"):
    x, y = centres(grid)
    scores = {scene.name: scene for scene in world.collections[CLOUD_SCORE]}
    layers = []
    for scene in world.scenes(SENTINEL_2, *period):
        if cloud_mask == "scl":
            clear = np.isin(stored(scene, "SCL", x, y), [4, 5, 6])
        else:
            clear = scene.name in scores and stored(scores[scene.name], "cs_cdf", x, y) >= 0.6
        layers.append(np.where(clear, stored(scene, band, x, y) * 0.0001, np.nan))
    return reduce(layers, reducer)


def landsat(world, band, grid, *, reducer="median"):
    x, y = centres(grid)
    layers = []
    for scene in world.scenes(LANDSAT_8, *PERIOD) + world.scenes(LANDSAT_9, *PERIOD):
        clear = stored(scene, "QA_PIXEL", x, y) % 64 == 0
        layers.append(np.where(clear, stored(scene, band, x, y) * 0.0000275 - 0.2, np.nan))
    return reduce(layers, reducer)


def reduce(layers, reducer):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return {"median": np.nanmedian, "mean": np.nanmean}[reducer](layers, axis=0)
