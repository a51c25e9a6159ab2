"""A feature is an expression: plain data that either engine can evaluate.

This module has the base of all nodes and the arithmetic; `sources` and `neighbourhoods`
have the other nodes. Every operation means the same on both engines: arithmetic is
in double precision, and a result is missing where an input is missing or where it is undefined
(x / 0, the root or logarithm of a negative number).
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import cached_property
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
    "floor",
    "min",
    "max",
    "sin",  # angles are in radians
    "cos",
    "atan",
    "atan2",  # of (y, x) as in numpy; 0 for (0, 0)
    "equal",  # comparisons give 1 or 0
    "at_least",
    "bitwise_and",
    "mask",  # the first input, missing where the second is 0
    "fill",  # the first input, or the second where the first is missing
]


@dataclass(frozen=True, eq=False)
class Expression:
    """Base of all nodes. Python's arithmetic operators build larger expressions."""

    def __post_init__(self) -> None:
        # Found now, while the inputs' are at hand, so that neither ever recurses.
        _ = self.key, self.depth

    def __add__(self, other: "Expression | float") -> "Expression":
        return apply("add", self, other)

    def __sub__(self, other: "Expression | float") -> "Expression":
        return apply("subtract", self, other)

    def __mul__(self, other: "Expression | float") -> "Expression":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Expression | float") -> "Expression":
        return apply("divide", self, other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.key})"

    @cached_property
    def key(self) -> str:
        """Equal for expressions that compute the same thing: the name of a cache entry."""
        return fingerprint(self.to_json())

    @cached_property
    def inputs(self) -> tuple["Expression", ...]:
        values = (getattr(self, field.name) for field in fields(self))
        items = (item for one in values for item in (one if isinstance(one, tuple) else [one]))
        return tuple(item for item in items if isinstance(item, Expression))

    @cached_property
    def depth(self) -> int:
        return 1 + max((node.depth for node in self.inputs), default=0)

    def walk(self) -> Iterator["Expression"]:
        """Every node under this one, each once and after its inputs, and then this one."""
        return walk([self])

    def to_json(self) -> dict[str, Any]:
        """This node alone. Its inputs appear as their keys."""
        parts = {field.name: _plain(getattr(self, field.name)) for field in fields(self)}
        return {"node": type(self).__name__, **parts}


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expression):
    value: float


@dataclass(frozen=True, eq=False, repr=False)
class Operation(Expression):
    operator: Operator
    operands: tuple[Expression, ...]


def apply(operator: Operator, *operands: Expression | float) -> Expression:
    nodes = (node if isinstance(node, Expression) else Constant(float(node)) for node in operands)
    return Operation(operator, tuple(nodes))


def total(terms: Iterable[Expression]) -> Expression:
    """A sum as a balanced tree, since neither engine takes a chain of hundreds."""
    first, *rest = terms = list(terms)
    half = len(terms) // 2
    return total(terms[:half]) + total(terms[half:]) if rest else first


def rescale(stored: Expression, scale: float, offset: float) -> Expression:
    scaled = stored if scale == 1 else stored * scale
    return scaled if offset == 0 else scaled + offset


def walk(expressions: Iterable[Expression]) -> Iterator[Expression]:
    """Every node of the expressions, each once and after its inputs."""
    seen: set[Expression] = set()

    def visit(node: Expression) -> Iterator[Expression]:
        if node not in seen:
            seen.add(node)
            for child in node.inputs:
                yield from visit(child)
            yield node

    for expression in expressions:
        yield from visit(expression)


def rewrite(
    expressions: Iterable[Expression], change: Callable[[Expression, Expression], Expression]
) -> list[Expression]:
    """Rebuild expressions from the leaves up. `change` gets each node, old and with new inputs."""
    expressions, new = list(expressions), dict[Expression, Expression]()

    def renewed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(renewed, value))
        return new[value] if isinstance(value, Expression) else value

    for node in walk(expressions):
        rebuilt = node
        if any(new[child] != child for child in node.inputs):
            rebuilt = replace(
                node, **{f.name: renewed(getattr(node, f.name)) for f in fields(node)}
            )
        new[node] = change(node, rebuilt)
    return [new[expression] for expression in expressions]


def _plain(value: Any) -> Any:
    if isinstance(value, Expression):
        return value.key
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
