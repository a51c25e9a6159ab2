"""The sections that say where results go: the map, batch exports and updates."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from gee_forest.earthengine.destinations import ASSET, Destination
from gee_forest.features.sources import INGESTION_DELAY
from gee_forest.study.settings.section import Day, File, Many, Name, Positive, Section, one_of

# The service computes an export in squares of this side, and files hold whole squares.
SHARD = 256
FIRST_LANDSAT = date(1972, 1, 1)


class OutputSettings(Section):
    folder: File = Path("results")
    year: Annotated[int, Field(ge=1972, le=2200)] | None = None
    tile_size: Annotated[int, Field(ge=16, le=4096)] = 512
    route: Annotated[str, one_of("auto", "earthengine", "local")] = "auto"
    min_area_ha: Positive | None = None
    colours: dict[Name, Name] = Field(default_factory=dict)


class ExportSettings(Section):
    to: Name | None = None
    assets: Name | None = None
    piece: int = Field(default=4096, ge=SHARD, le=64 * SHARD, multiple_of=SHARD)
    wait_minutes: float = Field(default=120, ge=0)
    sample_above: int = Field(default=20_000, ge=0)

    @field_validator("to")
    @classmethod
    def _is_destination(cls, text: str | None) -> str | None:
        return text and str(Destination.parse(text))

    @field_validator("assets")
    @classmethod
    def _is_asset_folder(cls, text: str | None) -> str | None:
        if text and Destination.parse(text).kind != ASSET:
            raise ValueError("write a folder of assets, such as projects/my-project/assets/forest")
        return text


def _or_year(month_and_day: str) -> BeforeValidator:
    def as_day(value: Any) -> Any:
        return f"{value}-{month_and_day}" if str(value).isdigit() else value

    return BeforeValidator(as_day)


class UpdateSettings(Section):
    every: Annotated[str, one_of("year", "season", "month")] = "year"
    first: Annotated[Day, _or_year("01-01")] | None = None
    last: Annotated[Day, _or_year("12-31")] | None = None
    months: Many[Annotated[int, Field(ge=1, le=12)]] = ()
    wait_days: Annotated[int, Field(ge=0, le=730)] = INGESTION_DELAY.days
    compare: Annotated[str, one_of("year-before", "first", "previous")] = "year-before"

    @model_validator(mode="after")
    def _leaves_periods(self) -> Self:
        if self.first and self.first < FIRST_LANDSAT:
            raise ValueError(f"`first` is {self.first}, before there was any imagery")
        if self.first and self.last and self.last < self.first:
            raise ValueError(f"`last` ({self.last}) is before `first` ({self.first})")
        if self.months and self.every == "year":
            raise ValueError('`months` needs every = "month" or "season"')
        return self
