"""A table from a text file, a workbook or a layer, with every cell traceable to its line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.plots.cells import Cell, Fault, Row, as_written, cell_text
from gee_forest.plots.choice import matching_names
from gee_forest.plots.delimited import read_delimited, require_aligned
from gee_forest.plots.layers import LAYER_SUFFIXES, read_layer
from gee_forest.plots.layout import split_table
from gee_forest.plots.limits import require_file, require_shape
from gee_forest.plots.numbers import Notation, parse_numbers, with_decimal_point
from gee_forest.plots.workbook import WORKBOOK_SUFFIXES, read_sheet

if TYPE_CHECKING:
    from geopandas import GeoSeries

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns of cells, which become text or numbers when asked for."""

    path: Path
    columns: list[str]
    cells: list[Sequence[Cell]]  # column by column
    lines: Sequence[int]
    line_word: str  # what the format calls a row: "line", "feature", ...
    notation: Notation
    geometry: GeoSeries | None = None
    notes: tuple[str, ...] = ()  # what the reader set aside

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        matches = matching_names(name, self.columns)
        if not matches:
            hint = suggestion(name, self.columns) if self.columns else "It has no columns at all."
            raise InputError(f"{self.path.name} has no column '{name}'. {hint}")
        if len(matches) > 1:
            raise InputError(
                f"{self.path.name} has {len(matches)} columns named '{name}'. Rename all but one."
            )
        return matches[0]

    def column(self, name: str) -> Sequence[Cell]:
        return self.cells[self.columns.index(self.find(name))]

    def text(self, name: str) -> pd.Series:
        """A column as text, with "" for an empty cell. "007" and "NA" stay as they are."""
        return pd.Series(list(map(cell_text, self.column(name))), name=self.find(name), dtype=str)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as numbers, with NaN for a missing one."""
        return parse_numbers(self.column(name), self.notation, self.fault(name))

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return f"{self.path.name}, {self.line_word} {self.lines[row]}"

    def fault(self, name: str) -> Fault:
        """A function of a row and a problem, which words the error for a cell of this column."""
        return partial(self._error, self.columns.index(self.find(name)))

    def to_frame(self) -> pd.DataFrame:
        """Every cell as the text that the user wrote, but numbers with a decimal point."""
        texts = {column: self._portable(column) for column in range(len(self.columns))}
        frame = pd.DataFrame(texts, index=pd.RangeIndex(len(self)), dtype=str)
        return frame.set_axis(self.columns, axis="columns")

    def _portable(self, column: int) -> list[str]:
        cells = self.cells[column]
        try:
            numbers = with_decimal_point(cells, self.notation, partial(self._error, column))
        except InputError:  # not a column of numbers
            numbers = cells
        return [as_written(number or cell) for number, cell in zip(numbers, cells, strict=True)]

    def _error(self, column: int, row: int, problem: str) -> InputError:
        text = cell_text(self.cells[column][row])
        value = repr(text[:80]) if text else "the empty cell"
        return InputError(
            f"{self.place(row)}: {value} in column '{self.columns[column]}' {problem}"
        )


def read_table(
    path: Path | str,
    *,
    wanted: Sequence[str] = (),
    sheet: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Table:
    """Read a table of any format. The `wanted` column names help to find its sheet and header."""
    path = Path(path)
    require_file(path)
    _require_options(path, sheet, layer, decimal)
    if path.suffix.lower() in LAYER_SUFFIXES:
        fields, geometry, count = read_layer(path, wanted, layer, encoding)
        names, cells = list(map(cell_text, fields)), list(fields.values())
        notation = Notation(cells, decimal)
        return Table(path, names, cells, range(1, count + 1), "feature", notation, geometry)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        rows, sheet = read_sheet(path, wanted, sheet)
        separator, line_word = None, f"sheet '{sheet}', row"
    else:
        rows, separator = read_delimited(path, encoding)
        line_word = "line"
    header, body, notes = _header_and_body(rows, wanted, path, line_word)
    if separator:
        require_aligned(header, body, path)
    names, cells = _to_columns(header, body)
    notation = Notation(cells, decimal, comma_separated=separator == ",")
    return Table(path, names, cells, [row.line for row in body], line_word, notation, notes=notes)


def _require_options(path: Path, sheet: str | None, layer: str | None, decimal: str | None) -> None:
    suffix, known = path.suffix.lower(), TEXT_SUFFIXES + WORKBOOK_SUFFIXES + LAYER_SUFFIXES
    if suffix not in known:
        raise InputError(f"{path.name} is not in a known format. Use one of {listing(known, 20)}.")
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(f"{path.name} has no sheets. Remove the setting sheet.")
    if layer is not None and suffix not in LAYER_SUFFIXES:
        raise InputError(f"{path.name} has no layers. Remove the setting layer.")
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", not "{decimal}".')


def _header_and_body(
    rows: list[Row], wanted: Sequence[str], path: Path, line_word: str
) -> tuple[Row, list[Row], tuple[str, ...]]:
    if len(rows) < 2:
        raise InputError(f"{path.name} has no data: it needs a header and a row below it.")
    require_shape(path, len(rows), max(len(row.cells) for row in rows))
    header, body, others = split_table(rows, wanted)
    if not body:
        raise InputError(
            f"{path.name} has no data below its header on {line_word} {header.line}. "
            "Put the column names above the data."
        )
    described = (f"{row.line} ({' '.join(row.filled)[:40]})" for row in others)
    note = f"Not read as data in {path.name}: {line_word} {listing(described)}."
    return header, body, (note,) if others else ()


def _to_columns(header: Row, body: list[Row]) -> tuple[list[str], list[Sequence[Cell]]]:
    """The names and cells of the columns that have either."""
    names: list[str] = []
    cells: list[Sequence[Cell]] = []
    columns = zip_longest(header.cells, *(row.cells for row in body), fillvalue="")
    for number, column in enumerate(columns, 1):
        if any(map(cell_text, column)):
            names.append(" ".join(cell_text(column[0]).split()) or f"column {number}")
            cells.append(column[1:])
    return names, cells
