"""Probes of composites and mosaics, on made-up scenes and on a few pixels of the catalogue."""

from collections.abc import Callable, Sequence
from datetime import date
from itertools import chain

import ee
import numpy as np
import pandas as pd

from gee_forest.earthengine.composites import SCENE_INDEX, SCENE_TIME, reduce_scenes, seamless
from gee_forest.earthengine.doctor.feature_probes import GRID, PIXEL_M, WEST
from gee_forest.earthengine.doctor.findings import MismatchError, require_close
from gee_forest.earthengine.masks import constant
from gee_forest.earthengine.projection import position, projection
from gee_forest.earthengine.service import Service
from gee_forest.features.products import CANOPY_HEIGHTS, ELEVATION_MODELS, LAND_COVERS, PRODUCTS
from gee_forest.features.sensors import SENSORS, Sensor
from gee_forest.features.sources import Composite, Reducer, SceneConstant, Scenes
from gee_forest.grid import Tile

DAY_MS = 86_400_000
YEAR = Scenes((), "1970-01-01", "1970-12-31")
PIXEL = Tile(0, 0, 1, 1)
# Of any land without snow.
BRIGHTEST = {"reflectance": (0.03, 0.7), "backscatter in dB": (-25, 5), "embedding": (0.1, 1)}

# A scene's day, its value, and its mask.
Scene = tuple[int, float, float]


def medians(service: Service) -> str:
    for count in 65, 200:
        # The outlier puts all other values in one bucket of an approximate median.
        values = [*(n**2 / 100 for n in range(count - 1)), 1e6]
        found = _reduced(service, "median", [(day, v, 1) for day, v in enumerate(values)])
        require_close(f"the median of {count} values", found, np.median(values))
    return "Medians of 65 and 200 scenes are exact."


def composites(service: Service) -> str:
    cases: dict[str, tuple[Reducer, list[Scene], float]] = {
        "a mean of each day's smallest": (
            "mean",
            [(0, 4, 1), (0, 2, 1), (0, 3, 1), (0, 1, 0), (1, 8, 0.5)],
            5,
        ),
        "the latest value": ("last", [(1, 2, 1), (1, 3, 0.5), (2, 4, 0), (0, 5, 1)], 3),
        "a count of days": ("count", [(0, 4, 1), (0, 2, 1), (1, 8, 0), (2, 8, 0.5)], 2),
        "a median of no scenes": ("median", [], np.nan),
    }
    for name, (reducer, scenes, expected) in cases.items():
        require_close(name, _reduced(service, reducer, scenes), expected)
    require_close("a scene without a cloud score", _at_pixel(service, _unmatched_link), np.nan)
    return "Composites count an overpass once, and cope with edges, gaps and no scenes."


def mosaics(service: Service) -> str:
    def two_tiles() -> ee.Image:
        ramp = position("x", GRID).subtract(WEST)
        # Each coarse pixel has the value of the fine one at its centre.
        tiles = (ramp.updateMask(side(6 * PIXEL_M)) for side in (ramp.lt, ramp.gte))
        coarse = projection(GRID, factor=3)
        return seamless(
            ee.ImageCollection([t.reproject(coarse).resample("bilinear") for t in tiles])
        )

    row = Tile(0, 0, 1, GRID.width)
    expected = (np.arange(GRID.width) + 0.5) * PIXEL_M
    # The service rounds the weights at an edge to 255ths.
    require_close("a ramp across two tiles", service.download_image(two_tiles, row), expected, 5e-3)
    return "Elevation tiles are interpolated across their edges."


def catalogue(service: Service) -> str:
    sensor = SENSORS["sentinel-2"]
    rule = sensor.cloud_mask(None)
    scenes = sensor.scenes(date(2022, 7, 1), date(2022, 8, 31), rule)
    red, pixels = sensor.clear_value("B4", rule), np.array([[0, 0], [0, 1]])
    if not (names := service.scene_names(scenes, pixels)):
        raise MismatchError("Earth Engine found no Sentinel-2 scene where there are some.")
    numbers = SceneConstant(tuple((name, float(n)) for n, name in enumerate(names)), -1)
    each = service.sample_scenes(scenes, [red, numbers + red * 0], names, pixels)
    if np.isnan(each).all():
        raise MismatchError("Earth Engine found no clear Sentinel-2 pixel in two summer months.")
    own_numbers = np.arange(len(names))[:, None] + each[:, 0] * 0
    require_close("each scene's own constant", each[:, 1], own_numbers)
    days = [name.rpartition("/")[2][:8] for name in names]
    expected = pd.DataFrame(each[:, 0]).groupby(days).min().median()
    found = service.download([Composite(scenes, "median", red)], Tile(0, 0, 1, 2))
    require_close("a Sentinel-2 median", found, expected)
    return f"A cloud-free Sentinel-2 median equals that of its {len(names)} scenes, read singly."


def sensors(service: Service) -> str:
    bands = {name: _year_of(sensor) for name, sensor in SENSORS.items()}
    values = iter(service.download([*chain(*bands.values())], PIXEL).ravel())
    for name, sensor in SENSORS.items():
        brightest = float(np.max([next(values) for _ in bands[name]]))
        _require_within(f"the brightest band of {name}", brightest, *BRIGHTEST[sensor.quantity])
    return "Every sensor has its bands, and they scale to plausible values."


def products(service: Service) -> str:
    values = service.download([product.band for product in PRODUCTS.values()], GRID.whole)
    found = {n: pd.Series(v.ravel()).median() for n, v in zip(PRODUCTS, values, strict=True)}
    # The models differ by the height of the trees, and by their errors on slopes.
    near_srtm = found["srtm"] - 60, found["srtm"] + 60
    for kind, ends in (
        (ELEVATION_MODELS, near_srtm),
        (LAND_COVERS, (10, 100)),
        (CANOPY_HEIGHTS, (0, 60)),
    ):
        for name in kind:
            _require_within(name, found[name], *ends)
    return "Every elevation model, land cover and canopy height is there, in its unit."


def _year_of(sensor: Sensor) -> list[Composite]:
    year = 2021 if sensor.is_yearly else 2010 if sensor.first_day.year < 2000 else 2022
    rule = sensor.cloud_mask(None)
    scenes = sensor.scenes(date(year, 1, 1), date(year, 12, 31), rule)
    return [Composite(scenes, "median", sensor.clear_value(band, rule)) for band in sensor.bands]


def _require_within(what: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise MismatchError(
            f"For {what}, Earth Engine gave {value:.4g} in place of {low:g} to {high:g}."
        )


def _reduced(service: Service, reducer: Reducer, scenes: Sequence[Scene]) -> float:
    def composite() -> ee.Image:
        images = [
            constant(value).updateMask(mask).set(SCENE_TIME, day * DAY_MS)
            for day, value, mask in scenes
        ]
        return reduce_scenes(ee.ImageCollection(images), reducer, YEAR, 1)

    return _at_pixel(service, composite)


def _unmatched_link() -> ee.Image:
    scene = ee.Image(constant(1).set(SCENE_INDEX, "unscored"))
    scores = ee.ImageCollection([constant(1).rename(["score"]).set(SCENE_INDEX, "0")])
    return scene.linkCollection(scores, ["score"]).select(["score"])


def _at_pixel(service: Service, build: Callable[[], ee.Image]) -> float:
    return service.download_image(build, PIXEL).item()
