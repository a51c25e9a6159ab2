"""The units that the headers of tree lists and look-up tables show."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError
from gee_forest.plots.table import Table
from gee_forest.trees.options import unit_spelling

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_LAST_WORD = re.compile(r".+[\s_(\[（/]([^\s_(\[（/]+?)[)\]）]?")
_OTHER_NAMES = {"厘米": "cm", "毫米": "mm", "米": "m", "立方米": "m3", "千克": "kg", "吨": "t"}
_OTHER_NAMES |= {"平方米": "m2", "公顷": "ha", "hm2": "ha", "亩": "mu"}
_OTHER_NAMES |= {"inch": "in", "inches": "in", "feet": "ft", "ha-1": "ha", "hm-2": "ha"}
_OTHER_NAMES |= {"ac": "acre", "acres": "acre", "lbs": "lb", "cuft": "ft3", "sqft": "ft2"}
_OTHER_NAMES |= {"hectare": "ha", "hectares": "ha", "克": "g", "公斤": "kg", "分米": "dm"}
_PER_ACRE = re.compile(r"(?<![a-z])tpa(?![a-z])|acre", re.IGNORECASE)
# Units that few keys take, or none.
_FOREIGN = ("acre", "ft2", "ft3", "lb")


def shown_unit(table: Table, column: str, units: Collection[str]) -> str | None:
    """The unit in a row below a column's name, or at its end, as in "DBH (mm)" or "dbh_mm"."""
    name = table.find(column)
    for heading in (f"{name} {table.units.get(name, '')}", name):
        last = _LAST_WORD.fullmatch(heading)
        word = last and unit_spelling(last[1])
        if (unit := word and _OTHER_NAMES.get(word, word)) in units:
            return unit
    return "acre" if "acre" in units and _PER_ACRE.search(name) else None


def require_unit(table: Table, column: str, unit: str, units: Collection[str]) -> None:
    """Refuse a column whose header shows another of the `units`, or one that cannot be read."""
    if (shown := shown_unit(table, column, (*units, *_FOREIGN))) not in (None, unit):
        raise InputError(
            f"The column '{table.find(column)}' of {table.path.name} is in {shown} by its name, "
            f"but would be read in {unit}. Correct the unit, or convert and rename the column."
        )
