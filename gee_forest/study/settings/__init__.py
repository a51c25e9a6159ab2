"""The sections and keys of study.toml."""

from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

from gee_forest.study.settings.derived import FeatureSettings, TextureSettings, WindowSettings
from gee_forest.study.settings.modelling import (
    ClassSettings,
    DesignSettings,
    ModelSettings,
    ValidationSettings,
)
from gee_forest.study.settings.output import ExportSettings, OutputSettings, UpdateSettings
from gee_forest.study.settings.plots import PlotSettings, TreeSettings
from gee_forest.study.settings.region import RegionSettings
from gee_forest.study.settings.section import Many, Name, Section
from gee_forest.study.settings.sources import (
    AssetSettings,
    EarthEngineSettings,
    GridSettings,
    ImagerySettings,
    PolygonSettings,
    RasterSettings,
    TerrainSettings,
)
from gee_forest.study.settings.units import EstimateSettings, UnitSettings


class Settings(Section):
    version: Literal[1] = 1
    title: Name | None = None
    note: Name | None = None
    trees: TreeSettings | None = None  # before `plots`, whose unit it gives
    plots: PlotSettings
    region: RegionSettings = RegionSettings()
    imagery: Many[ImagerySettings] = ()
    rasters: Many[RasterSettings] = ()
    assets: Many[AssetSettings] = ()
    polygons: Many[PolygonSettings] = ()
    terrain: TerrainSettings | None = None
    textures: Many[TextureSettings] = ()
    windows: Many[WindowSettings] = ()
    features: FeatureSettings = FeatureSettings()
    grid: GridSettings = GridSettings()
    earthengine: EarthEngineSettings = EarthEngineSettings()
    classes: ClassSettings = ClassSettings()
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    design: DesignSettings = DesignSettings()
    units: UnitSettings | None = None
    estimate: EstimateSettings = EstimateSettings()
    output: OutputSettings = OutputSettings()
    export: ExportSettings = ExportSettings()
    update: UpdateSettings = UpdateSettings()

    @field_validator("plots")
    @classmethod
    def _unit_from_trees(cls, plots: PlotSettings, info: ValidationInfo) -> PlotSettings:
        if trees := info.data.get("trees"):
            return plots.model_copy(update={"unit": trees.unit_of(plots.target, plots.unit)})
        return plots

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if not (self.has_sources or self.plots.predictors or self.plots.categories):
            raise ValueError(
                "the study has no features. Add [[imagery]] or [[rasters]], or list the columns "
                "that already hold features as `predictors` under [plots]"
            )
        if not self.has_sources and (self.region.path or self.region.masks):
            raise ValueError(
                "[region] asks for a map, but the predictors "
                f"({', '.join(self.plots.predictors)}) have no source that can be mapped. Add "
                "[[imagery]] or [[rasters]] that give them, or remove [region]"
            )
        return self

    @property
    def has_sources(self) -> bool:
        return any((self.imagery, self.rasters, self.assets, self.polygons, self.terrain))

    @property
    def raster_files(self) -> list[Path]:
        paths = [path for entry in self.rasters for path in entry.path]
        return paths + ([self.terrain.dem_file] if self.terrain and self.terrain.dem_file else [])

    @property
    def makes_map(self) -> bool:
        """Only imagery on disk has an extent of its own; other sources need a region."""
        on_disk = self.raster_files or any(imagery.folder for imagery in self.imagery)
        return bool(on_disk or (self.has_sources and self.region.path))
