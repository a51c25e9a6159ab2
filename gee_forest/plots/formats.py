"""What is checked before a file is read: its format, its size and its encoding."""

import logging
import re
import zipfile
import zlib
from pathlib import Path

from gee_forest.errors import InputError, listing

logger = logging.getLogger(__name__)

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".zip")

# A plot file has too few words to tell one Latin code page from another, so those must be named.
USUAL_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
USUAL_ENCODINGS += ["gb18030", "cp1251", "cp1252"]
_ENCODING_ADVICE = (
    'Name its encoding, as in encoding = "cp1250" (Central Europe) or "gbk", or save it as UTF-8.'
)
_FOREIGN_WORD = re.compile(r"[A-Za-z]{0,20}[^\0-\x7f]\w{0,20}")

# What a damaged or locked archive raises.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, UnicodeError)

# Beyond these, a file is refused before it can exhaust the memory.
MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 50_000_000


def require_file(path: Path) -> None:
    """Refuse a file that is absent, closed to us, empty or too large."""
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened ({error.strerror}). Close it in other programs "
            "and check its permissions."
        ) from error
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Save or export it again.")
    require_size(path, path.stat().st_size)


def require_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise InputError(
            f"{path.name} holds {size_bytes / 1e6:,.0f} MB of data, and the limit is "
            f"{MAX_BYTES / 1e6:,.0f} MB. Split it, or remove what the study does not need."
        )


def require_shape(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{path.name} spans {rows:,} rows and {columns:,} columns. The limits are "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. "
            "Split it, or delete the rows and columns that the study does not need."
        )


def detect_encoding(content: bytes, path: Path) -> str:
    import chardet

    found = chardet.detect(content, include_encodings=USUAL_ENCODINGS, max_bytes=len(content) + 1)
    if (encoding := found["encoding"]) is None:
        raise wrong_encoding(path, "is not text in a usual encoding")
    # Only the user can tell whether a word in an old code page came out right.
    if not content.isascii() and "utf" not in encoding.lower():
        words = _FOREIGN_WORD.findall(content.decode(encoding, "replace"))
        logger.warning(
            f"{path.name} does not state its encoding, and is read as {encoding}, which gives "
            f"{listing(dict.fromkeys(words))}. Is that garbled? {_ENCODING_ADVICE}"
        )
    return encoding


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    encoding = encoding or detect_encoding(content, path)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise wrong_encoding(path, f"cannot be read as {encoding}") from error


def wrong_encoding(path: Path, problem: str) -> InputError:
    return InputError(f"{path.name} {problem}. {_ENCODING_ADVICE}")
