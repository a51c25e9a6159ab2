"""The unit that a file's heights are in."""

import logging

from pyproj import CRS

from gee_forest.errors import InputError, listing, suggestion

logger = logging.getLogger(__name__)

METRES = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}


def metres_in(unit: str) -> float:
    if unit not in METRES:
        raise InputError(f"'{unit}' is not a unit of height. {suggestion(unit, METRES)}")
    return METRES[unit]


def map_unit_m(crs: CRS) -> float:
    """The length of a unit of x and y, or 1 for degrees."""
    return crs.axis_info[0].unit_conversion_factor if crs.is_projected else 1.0


def height_unit_m(crs: CRS) -> float | None:
    """The length of a unit of height, if the CRS has heights."""
    return next((a.unit_conversion_factor for a in crs.axis_info if a.direction == "up"), None)


def note_guessed_feet(names: list[str]) -> None:
    if names:
        logger.warning(
            "The heights of %s have no stated unit, and are read as feet, like x and y. "
            "If they are metres, pass --z-unit m.",
            listing(names),
        )
