"""The section that says what land to map."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from gee_forest.plots.layers import LAYER_SUFFIXES
from gee_forest.study.settings.section import File, Name, Section, as_list


class RegionSettings(Section):
    path: File | None = None
    layer: Name | None = None
    mask: File | None = None
    mask_layer: Name | None = None
    mask_values: Annotated[tuple[float, ...], BeforeValidator(as_list)] | None = None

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
