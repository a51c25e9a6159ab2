"""The section that says what land to map."""

from pathlib import Path
from typing import NamedTuple, Self

from pydantic import model_validator

from gee_forest.features.products import LAND_COVERS, Product
from gee_forest.plots.formats import LAYER_SUFFIXES
from gee_forest.study.settings.section import File, Name, Names, Section


class Mask(NamedTuple):
    """Land to keep, if `key` is "mask", or to leave out, if it is "exclude"."""

    key: str
    path: Path
    layer: str | None
    field: str | None
    values: tuple[str, ...] | None

    @property
    def land_cover(self) -> Product | None:
        return LAND_COVERS.get(str(self.path).lower())

    @property
    def is_layer(self) -> bool:
        return self.path.suffix.lower() in LAYER_SUFFIXES


class RegionSettings(Section):
    path: File | None = None
    layer: Name | None = None
    mask: File | None = None
    mask_layer: Name | None = None
    mask_field: Name | None = None
    mask_values: Names | None = None
    exclude: File | None = None
    exclude_layer: Name | None = None
    exclude_field: Name | None = None
    exclude_values: Names | None = None
    exclude_class: Name | None = None

    @property
    def masks(self) -> list[Mask]:
        masks = [self._mask(key) for key in ("mask", "exclude")]
        return [mask for mask in masks if str(mask.path).lower() != "none"]

    def _mask(self, key: str) -> Mask:
        parts = (getattr(self, f"{key}_{part}") for part in ("layer", "field", "values"))
        return Mask(key, getattr(self, key) or Path("none"), *parts)

    @model_validator(mode="after")
    def _masks_are_complete(self) -> Self:
        for key in ("mask", "exclude"):
            mask = self._mask(key)
            has_class = key == "exclude" and self.exclude_class
            if mask not in self.masks and (any(mask[2:]) or has_class):
                raise ValueError(f"the `{key}_` keys need `{key}`")
            if not mask.is_layer and (mask.layer or mask.field):
                raise ValueError(f"`{key}_layer` and `{key}_field` are for a polygon layer")
            if mask.is_layer and (mask.field is None) != (mask.values is None):
                raise ValueError(f"to pick polygons, give both `{key}_field` and `{key}_values`")
            if key == "exclude" and mask.land_cover and not mask.values:
                raise ValueError("list the classes to leave out in `exclude_values`")
        return self
