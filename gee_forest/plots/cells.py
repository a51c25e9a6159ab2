"""Single cells, whatever format they came from."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, time
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError

# A float is a number that the file stored as one, so its spelling is never in doubt.
Cell = str | float
Cells = NDArray[np.object_]
Rows = NDArray[np.intp]

# Words the error for the cell at a position in a column, given what is wrong with it.
Fault = Callable[[int, str], InputError]

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "null", "<null>", "none", "\\n"}
    | {"nd", "n.d.", "nodata", "no data", "missing", "k.a.", "无", "缺", "缺失", "缺测"}
    | {"-", "--", "---", "–", "—", "——", ".", "?", "/"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

WHOLE = re.compile(r"([-+]?[0-9]{1,30})(\.0*)?")
_INVISIBLE = re.compile("[\0\x1a\u200b\u200e\u200f\ufeff]")
_TIDY = re.compile("[-./0-9:A-Z_a-z]*")
_NUMERIC = re.compile(r"\s*[-+−]?[.,]?\d[\d.,'’\s]*+([eE][-+]?\d+)?\s*")
# Two ways in which exports stop a spreadsheet from dropping the zeros of 007.
_KEPT_AS_TEXT = re.compile(r"'([\d.,]+)|=\"([^\"]*)\"")


def to_cell(value: object) -> Cell:
    """A cell from a value of any type that a workbook or a layer can store."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if math.isnan(value) else float(value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def to_cells(values: np.ndarray) -> Cells:
    # By way of its text, a float32 gets no false digits.
    values = values.astype(str).astype(float) if values.dtype == np.float32 else values
    return np.fromiter(map(to_cell, values.tolist()), object, len(values))


def as_written(cell: Cell) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def cell_text(cell: Cell) -> str:
    """The text that the user sees, so that cells that look equal are equal."""
    text = cell if isinstance(cell, str) else as_written(cell)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\xa0", " ")
    text = text.strip()
    if text[:1] in "'=" and (kept := _KEPT_AS_TEXT.fullmatch(text)):
        return kept[1] or kept[2].strip()
    return text


def filled(cells: Iterable[Cell]) -> list[str]:
    return [text for text in map(cell_text, cells) if text]


def each(function: Callable[[Any], Any], cells: Cells) -> Cells:
    """A function of every cell, called once for those that are alike."""
    return np.fromiter(map(cache(function), cells), object, len(cells))


def column_texts(cells: Cells) -> Cells:
    """As `cell_text`, which has nothing to do in most columns of ids and dates."""
    with suppress(TypeError):  # some are stored as numbers
        if _TIDY.fullmatch("".join(cells.tolist())):
            return cells.copy()
    return each(cell_text, cells)


def as_lines(cells: Cells) -> str:
    """A column's text in one piece, which is far quicker to search. Stored numbers are blank."""
    try:
        return "\n".join(cells.tolist())
    except TypeError:
        return "\n".join([cell if isinstance(cell, str) else "" for cell in cells.tolist()])


def name_key(name: Cell) -> str:
    """What is left of a name without its letter case, character width and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", cell_text(name)).casefold().split())


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, spaces or a decimal zero."""
    return name_key(label).removesuffix(".0").rstrip(".")


def class_key(label: str) -> str:
    """Equal for labels that differ only in case or spaces, and for 3, 03 and 3.0."""
    whole = WHOLE.fullmatch(name_key(label))
    return str(int(whole[1])) if whole else label_key(label).replace(" ", "")


def count_names(wanted: Iterable[str], cells: Iterable[Cell]) -> int:
    return len(set(map(name_key, wanted)) & set(map(name_key, cells)))


def is_missing(cell: Cell) -> bool:
    return name_key(cell) in MISSING_WORDS


def looks_numeric(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(_NUMERIC.fullmatch(cell))


def is_word(cell: Cell) -> bool:
    return not looks_numeric(cell) and not is_missing(cell)


def holds_digits(cells: Iterable[Cell]) -> bool:
    """Whether a column holds ids or numbers, and not classes such as "good" and "average"."""
    texts = filled(cells)
    return sum(any(map(str.isdigit, text)) for text in texts) > len(texts) / 2
