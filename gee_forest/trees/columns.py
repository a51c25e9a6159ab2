"""What the readers of tree lists and look-up tables share."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.errors import InputError, listing
from gee_forest.plots.cells import cell_text
from gee_forest.plots.table import Table
from gee_forest.trees.options import unit_spelling

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

_LAST_WORD = re.compile(r".+[\s_(\[（/]([^\s_(\[（/]+?)[)\]）]?")
_OTHER_NAMES = {"厘米": "cm", "毫米": "mm", "米": "m", "立方米": "m3", "千克": "kg", "吨": "t"}
_OTHER_NAMES |= {"平方米": "m2", "公顷": "ha", "hm2": "ha", "亩": "mu"}
_OTHER_NAMES |= {"inch": "in", "inches": "in", "feet": "ft", "ha-1": "ha", "hm-2": "ha"}
_OTHER_NAMES |= {"ac": "acre", "acres": "acre", "lbs": "lb", "cuft": "ft3", "sqft": "ft2"}
_OTHER_NAMES |= {"hectare": "ha", "hectares": "ha", "克": "g", "公斤": "kg", "分米": "dm"}
# Units that no key takes.
_FOREIGN = ("acre", "ft2", "ft3", "lb")


def texts(table: Table, name: str) -> NDArray[np.object_]:
    """As `Table.text`, but quick where a few names fill many rows."""
    codes, distinct = pd.factorize(np.array(table.column(name), dtype=object))
    return np.array([cell_text(cell) for cell in distinct], dtype=object)[codes]


def refuse(table: Table, column: str, wrong: Mask, problem: str) -> None:
    """Name the first wrong cell of a column, if any, and the lines of the others."""
    if len(rows := np.flatnonzero(wrong)):
        others = listing(table.lines[row] for row in rows[1:])
        also = f" See also {table.line_word} {others}." if others else ""
        raise table.fault(column)(rows[0], problem + also)


def unit_in_name(name: str, units: Collection[str]) -> str | None:
    """The unit that ends a column's name, as in "DBH (mm)" or "dbh_mm"."""
    last = _LAST_WORD.fullmatch(name)
    word = last and unit_spelling(last[1])
    unit = word and _OTHER_NAMES.get(word, word)
    return unit if unit in units else None


def require_unit(table: Table, column: str, unit: str, units: Collection[str]) -> None:
    """Refuse a column whose name shows another of the `units`, or one that cannot be read."""
    if (shown := unit_in_name(table.find(column), (*units, *_FOREIGN))) not in (None, unit):
        raise InputError(
            f"The column '{table.find(column)}' of {table.path.name} is in {shown} by its name, "
            f"but would be read in {unit}. Correct the unit, or convert and rename the column."
        )
