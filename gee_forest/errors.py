"""The errors that users see, and helpers to word them."""

from collections.abc import Iterable
from difflib import get_close_matches


class GeeForestError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(GeeForestError, ValueError):
    """The user's files or settings are at fault."""


class EarthEngineError(GeeForestError):
    """The service failed, and the user's input is not at fault."""


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, separated by commas, and a count of the rest."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = {name.casefold(): name for name in known}
    nearest = get_close_matches(unknown.casefold(), names, n=1)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {listing(names.values(), 20)}."
