"""Telling the rows of data from the totals, statistics and notes among and below them.

A row is set aside only on clear signs. In doubt it stays, and becomes a plot with a status
or an error that names it.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

import numpy as np

from gee_forest.plots.cells import (
    Cell,
    Cells,
    Rows,
    as_lines,
    cell_text,
    each,
    filled,
    holds_digits,
    is_word,
    looks_numeric,
)
from gee_forest.plots.header import HEAD_ROWS

# Between the rows of data, a summary's label is sought in this many columns.
LABEL_COLUMNS = 4
# These mark a summary in any row. The words below could be places or classes, so they need proof.
_TOTAL = re.compile(
    r"((grand |sub-? ?)?total[se]?|summe|(ins)?gesamt(ergebnis)?|итого)( ?[(（].*[)）])?[:：]?"
    r"|[合总總小共]\s*[计計][:：]?|总和",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    r"(mean|average|avg|median|min(imum)?|max(imum)?|sd|std|stdev|count|mittel(wert)?|moyenne"
    r"|m[eé]dia|promedio|平均值?|均值|最[大小]值|标准差|suma?|soma|somme|(sub)?total .+"
    r"|.+ ((sub)?total|average|ergebnis)|.+([合小][计計]|汇总))[.:：]?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(notes?|sources?|remarks?|comments?|nb|quelle|fuente|fonte)\b.*|#+ .*|\*.*|```"
    r"|(注|备注|说明|数据来源|来源|单位|填表人|调查人)[:：].*",
    re.IGNORECASE | re.DOTALL,
)
_SENTENCE = re.compile(r"(\S+\s+){3}|[\u4e00-\u9fff]{10}|\w[:：]\s*[^\W\d]")


def is_summary_label(text: str) -> bool:
    return bool(_TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text))


def summary_rows(cells: Cells) -> Rows:
    """The rows of a column that hold a summary's label."""
    # Without their digits, a million ids or numbers are a few texts to look at.
    undigited = as_lines(cells).encode(errors="ignore").translate(None, b"0123456789").decode()
    if not any(is_summary_label(cell_text(text)) for text in set(undigited.split("\n"))):
        return np.empty(0, int)
    return np.flatnonzero(each(lambda cell: is_summary_label(cell_text(cell)), cells))


def data_rows(grid: Cells, header_rows: list[int]) -> Rows:
    """The rows below a header that are data."""
    start = header_rows[-1] + 1
    body = _Body(grid[start:], _first_filled(grid[header_rows[0]]))
    for header in grid[header_rows]:  # repeated on each page
        column = _first_filled(header)
        alike = np.flatnonzero(body.grid[:, column] == header[column])
        body.kept[alike[(body.grid[alike] == header).all(axis=1)]] = False
    body.drop_subtotals()
    rows = np.flatnonzero(body.kept)
    while len(rows) > 1 and body.is_footer(rows[-1], rows[:-1]):
        rows = rows[:-1]
    if len(rows) and body.is_unlabelled_summary(rows[0], rows[1:]):
        rows = rows[1:]
    return rows + start


