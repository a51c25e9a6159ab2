"""Forms made of forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gee_forest.frozen.columns import Columns
from gee_forest.frozen.forms import Form


@dataclass(frozen=True, eq=False)
class Chain(Form):
    """Each step takes the outputs of the one before."""

    kind = "chain"

    steps: tuple[Form, ...]

    def __post_init__(self) -> None:
        self._seal_forms("steps")
        for before, after in pairwise(self.steps):
            problem = f"a step reads {after.width} inputs, but is given {before.outputs}"
            self._require(after.width <= before.outputs, problem)
        self._sized(self.steps[0].width, self.steps[-1].outputs)

    def block_pixels(self) -> int:
        return min(step.bounded_block() for step in self.steps)

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        for step in self.steps:
            stack = step.apply(stack)
        return stack

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        steps: list[Form] = []
        for step in reversed(self.steps):
            step, wanted = step.narrowed(wanted)
            steps.insert(0, step)
        return chain(*steps), wanted


@dataclass(frozen=True, eq=False)
class Blend(Form):
    """`offset` plus the weighted outputs of `members`, which all read the same stack."""

    kind = "blend"

    members: tuple[Form, ...]
    weights: np.ndarray
    offset: float = 0.0

    def __post_init__(self) -> None:
        self._seal_forms("members")
        sizes = {member.outputs for member in self.members}
        self._require(len(sizes) == 1, "its members differ in their number of outputs")
        self._seal("weights", np.float64, len(self.members))
        self._seal_numbers("offset")
        self._sized(max(member.width for member in self.members), self.members[0].outputs)

    def block_pixels(self) -> int:
        return max(member.block_pixels() for member in self.members)

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        total = np.full((self.outputs, stack.shape[1]), self.offset)
        for member, weight in zip(self.members, self.weights, strict=True):
            total += weight * member.apply(stack)
        return total

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        kept = np.flatnonzero(self.weights) if self.weights.any() else np.zeros(1, int)
        members, rows = narrowed_together([(self.members[at], wanted) for at in kept])
        return Blend(members, self.weights[kept], self.offset), rows


@dataclass(frozen=True, eq=False)
class Join(Form):
    """The outputs of `members`, which all read the same stack, one after another."""

    kind = "join"

    members: tuple[Form, ...]

    def __post_init__(self) -> None:
        self._seal_forms("members")
        self._sized(
            max(member.width for member in self.members),
            sum(member.outputs for member in self.members),
        )

    def block_pixels(self) -> int:
        return max(member.block_pixels() for member in self.members)

    def _apply(self, stack: np.ndarray) -> np.ndarray:
        return np.concatenate([member.apply(stack) for member in self.members], dtype=np.float64)

    def narrowed(self, wanted: np.ndarray) -> tuple[Form, np.ndarray]:
        parts, start = [], 0
        for member in self.members:
            if len(own := wanted[(wanted >= start) & (wanted < start + member.outputs)]):
                parts.append((member, own - start))
            start += member.outputs
        members, rows = narrowed_together(parts)
        return (Join(members) if len(members) > 1 else members[0]), rows


def narrowed_together(
    parts: Sequence[tuple[Form, np.ndarray]],
) -> tuple[tuple[Form, ...], np.ndarray]:
    """`Form.narrowed` for forms that share a stack, each with its own wanted outputs."""
    narrow = [form.narrowed(wanted) for form, wanted in parts]
    rows = np.unique(np.concatenate([own for _, own in narrow]))
    return tuple(chain(Columns(np.searchsorted(rows, own)), form) for form, own in narrow), rows


def chain(*steps: Form) -> Form:
    """The steps in turn, as one flat form, without those that only pass their inputs on."""
    flat = [part for step in steps for part in (step.steps if isinstance(step, Chain) else [step])]
    kept = [step for step in flat if not _passes_on(step)] or flat[-1:]
    if kept[-1].outputs != flat[-1].outputs:
        kept.append(flat[-1])
    return kept[0] if len(kept) == 1 else Chain(tuple(kept))


def _passes_on(step: Form) -> bool:
    return isinstance(step, Columns) and np.array_equal(step.column, np.arange(step.outputs))
