"""The sections that name the plot file, the tree list and their columns."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from gee_forest.ensembles.recipes import TASKS
from gee_forest.errors import suggestion
from gee_forest.study.settings.section import File, Name, Names, Positive, Section, one_of
from gee_forest.trees.options import TARGET_UNITS, Options, unit_spelling


class PlotSettings(Section):
    path: File
    target: Name
    unit: str | None = None
    task: Annotated[str, one_of(*TASKS)] | None = None
    id: Name | None = None
    date: Name | None = None
    x: Name | None = None
    y: Name | None = None
    crs: Name | None = None
    predictors: Names = ()
    categories: Names = ()
    keep_labels: Names = ()
    radius_m: Positive | None = None
    side_m: Positive | None = None
    sheet: Name | None = None
    layer: Name | None = None
    encoding: Name | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Name | None = None

    @model_validator(mode="after")
    def _a_unit_is_for_amounts(self) -> Self:
        if self.unit and self.task == "classification":
            raise ValueError("classes have no `unit`. Remove it")
        if self.unit:
            object.__setattr__(self, "task", "regression")
        return self


class TreeSettings(Section, Options):
    # Without it, the plot file is the tree list.
    path: File | None = None
    table: File | dict[str, File] | None = None

    def unit_of(self, target: str, stated: str | None) -> str:
        """The unit of a computed column, which must agree with the one that the study states."""
        units = {name: unit for name, unit in TARGET_UNITS.items() if name in self.results}
        if (unit := units.get(target.lower())) is None:
            raise ValueError(f"[trees] does not compute '{target}'. {suggestion(target, units)}")
        if stated and unit_spelling(stated).replace("hm2", "ha") != unit:
            raise ValueError(f"{target} is in {unit}, not {stated}. Remove `unit`")
        return unit
