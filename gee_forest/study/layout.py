"""Where a study lies: its local imagery, its region, and the grid that follows from them."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import shapely
from geopandas import GeoSeries

from gee_forest.errors import InputError
from gee_forest.features.products import PRODUCTS
from gee_forest.features.sensors import SENSORS
from gee_forest.grid import WGS_84, Grid, unwrapped, utm_zone
from gee_forest.local.files import Files
from gee_forest.local.polygons import in_crs, in_sight
from gee_forest.local.raster import Raster
from gee_forest.local.scenes.scene import Scene
from gee_forest.mapping import extent
from gee_forest.plots.layers import read_polygons
from gee_forest.plots.plots import Plots
from gee_forest.plots.shapes import parse_crs
from gee_forest.study.settings import Settings
from gee_forest.study.settings.sources import ImagerySettings

FINEST_DEFAULT_M = 10
TREE_SIZED_M = 4


class Layout:
    def __init__(self, settings: Settings, files: Files, plots: Callable[[], Plots]) -> None:
        self._settings, self._files, self._plots = settings, files, plots
        self._scene_grids = cache(self._find_scene_grids)

    @cached_property
    def _rasters(self) -> list[Raster]:
        return [self._files.raster(path) for path in dict.fromkeys(self._settings.raster_files)]

    @cached_property
    def region(self) -> GeoSeries | None:
        path, layer = self._settings.region.path, self._settings.region.layer
        return read_polygons(self._files.root / path, layer=layer) if path else None

    def scenes(self, imagery: ImagerySettings) -> list[Scene]:
        """The scenes on disk of an entry's period. Those on Earth Engine are not listed."""
        if not imagery.local_scenes:
            return []
        found = self._files.scenes_in(imagery.local_scenes)
        if within := [scene for scene in found if imagery.start <= scene.day <= imagery.end]:
            return within
        raise InputError(
            f"{imagery.folder} has no scene from {imagery.start} to {imagery.end}. Its scenes "
            f"date from {found[0].day} to {found[-1].day}; change `start` and `end`."
        )

    @cached_property
    def grid(self) -> Grid:
        return extent.crop_to(self._pixels, self.area, is_mapped=self._settings.makes_map)

    @cached_property
    def area(self) -> shapely.Geometry:
        """The part of the region's bounds that all local imagery covers, in the grid's CRS."""
        pixel = self._pixels
        box = shapely.box(*shapely.total_bounds(in_crs(self._whereabouts, pixel)))
        covered = self._covered(pixel, None if self.region is None else box)
        return box.buffer(abs(pixel.transform.a)) if covered is None else covered

    def _covered(self, near: Grid, area: shapely.Geometry | None) -> shapely.Geometry | None:
        for imagery in self._local_imagery:
            outlines = [near.from_crs(one.outline, one.crs) for one in self._scene_grids(imagery)]
            scenes = shapely.union_all([one for one in outlines if np.isfinite(one.bounds).all()])
            area = scenes if area is None else area.intersection(scenes)
            if not area.area:
                raise InputError(f"No scene of the period in {imagery.folder} covers the region.")
        if not self._rasters:
            return area
        common = extent.common_extent(self._rasters, near.crs, area)
        return near.from_crs(common, near.crs)

    @property
    def _local_imagery(self) -> list[ImagerySettings]:
        return [imagery for imagery in self._settings.imagery if imagery.folder]

    def _find_scene_grids(self, imagery: ImagerySettings) -> list[Grid]:
        """The distinct grids of the scenes' finest bands, the most usual first."""
        bands = SENSORS[imagery.sensor].bands

        def finest(scene: Scene) -> Grid:
            name = min(set(scene.bands) & set(bands), key=lambda n: (bands[n].resolution_m, n))
            return Raster(scene.bands[name].path).grid

        return [grid for grid, _ in Counter(map(finest, self.scenes(imagery))).most_common()]

    @cached_property
    def _local_grids(self) -> list[Grid]:
        """The grids that may be the study's: of imagery, or else other rasters, or else terrain."""
        entries = self._settings.rasters
        spectral = [one for one in entries if one.sensor or one.indices or one.tasseled_cap]
        grids = [self._scene_grids(imagery)[0] for imagery in self._local_imagery]
        grids += [self._files.raster(path).grid for one in spectral for path in one.path]
        if grids or self._settings.imagery:
            return grids
        paths = [path for one in entries for path in one.path] or self._settings.raster_files
        return [self._files.raster(path).grid for path in paths]

    @cached_property
    def _whereabouts(self) -> GeoSeries:
        """Something that says where on Earth the study is."""
        grids = self._local_grids or [raster.grid for raster in self._rasters]
        if self.region is not None:
            # No one map projection shows a region of half the world.
            near = in_sight(self.region, extent.finest(grids)) if grids else self.region
            return self.region if near.empty else near
        if grids:
            finest = extent.finest(grids)
            return GeoSeries([self._covered(finest, None)], crs=finest.crs)
        geometry = self._plots().geometry
        if geometry is None:
            raise InputError("These sources need plots with coordinates, or a [region].")
        return geometry.dropna()

    @cached_property
    def _middle(self) -> Grid:
        """A pixel in degrees in the middle of the study, which may lie astride the antimeridian."""
        places = self._whereabouts.explode().to_crs(WGS_84).to_numpy()
        places = places[np.isfinite(shapely.bounds(places)).all(axis=1)]
        bounds = shapely.bounds(unwrapped(places, WGS_84, places[0].centroid.x))
        if self.region is None and len(places) > 1:
            # The middle plot, so that one mistyped plot cannot move the zone.
            bounds = np.sort(bounds, axis=0)[[len(places) // 2]]
        lon, lat = (bounds[:, :2].min(axis=0) + bounds[:, 2:].max(axis=0)) / 2
        return extent.lattice(WGS_84, 1e-9, (lon, lat)).near(0)

    @cached_property
    def joined(self) -> int:
        """How many pixels across are joined into one of a plot's size; 1 if none are."""
        wanted, plots = self._settings.grid, self._settings.plots
        size_m = self._default_pixels.pixel_at(self._middle).pixel_size_m
        if wanted.like or wanted.resolution or size_m >= TREE_SIZED_M:
            return 1
        # One such pixel shows a crown or a gap, and says little of the plot around it.
        side_m = plots.side_m or math.sqrt(math.pi) * (plots.radius_m or 0)
        return max(1, round(side_m / size_m))

    @cached_property
    def _pixels(self) -> Grid:
        """The middle pixel of the grid: that of the finest imagery, as the user adjusts it."""
        wanted, default = self._settings.grid, self._default_pixels.coarsened(self.joined)
        crs = parse_crs(wanted.crs) if wanted.crs else None
        return extent.adjusted(default, crs, wanted.resolution).pixel_at(self._middle).near(0)

    @cached_property
    def _default_pixels(self) -> Grid:
        if like := self._settings.grid.like:
            return self._files.raster(like).grid
        sensors = [SENSORS[one.sensor] for one in self._settings.imagery if not one.folder]
        grids = self._local_grids + [self._in_utm(s.resolution_m, s.edge_m) for s in sensors]
        if not grids:
            return self._in_utm(self._product_resolution_m(), 0)
        here = [grid.pixel_at(self._middle) for grid in grids]
        return grids[here.index(extent.finest(here))]

    def _product_resolution_m(self) -> float:
        settings = self._settings
        names = [asset.id for asset in settings.assets]
        names += [str(settings.terrain.dem)] if settings.terrain else []
        known = [PRODUCTS[name.lower()].resolution_m for name in names if name.lower() in PRODUCTS]
        if not known and not settings.grid.resolution:
            raise InputError(
                "No source tells what size the pixels should be. Set [grid] resolution."
            )
        return max(FINEST_DEFAULT_M, min(known, default=0))

    def _in_utm(self, resolution_m: float, edge_m: float) -> Grid:
        return extent.sensor_lattice(utm_zone(*self._middle.centre), resolution_m, edge_m)
