"""Telling the rows of data from the totals, statistics and notes among and below them.

A row is set aside only on clear signs. In doubt it stays, and becomes a plot with a status
or an error that names it.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError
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
# Counts up to this, such as dead trees, often add up by chance.
SMALL_SUM = 100
# A total is known by its label. The others could be places, classes or species, so they need proof.
_TOTAL = r"((grand |sub-? ?)?total[se]?|summe|(ins)?gesamt(ergebnis)?|итого)( ?[(（].*[)）])?"
_LABELS = {
    "total": _TOTAL + r"|[合总總小共]\s*[计計]|总和",
    "sum": r"suma?|soma|somme|(sub)?total .+|.+ ((sub)?total|ergebnis)|.+([合小][计計]|汇总)",
    "mean": r"mean|(.+ )?average|avg|mittel(wert)?|moyenne|m[eé]dia|promedio|平均值?|均值",
    "other": r"median|min(imum)?|max(imum)?|sd|std|stdev|count|最[大小]值|标准差",
}
_SUMMARY = re.compile(
    "|".join(f"(?P<{kind}>({words})[.:：]?)" for kind, words in _LABELS.items()), re.IGNORECASE
)
_NOTE = re.compile(
    r"(notes?|sources?|remarks?|comments?|nb|quelle|fuente|fonte)\b.*|#+ .*|\*.*|```"
    r"|(注|备注|说明|数据来源|来源|单位|填表人|调查人)[:：].*",
    re.IGNORECASE | re.DOTALL,
)
_SENTENCE = re.compile(r"(\S+\s+){3}|[\u4e00-\u9fff]{10}|\w[:：]\s*[^\W\d]")
_THOUSANDS = re.compile(r"[.,](?=\d{3}[.,])|[\s'](?=\d{3})")


def summary_kind(cell: Cell) -> str | None:
    """What a cell labels, if it is a summary's label: "total", "sum", "mean" or "other"."""
    found = _SUMMARY.fullmatch(cell_text(cell))
    return found.lastgroup if found else None


def is_summary_label(cell: Cell) -> bool:
    return summary_kind(cell) is not None


def summary_labels(cells: Cells) -> NDArray[np.bool_]:
    """Which cells of a column hold a summary's label."""
    # Without their digits, a million ids or numbers are a few texts to look at.
    undigited = as_lines(cells).encode(errors="ignore").translate(None, b"0123456789").decode()
    if not any(map(is_summary_label, set(undigited.split("\n")))):
        return np.zeros(len(cells), bool)
    return each(is_summary_label, cells).astype(bool)


