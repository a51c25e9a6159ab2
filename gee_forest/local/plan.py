"""The order in which to compute some expressions, and the margin that each node needs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from gee_forest.features.expression import Constant, Expression, Operation, walk
from gee_forest.features.neighbourhoods import FineWindow, Texture, Window, reach
from gee_forest.features.sources import (
    Composite,
    RasterBand,
    SceneBand,
    SceneConstant,
    SceneProperty,
)


@dataclass
class Task:
    """Nodes of one kind that are cheaper to compute together."""

    nodes: list[Expression]
    inputs: tuple[Expression, ...]
    # How far beyond the tile they are computed.
    margin: int = 0
    # The values that no later task needs.
    spent: list[Expression] = field(default_factory=list)


@lru_cache(maxsize=16)
def plan(expressions: tuple[Expression, ...]) -> list[Task]:
    tasks: dict[Hashable, Task] = {}
    task_of: dict[Expression, Task] = {}

    def add(node: Expression) -> None:
        if node not in task_of:
            inputs = _inputs(node)
            for one in inputs:
                add(one)
            task_of[node] = tasks.setdefault((_kinship(node), inputs), Task([], inputs))
            task_of[node].nodes.append(node)

    for expression in expressions:
        add(expression)
    last_use: dict[Expression, Task] = {}
    for task in reversed(tasks.values()):
        for node in task.inputs:
            last_use.setdefault(node, task)
            task_of[node].margin = max(task_of[node].margin, task.margin + reach(task.nodes[0]))
    for node, task in task_of.items():
        last_use.get(node, task).spent.append(node)
    return list(tasks.values())


def same_in_every_scene(per_scene: Sequence[Expression]) -> tuple[Expression, ...]:
    """The largest parts that do not depend on the scene, such as terrain. Constants aside."""
    varying: set[Expression] = set()
    constant: set[Expression] = set()
    parts: dict[Expression, None] = {}
    for node in walk(per_scene):
        is_leaf = isinstance(node, SceneBand | SceneProperty | SceneConstant)
        if is_leaf or varying.intersection(node.inputs):
            varying.add(node)
            fixed = (one for one in node.inputs if one not in varying and one not in constant)
            parts |= dict.fromkeys(fixed)
        elif isinstance(node, Constant | Operation) and constant.issuperset(node.inputs):
            constant.add(node)
    return tuple(parts)


def _inputs(node: Expression) -> tuple[Expression, ...]:
    """What a node needs on the study's grid."""
    if isinstance(node, Composite):
        return same_in_every_scene([node.per_scene])
    return () if isinstance(node, FineWindow) else node.inputs


def _kinship(node: Expression) -> Hashable:
    match node:
        case RasterBand():
            return RasterBand, node.path, node.resampling, node.nodata
        case Composite():
            return Composite, node.scenes
        case Window() | FineWindow():
            return isinstance(node, FineWindow), node.input, node.size, node.round
        case Texture():
            return Texture, node.size, node.levels
    return node
