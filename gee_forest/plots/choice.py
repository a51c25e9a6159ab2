"""Choosing one sheet of a workbook, or one layer of a GeoPackage."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.plots.cells import name_key


def matching_names(name: str, names: Sequence[str]) -> list[str]:
    """The names spelled exactly so, or else those that differ in case and spaces only."""
    if name in names:
        return [known for known in names if known == name]
    key = name_key(name)
    return [known for known in names if name_key(known) == key]


def choose_named(name: str, names: Sequence[str], kind: str, path: Path) -> str:
    matches = matching_names(name, names)
    if len(matches) != 1:
        raise InputError(f"{path.name} has no {kind} '{name}'. {suggestion(name, names)}")
    return matches[0]


def choose_best(scores: Mapping[str, tuple[int, ...]], kind: str, path: Path) -> str:
    """The name with the highest score. A tie is for the user to settle."""
    if not scores:
        raise InputError(f"{path.name} has no {kind} with data. Check that it is the right file.")
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(
            f"{path.name} has several {kind}s that could be meant: {listing(best, 20)}. "
            f'Name one, as in {kind} = "{best[0]}".'
        )
    return best[0]