class _Body:
    def __init__(self, grid: Cells, first_column: int) -> None:
        self.grid, self.first_column = grid, first_column
        self.kept = np.ones(len(grid), bool)

    @cached_property
    def values(self) -> np.ndarray:
        """Good enough to check a sum, with NaN for what is no number."""
        return np.column_stack([each(_rough_value, cells).astype(float) for cells in self.grid.T])

    def drop_subtotals(self) -> None:
        """A label that could be a class must sum up the rows above it wherever it occurs."""
        labelled = defaultdict(list)
        for column, cells in enumerate(self.grid.T[: self.first_column + LABEL_COLUMNS]):
            for row in summary_rows(cells):
                label = cell_text(cells[row])
                if _TOTAL.fullmatch(label) and _first_filled(self.grid[row]) == column:
                    self.kept[row] = False
                else:
                    labelled[label].append(row)
        starts = 1 + np.sort(np.concatenate([[-1], np.flatnonzero(~self.kept), *labelled.values()]))
        for rows in labelled.values():
            runs = map(np.arange, starts[np.searchsorted(starts, rows, "right") - 1], rows)
            if all(map(self._is_subtotal, rows, runs)):
                self.kept[rows] = False

    def _is_subtotal(self, row: int, run: Rows) -> bool:
        """Numbers add up by chance too, so the row must lack an id or leave cells empty."""
        cells = filled(self.grid[row])
        is_sparse = row > 0 and len(cells) < len(filled(self.grid[row - 1]))
        is_unlike_a_plot = is_sparse or (len(run) > 1 and is_summary_label(cells[0]))
        return is_unlike_a_plot and self._sums_up(row, run)

    def is_footer(self, row: int, above: Rows) -> bool:
        cells, first_rows = self.grid[row], self.grid[above[:HEAD_ROWS]]
        words = [column for column, cell in enumerate(cells) if is_word(cell)]
        if not words:
            return self.is_unlabelled_summary(row, above)
        column, label = words[0], cell_text(cells[words[0]])[:200]
        # "Average" may be a site class, and a sentence a remark, if the first plots have them too.
        usual = list(map(cell_text, first_rows[: (len(first_rows) + 1) // 2, column]))
        if not any(map(looks_numeric, cells)) and column == _first_filled(first_rows[0]):
            for pattern in (_NOTE.fullmatch, _SENTENCE.search):
                if pattern(label):
                    return not any(map(pattern, usual))
        is_no_id = not any(map(str.isdigit, label)) and holds_digits(
            cell for cell in first_rows[:, column] if not is_summary_label(cell_text(cell))
        )
        if is_summary_label(label):
            return (is_no_id and len(words) == 1) or self._is_subtotal(row, above)
        if not is_no_id or column != self.first_column:
            return False
        # Statistics come in blocks, and a sum is one in any language.
        in_block = len(summary_rows(self.grid[max(row - 8, 0) : row, column])) and len(words) == 1
        return bool(in_block) or (len(above) > 2 and self._sums_up(row, above, whole_means=False))

    def is_unlabelled_summary(self, row: int, others: Rows) -> bool:
        if len(others) < 3 or cell_text(self.grid[row, _first_filled(self.grid[others[0]])]):
            return False
        is_bare = not any(map(is_word, self.grid[row]))
        return is_bare and self._sums_up(row, others, whole_means=False)

    def _sums_up(self, row: int, others: Rows, *, whole_means: bool = True) -> bool:
        """Whether a row holds a column's sum, or only means, to the digits that it shows."""
        columns = np.flatnonzero(np.isfinite(self.values[row]))
        if not len(columns) or not len(others):
            return False
        own, values = self.values[row, columns], self.values[np.ix_(others, columns)]
        sums, counts = np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)
        are_sums = np.isclose(own, sums, rtol=1e-4, atol=0) & (own > np.fmax.reduce(values))
        # Left of a label are ids, and the third of those is the sum of the first two.
        label = next((column for column, cell in enumerate(self.grid[row]) if is_word(cell)), -1)
        if are_sums[columns > label].any():
            return True
        texts = [cell_text(cell).replace(",", ".") for cell in self.grid[row, columns]]
        digits = np.minimum([len(text.partition(".")[2]) for text in texts], 6)
        are_means = abs(own - sums / np.maximum(counts, 1)) <= 0.51 * 0.1**digits
        # A code or a year equals its column's rounded mean by chance.
        return bool(are_means.all() and (whole_means or digits.any()))


def _first_filled(row: Cells) -> int:
    return next(column for column, cell in enumerate(row) if cell_text(cell))


def _rough_value(cell: Cell) -> float:
    with suppress(ValueError):
        value = float(cell.replace(",", ".") if isinstance(cell, str) else cell)
        return value if abs(value) < 1e100 else np.nan
    return np.nan
