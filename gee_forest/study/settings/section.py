"""What all sections share: the types of their values, and the check of their keys."""

import os
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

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
    # Windows copies a path with quotes around it. Path.expanduser fails on "~$plots.xlsx".
    return Path(os.path.expanduser(value.strip(' "').replace("\\", "/")))  # noqa: PTH111


def _as_date(value: Any) -> Any:
    if isinstance(value, date):
        return value
    parts = re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", str(value).strip())
    if not parts:
        raise ValueError(f"write {value} as year-month-day, such as 2020-06-30")
    try:
        return date(*map(int, parts.groups()))
    except ValueError:
        raise ValueError(f"there is no day {value}") from None


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("it is empty")
    return value.strip()


File = Annotated[Path, BeforeValidator(_as_path)]
Day = Annotated[date, BeforeValidator(_as_date)]
Name = Annotated[str, AfterValidator(_not_blank)]
Item = TypeVar("Item")
# A single item needs no brackets.
Many = Annotated[tuple[Item, ...], BeforeValidator(as_list)]
Names = Many[Name]
Positive = Annotated[float, Field(gt=0)]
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
        for key, value in lowered.items():
            if key not in cls.model_fields:
                context = {"key": key, "hint": suggestion(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'. {hint}", context)
            # Otherwise, true would pass for the number 1.
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"`{key}` cannot be {str(value).lower()}. Give it a value")
        return lowered
