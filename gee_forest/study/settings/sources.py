"""The sections that give features."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gee_forest.errors import suggestion
from gee_forest.features.sensors import SENSORS
from gee_forest.study.settings.section import (
    Choice,
    Day,
    File,
    Name,
    Names,
    Section,
    as_list,
    one_of,
)

SensorName = Annotated[str, one_of(*SENSORS)]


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
    path: Annotated[tuple[File, ...], BeforeValidator(as_list), Field(min_length=1)]
    name: Name | None = None
    band_names: Names | None = None
    bands: Names | None = None
    indices: Names = ()
    sensor: SensorName | None = None
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None
    resampling: Annotated[str, one_of("auto", "nearest", "bilinear", "average", "mode")] = "auto"


class GridSettings(Section):
    like: File | None = None
    crs: Name | None = None
    resolution: Annotated[float, Field(gt=0)] | None = None


class EarthEngineSettings(Section):
    project: Name | None = None
    key_file: File | None = None
    url: Name | None = None
    workers: int | None = None
