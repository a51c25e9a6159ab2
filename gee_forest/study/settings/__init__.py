"""The sections and keys of study.toml."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gee_forest.study.settings.modelling import DesignSettings, ModelSettings, ValidationSettings
from gee_forest.study.settings.region import RegionSettings
from gee_forest.study.settings.section import Choice, File, Name, Names, Section, as_list
from gee_forest.study.settings.sources import (
    EarthEngineSettings,
    GridSettings,
    ImagerySettings,
    RasterSettings,
)


class PlotSettings(Section):
    path: File
    target: Name
    unit: str | None = None
    task: Annotated[Literal["regression"], Choice] = "regression"
    id: Name | None = None
    date: Name | None = None
    x: Name | None = None
    y: Name | None = None
    crs: Name | None = None
    predictors: Names = ()
    sheet: Name | None = None
    layer: Name | None = None
    encoding: Name | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Name | None = None


class UnitSettings(Section):
    path: File
    id: Name | None = None


class OutputSettings(Section):
    folder: File = Path("results")
    tile_size: Annotated[int, Field(ge=16, le=4096)] = 512


class Settings(Section):
    title: Name | None = None
    note: Name | None = None
    plots: PlotSettings
    region: RegionSettings = RegionSettings()
    imagery: Annotated[tuple[ImagerySettings, ...], BeforeValidator(as_list)] = ()
    rasters: Annotated[tuple[RasterSettings, ...], BeforeValidator(as_list)] = ()
    grid: GridSettings = GridSettings()
    earthengine: EarthEngineSettings = EarthEngineSettings()
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    design: DesignSettings = DesignSettings()
    units: UnitSettings | None = None
    output: OutputSettings = OutputSettings()

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if not (self.imagery or self.rasters or self.plots.predictors):
            raise ValueError(
                "the study has no features. Add [[imagery]] or [[rasters]], or list the columns "
                "that already hold features as `predictors` under [plots]"
            )
        if not self.has_sources and (self.region.path or self.region.mask_file):
            raise ValueError(
                "[region] asks for a map, but the predictors "
                f"({', '.join(self.plots.predictors)}) have no source that can be mapped. Add "
                "[[imagery]] or [[rasters]] that give them, or remove [region]"
            )
        return self

    @property
    def has_sources(self) -> bool:
        return bool(self.imagery or self.rasters)

    @property
    def makes_map(self) -> bool:
        """Earth Engine has no extent of its own, so it needs a region to map."""
        return bool(self.rasters or (self.imagery and self.region.path))
