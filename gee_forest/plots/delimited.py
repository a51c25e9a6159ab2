"""The rows of CSV and TSV files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from gee_forest.errors import InputError
from gee_forest.plots.cells import Cell, Row, cell_text
from gee_forest.plots.encodings import detect_encoding, wrong_encoding
from gee_forest.plots.limits import require_shape

# The comma comes last and loses ties, as it also occurs inside numbers and names.
SEPARATORS = "\t;|，,"
_QUOTED = re.compile(rf'(?<![^{SEPARATORS}\r\n ])"(?:[^"]|"")*+"')
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


def read_delimited(path: Path, encoding: str | None) -> tuple[list[Row], str]:
    """The rows that are not blank, and the separator between their cells."""
    content = path.read_bytes()
    try:
        text = content.decode(encoding or detect_encoding(content, path)).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise wrong_encoding(path, encoding) from error
    if hint := _EXCEL_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = _find_separator(text)
    lines = max(text.count("\n"), text.count("\r"), 1)
    require_shape(path, lines, text.count(separator) // lines + 1)
    return _split(text, separator, path), separator


def require_aligned(header: Row, body: Sequence[Row], path: Path) -> None:
    """Refuse a row whose values may have slid into the wrong columns."""
    width = len(header.cells)
    widths = Counter(len(row.cells) for row in body)
    for row in body:
        # Empty cells beyond the header are harmless if every row ends that way.
        if len(row.cells) > width and (len(widths) > 1 or any(map(cell_text, row.cells[width:]))):
            raise InputError(
                f"{path.name}, line {row.line} has {len(row.cells)} values, but the header on "
                f"line {header.line} has {width}: {' | '.join(row.filled)[:120]}. Put quotes "
                "around a value that holds the separator, or give every column a name."
            )


def _find_separator(text: str) -> str:
    """The separator that occurs equally often in the most of the first lines."""
    lines = _QUOTED.sub("", text[:1_000_000]).splitlines()[:200]

    def regular_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max(counts.values(), default=0)

    return max(SEPARATORS, key=regular_lines)


def _split(text: str, separator: str, path: Path) -> list[Row]:
    # Unless it is strict, the reader lets an unclosed quote swallow every plot below it.
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, line = [], 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_a_row(cells, separator):
                raise csv.Error("a quoted value holds whole rows")
            if any(map(cell_text, cells)):
                rows.append(Row(line, cast(list[Cell], cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path.name}, line {line} cannot be read ({error}). Look for a stray quote (") '
            "there, and remove it or save the file again from a spreadsheet."
        ) from error
    return rows


def _swallows_a_row(cells: list[str], separator: str) -> bool:
    """Whether two stray quotes, such as ditto marks, have made one cell of the rows between."""
    return any(
        "\n" in cell and cell.count(separator) >= max(len(cells) - 1, 1) and re.search(r"\d", cell)
        for cell in cells
    )
