"""Checks, at run time, of what the service could otherwise get wrong in silence."""

import logging
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyproj import Geod, Transformer

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import AssetBand, Scenes
from gee_forest.grid import Grid

logger = logging.getLogger(__name__)

WGS84_UTM_CODES = {*range(32601, 32661), *range(32701, 32761)}
# Half a Sentinel-2 pixel.
MAX_SHIFT_M = 5.0
# Of a value: many roundings to float32.
ROUNDING = 1e-5
# Rounding can also tip a pixel over a threshold, such as a cloud mask's or a tree's.
STRAY_SHARE = 0.01
ASSET_ID = re.compile(r"\w[\w.:-]*(/[\w-][\w.:-]*)+", re.ASCII)


class Asset(NamedTuple):
    is_collection: bool
    # A collection's are those of its first image.
    bands: list[str]
    updated: str


def check_scenes(scenes: Scenes, found: int, usable: int) -> None:
    """`usable` counts the scenes that have their linked bands. The others are wholly masked."""
    which = f"of {listing(scenes.collections)} from {scenes.start} to {scenes.end}"
    if found == 0:
        raise InputError(
            f"No scene {which} covers the study area. {_how_to_find(scenes)}, and check the "
            "coordinates and CRS of the plots and the region."
        )
    remedy = 'Set cloud_mask = "scl" under [[imagery]] to use them.'
    if usable == 0:
        raise InputError(f"None of the {found} scenes {which} has a Cloud Score+ image. {remedy}")
    if usable < found:
        left_out = f"{found - usable} of the {found} scenes {which}"
        logger.warning("Left out for lack of a Cloud Score+ image: %s. %s", left_out, remedy)


def _how_to_find(scenes: Scenes) -> str:
    sensor = next((s for s in SENSORS.values() if s.collections == scenes.collections), None)
    if sensor and sensor.is_yearly:
        return (
            f"{sensor.title} has one image a year from {sensor.first_day.year} on, published after "
            "the year has ended. Choose another year under [[imagery]]"
        )
    if sensor and scenes.end < sensor.first_day.isoformat():
        return (
            f"{sensor.title} begins on {sensor.first_day}. Choose a later period or another sensor "
            "under [[imagery]]"
        )
    return "Widen start and end or choose another sensor under [[imagery]]"


def check_asset_id(asset: str) -> None:
    if not ASSET_ID.fullmatch(asset):
        raise InputError(
            f"'{asset}' is not the id of an Earth Engine asset. Ids look like 'USGS/SRTMGL1_003' "
            "or 'projects/my-project/assets/height'."
        )


def check_asset_band(node: AssetBand, asset: Asset) -> None:
    which = f"The Earth Engine asset '{node.asset}'"
    if asset.is_collection != node.is_collection:
        state = "now" if asset.is_collection else "no longer"
        raise InputError(f"{which} is {state} a collection. Name it by this id under [[assets]].")
    if node.band not in asset.bands:
        hint = suggestion(node.band, asset.bands)
        raise InputError(f"{which} has no band '{node.band}'. {hint}")


def check_placement(grid: Grid, locate: Callable[[float, float], tuple[float, float]]) -> None:
    """The service may read a CRS with other axes or another datum, which would shift the map."""
    if grid.crs.to_epsg(min_confidence=100) in WGS84_UTM_CODES:
        return
    x, y = map(float, grid.to_world(grid.height / 2, grid.width / 2))
    ours = Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(x, y)
    shift_m = Geod(ellps="WGS84").inv(*ours, *locate(x, y))[2]
    if not shift_m <= MAX_SHIFT_M:
        raise InputError(
            f"Earth Engine places the CRS '{grid.crs.name}' {shift_m:,.0f} m from where it "
            "should be, so imagery and plots would not line up. Use a WGS 84 UTM zone for the grid."
        )


def check_agreement(pairs: NDArray) -> None:
    """A model is fitted to sampled values, and its map is made from blocks and exports."""
    sampled, mapped = pairs.T
    slack = ROUNDING * np.nan_to_num(np.abs(sampled)).mean(dtype=float)
    wrong = np.flatnonzero(~np.isclose(mapped, sampled, ROUNDING, slack, equal_nan=True))
    if len(wrong) > max(1, STRAY_SHARE * len(sampled)):
        raise InputError(
            "No map was made, as its data differ from the values sampled earlier for its model: "
            f"at {len(wrong)} of {len(sampled)} places in one layer, such as "
            f"{mapped[wrong[0]]:.7g} for {sampled[wrong[0]]:.7g}. The imagery has probably "
            "changed. Move the whole results folder away, with its .cache, and any collected "
            "exports too. Then run again."
        )
