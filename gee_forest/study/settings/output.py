"""The section that says where results go and how the map is made."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from gee_forest.study.settings.section import File, Name, Positive, Section, one_of


class OutputSettings(Section):
    folder: File = Path("results")
    year: Annotated[int, Field(ge=1972, le=2200)] | None = None
    tile_size: Annotated[int, Field(ge=16, le=4096)] = 512
    route: Annotated[str, one_of("auto", "earthengine", "local")] = "auto"
    min_area_ha: Positive | None = None
    colours: dict[Name, Name] = Field(default_factory=dict)
