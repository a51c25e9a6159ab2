"""What a study's settings point to, each read once and only when a step asks for it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from geopandas import GeoSeries
from pyproj import CRS
from pyproj.exceptions import CRSError

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.engine import EarthEngine
from gee_forest.errors import InputError
from gee_forest.features.feature import Feature
from gee_forest.features.sensors import SENSORS
from gee_forest.grid import Grid
from gee_forest.local.engine import LocalEngine
from gee_forest.local.raster import Raster
from gee_forest.mapping import extent
from gee_forest.mapping.land import Land, PolygonLand, RasterLand
from gee_forest.mapping.stack import Stack
from gee_forest.plots.layers import read_polygons
from gee_forest.plots.plots import Plots, read_plots
from gee_forest.study.settings import Settings
from gee_forest.study.sources import study_features


class Inputs:
    def __init__(self, settings: Settings, folder: Path, cache: Path) -> None:
        self.settings, self.folder, self.cache = settings, folder, cache

    @property
    def title(self) -> str:
        plots = self.settings.plots
        return self.settings.title or f"{plots.target} from {plots.path.name}"

    @cached_property
    def plots(self) -> Plots:
        plots, design = self.settings.plots, self.settings.design
        return read_plots(
            self.folder / plots.path,
            **plots.model_dump(exclude={"path", "unit", "task"}),
            **design.model_dump(exclude={"kind"}),
            by=self.settings.validation.by,
            need_location=not plots.predictors or (self.settings.has_sources and bool(plots.x)),
        )

    @cached_property
    def rasters(self) -> dict[Path, Raster]:
        paths = [path for group in self.settings.rasters for path in group.path]
        return {path: Raster(self.folder / path) for path in paths}

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return study_features(self.settings, self.rasters)

    @cached_property
    def region(self) -> GeoSeries | None:
        region = self.settings.region
        return read_polygons(self.folder / region.path, layer=region.layer) if region.path else None

    @cached_property
    def grid(self) -> Grid:
        pixels, rasters = self._pixels(), list(self.rasters.values())
        if self.region is not None:
            area = shapely.box(*self.region.to_crs(pixels.crs).total_bounds)
        elif rasters:
            area = extent.common_extent(rasters, pixels.crs)
        else:
            around = shapely.box(*self._whereabouts.to_crs(pixels.crs).total_bounds)
            area = around.buffer(abs(pixels.transform.a))
        if rasters and self.region is not None:
            area = extent.common_extent(rasters, pixels.crs, within=area)
        return extent.crop_to(pixels, area)

    @cached_property
    def region_land(self) -> Land | None:
        return None if self.region is None else PolygonLand(self.region, self.grid)

    @cached_property
    def mask_land(self) -> Land | None:
        region = self.settings.region
        if not region.mask_file:
            return None
        path = self.folder / region.mask_file
        if region.mask_is_raster:
            return RasterLand(path, self.grid, region.mask_values)
        return PolygonLand(read_polygons(path, layer=region.mask_layer), self.grid)

    @property
    def lands(self) -> list[Land]:
        return [land for land in (self.region_land, self.mask_land) if land]

    @cached_property
    def earth_engine(self) -> EarthEngine:
        options = self.settings.earthengine.model_dump(exclude_none=True)
        if "key_file" in options:
            options["key_file"] = self.folder / options["key_file"]
        return EarthEngine(self.grid, Connection(**options), self.cache)

    def map_stack(self, names: Sequence[str], sampled: Mapping[str, Any]) -> Stack:
        """The named features as the map sees them, given the facts of the sample step."""
        features = {feature.name: feature for feature in self.features}
        return self.stack([features[name] for name in names])

    def recipe(self, names: Sequence[str], sampled: Mapping[str, Any]) -> dict[str, Any]:
        """What a model file keeps of the named features."""
        return {"features": [one for one in sampled["features"] if one["name"] in names]}

    def stack(self, features: Sequence[Feature]) -> Stack:
        remote = self.earth_engine if self.settings.imagery else None
        return Stack(features, LocalEngine(self.grid, self.folder), remote)

    @property
    def _whereabouts(self) -> GeoSeries:
        """Something that says where on Earth the study is."""
        if self.region is not None:
            return self.region
        if rasters := list(self.rasters.values()):
            crs = extent.finest_grid(rasters).crs
            return GeoSeries([extent.common_extent(rasters, crs)], crs=crs)
        if self.plots.geometry is None or self.plots.geometry.isna().all():
            raise InputError("Imagery needs plots with coordinates, or a [region].")
        return self.plots.geometry.dropna()

    def _pixels(self) -> Grid:
        """The lattice of the grid: the user's, the finest sensor's, or the finest raster's."""
        wanted = self.settings.grid
        if wanted.like:
            default = Raster(self.folder / wanted.like).grid
        elif not self.settings.imagery:
            default = extent.finest_grid(list(self.rasters.values()))
        else:
            names = [imagery.sensor for imagery in self.settings.imagery]
            sensor = min((SENSORS[name] for name in names), key=lambda one: one.resolution_m)
            lon, lat = np.array(self._whereabouts.to_crs(4326).bounds).reshape(-1, 2).T
            default = extent.sensor_lattice(
                extent.utm_zone(lon, lat), sensor.resolution_m, sensor.edge_m
            )
        return extent.adjusted(default, _crs(wanted.crs) if wanted.crs else None, wanted.resolution)


def _crs(text: str) -> CRS:
    try:
        return CRS(text)
    except CRSError as error:
        raise InputError(f"[grid] crs '{text}' is not known. Write it like EPSG:32650.") from error
