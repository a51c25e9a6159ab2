"""The section that makes a tree list the source of the plots' values."""

from gee_forest.errors import suggestion
from gee_forest.study.settings.section import File, Section
from gee_forest.trees.options import TARGET_UNITS, Options, unit_spelling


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
