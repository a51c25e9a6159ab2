"""CSV files that are safe to open in a spreadsheet, and that we can read back exactly."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gee_forest.files import atomic

# Spreadsheets run text that starts like this, unless an apostrophe comes first. Text with
# apostrophes of its own in front gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"['\s]*[-=+@]")
_HARMLESS = re.compile(r"\s*(-+|[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)\s*")


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows with None for an empty cell, as JSON and templates need them."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame without its index. NaN is an empty cell."""
    safe = frame.rename(columns=_protect)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_protect))
    text = safe.to_csv(index=False, lineterminator="\r\n")
    with atomic(path) as scratch:
        # Excel needs the byte-order mark to see UTF-8; other programs are better off without.
        scratch.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def read_written_csv(path: Path, *, text_columns: Collection[str]) -> pd.DataFrame:
    """Read a file from `write_csv`. An empty cell is "" among text and NaN among numbers."""
    frame = pd.read_csv(path, encoding="utf-8-sig", dtype=object, na_filter=False)
    columns = zip(map(restore, frame.columns), frame.to_numpy().T, strict=True)
    return pd.DataFrame(
        {name: (_as_text if name in text_columns else _as_values)(cells) for name, cells in columns}
    )


def _as_text(cells: np.ndarray) -> pd.Series:
    return pd.Series(list(map(restore, cells)), dtype=str)


def _as_values(cells: np.ndarray) -> np.ndarray | pd.Series:
    # Python's own parsing is exact, which that of pandas is not in every version.
    for dtype in ("int64", "float64"):
        with suppress(ValueError, OverflowError):
            return np.where(cells == "", "nan", cells).astype(dtype)
    return cells == "True" if set(cells) <= {"True", "False"} else _as_text(cells)


def _protect(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
        return f"'{value}"
    return value


def restore(text: str) -> str:
    """Text as it was before `write_csv` made it safe."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
