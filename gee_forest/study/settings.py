"""The sections and keys of study.toml."""

import calendar
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gee_forest.ensembles.recipes import MODEL_NAMES, SELECTION_NAMES
from gee_forest.errors import suggestion
from gee_forest.features.sensors import SENSORS
from gee_forest.plots.layers import LAYER_SUFFIXES


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_choice(value: Any) -> Any:
    """One spelling for "Sentinel 2", "sentinel_2" and "sentinel-2"."""
    return re.sub(r"[ _]+", "-", value.strip().lower()) if isinstance(value, str) else value


def _one_of(*choices: str) -> BeforeValidator:
    def check(value: Any) -> str:
        for choice in choices:
            if _as_choice(str(value)).replace("-", "") == choice.replace("-", ""):
                return choice
        raise ValueError(f"'{value}' is not known. {suggestion(str(value), choices)}")

    return BeforeValidator(check)


def _as_path(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not value.strip():
        raise ValueError("the path is empty")
    if re.search(r"[\x00-\x1f]", value):
        raise ValueError("a backslash in double quotes starts an escape; write paths with /")
    return Path(value.replace("\\", "/")).expanduser()


def _as_date(value: Any) -> Any:
    if isinstance(value, date):
        return value
    parts = re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", str(value).strip())
    if not parts:
        raise ValueError(f"write {value} as year-month-day, such as 2020-06-30")
    year, month, day = map(int, parts.groups())
    if not 1 <= month <= 12 or not 1 <= day <= calendar.monthrange(year, month)[1]:
        raise ValueError(f"there is no day {value}")
    return date(year, month, day)


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("it is empty")
    return value.strip()


File = Annotated[Path, BeforeValidator(_as_path)]
Day = Annotated[date, BeforeValidator(_as_date)]
Name = Annotated[str, AfterValidator(_not_blank)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]
SensorName = Annotated[str, _one_of(*SENSORS)]
Choice = BeforeValidator(_as_choice)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        lowered = {key.lower(): value for key, value in content.items()}
        if len(lowered) < len(content):
            raise ValueError("a key is given twice, in different letter case")
        for key in lowered:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggestion(key, cls.model_fields)}")
        return lowered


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


class RegionSettings(Section):
    path: File | None = None
    layer: Name | None = None
    mask: File | None = None
    mask_layer: Name | None = None
    mask_values: Annotated[tuple[float, ...], BeforeValidator(_as_list)] | None = None

    @property
    def mask_file(self) -> Path | None:
        return None if str(self.mask).lower() == "none" else self.mask

    @property
    def mask_is_raster(self) -> bool:
        return self.mask_file is not None and self.mask_file.suffix.lower() not in LAYER_SUFFIXES

    @model_validator(mode="after")
    def _values_need_a_raster(self) -> Self:
        if self.mask_values is not None and not self.mask_is_raster:
            raise ValueError("`mask_values` needs a `mask` that is a raster")
        return self


class ImagerySettings(Section):
    sensor: SensorName
    start: Day
    end: Day
    composite: Annotated[Literal["median", "mean"], Choice] = "median"
    cloud_mask: Annotated[str, Choice] | None = None
    bands: Names | None = None
    indices: Names | None = None
    name: Name | None = None

    @model_validator(mode="after")
    def _fits_the_sensor(self) -> Self:
        sensor = SENSORS[self.sensor]
        if self.end < self.start:
            raise ValueError(f"the period ends ({self.end}) before it starts ({self.start})")
        if self.end < sensor.first_day:
            raise ValueError(
                f"there are no scenes in the period, as {sensor.title} begins on "
                f"{sensor.first_day}. Choose a later period or another sensor"
            )
        if self.cloud_mask and self.cloud_mask not in sensor.cloud_masks:
            hint = suggestion(self.cloud_mask, sensor.cloud_masks)
            raise ValueError(f"{self.sensor} has no cloud mask '{self.cloud_mask}'. {hint}")
        return self


class RasterSettings(Section):
    path: Annotated[tuple[File, ...], BeforeValidator(_as_list), Field(min_length=1)]
    name: Name | None = None
    band_names: Names | None = None
    bands: Names | None = None
    indices: Names = ()
    sensor: SensorName | None = None
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None
    resampling: Annotated[str, _one_of("auto", "nearest", "bilinear", "average", "mode")] = "auto"


class GridSettings(Section):
    like: File | None = None
    crs: Name | None = None
    resolution: Annotated[float, Field(gt=0)] | None = None


class EarthEngineSettings(Section):
    project: Name | None = None
    key_file: File | None = None
    url: Name | None = None
    workers: int | None = None


class ModelSettings(Section):
    name: Annotated[str, _one_of(*MODEL_NAMES)] = "auto"
    selection: Annotated[str, _one_of(*SELECTION_NAMES)] = "auto"
    parameters: dict[str, bool | int | float | str] = Field(default_factory=dict)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0


class ValidationSettings(Section):
    method: Annotated[str, _one_of("k-fold", "leave-one-out", "hold-out")] = "k-fold"
    folds: Annotated[int, Field(ge=2)] = 5
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2


class DesignSettings(Section):
    kind: Annotated[str, _one_of("purposive", "random", "systematic")] = "purposive"
    cluster: Name | None = None
    stratum: Name | None = None
    weight: Name | None = None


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
    imagery: Annotated[tuple[ImagerySettings, ...], BeforeValidator(_as_list)] = ()
    rasters: Annotated[tuple[RasterSettings, ...], BeforeValidator(_as_list)] = ()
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
