"""A named expression, with the words that explain it."""

from dataclasses import dataclass
from typing import Any

from gee_forest.features.expression import Expression
from gee_forest.features.sources import engines_of


@dataclass(frozen=True)
class Feature:
    name: str
    expression: Expression
    source: str
    formula: str
    # The bands of an index, which must hold reflectance.
    reflectances: tuple["Feature", ...] = ()

    @property
    def is_remote(self) -> bool:
        """Whether Earth Engine computes it."""
        return "earthengine" in engines_of(self.expression)

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "source": self.source, "formula": self.formula}
