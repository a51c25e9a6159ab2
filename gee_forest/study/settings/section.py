"""What all sections share: the types of their values, and the check of their keys."""

import calendar
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from gee_forest.errors import suggestion


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_choice(value: Any) -> Any:
    """One spelling for "Sentinel 2", "sentinel_2" and "sentinel-2"."""
    return re.sub(r"[ _]+", "-", value.strip().lower()) if isinstance(value, str) else value


def one_of(*choices: str) -> BeforeValidator:
    def check(value: Any) -> str:
        for choice in choices:
            if _as_choice(str(value)).replace("-", "") == re.sub("[-_]", "", choice):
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
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]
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
