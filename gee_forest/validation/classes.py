"""The classes that the plots have, their map values, and the hierarchy that a study gives them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from gee_forest.ensembles.hierarchy import ROOT, Nodes
from gee_forest.errors import InputError, listing, suggestion
from gee_forest.frozen.categories import MAX_CODE
from gee_forest.frozen.classes import map_values
from gee_forest.plots.cells import class_key


@dataclass(frozen=True, eq=False)
class Classes:
    """It is empty for a target of amounts."""

    labels: pd.Series = field(default_factory=pd.Series)  # Each plot's, as text.
    values: dict[str, int] = field(default_factory=dict)  # In the hierarchy's order.
    nodes: Nodes | None = None
    models: dict[str, str] = field(default_factory=dict)
    without_plots: tuple[str, ...] = ()  # Named in the hierarchy, and left out of it.

    @classmethod
    def of(
        cls,
        target: pd.Series,
        hierarchy: Mapping[str, Sequence[str]] | None,
        models: Mapping[str, str] | None,
    ) -> Self:
        """`hierarchy` lists each group's members. Groups that are in no other form the top."""
        labels = target.map(lambda one: one if isinstance(one, str) else class_key(str(one)))
        values = map_values(set(labels))
        if large := [label for label, value in values.items() if abs(value) > MAX_CODE]:
            raise InputError(f"Class codes must lie within ±{MAX_CODE:,}, unlike {listing(large)}.")
        if not hierarchy:
            if models:
                raise InputError(
                    "[classes] models needs a hierarchy. Without one, use [model] name."
                )
            return cls(labels, values)
        groups = _groups(hierarchy)
        spelling = {class_key(label): label for label in values}
        below = list(_below(ROOT, groups))
        leaves = [name for name in below if class_key(name) not in groups]
        _require_leaves(spelling, leaves, groups)
        names = [ROOT, *(name for name in below if class_key(name) in groups)]
        branches = {name: _branches(name, groups, spelling) for name in names}
        nodes = {name: one for name, one in branches.items() if len(one) > 1 or name == ROOT}
        own = _node_models(models or {}, branches)
        return cls(
            labels,
            {label: values[label] for under in nodes[ROOT].values() for label in under},
            nodes if own or len(nodes) > 1 else None,  # One choice is no hierarchy.
            own,
            tuple(name for name in leaves if class_key(name) not in spelling),
        )


Groups = Mapping[str, Sequence[str]]  # By their `class_key`.


def _groups(hierarchy: Groups) -> Groups:
    members = [str(member) for listed in hierarchy.values() for member in listed]
    for names in (list(hierarchy), members):
        if (twice := pd.Index(names).map(class_key).duplicated()).any():
            raise InputError(
                f"'{names[twice.argmax()]}' appears twice in the [classes] hierarchy. Each class "
                "and group has one place in it."
            )
    groups = {class_key(name): list(map(str, listed)) for name, listed in hierarchy.items()}
    placed = set(map(class_key, members))
    if ROOT in placed:
        raise InputError(f"'{ROOT}' is the top of the [classes] hierarchy, and no group's member.")
    tops = [name for name in hierarchy if class_key(name) not in {ROOT, *placed}]
    if tops and ROOT in groups:
        hint = suggestion(tops[0], members)
        raise InputError(f"The group '{tops[0]}' is in no other group of the hierarchy. {hint}")
    groups.setdefault(ROOT, tops)
    reached = {ROOT, *map(class_key, _below(ROOT, groups))}
    if circle := [name for name in hierarchy if class_key(name) not in reached]:
        raise InputError(
            f"The [classes] hierarchy runs in a circle through {listing(circle)}. A group cannot "
            "hold itself, so give it another name than its members."
        )
    return groups


def _below(name: str, groups: Groups) -> Iterator[str]:
    for member in groups.get(class_key(name), ()):
        yield member
        yield from _below(member, groups)


def _require_leaves(spelling: Mapping[str, str], leaves: list[str], groups: Groups) -> None:
    unused = [name for name in leaves if class_key(name) not in spelling]
    for key, label in spelling.items():
        if key in groups:
            raise InputError(
                f"Plots are labelled '{label}', which the [classes] hierarchy splits into "
                f"{listing(groups[key])}. Give them one of those labels, or rename the group."
            )
    placed = set(map(class_key, leaves))
    if lacking := [label for key, label in spelling.items() if key not in placed]:
        hint = f" It has {listing(unused)}, which no plot has." if unused else ""
        raise InputError(
            f"The [classes] hierarchy lacks the plots' {listing(map(repr, lacking))}. Put each in "
            f"a group, or in the top one, `{ROOT}`.{hint}"
        )


def _branches(name: str, groups: Groups, spelling: Mapping[str, str]) -> dict[str, list[str]]:
    """The members of a group that have plots, each with the labels under it."""
    branches = {}
    for member in groups[class_key(name)]:
        keys = map(class_key, [member, *_below(member, groups)])
        if labels := [spelling[key] for key in keys if key in spelling]:
            branches[spelling.get(class_key(member), member)] = labels
    return branches


def _node_models(models: Mapping[str, str], branches: Nodes) -> dict[str, str]:
    """The models of the groups that have plots, by the names that they have in `branches`."""
    names = {class_key(name): name for name in branches}
    for name in models:
        if class_key(name) not in names:
            hint = suggestion(name, branches)
            raise InputError(f"[classes] models names '{name}', which is no group. {hint}")
    own = {names[class_key(name)]: model for name, model in models.items()}
    return {name: model for name, model in own.items() if branches[name]}
