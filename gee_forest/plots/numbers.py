"""Numbers as people write them: either decimal mark, thousands separators, codes for missing."""

import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.errors import InputError
from gee_forest.plots.cells import MISSING_WORDS, Cell, Cells, Fault, as_lines, cell_text

MISSING_CODES = (-9999, -99999, -999999, -32768)
# These could be measurements, so they mean missing only in a column with no other negatives.
SMALL_MISSING_CODES = (-99, -999)
# These may be codes or measurements, so they are refused where they dwarf all other values.
NINES = (999, 999.9, 9999, 9999.9, 99999, 999999)
# GIS programs write the lowest float32, rounded in several ways, for nodata.
FLOAT32_NODATA = -3.4e38
LONG_COLUMN = 3000

OTHER_MARK = {".": ",", ",": "."}
_SPELLING = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}(?P<gap>[{other} '])\d{{3}}((?P=gap)\d{{3}})*)([{mark}]\d*)?"
        rf"|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, other in OTHER_MARK.items()
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# In a column with one kind of mark, this shows that it is the decimal mark.
_NOT_THOUSANDS = re.compile(rb"[.,](?!\d{3}$)|^-?(0|\d{4,})[.,]", re.MULTILINE)


@dataclass(frozen=True)
class Notation:
    """What is known about a file's decimal mark, for columns that do not show their own."""

    columns: Sequence[Cells]
    declared: str | None = None
    comma_separated: bool = False

    @cached_property
    def shown(self) -> str | None:
        """The decimal mark of the file's number columns, if they agree on one."""
        marks: set[str] = set()
        for column in self.columns:
            texts = set(filter(None, _typed_texts(column[:1000].tolist())))
            if all(_fits(text, ".") or _fits(text, ",") for text in texts):
                marks.update(_proofs(texts))
        if not marks and self.comma_separated:
            return "."
        return marks.pop() if len(marks) == 1 else None


def parse_numbers(cells: Cells, notation: Notation, fault: Fault) -> NDArray[np.float64]:
    """The values of a column, with NaN for those that are missing."""
    values = _parse_plain(cells, notation)
    if values is None:
        spelled = with_decimal_point(cells, notation, fault)
        values = np.array([np.nan if cell == "" else float(cell) for cell in spelled])
    if np.isinf(values).any():
        raise fault(int(np.isinf(values).argmax()), "is infinite. Correct it, or leave it empty.")
    values[np.isin(values, MISSING_CODES) | (values <= FLOAT32_NODATA)] = np.nan
    if np.isin(values[values < 0], SMALL_MISSING_CODES).all():
        values[values < 0] = np.nan
    _require_no_nines(values, fault)
    return values


def _require_no_nines(values: NDArray[np.float64], fault: Fault) -> None:
    are_nines = np.isin(values, NINES)
    largest = np.fmax.reduce(values[~are_nines], initial=0)
    if largest and (are_codes := are_nines & (values / 2 > largest)).any():
        raise fault(
            int(are_codes.argmax()),
            f"looks like a code for a missing value, as the others reach only {largest:g}. "
            "Empty such cells or, if it was measured, add a decimal such as .01.",
        )


def with_decimal_point(cells: Cells, notation: Notation, fault: Fault) -> list[Cell]:
    """A column of numbers in the spelling that Python reads, with "" for the missing ones."""
    distinct = [cell for cell in dict.fromkeys(cells.tolist()) if isinstance(cell, str)]
    texts = _typed_texts(distinct)

    def first_fault(position: int, problem: str) -> InputError:
        return fault(cells.tolist().index(distinct[position]), problem)

    mark = _decimal_mark(texts, notation, first_fault)
    respell = str.maketrans({mark: ".", OTHER_MARK[mark]: None, " ": None, "'": None})
    spelled: dict[Cell, str] = {}
    for position, text in enumerate(texts):
        if text and not _fits(text, mark):
            raise first_fault(position, "is not a number. Correct it, or leave the cell empty.")
        spelled[distinct[position]] = text.translate(respell)
    return [spelled.get(cell, cell) for cell in cells.tolist()]


def _parse_plain(cells: Cells, notation: Notation) -> NDArray[np.float64] | None:
    """The usual, tidy column, with one decimal mark and no thousands separators."""
    text = as_lines(cells).encode(errors="replace")
    mark = "," if b"," in text else "."
    if text.translate(None, f"0123456789-eE{mark}\nNA".encode()):
        return None
    in_doubt = mark.encode() in text and not _NOT_THOUSANDS.search(text)
    if in_doubt and (notation.declared or notation.shown) != mark:
        return None
    with suppress(ValueError):
        if _suits_pandas(text, cells):
            how = {"na_values": ["", "NA"], "keep_default_na": False, "skip_blank_lines": False}
            column = io.BytesIO(b"v\n" + text + b"\n")
            return pd.read_csv(column, sep=";", decimal=mark, dtype=float, **how)["v"].to_numpy(
                copy=True
            )
        if mark == ".":
            return np.where((cells == "") | (cells == "NA"), np.nan, cells).astype(np.float64)
    return None


def _suits_pandas(text: bytes, cells: Cells) -> bool:
    """Its parser is five times as quick on a long column, and exact up to 15 digits."""
    if len(cells) < LONG_COLUMN or b"e" in text.lower():
        return False
    ends = np.flatnonzero(np.frombuffer(b"\n" + text + b"\n", np.uint8) == ord("\n"))
    lengths = np.diff(ends) - 1
    is_all_text = len(lengths) == len(cells) and (cells[lengths == 0] == "").all()
    return bool(is_all_text and lengths.max() <= 15)


def _typed_texts(cells: Iterable[Cell]) -> list[str]:
    """The cells typed as text, in ASCII where possible; "" for stored and missing numbers."""
    texts = [cell_text(cell) if isinstance(cell, str) else "" for cell in cells]
    texts = [text if text.isascii() else _to_ascii(text) for text in texts]
    return ["" if text.lower() in MISSING_WORDS else text for text in texts]


def _to_ascii(text: str) -> str:
    # Normalising would turn the footnote or power in "12²" into the digit of 122.
    if any(character.isdigit() and not character.isdecimal() for character in text):
        return text
    return unicodedata.normalize("NFKC", text).translate(str.maketrans("−–’٫٬", "--'.,"))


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
    proofs = _proofs(texts)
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
