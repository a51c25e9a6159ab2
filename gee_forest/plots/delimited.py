"""The cells of CSV and TSV files."""

import csv
import io
import re
from collections import Counter
from itertools import zip_longest
from pathlib import Path

import numpy as np

from gee_forest.errors import InputError, listing
from gee_forest.plots.cells import Cells, Rows, cell_text, filled
from gee_forest.plots.formats import MAX_BYTES, decode, require_shape

# The comma comes last and loses ties, as it also occurs inside numbers and names.
SEPARATORS = "\t;|，,"
_QUOTED = re.compile(rf'(?<![^{SEPARATORS}\r\n ])"(?:[^"]|"")*+"')
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)

# The columns of some rows, each as one text with NUL between its cells.
Block = list[str]
BLOCK_ROWS = 200

# A GIS writes a whole outline into one cell.
csv.field_size_limit(MAX_BYTES)


class Delimited:
    """The rows that are not blank, padded to one width, and their lines in the user's editor."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        text = decode(path.read_bytes(), path, encoding)
        if hint := _EXCEL_HINT.match(text):
            self.separator, text = hint[1], text[hint.end() :]
        else:
            self.separator = _find_separator(text, path)
        count = max(text.count("\n") or text.count("\r"), 1)
        if self.separator == " ":
            text = re.sub(r" +", " ", text).replace(" \r", "\r").replace(" \n", "\n").rstrip(" ")
        require_shape(path, count, text.count(self.separator) // count + 1)
        blocks, widths, lines = _split(text.replace("\0", ""), self.separator, path)
        require_shape(path, len(lines), max(widths, default=0))
        self.widths, self.lines = np.array(widths, int), np.array(lines, int)
        self.grid = _to_grid(blocks, len(lines))

    def check_widths(self, header: int, body: Rows) -> list[str]:
        """Refuse a row whose values may have slid into the wrong columns, or else note it."""
        width, widths = self.widths[header], self.widths[body]
        is_ragged = widths.min() < widths.max()
        # Empty cells beyond the header are harmless if every row ends that way.
        for row in body[widths != width if self.separator == " " else widths > width]:
            if is_ragged or self.separator == " " or filled(self.grid[row, width:]):
                raise InputError(
                    f"{self.path.name}, line {self.lines[row]} has {self.widths[row]} values, but "
                    f"the header on line {self.lines[header]} has {width}: "
                    f"{' | '.join(filled(self.grid[row]))[:120]}. Put quotes around a value that "
                    "holds the separator, and give every column a name."
                )
        if not is_ragged:
            return []
        return [
            f"Rows of {self.path.name} with fewer values than others are read as empty at their "
            f"end. Check that none lacks one further left: line "
            f"{listing(self.lines[body[widths < widths.max()]])}."
        ]


def _find_separator(text: str, path: Path) -> str:
    """The separator that occurs equally often in the most of the first lines."""
    lines = _QUOTED.sub("q", "\n".join(text[:1_000_000].splitlines()[:200])).splitlines()

    def regular_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max(counts.values(), default=0)

    best = max(SEPARATORS, key=regular_lines)
    is_spaced = all(" " in line.strip() for line in lines if line.strip())
    return " " if is_spaced and not regular_lines(best) and path.suffix != ".csv" else best


def _split(text: str, separator: str, path: Path) -> tuple[list[Block], list[int], list[int]]:
    # Unless it is strict, the reader lets an unclosed quote swallow every plot below it.
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    blocks, rows, widths, lines, line = [], [], [], [], 1
    try:
        for row in reader:
            if reader.line_num > line and _swallows_a_row(row, separator):
                raise csv.Error("a quoted value holds whole rows")
            if row and (row[0].isalnum() or any(map(cell_text, row))):
                rows.append(row)
                widths.append(len(row))
                lines.append(line)
            if len(rows) == BLOCK_ROWS:
                require_shape(path, len(lines), max(map(len, rows)))
                blocks.append(_to_block(rows))
                rows = []
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path.name}, line {line} cannot be read ({error}). Look for a stray quote (") '
            "there, and remove it or save the file again from a spreadsheet."
        ) from error
    return [*blocks, _to_block(rows)], widths, lines


def _to_block(rows: list[list[str]]) -> Block:
    return ["\0".join(column) for column in zip_longest(*rows, fillvalue="")]


def _to_grid(blocks: list[Block], rows: int) -> Cells:
    """Cells that are made column by column lie together in memory, and read far quicker."""
    columns = np.empty((max(map(len, blocks)), rows), object)
    empty = "\0" * (BLOCK_ROWS - 1)
    for column, parts in zip(columns, zip_longest(*blocks, fillvalue=empty), strict=True):
        column[:] = np.fromiter("\0".join(parts).split("\0"), object, rows)
    return columns.T


def _swallows_a_row(cells: list[str], separator: str) -> bool:
    """Whether two stray quotes, such as ditto marks, have made one cell of the rows between."""
    return any(
        "\n" in cell and cell.count(separator) >= max(len(cells) - 1, 1) and re.search(r"\d", cell)
        for cell in cells
    )
