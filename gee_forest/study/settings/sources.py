"""The sections that give features."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gee_forest.errors import suggestion
from gee_forest.features import terrain
from gee_forest.features.products import ELEVATION_MODELS
from gee_forest.features.sensors import SENSORS, CloudMask
from gee_forest.features.sources import Folder
from gee_forest.study.settings.section import (
    Choice,
    Day,
    File,
    Many,
    Name,
    Names,
    Positive,
    Section,
    as_list,
    one_of,
)

SensorName = Annotated[str, one_of(*SENSORS)]
Angle = Annotated[float, Field(ge=0, le=360)]
Sectors = Annotated[
    tuple[tuple[Angle, Angle], ...],
    # One sector may be given without a list around it.
    BeforeValidator(lambda ranges: ranges if list in map(type, as_list(ranges)) else [ranges]),
]


class SpectralSettings(Section):
    """What can be made of one image's bands."""

    name: Name | None = None
    bands: Names | None = None
    indices: Names | None = None
    ratios: bool = False
    tasseled_cap: bool = False
    components: Annotated[int, Field(ge=0)] = 0
    scale: float | None = None
    offset: float | None = None


class ImagerySettings(SpectralSettings):
    sensor: SensorName
    start: Day
    end: Day
    folder: File | None = None
    composite: Annotated[Literal["median", "mean"], Choice] = "median"
    cloud_mask: Annotated[str, Choice] | None = None
    count: bool = False
    fixed: bool = False
    correction: Annotated[str, one_of("none", "scs+c")] = "none"
    resampling: Annotated[str, one_of("nearest", "bilinear", "sharpen")] = "nearest"

    @property
    def local_scenes(self) -> Folder | None:
        if self.folder is None:
            return None
        return Folder(self.folder.as_posix(), self.sensor, self.scale, self.offset)

    @property
    def clear_pixels(self) -> CloudMask:
        return SENSORS[self.sensor].cloud_mask(self.cloud_mask, is_local=bool(self.folder))

    @property
    def is_season(self) -> bool:
        """Whether the period can stand for the same one of any year."""
        return not self.fixed and self.end - self.start < timedelta(366)

    @model_validator(mode="after")
    def _fits_the_sensor(self) -> Self:
        sensor = SENSORS[self.sensor]
        if self.end < self.start:
            raise ValueError(f"the period ends ({self.end}) before it starts ({self.start})")
        if self.end < sensor.first_day and not self.folder:
            raise ValueError(
                f"there are no scenes in the period, as {sensor.title} begins on "
                f"{sensor.first_day}. Choose a later period or another sensor"
            )
        if self.cloud_mask and self.cloud_mask not in sensor.cloud_masks:
            hint = suggestion(self.cloud_mask, sensor.cloud_masks)
            raise ValueError(f"{self.sensor} has no cloud mask '{self.cloud_mask}'. {hint}")
        if self.folder and self.clear_pixels.link:
            raise ValueError(f'local scenes have no {self.cloud_mask}; use cloud_mask = "scl"')
        if not sensor.sun and (self.folder or self.correction != "none"):
            raise ValueError(
                f"`folder` and `correction` are for optical sensors, not {self.sensor}"
            )
        if self.ratios and sensor.quantity != "reflectance":
            raise ValueError(f"`ratios` of {sensor.quantity} mean nothing; subtract in a formula")
        if not self.folder and (self.scale, self.offset) != (None, None):
            raise ValueError("`scale` and `offset` are for a `folder`; Earth Engine's are known")
        return self


class Factor(Section):
    """A raster or an asset may hold class codes, with or without names for them."""

    categorical: bool = False
    classes: dict[Name, float] | None = None

    @property
    def categories(self) -> dict[str, float] | None:
        return self.classes or ({} if self.categorical else None)

    @model_validator(mode="after")
    def _codes_are_distinct(self) -> Self:
        if self.classes and len(set(self.classes.values())) < len(self.classes):
            raise ValueError("each of the `classes` needs a code of its own")
        return self


class RasterSettings(SpectralSettings, Factor):
    path: Annotated[Many[File], Field(min_length=1)]
    band_names: Names | None = None
    sensor: SensorName | None = None
    nodata: float | Literal["none"] | None = None
    resampling: Annotated[str, one_of("auto", "nearest", "bilinear", "average", "mode")] = "auto"

    @model_validator(mode="after")
    def _codes_are_not_blended(self) -> Self:
        if self.categories is not None and self.resampling in ("bilinear", "average"):
            raise ValueError(f"{self.resampling} resampling would blend the class codes")
        return self


class AssetSettings(Factor):
    id: Name
    name: Name | None = None
    bands: Names | None = None
    scale: float = 1
    offset: float = 0
    resampling: Annotated[Literal["nearest", "bilinear"], Choice] = "nearest"


class PolygonSettings(Section):
    path: File
    layer: Name | None = None
    name: Name | None = None
    fields: Names = ()
    categories: Names = ()

    @model_validator(mode="after")
    def _names_a_field(self) -> Self:
        if not self.fields + self.categories:
            raise ValueError("list the attributes to use as `fields`")
        return self


class TerrainSettings(Section):
    dem: File = Path("copernicus")
    unit: Annotated[str, one_of("m", "ft")] | None = None
    features: Many[Annotated[str, one_of(*terrain.FEATURES)]] = (
        "elevation",
        "slope",
        "northness",
        "eastness",
    )
    aspect_classes: dict[Name, Sectors] | None = None

    @property
    def dem_file(self) -> Path | None:
        return None if str(self.dem).lower() in ELEVATION_MODELS else self.dem

    @model_validator(mode="after")
    def _classes_fill_the_circle(self) -> Self:
        if self.unit == "ft" and not self.dem_file:
            raise ValueError(f"`unit` is for a file; {self.dem} is in metres")
        sectors = sorted(one for ranges in (self.aspect_classes or {}).values() for one in ranges)
        for (_, end), (start, _) in zip(sectors, sectors[1:] + sectors[:1], strict=True):
            if end % 360 != start % 360:
                raise ValueError(
                    f"`aspect_classes` must cover every bearing once, but a sector ends at {end:g} "
                    f"and the next starts at {start:g}"
                )
        return self


class GridSettings(Section):
    like: File | None = None
    crs: Name | None = None
    resolution: Positive | None = None


class EarthEngineSettings(Section):
    project: Name | None = None
    key_file: File | None = None
    url: Name | None = None
    workers: int | None = None
