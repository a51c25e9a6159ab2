"""The rows of the right sheet of an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gee_forest.errors import InputError
from gee_forest.plots.cells import Row, cell_text, count_names, looks_numeric, to_cell
from gee_forest.plots.choice import choose_best, choose_named
from gee_forest.plots.layout import HEAD_ROWS
from gee_forest.plots.limits import require_shape, require_size

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')


def read_sheet(path: Path, wanted: Sequence[str], sheet: str | None) -> tuple[list[Row], str]:
    """The rows that are not blank, and the name of their sheet."""
    try:
        _require_modest(path)
        # Opened as a stream, a workbook is known by its content and not by its suffix.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is None:
                names = _visible_sheets(book)
            else:
                names = [choose_named(sheet, book.sheet_names, "sheet", path)]
            sheets = {name: _rows(book, name, path) for name in names}
    except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook ({error}). Open it in a spreadsheet "
            "program and save it as .xlsx or .csv, without a password."
        ) from error
    scores = {name: _score(rows, wanted) for name, rows in sheets.items() if rows}
    name = choose_best(scores, "sheet", path)
    return sheets[name], name


def _require_modest(path: Path) -> None:
    """A small file can unpack to gigabytes, or span billions of cells because of a stray one."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        require_size(path, sum(part.file_size for part in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as part:
                last_cell = _LAST_CELL.search(part.read(4096))
            if last_cell:
                columns = reduce(lambda n, letter: 26 * n + letter - ord("A") + 1, last_cell[1], 0)
                require_shape(path, int(last_cell[2]), columns)


def _visible_sheets(book: CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _rows(book: CalamineWorkbook, name: str, path: Path) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    require_shape(path, sheet.total_height, sheet.total_width)
    grid = [list(map(to_cell, values)) for values in sheet.to_python(skip_empty_area=False)]
    # A cell merged down several rows, such as a cluster's name, applies to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for cells in grid[top + 1 : bottom + 1]:
            cells[left : left + 1] = grid[top][left : left + 1]
    return [Row(line, cells) for line, cells in enumerate(grid, 1) if any(map(cell_text, cells))]


def _score(rows: list[Row], wanted: Sequence[str]) -> tuple[int, bool]:
    """A legend also names the columns, but it holds no numbers."""
    head = rows[:HEAD_ROWS]
    has_numbers = any(looks_numeric(cell) for row in head for cell in row.cells)
    return max(count_names(wanted, row.cells) for row in head), has_numbers
