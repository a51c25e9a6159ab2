"""Files that appear whole or not at all, and fingerprints of settings."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from gee_forest.errors import GeeForestError, InputError, listing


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
def sole_run(lock: Path, place: Path) -> Iterator[None]:
    """Keep other runs from `place`. The lock ends with its process, however that ends."""
    from filelock import FileLock, Timeout  # Slow to import, for a rerun with nothing to do.

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout as error:
        raise GeeForestError(f"Another run is using {place}. Wait for it.") from error
    with held:
        yield


@contextmanager
def _scratch_for(output: Path) -> Iterator[Path]:
    """An empty folder in a place of the output's own, where a killed run's files are found."""
    home = output.with_name(f".{fingerprint(output.name)}.part")
    try:
        with sole_run(home / "lock", output):
            shutil.rmtree(scratch := home / "new", ignore_errors=True)
            scratch.mkdir()
            try:
                yield scratch
            finally:
                shutil.rmtree(home, ignore_errors=True)
    finally:
        with suppress(OSError):  # Windows keeps a lock's file until it is released.
            home.rmdir()


@contextmanager
def together(output: Path) -> Iterator[Path]:
    """Yield a scratch folder, whose files move beside `output` if the block succeeds.

    Old and new files are never there at once.
    """
    folder = output.parent
    with _scratch_for(output) as scratch:
        yield scratch
        # A raster comes after its sidecars, and the first name after those that extend it.
        made = sorted(filter(Path.is_file, scratch.iterdir()), reverse=True)
        for path in reversed(made):
            (folder / path.name).unlink(missing_ok=True)
        for path in made:
            set_sidecars_aside(folder / path.name)
        for path in made:
            path.replace(folder / path.name)


@contextmanager
def unchanged(inputs: Collection[Path]) -> Iterator[None]:
    """Fail at the end of the block if one of the files has changed during it."""

    def states() -> dict[str, object]:
        found = {str(path): path.stat() for path in inputs if path.exists()}
        return {name: (one.st_size, one.st_mtime_ns) for name, one in found.items()}

    before = states()
    yield
    require_same_files(before, states())


def require_same_files(before: Mapping[str, object], now: Mapping[str, object]) -> None:
    if names := listing(name for name in {**before, **now} if before.get(name) != now.get(name)):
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
