"""A table from a text file, a workbook or a layer, with every cell traceable to its line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.plots.cells import (
    Cells,
    Fault,
    Rows,
    as_written,
    cell_text,
    column_texts,
    filled,
    looks_numeric,
    name_key,
    to_cells,
)
from gee_forest.plots.choice import matching_names
from gee_forest.plots.delimited import Delimited
from gee_forest.plots.formats import LAYER_SUFFIXES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES, require_file
from gee_forest.plots.header import read_header
from gee_forest.plots.layers import read_layer
from gee_forest.plots.layout import data_rows
from gee_forest.plots.numbers import Notation, parse_numbers, with_decimal_point
from gee_forest.plots.workbook import read_sheet

if TYPE_CHECKING:
    from geopandas import GeoSeries

# The keys that say how to read a file.
FILE_KEYS = ("sheet", "layer", "encoding", "decimal")
_GDAL_SUFFIXES = (*LAYER_SUFFIXES, ".dbf")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns of cells, which become text or numbers when asked for."""

    path: Path
    columns: list[str]
    cells: list[Cells]  # column by column
    lines: Rows
    line_word: str  # what the format calls a row: "line", "feature", ...
    notation: Notation
    geometry: GeoSeries | None = None
    notes: tuple[str, ...] = ()  # what the reader set aside
    units: Mapping[str, str] = field(default_factory=dict)  # from a row below the names

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _positions(self) -> dict[str, int]:
        counts = Counter(self.columns)
        return {name: column for column, name in enumerate(self.columns) if counts[name] == 1}

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        if name in self._positions:
            return name
        matches = matching_names(name, self.columns)
        if not matches:
            hint = suggestion(name, self.columns) if self.columns else "It has no columns at all."
            raise InputError(f"{self.path.name} has no column '{name}'. {hint}")
        if len(matches) > 1:
            raise InputError(
                f"{self.path.name} has {len(matches)} columns named '{name}'. Rename all but one."
            )
        return matches[0]

    def column(self, name: str) -> Cells:
        return self.cells[self._positions[self.find(name)]]

    def texts(self, name: str) -> Cells:
        """A column as text, with "" for an empty cell. "007" and "NA" stay as they are."""
        return column_texts(self.column(name))

    def text(self, name: str) -> pd.Series:
        return pd.Series(self.texts(name), name=self.find(name), dtype=str)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as numbers, with NaN for a missing one."""
        return parse_numbers(self.column(name), self.notation, self.fault(name))

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return f"{self.path.name}, {self.line_word} {self.lines[row]}"

    def fault(self, name: str) -> Fault:
        """A function of a row and a problem, which words the error for a cell of this column."""
        return partial(self._error, self._positions[self.find(name)])

    def refuse(self, name: str, wrong: NDArray[np.bool_] | pd.Series, problem: str) -> None:
        """Name the first wrong cell of a column, if any, and the lines of the others."""
        if len(rows := np.flatnonzero(wrong)):
            others = listing(self.lines[rows[1:]])
            also = f" See also {self.line_word} {others}." if others else ""
            raise self.fault(name)(rows[0], problem + also)

    def take(self, rows: Rows) -> Table:
        shapes = None if self.geometry is None else self.geometry.iloc[rows].reset_index(drop=True)
        cells = [column[rows] for column in self.cells]
        return replace(self, cells=cells, lines=self.lines[rows], geometry=shapes)

    def with_columns(self, new: Mapping[str, pd.Series]) -> Table:
        """The new columns come last, and take the place of any with their names."""
        taken = set(map(name_key, new))
        kept = [number for number, name in enumerate(self.columns) if name_key(name) not in taken]
        cells = [self.cells[number] for number in kept]
        cells += [to_cells(values.to_numpy()) for values in new.values()]
        return replace(self, columns=[self.columns[n] for n in kept] + list(new), cells=cells)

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
            numbers = cells.tolist()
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
    if path.suffix.lower() in _GDAL_SUFFIXES:
        fields, geometry, count = read_layer(path, wanted, layer, encoding)
        names, cells = list(map(cell_text, fields)), list(fields.values())
        notation = Notation(cells, decimal)
        return Table(path, names, cells, np.arange(count) + 1, "feature", notation, geometry)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        grid, lines, sheet = read_sheet(path, wanted, sheet)
        return _from_grid(path, grid, lines, f"sheet '{sheet}', row", wanted, decimal)
    text = Delimited(path, encoding)
    return _from_grid(path, text.grid, text.lines, "line", wanted, decimal, text)


def _require_options(path: Path, sheet: str | None, layer: str | None, decimal: str | None) -> None:
    suffix, known = path.suffix.lower(), TEXT_SUFFIXES + WORKBOOK_SUFFIXES + _GDAL_SUFFIXES
    if suffix not in known:
        raise InputError(f"{path.name} cannot be read. Save it as one of {listing(known, 20)}.")
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(f"{path.name} has no sheets. Remove the setting sheet.")
    if layer is not None and suffix not in LAYER_SUFFIXES:
        raise InputError(f"{path.name} has no layers. Remove the setting layer.")
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", not "{decimal}".')


def _from_grid(
    path: Path,
    grid: Cells,
    lines: Rows,
    line_word: str,
    wanted: Sequence[str],
    decimal: str | None,
    text: Delimited | None = None,
) -> Table:
    if len(grid) < 2:
        raise InputError(f"{path.name} has no data: it needs a header and a row below it.")
    header = read_header(grid, wanted)
    top = header.rows[0]
    body = data_rows(grid, header.rows, lambda row: f"{path.name}, {line_word} {lines[row]}")
    if not len(body):
        raise InputError(
            f"{path.name} has no data below its header on {line_word} {lines[top]}. "
            "Put the column names above the data."
        )
    notes = text.check_widths(max(header.rows, key=text.widths.__getitem__), body) if text else []
    # Titles are not worth a mention, but another table above this one is.
    others = [row for row in range(top) if sum(map(looks_numeric, grid[row])) > 1]
    others += header.explanations
    others += np.setdiff1d(np.arange(header.rows[-1] + 1, len(grid)), body, True).tolist()
    if others:
        described = (f"{lines[row]} ({' '.join(filled(grid[row]))[:40]})" for row in others)
        notes.insert(0, f"Not read as data in {path.name}: {line_word} {listing(described)}.")
    columns = [
        (name or f"column {number}", cells[body])
        for number, (name, cells) in enumerate(zip(header.names, grid.T, strict=True), 1)
        if name or any(map(cell_text, cells[body]))
    ]
    names, cells = [name for name, _ in columns], [cells for _, cells in columns]
    notation = Notation(cells, decimal, comma_separated=bool(text and text.separator == ","))
    units = dict(zip(header.names, header.units, strict=True))
    return Table(path, names, cells, lines[body], line_word, notation, None, tuple(notes), units)
