"""The cells of the right sheet of a workbook."""

import re
import zipfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gee_forest.errors import InputError
from gee_forest.plots.cells import Cells, Rows, cell_text, count_names, looks_numeric, to_cell
from gee_forest.plots.choice import choose_best, choose_named
from gee_forest.plots.formats import ZIP_ERRORS, require_shape, require_size
from gee_forest.plots.header import HEAD_ROWS

# Cells that hold something: those beyond column Z, and the last.
_FAR_COLUMN = re.compile(rb' r="([A-Z]{2,9})\d+"[^<>/]*>')
_LAST_CELL = re.compile(rb'.* r="[A-Z]+(\d{1,18})"[^<>/]*>', re.DOTALL)
# The reader takes memory for empty cells too, which up to this many does no harm.
MAX_EMPTY_CELLS = 5_000_000


def read_sheet(path: Path, wanted: Sequence[str], name: str | None) -> tuple[Cells, Rows, str]:
    """The rows that are not blank, their numbers, and the name of their sheet."""
    try:
        _require_modest(path)
        # Opened as a stream, a workbook is known by its content and not by its suffix.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if name is None:
                names = _visible_sheets(book)
            else:
                names = [choose_named(name, book.sheet_names, "sheet", path)]
            sheets = {one: book.get_sheet_by_name(one, load_merged_cells=True) for one in names}
    except (CalamineError, *ZIP_ERRORS) as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook ({error}). Open it in a spreadsheet "
            "program and save it as .xlsx or .csv, without a password."
        ) from error
    scores = {one: _score(sheet, wanted) for one, sheet in sheets.items() if sheet.height}
    name = choose_best(scores, "sheet", path)
    require_shape(path, sheets[name].total_height, sheets[name].total_width)
    return *_grid(sheets[name]), name


def _require_modest(path: Path) -> None:
    """A small file can unpack to gigabytes, or span billions of cells because of a stray one.

    The extent that a sheet declares is no guide: it may be absent, or count empty formatted cells.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        require_size(path, sum(part.file_size for part in archive.infolist()))
        for xml in map(archive.read, archive.infolist()):
            if last := _LAST_CELL.match(xml):
                letters = {cell[1] for cell in _FAR_COLUMN.finditer(xml)}
                rows, columns = int(last[1]), max(map(_column_number, letters), default=26)
                require_shape(path, rows, columns)
                if rows * columns > max(MAX_EMPTY_CELLS, len(xml)):
                    raise InputError(
                        f"{path.name} has a sheet that is mostly empty down to row {rows:,}. "
                        "Delete the stray values far below or to the right of the table."
                    )


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _visible_sheets(book: CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _score(sheet: CalamineSheet, wanted: Sequence[str]) -> tuple[int, bool]:
    """A legend also names the columns, but it holds no numbers."""
    head = [list(map(to_cell, row)) for row in sheet.to_python(nrows=HEAD_ROWS)]
    has_numbers = any(looks_numeric(cell) for row in head for cell in row)
    return max(count_names(wanted, row) for row in head), has_numbers


def _grid(sheet: CalamineSheet) -> tuple[Cells, Rows]:
    rows = {
        number: cells
        for number, values in enumerate(sheet.to_python(skip_empty_area=False))
        if values.count("") < len(values)
        and any(map(cell_text, cells := list(map(to_cell, values))))
    }
    grid, numbers = np.array(list(rows.values()), object), np.array(list(rows), int)
    # A cell merged down several rows, such as a cluster's name, applies to each of them.
    # Blank rows are gone by now, so a record that is two rows high counts once.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        if top in rows:
            merged = slice(*np.searchsorted(numbers, [top, bottom + 1]))
            grid[merged, left : left + 1] = rows[top][left : left + 1]
    return grid, numbers + 1
