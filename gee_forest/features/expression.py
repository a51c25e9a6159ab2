"""A feature is an expression: plain data that either engine can evaluate.

Sources, the leaves, belong to one engine. Every other operation means the same on both:
arithmetic is in double precision, and a result is missing where an input is missing or where
it is undefined (x / 0, the root or logarithm of a negative number).
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from gee_forest.files import fingerprint

Operator = Literal[
    "add",
    "subtract",
    "multiply",
    "divide",
    "power",
    "sqrt",
    "log",
    "exp",
    "abs",
    "equal",  # comparisons give 1 or 0
    "at_least",
    "bitwise_and",
    "mask",  # the first input, missing where the second is 0
]
Reducer = Literal["median", "mean"]


class Expression:
    """Base of all nodes. Python's arithmetic operators build larger expressions."""

    def __add__(self, other: "Expression | float") -> "Expression":
        return apply("add", self, other)

    def __sub__(self, other: "Expression | float") -> "Expression":
        return apply("subtract", self, other)

    def __mul__(self, other: "Expression | float") -> "Expression":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Expression | float") -> "Expression":
        return apply("divide", self, other)

    @property
    def inputs(self) -> tuple["Expression", ...]:
        return ()

    def walk(self) -> Iterator["Expression"]:
        """This node and every node under it."""
        yield self
        for node in self.inputs:
            yield from node.walk()

    def to_json(self) -> dict[str, Any]:
        return {type(self).__name__: {name: _plain(value) for name, value in vars(self).items()}}

    @property
    def key(self) -> str:
        """Equal for expressions that compute the same thing: the name of a cache entry."""
        return fingerprint(self.to_json())


@dataclass(frozen=True)
class Constant(Expression):
    value: float


@dataclass(frozen=True)
class Operation(Expression):
    operator: Operator
    operands: tuple[Expression, ...]

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return self.operands


@dataclass(frozen=True)
class RasterBand(Expression):
    """A band of a local raster, counted from 1, as stored: before any scale and offset."""

    path: str
    band: int
    resampling: str = "auto"
    nodata: float | None = None


@dataclass(frozen=True)
class Link:
    """Bands joined to each scene from the image of the same name in another collection."""

    collection: str
    bands: tuple[str, ...]


@dataclass(frozen=True)
class Scenes:
    """The scenes of some catalogue collections between two ISO dates, both included."""

    collections: tuple[str, ...]
    start: str
    end: str
    link: Link | None = None
    # Set while the period can still gain scenes, so that nothing cached outlives the day.
    as_of: str | None = None


@dataclass(frozen=True)
class SceneBand(Expression):
    """A band of the scene at hand, as stored. It has meaning only inside a `Composite`."""

    name: str


@dataclass(frozen=True)
class Composite(Expression):
    """`per_scene` evaluated on each scene, then reduced over the values that are not missing."""

    scenes: Scenes
    reducer: Reducer
    per_scene: Expression

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return (self.per_scene,)


def apply(operator: Operator, *operands: Expression | float) -> Expression:
    nodes = (node if isinstance(node, Expression) else Constant(float(node)) for node in operands)
    return Operation(operator, tuple(nodes))


def rescale(stored: Expression, scale: float, offset: float) -> Expression:
    scaled = stored if scale == 1 else stored * scale
    return scaled if offset == 0 else scaled + offset


def _plain(value: Any) -> Any:
    if isinstance(value, Expression):
        return value.to_json()
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return asdict(value) if isinstance(value, Scenes) else value
