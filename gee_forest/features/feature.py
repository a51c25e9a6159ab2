"""A named expression, with the words that explain it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gee_forest.features.expression import Expression
from gee_forest.features.sources import engines_of


@dataclass(frozen=True)
class Feature:
    name: str
    expression: Expression
    source: str
    # The key of a calibrated constant stands in it for the constant's value.
    formula: str
    # The bands that it is made of, where they must hold reflectance.
    reflectances: tuple["Feature", ...] = field(default=(), repr=False)
    # For a factor, each label's code. If empty, any code may occur and is its own label.
    categories: Mapping[str, float] | None = field(default=None, hash=False)
    # Features of one block are kept or dropped together.
    block: str | None = None
    # A polygon takes it at its middle, not as a mean: it covers a plot already, or is a bearing.
    is_at_centre: bool = False
    is_bearing: bool = False

    @property
    def is_remote(self) -> bool:
        """Whether Earth Engine computes it."""
        return "earthengine" in engines_of(self.expression)
