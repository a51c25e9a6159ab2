"""A look into a zipped workbook before the reader, which holds all of it in memory, unpacks it.

A small file can span billions of cells because of a stray one, or repeat a long text in each.
The extent that a sheet declares is no guide: it may be absent, or count empty formatted cells.
"""

import re
import zipfile
from functools import reduce
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

from gee_forest.errors import InputError
from gee_forest.plots.formats import require_shape, require_size

# The row and column of a merged range's first cell, and of its last.
Merge = tuple[tuple[int, int], tuple[int, int]]

# The reader takes memory for empty cells too, which up to this many does no harm.
MAX_EMPTY_CELLS = 5_000_000

# Cells of an .xlsx that hold something: those beyond column Z, the last, and those with text.
_FAR_COLUMN = re.compile(rb' r="([A-Z]{2,9})\d+"[^<>/]*>')
_LAST_CELL = re.compile(rb'.* r="[A-Z]+(\d{1,18})"[^<>/]*>', re.DOTALL)
_TEXT_NUMBER = re.compile(rb' t="s"[^<>]*>\s*<(?:\w+:)?v>(\d{1,18})')
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_SPACES = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}c"


def survey(path: Path) -> dict[str, list[Merge]]:
    """Refuse a workbook beyond the limits. Of an .ods, give the merges that the reader lacks."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        require_size(path, sum(part.file_size for part in archive.infolist()))
        if "content.xml" in archive.namelist():
            return _survey_ods(path, archive)
        _survey_xlsx(path, archive)
        return {}


def _survey_xlsx(path: Path, archive: zipfile.ZipFile) -> None:
    # Each text is stored once, and cells hold its number.
    shared = b"".join(archive.read(n) for n in archive.namelist() if "sharedstrings" in n.lower())
    lengths, size = dict(enumerate(map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:]))), 0
    for xml in map(archive.read, archive.infolist()):
        size += sum(lengths.get(int(number), 0) for number in _TEXT_NUMBER.findall(xml))
        if last := _LAST_CELL.match(xml):
            columns = max(map(_column_number, set(_FAR_COLUMN.findall(xml))), default=26)
            _require_extent(path, int(last[1]), columns, len(xml))
    require_size(path, size)


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _survey_ods(path: Path, archive: zipfile.ZipFile) -> dict[str, list[Merge]]:
    """Rows, cells and spaces that repeat are stored once, with their number."""
    sheets: dict[str, list[Merge]] = {}
    merges: list[Merge] = []
    row = rows = columns = size = 0
    for _, element in iterparse(archive.open("content.xml")):
        if element.tag == f"{_ODS}table-row":
            column, height = 0, _count(element, "rows-repeated")
            for cell in element:
                width = _count(cell, "columns-repeated")
                if len(cell) or any(key.endswith(("value", "formula")) for key in cell.attrib):
                    rows, columns = row + height, max(columns, column + width)
                    size += height * width * _text_length(cell)
                    if (down := _count(cell, "rows-spanned")) > 1:
                        merges.append(((row, column), (row + down - 1, column)))
                column += width
            row += height
            element.clear()
        elif element.tag == f"{_ODS}table":
            _require_extent(path, rows, columns, archive.getinfo("content.xml").file_size)
            sheets[element.get(f"{_ODS}name", "")] = merges
            merges, row, rows, columns = [], 0, 0, 0
    require_size(path, size)
    return sheets


def _count(element: Element, what: str) -> int:
    return _whole(element.get(f"{_ODS}number-{what}", "1"))


def _whole(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ParseError(f"{text[:20]!r} is no count")
    return int(text)


def _text_length(cell: Element) -> int:
    spaces = sum(_whole(part.get(_ODS_SPACES, "0")) for part in cell.iter())
    return spaces + sum(map(len, cell.itertext()))


def _require_extent(path: Path, rows: int, columns: int, size_bytes: int) -> None:
    require_shape(path, rows, columns)
    if rows * columns > max(MAX_EMPTY_CELLS, size_bytes):
        raise InputError(
            f"{path.name} has a sheet that is mostly empty down to row {rows:,}. "
            "Delete the stray values far below or to the right of the table."
        )
