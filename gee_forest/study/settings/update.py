"""The section that says which periods `update` maps."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from gee_forest.features.sources import INGESTION_DELAY
from gee_forest.study.settings.section import Day, Many, Section, one_of

FIRST_LANDSAT = date(1972, 1, 1)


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
