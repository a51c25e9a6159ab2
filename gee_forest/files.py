"""Files that appear whole or not at all, and fingerprints of settings."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from gee_forest.errors import InputError, listing


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        # A failed write names no file, and the scratch file's name would tell nobody anything.
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        if scratch.exists():
            scratch.unlink()


@contextmanager
def together(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block succeeds.

    Old and new files are never there at once. Nothing moves if one of `inputs` changed meanwhile.
    """

    def state(path: Path) -> tuple[int, int] | None:
        return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None

    before = {path: state(path) for path in inputs}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".part", ".", folder) as scratch:
        yield Path(scratch)
        require_unchanged(path for path in before if state(path) != before[path])
        # A raster comes after its sidecars, and the first name after those that extend it.
        made = sorted(filter(Path.is_file, Path(scratch).iterdir()), reverse=True)
        for path in reversed(made):
            (folder / path.name).unlink(missing_ok=True)
        for path in made:
            set_sidecars_aside(folder / path.name)
        for path in made:
            path.replace(folder / path.name)


def require_unchanged(changed: Iterable[object]) -> None:
    if names := listing(changed):
        raise InputError(f"{names} changed during the run. Run it again.")


def require_free(output: Path, inputs: Iterable[Path], *, may_replace: bool) -> None:
    """Refuse an output that would destroy an input, or any file unless it `may_replace` it."""
    if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output} is an input. Choose another name for the output.")
    if output.exists() and not may_replace:
        raise InputError(f"{output} already exists. Choose another name, or pass --overwrite.")


def set_sidecars_aside(raster: Path) -> None:
    """A GIS's statistics and overviews of an old raster must not pass for a new one's."""
    for suffix in (".aux.xml", ".ovr"):
        if (sidecar := raster.with_name(raster.name + suffix)).exists():
            sidecar.replace(raster.with_name(f"{sidecar.name}.old"))


def files_below(top: Path) -> Iterator[Path]:
    """Every file at any depth of a folder, through links, but none that is hidden."""
    visited = set()
    for folder, subfolders, names in os.walk(top, onerror=_unreadable, followlinks=True):
        # Links may lead in a circle.
        real = Path(folder).resolve()
        subfolders[:] = [] if real in visited else sorted(filter(is_shown, subfolders))
        if real not in visited:
            yield from (Path(folder, name) for name in sorted(names) if is_shown(name))
        visited.add(real)


def is_shown(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _unreadable(error: OSError) -> NoReturn:
    raise InputError(
        f"{error.filename} cannot be searched ({error.strerror}). "
        "Allow reading it, or move it out of the folder."
    ) from error


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(text + "\n")
        # Ledgers vouch for other files, so a power cut must not leave one empty.
        file.flush()
        os.fsync(file.fileno())


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def fingerprint(*parts: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
