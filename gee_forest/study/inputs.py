"""What a study's settings point to, each read once and only when a step asks for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geopandas import GeoSeries

from gee_forest.earthengine.connection import Connection
from gee_forest.errors import InputError
from gee_forest.features.calibration import Calibration, Samples, When
from gee_forest.features.engine import Engine
from gee_forest.features.expression import Expression
from gee_forest.features.feature import Feature
from gee_forest.features.sources import Scenes
from gee_forest.grid import Grid, Tile
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from gee_forest.local.polygons import PolygonLand
from gee_forest.mapping.calibration_sample import calibration_pixels
from gee_forest.mapping.land import Land
from gee_forest.mapping.saved_recipe import saved_recipe
from gee_forest.mapping.stack import Stack
from gee_forest.plots.plots import Plots, read_plots
from gee_forest.study.imagery import count_name, scenes_of
from gee_forest.study.layout import Layout
from gee_forest.study.masks import mask_land
from gee_forest.study.settings import Settings
from gee_forest.study.sources import dem_band, raster_bands, study_features
from gee_forest.study.trees import plots_from_trees
from gee_forest.study.years import map_shift

if TYPE_CHECKING:
    from gee_forest.earthengine.collected import CollectedEngine
    from gee_forest.earthengine.tasks import Tasks


class Inputs:
    def __init__(self, settings: Settings, folder: Path, cache: Path) -> None:
        self.settings, self.folder, self.cache = settings, folder, cache
        # Tasks and what they made. Unlike the cache, this is worth keeping.
        self.exports = folder / "exports"
        self.files = Files(folder)
        self.layout = Layout(settings, self.files, lambda: self.plots)

    @property
    def title(self) -> str:
        plots = self.settings.plots
        return self.settings.title or f"{plots.target} from {plots.path.name}"

    @property
    def grid(self) -> Grid:
        return self.layout.grid

    @property
    def region(self) -> GeoSeries | None:
        return self.layout.region

    @cached_property
    def plots(self) -> Plots:
        plots, design = self.settings.plots, self.settings.design
        read: Callable[..., Plots] = read_plots
        if trees := self.settings.trees:
            sizes = plots.model_dump(include={"radius_m", "side_m"})
            read = partial(plots_from_trees, trees, self.folder, sizes)
        return read(
            self.folder / plots.path,
            **plots.model_dump(exclude={"path", "unit", "radius_m", "side_m"}),
            **design.model_dump(exclude={"kind"}),
            by=self.settings.validation.by,
            need_location=self.settings.has_sources
            and bool(plots.x or not plots.predictors + plots.categories),
        )

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The features as defined, before calibration."""
        return study_features(self)

    @cached_property
    def region_lands(self) -> list[Land]:
        """The region or else, where it is not the whole grid, the land that the imagery covers."""
        if self.region is not None:
            return [PolygonLand(self.region, self.grid)]
        area, grid = self.layout.area, self.grid
        if not self.settings.makes_map or area.covers(grid.crop(grid.whole.padded(-1)).outline):
            return []
        return [PolygonLand(GeoSeries([area], crs=grid.crs), grid)]

    @cached_property
    def region_tiles(self) -> dict[Tile, int]:
        """The tiles that touch the region, each with its number of pixels in it."""
        from gee_forest.mapping.maps import land_pixels  # Sampling needs no model's libraries.

        return land_pixels(self.region_lands, self.grid, self.settings.output.tile_size)

    @cached_property
    def mask_lands(self) -> list[Land]:
        return [mask_land(mask, self) for mask in self.settings.region.masks]

    @property
    def lands(self) -> list[Land]:
        """Plots beyond a [[polygons]] layer are unused, so the map ends there for any model."""
        layers = [self.local.land(one.path.as_posix(), one.layer) for one in self.settings.polygons]
        return [*self.region_lands, *self.mask_lands, *layers]

    @cached_property
    def local(self) -> LocalEngine:
        return LocalEngine(self.grid, self.files)

    @cached_property
    def connection(self) -> Connection:
        options = self.settings.earthengine.model_dump(exclude_none=True)
        if "key_file" in options:
            options["key_file"] = self.folder / options["key_file"]
        return Connection(**options)

    @cached_property
    def earth_engine(self) -> "CollectedEngine":
        # Imported on use, as many studies are of files alone.
        from gee_forest.earthengine.collected import CollectedEngine

        return CollectedEngine(self.grid, self.connection, self.cache, self.exports)

    @cached_property
    def tasks(self) -> "Tasks":
        from gee_forest.earthengine.tasks import Tasks  # The client takes a second to import.

        return Tasks(self.connection, self.exports)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self._calibration_sample, self._scene_calibration_sample)

    def stack(self, features: Sequence[Feature], when: When = 0) -> Stack:
        """The features, calibrated, with their seasons moved."""
        expressions = self.calibration.resolve((one.expression for one in features), when)
        ready = [replace(one, expression=e) for one, e in zip(features, expressions, strict=True)]
        return self._stack_of(ready)

    def map_stack(self, names: Sequence[str], sampled: Mapping[str, Any]) -> Stack:
        """The named features as the map sees them, given the facts of the sample step."""
        self.calibration.constants |= sampled["constants"]
        features, shift = {one.name: one for one in self.features}, map_shift(self.settings)
        if shift and 0 in (counts := self.scene_counts(shift)).values():
            period = min(counts, key=counts.__getitem__)
            raise InputError(f"There is no scene of {period}. Choose another [output] year.")
        return self.stack([features[name] for name in names], shift)

    def scene_counts(self, years_later: int) -> dict[str, int]:
        counts = {}
        for imagery in self.settings.imagery:
            scenes = scenes_of(imagery).moved(years_later)
            counts[count_name(imagery, scenes)] = self.engine_of(scenes).scene_count(scenes)
        return counts

    def recipe(self, names: Sequence[str], sampled: Mapping[str, Any]) -> dict[str, Any]:
        """What a model file keeps of the named features."""
        described = [one for one in sampled["features"] if one["name"] in names]
        if not self.settings.has_sources:
            return {"features": described}
        bands = [
            (band, entry.model_dump(include={"scale", "offset"}))
            for entry in self.settings.rasters
            for band in raster_bands(entry, self)
        ]
        if dem := self.settings.terrain and dem_band(self.settings.terrain, self):
            bands.append((dem, {}))
        expressions = {one.name: one.expression for one in self.features if one.name in names}
        return saved_recipe(described, expressions, sampled["constants"], bands, self.local)

    @cached_property
    def _calibration_pixels(self) -> tuple[Any, Any]:
        return calibration_pixels(self.grid, self.region_lands, self.mask_lands)

    def _stack_of(self, features: Sequence[Feature]) -> Stack:
        remote = self.earth_engine if any(one.is_remote for one in features) else None
        return Stack(features, self.local, remote)

    def engine_of(self, scenes: Scenes) -> Engine:
        return self.local if scenes.folder else self.earth_engine

    def _calibration_sample(self, expressions: Sequence[Expression]) -> Samples:
        features = [Feature("", expression, "", "") for expression in expressions]
        return self._stack_of(features).sample(*self._calibration_pixels)

    def _scene_calibration_sample(
        self, scenes: Scenes, expressions: Sequence[Expression]
    ) -> Mapping[str, Samples]:
        return self.engine_of(scenes).sample_scenes(scenes, expressions, *self._calibration_pixels)
