"""The two ways from a tree's size to its volume or biomass: a formula, and a look-up table."""

import math
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from gee_forest.errors import InputError, listing
from gee_forest.features.expression import Constant, Expression
from gee_forest.features.formula import parse, symbols
from gee_forest.local.arithmetic import Values, evaluate
from gee_forest.trees.columns import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Measure(Expression):
    name: str


DIAMETER, HEIGHT = Measure("diameter"), Measure("height")
SYMBOLS = {"d": DIAMETER, "dbh": DIAMETER, "h": HEIGHT, "pi": Constant(math.pi)}
_SIGNS = str.maketrans("×·⋅∙÷−–[]", "****/--()")
_RAISED = re.compile("[⁻⁰¹²³⁴-⁹]+(?:[.·][⁰¹²³⁴-⁹]+)?")


def _as_typed(text: str) -> str:
    """A formula copied from a publication, such as V = 5.8×10⁻⁵·D²·H, in a keyboard's signs."""
    text = _RAISED.sub(lambda power: f"^({power[0].replace('·', '.')})", text)
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    return re.sub(r"^\s*(?:v|w|b|agb|volume|biomass)?\s*=", "", text, flags=re.IGNORECASE).strip()


class Formula:
    def __init__(self, text: str) -> None:
        text = _as_typed(text)
        names = symbols(text)
        if unknown := [name for name in names if name.lower() not in SYMBOLS]:
            raise InputError(
                f"The formula {text} uses {listing(unknown)}. Use D for the diameter in cm, H for "
                "the height in m, pi and numbers."
            )
        # Published equations mean either base by it.
        if re.search(r"\b(log(10)?|lg)\s*\(", text, re.IGNORECASE):
            raise InputError(
                f"In the formula {text}, write ln(x) for the natural logarithm, and "
                "(ln(x) / ln(10)) for that of base 10."
            )
        self.text = text
        self.expression = parse(text, {name: SYMBOLS[name.lower()] for name in names})
        self.needs_height = HEIGHT in self.expression.walk()

    def __call__(self, diameter: Floats, height: Floats) -> Floats:
        known: dict[Expression, Values] = {DIAMETER: diameter, HEIGHT: height}
        return np.broadcast_to(evaluate(self.expression, known), diameter.shape)

    def failure(self, result: float) -> str:
        outcome = f"{result:.3g}" if math.isfinite(result) else "no result"
        return f"gets {outcome} from {self.text}. Correct the formula, or set min_diameter_cm."


@dataclass(frozen=True, eq=False)
class Lookup:
    """A species' entries, sorted by diameter and height. A one-way table has no heights."""

    source: str
    diameters: Floats
    heights: Floats | None
    values: Floats
    nearest: bool

    @property
    def needs_height(self) -> bool:
        return self.heights is not None

    def __call__(self, diameter: Floats, height: Floats) -> Floats:
        """NaN beyond the table."""
        if self.heights is None:
            return self._along(diameter, self.diameters, self.values)
        steps = np.unique(self.diameters)
        position = self._along(diameter, steps, np.arange(len(steps), dtype=float))
        result = np.where(np.isnan(position), np.nan, 0)
        # Each diameter has its own range of heights, so the rows are read one by one.
        for number, step in enumerate(steps):
            weight, row = 1 - np.abs(position - number), self.diameters == step
            near = weight > 0
            found = self._along(height[near], self.heights[row], self.values[row])
            result[near] += weight[near] * found
        return result

    def _along(self, x: Floats, steps: Floats, values: Floats) -> Floats:
        if not self.nearest or len(steps) == 1:
            return np.interp(x, steps, values, left=np.nan, right=np.nan)
        # A class includes its lower edge, and the outer ones are as wide as their neighbours.
        padded = np.r_[2 * steps[0] - steps[1], steps, 2 * steps[-1] - steps[-2]]
        edges = np.round((padded[:-1] + padded[1:]) / 2, 10)
        return np.r_[np.nan, values, np.nan][np.searchsorted(edges, x, side="right")]

    def failure(self, result: float) -> str:
        heights = " and, for each, only some heights" if self.needs_height else ""
        return (
            f"is beyond {self.source}, which has {self.diameters[0]:g} to {self.diameters[-1]:g} "
            f"cm{heights}. Correct the tree, extend the table, or set min_diameter_cm."
        )


Rule = Formula | Lookup
