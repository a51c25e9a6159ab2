"""The sections that make features of other features."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from gee_forest.features.neighbourhoods import STATISTICS, TEXTURES
from gee_forest.study.settings.section import Many, Name, Names, Section, one_of


def _odd(largest: int, *others: str) -> BeforeValidator:
    def check(size: Any) -> Any:
        if size not in others and size not in range(3, largest + 1, 2):
            words = "".join(f' or "{other}"' for other in others)
            raise ValueError(f"give an odd number of pixels from 3 to {largest}{words}, not {size}")
        return size

    return BeforeValidator(check)


def _statistic(name: Any) -> str:
    name = str(name).lower()
    name = {"median": "p50", "std": "sd", "var": "variance"}.get(name, name)
    if name not in STATISTICS and not re.fullmatch(r"p[1-9][0-9]?", name):
        raise ValueError(f"'{name}' is not known. Choose from {', '.join(STATISTICS)}, p1 to p99")
    return name


MAX_WINDOW = 101


class TextureSettings(Section):
    of: Annotated[Names, Field(min_length=1)]
    window: Annotated[int, _odd(31)] = 3
    levels: Annotated[int, Field(ge=2, le=256)] = 32
    measures: Many[Annotated[str, one_of(*TEXTURES)]] = TEXTURES


class WindowSettings(Section):
    of: Annotated[Names, Field(min_length=1)]
    window: Annotated[int | Literal["plot"], _odd(MAX_WINDOW, "plot")] = 3
    statistics: Many[Annotated[str, BeforeValidator(_statistic)]] = STATISTICS


class FeatureSettings(Section):
    formulas: dict[Name, Name] = Field(default_factory=dict)
    drop: Names = ()