def data_rows(grid: Cells, header_rows: list[int], place: Callable[[int], str]) -> Rows:
    """The rows below a header that are data. `place` says where the user finds a row."""
    start = header_rows[-1] + 1
    body = _Body(grid[start:], _first_filled(grid[header_rows[0]]))
    for header in grid[header_rows]:  # repeated on each page
        column = _first_filled(header)
        alike = np.flatnonzero(body.grid[:, column] == header[column])
        body.kept[alike[(body.grid[alike] == header).all(axis=1)]] = False
    body.drop_subtotals(lambda row: place(row + start))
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

    def drop_subtotals(self, place: Callable[[int], str]) -> None:
        """Each label is judged by all its rows, and the run of rows above each."""
        labelled = defaultdict(list)
        for column, cells in enumerate(self.grid.T[: self.first_column + LABEL_COLUMNS]):
            for row in np.flatnonzero(summary_labels(cells)).tolist():
                labelled[column, cell_text(cells[row])].append(row)
        starts = 1 + np.sort(np.concatenate([[-1], *labelled.values()]))
        for (column, label), rows in labelled.items():
            runs = list(map(np.arange, starts[np.searchsorted(starts, rows, "right") - 1], rows))
            kind = summary_kind(label)
            if all(map(partial(self._is_subtotal, kind), rows, runs)):
                self.kept[rows] = False
            elif kind == "total":
                leading = [row for row in rows if _first_filled(self.grid[row]) == column]
                if not self._may_be_class(column, label, rows, runs, starts - 1):
                    self.kept[leading] = False
                elif leading and (len(rows) == 1 or np.mean([*map(self._is_sparse, rows)]) >= 0.5):
                    raise InputError(
                        f"{place(leading[0])}: '{label}' may be a summary or a class, as its row "
                        "adds nothing up. Delete a summary. For a class, rename it, or put a "
                        "column of plot ids first."
                    )

    def _may_be_class(
        self, column: int, label: str, rows: list[int], runs: list[Rows], summaries: Rows
    ) -> bool:
        """Whether "total" is one word among others, as in a column of partial and total cuts."""
        if not re.fullmatch("total[se]?", label.lower()) or _are_ids(self.grid[:HEAD_ROWS, column]):
            return False
        is_grand = self._adds_up(rows[-1], np.setdiff1d(np.arange(rows[-1]), summaries))
        return max(sum(map(self._adds_up, rows, runs)), is_grand) < len(rows) / 2

    def _is_subtotal(self, kind: str | None, row: int, run: Rows) -> bool:
        """Numbers add up by chance too, so the row must lack an id or leave cells empty."""
        lacks_id = len(run) > 1 and is_summary_label(filled(self.grid[row])[0])
        if kind == "other" or not (lacks_id or self._is_sparse(row)):
            return False
        return (kind != "mean" and self._adds_up(row, run)) or self._averages(row, run)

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
        is_no_id = not holds_digits([label]) and _are_ids(first_rows[:, column])
        if kind := summary_kind(label):
            return (is_no_id and len(words) == 1) or self._is_subtotal(kind, row, above)
        if not is_no_id or column != self.first_column:
            return False
        return (len(words) == 1 and self._follows_a_statistic(row)) or self._sums_up(row, above)

    def is_unlabelled_summary(self, row: int, others: Rows) -> bool:
        if not len(others) or cell_text(self.grid[row, _first_filled(self.grid[others[0]])]):
            return False
        return not any(map(is_word, self.grid[row])) and self._sums_up(row, others)

    def _is_sparse(self, row: int) -> bool:
        return row > 0 and len(filled(self.grid[row])) < len(filled(self.grid[row - 1]))

    def _follows_a_statistic(self, row: int) -> bool:
        """Statistics come in blocks, as in Mean, CV and N. A plot would fill more cells."""
        return any(
            summary_kind(other[self.first_column]) in ("total", "mean", "other")
            and len(filled(other)) >= len(filled(self.grid[row]))
            for other in self.grid[max(row - 8, 0) : row]
        )

    def _sums_up(self, row: int, others: Rows) -> bool:
        """Whether the numbers alone show a summary, under a label in any language or none."""
        # A code or a year equals its column's rounded mean by chance.
        has_decimals = any(map(_decimals, filter(looks_numeric, self.grid[row])))
        return len(others) > 2 and (
            self._adds_up(row, others) or (has_decimals and self._averages(row, others))
        )

    def _adds_up(self, row: int, others: Rows) -> bool:
        """Whether a row holds a large sum, or more small ones than chance would give."""
        own, values = self.values[row], self.values[others]
        are_sums = np.isclose(own, np.nansum(values, axis=0), rtol=1e-4, atol=0)
        are_sums &= own > np.fmax.reduce(values, initial=-np.inf)
        misfits = np.isfinite(own) & ~are_sums & ~self._are_means(row, others)
        # Left of a label are ids, and the third of those is the sum of the first two.
        label = next((column for column, cell in enumerate(self.grid[row]) if is_word(cell)), 0)
        are_sums[:label] = misfits[:label] = False
        return bool((own[are_sums] > SMALL_SUM).any() or are_sums.sum() >= max(misfits.sum(), 1))

    def _averages(self, row: int, others: Rows) -> bool:
        are_numbers = np.isfinite(self.values[row])
        return bool(are_numbers.any() and self._are_means(row, others)[are_numbers].all())

    def _are_means(self, row: int, others: Rows) -> NDArray[np.bool_]:
        """Which cells hold their column's mean, to the digits that they show."""
        means = np.ma.masked_invalid(self.values[others]).mean(axis=0).filled(np.nan)
        digits = np.array(list(map(_decimals, self.grid[row])))
        return abs(self.values[row] - means) <= 0.51 * 0.1**digits


def _are_ids(cells: Cells) -> bool:
    return holds_digits(filterfalse(is_summary_label, cells))


def _decimals(cell: Cell) -> int:
    return min(len(cell_text(cell).replace(",", ".").partition(".")[2]), 6)


def _first_filled(row: Cells) -> int:
    return next(column for column, cell in enumerate(row) if cell_text(cell))


def _rough_value(cell: Cell) -> float:
    with suppress(ValueError):
        value = float(_THOUSANDS.sub("", cell).replace(",", ".") if isinstance(cell, str) else cell)
        return value if abs(value) < 1e100 else np.nan
    return np.nan
