"""Numbers as people write them: either decimal mark, thousands separators, codes for missing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gee_forest.plots.cells import MISSING_WORDS, Cell, Fault, cell_text

MISSING_CODES = (-9999, -99999, -999999, -32768)
# These could be measurements, so they mean missing only in a column with no other negatives.
SMALL_MISSING_CODES = (-99, -999)
# GIS programs write the lowest float32, rounded in several ways, for nodata.
FLOAT32_NODATA = -3.4e38

OTHER_MARK = {".": ",", ",": "."}
_SPELLING = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}(?P<gap>[{other} '])\d{{3}}((?P=gap)\d{{3}})*)([{mark}]\d*)?"
        rf"|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, other in OTHER_MARK.items()
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A whole column, a cell to a line, with one decimal mark and no thousands separators.
_PLAIN_COLUMN = {
    mark: re.compile(rf"(?:(?:-?[0-9]++(?:[{mark}][0-9]++)?+(?:[eE][-+]?[0-9]++)?+|NA)?+\n)*+")
    for mark in OTHER_MARK
}


@dataclass(frozen=True)
class Notation:
    """What is known about a file's decimal mark, for columns that do not show their own."""

    columns: Sequence[Sequence[Cell]]
    declared: str | None = None
    comma_separated: bool = False

    @cached_property
    def shown(self) -> str | None:
        """The decimal mark of the file's number columns, if they agree on one."""
        marks: set[str] = set()
        for column in self.columns:
            texts = set(filter(None, _typed_texts(column[:1000])))
            if all(_fits(text, ".") or _fits(text, ",") for text in texts):
                marks.update(_proofs(texts))
        if not marks and self.comma_separated:
            return "."
        return marks.pop() if len(marks) == 1 else None


def parse_numbers(cells: Sequence[Cell], notation: Notation, fault: Fault) -> NDArray[np.float64]:
    """The values of a column, with NaN for those that are missing."""
    spelled = with_decimal_point(cells, notation, fault)
    values = np.fromiter((np.nan if cell == "" else float(cell) for cell in spelled), np.float64)
    if np.isinf(values).any():
        raise fault(int(np.isinf(values).argmax()), "is infinite. Correct it, or leave it empty.")
    values[np.isin(values, MISSING_CODES) | (values <= FLOAT32_NODATA)] = np.nan
    if np.isin(values[values < 0], SMALL_MISSING_CODES).all():
        values[values < 0] = np.nan
    return values


def with_decimal_point(cells: Sequence[Cell], notation: Notation, fault: Fault) -> Sequence[Cell]:
    """A column of numbers in the spelling that Python reads, with "" for the missing ones."""
    if plain := _respell_plain(cells, notation):
        return plain
    texts = _typed_texts(cells)
    mark = _decimal_mark(texts, notation, fault)
    respell = str.maketrans({mark: ".", OTHER_MARK[mark]: None, " ": None, "'": None})
    for position, text in enumerate(texts):
        if text and not _fits(text, mark):
            raise fault(position, "is not a number. Correct it, or leave the cell empty.")
    return [
        text.translate(respell) if isinstance(cell, str) else cell
        for cell, text in zip(cells, texts, strict=True)
    ]


def _respell_plain(cells: Sequence[Cell], notation: Notation) -> list[str] | None:
    """The usual, tidy column of text, respelled in one piece, which is far quicker."""
    try:
        column = "\n".join(cast(Sequence[str], cells)) + "\n"
    except TypeError:  # some are stored as numbers
        return None
    mark = "," if "," in column else "."
    if not _PLAIN_COLUMN[mark].fullmatch(column):
        return None
    texts = column.replace(",", ".").replace("NA", "").split("\n")[:-1]
    in_doubt = mark in column and all(_EITHER_WAY.fullmatch(text) for text in texts if "." in text)
    if len(texts) != len(cells) or (in_doubt and (notation.declared or notation.shown) != mark):
        return None
    return texts


def _typed_texts(cells: Iterable[Cell]) -> list[str]:
    """The cells typed as text, in ASCII where possible; "" for stored and missing numbers."""
    texts = [cell_text(cell) if isinstance(cell, str) else "" for cell in cells]
    texts = [text if text.isascii() else _to_ascii(text) for text in texts]
    return ["" if text.lower() in MISSING_WORDS else text for text in texts]


def _to_ascii(text: str) -> str:
    # Normalising would turn the footnote or power in "12²" into the digit of 122.
    if any(character.isdigit() and not character.isdecimal() for character in text):
        return text
    return unicodedata.normalize("NFKC", text).translate(str.maketrans("−–’", "--'"))


def _fits(text: str, mark: str) -> bool:
    return _SPELLING[mark].fullmatch(text) is not None


def _proofs(texts: Iterable[str]) -> dict[str, str]:
    """For each decimal mark, the first text that makes sense with that mark alone."""
    proofs: dict[str, str] = {}
    for text in texts:
        for mark, other in OTHER_MARK.items():
            if mark not in proofs and _fits(text, mark) and not _fits(text, other):
                proofs[mark] = text
    return proofs


def _decimal_mark(texts: list[str], notation: Notation, fault: Fault) -> str:
    proofs = _proofs(dict.fromkeys(texts))
    if len(proofs) > 1:
        first, second = proofs.values()
        raise fault(
            texts.index(second),
            f"has another decimal mark than '{first}' above it. Use one mark in the whole column.",
        )
    mark = next(iter(proofs), None) or notation.declared or notation.shown
    doubtful = [
        text for text in texts if (not mark or mark not in text) and _EITHER_WAY.fullmatch(text)
    ]
    if doubtful and not (mark and _groups_thousands(texts, mark, notation)):
        whole, decimal = re.sub("[.,]", "", doubtful[0]), doubtful[0].replace(",", ".")
        raise fault(
            texts.index(doubtful[0]),
            f'could mean {whole} or {decimal}. Set decimal = "." or decimal = "," to name the '
            "decimal mark, or save the file without thousands separators.",
        )
    return mark or "."


def _groups_thousands(texts: list[str], mark: str, notation: Notation) -> bool:
    """Whether the other mark surely separates thousands: a mistake is a factor of 1000."""
    if notation.declared == mark:
        return True
    if notation.comma_separated and mark == "." and any("." in text for text in texts):
        return True
    return any(OTHER_MARK[mark] in text and not _EITHER_WAY.fullmatch(text) for text in texts)
