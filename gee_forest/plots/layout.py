"""Finding the table among a sheet's titles, units, totals and notes.

A row is set aside only on clear signs. In doubt it stays, and becomes a plot with a status
or an error that names it.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

from gee_forest.plots.cells import Cell, Row, cell_text, count_names, is_word, looks_numeric

# The header is sought among this many rows, and the last rows are judged against as many.
HEAD_ROWS = 100

_UNIT = re.compile(
    r"[(\[（].*[)\]）]|.*[a-z²³\d] ?/ ?(ha|hm|mu|ac|m|km|yr|a)[\w^²]*|.*(ha|m)(\^?-[12]|⁻[¹²])"
    r"|[%°]|°[necw]|[cdkm]?m\^?[23²³]?|ha|t|kg|mg|ft|dd|deg|(decimal )?degrees?|met(er|re)s?"
    r"|years?|units?|度|米|厘米|立方米|吨|.*/(公顷|亩)",
    re.IGNORECASE,
)
# These mark a summary in any row. The words below could be places or classes, so they need proof.
_TOTAL = re.compile(
    r"((grand |sub-? ?)?total[se]?|summe|(ins)?gesamt|итого)( ?[(（].*[)）])?[:：]?"
    r"|[合总小共]\s*计[:：]?|总和",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    r"(mean|average|avg|median|min(imum)?|max(imum)?|sd|std|stdev|count|mittel(wert)?|moyenne"
    r"|m[eé]dia|promedio|平均值?|均值|最[大小]值|标准差|suma?|soma|somme|total .+|.+ total)[.:：]?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(notes?|sources?|remarks?|comments?|nb|quelle|fuente|fonte)\b.*|#+ .*|\*.*|```"
    r"|(注|备注|说明|数据来源|来源|单位|填表人|调查人)[:：].*",
    re.IGNORECASE | re.DOTALL,
)
_SENTENCE = re.compile(r"(\S+\s+){3}|[\u4e00-\u9fff]{10}|\w[:：]\s*[^\W\d]")


def split_table(rows: list[Row], wanted: Sequence[str]) -> tuple[Row, list[Row], list[Row]]:
    """The header, the rows of data, and the other rows that the user should hear of."""
    position = _header_position(rows[:HEAD_ROWS], wanted)
    header, below = rows[position], rows[position + 1 :]
    first = _first_filled(header)
    body = [row for row in below if row.cells != header.cells and not _is_total(row, first)]
    if len(body) > 1 and _is_units(body[0], body[1:HEAD_ROWS]):
        del body[0]
    while len(body) > 1 and _is_footer(body):
        body.pop()
    kept = {row.line for row in body}
    # Titles are not worth a mention, but another table above this one is.
    above = [row for row in rows[:position] if sum(map(looks_numeric, row.cells)) > 1]
    return header, body, above + [row for row in below if row.line not in kept]


def is_summary_label(text: str) -> bool:
    return bool(_TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text))


def _header_position(head: list[Row], wanted: Sequence[str]) -> int:
    """The first row with the most wanted names and then the most words."""
    hits = [count_names(wanted, row.cells) for row in head]
    widths = [len(row.filled) for row in head]
    # Without a name to go by, the header cannot lie below a full row: that would lose plots.
    full = max(range(len(head)), key=lambda i: (any(map(looks_numeric, head[i].cells)), widths[i]))
    last = len(head) - 1 if any(hits) else full
    return max(
        range(last + 1),
        key=lambda i: (hits[i], sum(map(_could_be_name, head[i].filled)), widths[i] > 1),
    )


def _could_be_name(text: str) -> bool:
    return any(map(str.isalpha, text)) and not looks_numeric(text)


def _cell(row: Row, column: int) -> Cell:
    return row.cells[column] if column < len(row.cells) else ""


def _is_total(row: Row, first_column: int) -> bool:
    return _TOTAL.fullmatch(cell_text(_cell(row, first_column))) is not None


def _is_units(row: Row, below: list[Row]) -> bool:
    """Whether a row has no numbers, and has units where the rows below have numbers."""
    if any(map(looks_numeric, row.cells)):
        return False
    is_rule = not "".join(row.filled).strip("-–—=")
    return is_rule or any(
        _UNIT.fullmatch(cell_text(cell)) and is_word(cell) and _holds_numbers(below, column)
        for column, cell in enumerate(row.cells)
    )


def _holds_numbers(rows: list[Row], column: int) -> bool:
    cells = [_cell(row, column) for row in rows]
    return sum(map(looks_numeric, cells)) > sum(map(is_word, cells))


def _is_footer(body: list[Row]) -> bool:
    """Whether the last row is a summary or a note."""
    row, above = body[-1], body[: min(len(body) - 1, HEAD_ROWS)]
    words = [(column, cell_text(cell)) for column, cell in enumerate(row.cells) if is_word(cell)]
    if not words:
        return _is_bare_sum(row, body[:-1])
    column, label = words[0]
    # "Average" may be a site class, and a sentence a remark, if the first plots have them too.
    usual = [cell_text(_cell(other, column)) for other in above[: (len(above) + 1) // 2]]
    if not any(map(looks_numeric, row.cells)):
        for pattern in (_NOTE.fullmatch, _SENTENCE.search):
            if column == _first_filled(above[0]) and pattern(label[:200]):
                return not any(map(pattern, usual))
    if len(words) > 1 or not is_summary_label(label):
        return False
    return _holds_ids(above, column) or _adds_up(row, body[:-1]) or _averages(row, body[:-1])


def _first_filled(row: Row) -> int:
    return next(column for column, cell in enumerate(row.cells) if cell_text(cell))


def _holds_ids(above: list[Row], column: int) -> bool:
    """Whether a column holds ids or numbers, and not classes such as "good" and "average"."""
    texts = [cell_text(_cell(row, column)) for row in above]
    texts = [text for text in texts if text and not is_summary_label(text)]
    return sum(any(map(str.isdigit, text)) for text in texts) > len(texts) / 2


def _is_bare_sum(row: Row, above: list[Row]) -> bool:
    """Whether a row has no id and no label, and adds up a column."""
    if len(above) < 3 or cell_text(_cell(row, _first_filled(above[0]))):
        return False
    return _adds_up(row, above)


def _adds_up(row: Row, above: list[Row]) -> bool:
    for column, cell in enumerate(row.cells):
        if total := _rough_value(cell):
            values = [_rough_value(_cell(other, column)) for other in above]
            if total > max(values) and math.isclose(total, sum(values), rel_tol=1e-4):
                return True
    return False


def _averages(row: Row, above: list[Row]) -> bool:
    """Whether every number in a row is the mean of its column, to the digits that it shows."""
    numbers = {column: cell for column, cell in enumerate(row.cells) if looks_numeric(cell)}
    for column, cell in numbers.items():
        others = [other for each in above if looks_numeric(other := _cell(each, column))]
        digits = min(len(cell_text(cell).replace(",", ".").partition(".")[2]), 6)
        mean = sum(map(_rough_value, others)) / max(len(others), 1)
        if abs(mean - _rough_value(cell)) > 0.51 * 10**-digits:
            return False
    return bool(numbers)


def _rough_value(cell: Cell) -> float:
    with suppress(ValueError):
        return float(cell_text(cell).replace(",", "."))
    return 0
