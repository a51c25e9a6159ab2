"""Sizes beyond which a file is refused before it can exhaust the memory."""

from pathlib import Path

from gee_forest.errors import InputError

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
        with path.open("rb") as file:
            first_byte = file.read(1)
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened ({error.strerror}). Close it in other programs "
            "and check its permissions."
        ) from error
    if not first_byte:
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
