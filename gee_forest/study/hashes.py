"""Fingerprints of file contents, which are remembered so that a rerun reads nothing again."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from xxhash import xxh3_128

from gee_forest.files import atomic, files_below, fingerprint
from gee_forest.local.scenes.listing import Listing
from gee_forest.study.settings import Settings

# A file younger than this may be rewritten within one tick of the file system's clock.
SETTLED_NS = 2_000_000_000

Hasher = Callable[[Path], str]


class _Memory(BaseModel):
    # Each file's stamp and fingerprint.
    files: dict[str, tuple[str, str]] = {}
    # The last answer of `recall`, and the fingerprints of the files that were read for it.
    question: str = ""
    answer: Any = None
    read: dict[str, str] = {}


class FileHashes:
    """A file is read again only when its size, times or inode change."""

    def __init__(self, path: Path) -> None:
        self._path, self._memory = path, _Memory()
        with suppress(OSError, ValueError):
            self._memory = _Memory.model_validate_json(path.read_bytes())

    def __call__(self, path: Path) -> str:
        is_settled, now = time.time_ns() - path.stat().st_ctime_ns > SETTLED_NS, _stamp(path)
        then, digest = self._memory.files.get(str(path), ("", ""))
        if then != now:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, xxh3_128).hexdigest()
            if is_settled:
                self._memory.files[str(path)] = now, digest
        return digest

    def holds(self, path: Path, digest: str) -> bool:
        return path.is_file() and self(path) == digest

    def recall(self, question: str, work: Callable[[Hasher], Any]) -> Any:
        """What `work` gave for this question before, unless a file that it hashed has changed."""
        memory, read = self._memory, dict[str, str]()

        def noting(path: Path) -> str:
            return read.setdefault(str(path), self(path))

        def as_asked() -> str:
            # The sources of a virtual raster may gain sidecars too.
            return fingerprint(question, stamps_around(map(Path, memory.read)))

        is_known = memory.question == as_asked()
        if not (is_known and all(self.holds(Path(n), one) for n, one in memory.read.items())):
            memory.answer, memory.read = work(noting), read
            memory.question = as_asked()
        return memory.answer

    def save(self) -> None:
        """It only saves time, so a folder that is read-only or full does without."""
        with suppress(OSError, ValueError), atomic(self._path) as scratch:
            scratch.write_text(self._memory.model_dump_json(), encoding="utf-8")


def named_paths(settings: Settings, folder: Path) -> Iterator[Path]:
    """The inputs, as far as they are known without opening one."""
    for path in _paths_in(settings.model_dump(exclude={"output", "earthengine"})):
        yield folder / path
    # A single scene, or a part of a product, is described by files in the folders above it.
    for top in (folder / one.folder for one in settings.imagery if one.folder):
        for above in Listing(top).folders(top) if top.exists() else []:
            yield from filter(Path.is_file, above.iterdir())


def _paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | tuple | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(part)


def stamps_around(paths: Iterable[Path]) -> dict[str, str]:
    """The stamps of files or of folders' files, and of whatever may be their sidecars."""
    named = {one for path in paths for one in (path, path.resolve())}
    stems = {(one.parent, one.name.partition(".")[0]) for one in named}
    files = [file for one in named if one.is_dir() for file in files_below(one)]
    for folder in {one.parent for one in named}:
        files += [one for one in folder.glob("*") if (folder, one.name.partition(".")[0]) in stems]
    return {str(file): _stamp(file) for file in (*named, *files) if file.is_file()}


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
