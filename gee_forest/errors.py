"""The errors that users see, and helpers to word them."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches

# As in pyproject.toml.
EXTRAS = {
    "bayes": ["arviz>=0.20,<1", "nutpie>=0.16"],
    "dask": ["dask[distributed]>=2025.1"],
    "lidar": ["cloth-simulation-filter>=1.1.7", "laspy[lazrs]>=2.6", "startinpy>=0.12"],
}


class GeeForestError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(GeeForestError, ValueError):
    """The user's files or settings are at fault."""


class EarthEngineError(GeeForestError):
    """The service failed, and the user's input is not at fault."""


def missing_extra(what: str, extra: str) -> InputError:
    """Names the libraries: on a registry, this package's own name could be a stranger's."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    libraries = " ".join(f'"{library}"' for library in EXTRAS[extra])
    return InputError(f"{what} needs the extra {extra}: {python} -m pip install {libraries}")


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
