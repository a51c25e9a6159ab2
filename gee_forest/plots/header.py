"""Finding a table's header below titles, and reading one that takes several rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gee_forest.plots.cells import (
    WHOLE,
    Cells,
    cell_text,
    count_names,
    filled,
    holds_digits,
    is_word,
    looks_numeric,
)

# The header is sought among this many rows, and other rows are judged against as many.
HEAD_ROWS = 100

_UNIT = re.compile(
    r"[(\[（].*[)\]）]|.*[a-z²³\d] ?/ ?(ha|hm|mu|ac|m|km|yr|a)[\w^²]*|.*(ha|m)(\^?-[12]|⁻[¹²])"
    r"|[%°]|°[necw]|([cdkm]?m|ft)\^?[23²³]?|ha|t|[km]?g|lbs?|in|inch(es)?|feet|acres?|dd|deg"
    r"|(decimal )?degrees?|met(er|re)s?|years?|units?|度|[厘毫]?米|[立平]方米|吨|.*/(公顷|亩)",
    re.IGNORECASE,
)


class Header(NamedTuple):
    rows: list[int]  # those of the names, then those that explain them
    names: list[str]
    units: list[str]
    explanations: list[int]


def read_header(grid: Cells, wanted: Sequence[str]) -> Header:
    head = grid[: 2 * HEAD_ROWS]
    last = _position(head[:HEAD_ROWS], wanted)
    rows, names, units = [last], _texts(head[last]), [""] * grid.shape[1]
    for top in (last, last - 1):
        if 0 <= top < len(head) - 2 and (both := _joined(*map(_texts, head[top : top + 2]))):
            rows, (names, units) = [top, top + 1], both
            break
    explanations, has_numbers = [], np.array([any(map(looks_numeric, row)) for row in head])
    for row in range(rows[-1] + 1, len(head) - 1):
        below = head[row + 1 :][has_numbers[row + 1 :]]
        if _is_units(head[row], below):
            units = [new or old for new, old in zip(_texts(head[row]), units, strict=True)]
        elif not _is_second_header(head[row], names, below):
            break
        explanations.append(row)
    return Header(rows + explanations, names, units, explanations)


def _texts(row: Cells) -> list[str]:
    return [" ".join(cell_text(cell).split()) for cell in row]


def _position(head: Cells, wanted: Sequence[str]) -> int:
    """The first row with the most wanted names and then the most words."""
    hits = [count_names(wanted, row) for row in head]
    rows = list(map(filled, head))
    if any(hits):
        candidates = [row for row, count in enumerate(hits) if count == max(hits)]
    else:
        # Without a name to go by, the header cannot lie below a full row: that would lose plots.
        fullness = [(any(map(looks_numeric, row)), len(row)) for row in rows]
        candidates = list(range(fullness.index(max(fullness)) + 1))
    return max(candidates, key=lambda i: (sum(map(_could_be_name, rows[i])), len(rows[i]) > 1))


def _could_be_name(text: str) -> bool:
    return any(map(str.isalpha, text)) and not looks_numeric(text)


def _joined(upper: list[str], lower: list[str]) -> tuple[list[str], list[str]] | None:
    """The names and units of a header in which some names of the upper row span several columns.

    The other names have nothing below them but themselves, if merged, or a unit. A name in the
    lower row gets the upper one in front if it is a number or occurs twice, as in "Volume 2015".
    """
    names, units = list(upper), [""] * len(upper)
    counts, group, spans, stands_alone = Counter(lower), "", False, False
    for column, (above, below) in enumerate(zip(upper, lower, strict=True)):
        starts = above and upper[column + 1 : column + 2] == [""] and lower[column + 1]
        group = (above if starts else "") if above else group
        if group and below and below != above:
            if looks_numeric(below) and not WHOLE.fullmatch(below):
                return None
            is_clear = counts[below] == 1 and _could_be_name(below)
            names[column], spans = below if is_clear else f"{group} {below}", True
        elif not above:
            names[column] = below
        elif below in ("", above):
            stands_alone = True
        elif _UNIT.fullmatch(below):
            units[column] = below
        else:
            return None
    # Otherwise the upper row is a title, unless it tells repeated names apart.
    is_header = stands_alone or (len(set(upper) - {""}) > 1 and len(set(names)) > len(counts))
    return (names, units) if spans and is_header else None


def _is_units(row: Cells, below: Cells) -> bool:
    """Whether a row has no numbers, and has units where the rows below have numbers."""
    if any(map(looks_numeric, row)):
        return False
    is_rule = not "".join(filled(row)).strip("-–—=")
    return is_rule or any(
        _UNIT.fullmatch(cell_text(cell)[:40])
        and is_word(cell)
        and sum(map(looks_numeric, column)) > sum(map(is_word, column))
        for cell, column in zip(row, below.T, strict=True)
    )


def _is_second_header(row: Cells, names: list[str], below: Cells) -> bool:
    """Whether a row numbers the columns, as printed forms do, or names them in another language."""
    texts = filled(row)
    if len(texts) > 3 and texts == [str(n + 1) for n in range(len(texts))]:
        return any(is_word(first := filled(plot)[0]) or first == "1" for plot in below[:1])
    if len(texts) < sum(map(bool, names)) or not all(map(is_word, texts)):
        return False
    # A plot's id, date or angle is no number either, but it has digits as those below it do.
    has_digits = np.array([holds_digits([cell]) for cell in row])
    headed = np.array(list(map(holds_digits, below.T))) & ~has_digits
    return not holds_digits(texts[:1]) and headed.sum() > 1
