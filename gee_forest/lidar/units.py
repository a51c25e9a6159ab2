"""The unit that a file's heights are in."""

import logging

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.grid import METRES

logger = logging.getLogger(__name__)


def metres_in(unit: str) -> float:
    if unit not in METRES:
        raise InputError(f"'{unit}' is not a unit of height. {suggestion(unit, METRES)}")
    return METRES[unit]


def note_guessed_feet(names: list[str]) -> None:
    if names:
        logger.warning(
            "The heights of %s have no stated unit, and are read as feet, like x and y. "
            "If they are metres, pass --z-unit m.",
            listing(names),
        )
