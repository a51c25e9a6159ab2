"""The cells of the right sheet of a workbook."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError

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
from gee_forest.plots.formats import ZIP_ERRORS, require_shape
from gee_forest.plots.header import HEAD_ROWS
from gee_forest.plots.packed import Merge, survey


def read_sheet(path: Path, wanted: Sequence[str], name: str | None) -> tuple[Cells, Rows, str]:
    """The rows that are not blank, their numbers, and the name of their sheet."""
    try:
        merges = survey(path)
        # Opened as a stream, a workbook is known by its content and not by its suffix.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if name is None:
                names = _visible_sheets(book)
            else:
                names = [choose_named(name, book.sheet_names, "sheet", path)]
            sheets = {n: book.get_sheet_by_name(n, load_merged_cells=not merges) for n in names}
    except (CalamineError, ParseError, *ZIP_ERRORS) as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook ({error}). Open it in a spreadsheet "
            "program and save it as .xlsx or .csv, without a password."
        ) from error
    scores = {one: _score(sheet, wanted) for one, sheet in sheets.items() if sheet.height}
    name = choose_best(scores, "sheet", path)
    sheet = sheets[name]
    require_shape(path, sheet.total_height, sheet.total_width)
    return *_grid(sheet, merges[name] if merges else sheet.merged_cell_ranges), name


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


def _grid(sheet: CalamineSheet, merges: list[Merge]) -> tuple[Cells, Rows]:
    rows = {
        number: cells
        for number, values in enumerate(sheet.to_python(skip_empty_area=False))
        if values.count("") < len(values)
        and any(map(cell_text, cells := list(map(to_cell, values))))
    }
    grid, numbers = np.array(list(rows.values()), object), np.array(list(rows), int)
    # A cell merged down several rows, such as a cluster's name, applies to each of them.
    # Blank rows are gone by now, so a record that is two rows high counts once.
    for (top, left), (bottom, _) in merges:
        if top in rows:
            merged = slice(*np.searchsorted(numbers, [top, bottom + 1]))
            grid[merged, left : left + 1] = rows[top][left : left + 1]
    return grid, numbers + 1
