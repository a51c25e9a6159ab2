"""The sections that say what gets an estimate, and what the estimators must know of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from gee_forest.study.settings.section import File, Name, Positive, Section

if TYPE_CHECKING:
    from gee_forest.study.settings import Settings


class UnitSettings(Section):
    """Polygons or, in a study without a map, a table with a row for each unit."""

    path: File | None = None
    id: Name | None = None
    layer: Name | None = None
    sheet: Name | None = None
    encoding: Name | None = None
    # The rest is for a study without a map.
    plot_column: Name | None = None
    area_ha: Name | None = None
    size: Name | None = None
    means: dict[Name, Name] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_its_units(self) -> Self:
        if self.path is None and (self.model_fields_set != {"plot_column"}):
            raise ValueError("give `path`, the file of the units")
        return self


class EstimateSettings(Section):
    # A unit with fewer plots gets no estimate from its own plots alone.
    min_plots: Annotated[int, Field(ge=2)] | None = None

    # Rows of the plot file without a target are points of a first phase.
    first_phase: bool = False
    phase: Name | None = None
    field_phase: Name | None = None
    boundary_weight: Name | None = None
    area_ha: Positive | None = None

    stratum_areas: dict[Name, Positive] = Field(default_factory=dict)
    strata: File | None = None
    strata_layer: Name | None = None
    strata_id: Name | None = None
    strata_area_ha: Name | None = None

    @property
    def options(self) -> dict[str, Any]:
        """The estimators' keywords, whose defaults differ for numbers and classes."""
        return self.model_dump(include={"min_plots"}, exclude_none=True)

    @property
    def has_strata(self) -> bool:
        return bool(self.strata or self.stratum_areas)

    @property
    def has_first_phase(self) -> bool:
        return self.first_phase or self.phase is not None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.phase is None) != (self.field_phase is None):
            raise ValueError(
                "give both `phase`, a column of the plot file, and `field_phase`, its value for "
                "the field plots"
            )
        if self.boundary_weight and not self.has_first_phase:
            raise ValueError("`boundary_weight` is for first-phase points; set first_phase = true")
        if not self.strata and (self.strata_layer or self.strata_id or self.strata_area_ha):
            raise ValueError("the `strata_` keys need `strata`")
        if self.strata and self.stratum_areas:
            raise ValueError("give either `strata` or `stratum_areas`")
        return self


def estimate_files(settings: "Settings") -> list[Path]:
    """The files that only the estimates depend on."""
    return [settings.units.path] if settings.units and settings.units.path else []


def why_no_estimates(settings: "Settings") -> str | None:
    """What the study must add to state its population, if anything."""
    has_units = bool(settings.units and settings.units.path)
    if not settings.makes_map:
        has_sizes = settings.units and (settings.units.area_ha or settings.units.size)
        if settings.estimate.has_first_phase or (has_sizes and not settings.has_sources):
            return None
        if settings.has_sources:
            return "Estimates need a map. Add a [region] with a `path` and a `mask`."
        return (
            "Estimates without a map need the predictors beyond the plots. Set [estimate] "
            "first_phase = true if the plot file's rows without a target are a sample of the "
            "area, or give a table of unit means as [units] path, with `area_ha` or `size`."
        )
    lacking = []
    if not (settings.region.path or has_units):
        lacking.append("the area's outline as [region] path, or polygons as [units] path")
    if settings.region.mask is None:
        lacking.append('the land that the plots represent as [region] mask, or mask = "none"')
    if not lacking:
        return None
    return f"Estimates need a stated population. Add {'; and '.join(lacking)}."


def keys_without_use(settings: "Settings") -> list[str]:
    """The keys that are set, but belong to estimates without a map."""
    given = {"units": settings.units, "estimate": settings.estimate}
    keys = {
        "units": ("plot_column", "area_ha", "size", "means"),
        "estimate": ("first_phase", "phase", "boundary_weight", "area_ha"),
    }
    return [
        f"[{section}] {key}"
        for section, names in keys.items()
        for key in names
        if settings.makes_map and getattr(given[section], key, None)
    ]
