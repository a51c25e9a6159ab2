"""Fingerprints of file contents, which are remembered so that a rerun reads nothing again."""

import glob
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from xxhash import xxh3_128

from gee_forest.files import atomic, files_below, require_unchanged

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

        is_known = memory.question == question
        if not (is_known and all(self.holds(Path(n), one) for n, one in memory.read.items())):
            memory.answer, memory.question, memory.read = work(noting), question, read
        return memory.answer

    def save(self) -> None:
        """It only saves time, so a folder that is read-only or full does without."""
        with suppress(OSError, ValueError), atomic(self._path) as scratch:
            scratch.write_text(self._memory.model_dump_json(), encoding="utf-8")


def stamps_around(path: Path) -> Iterator[tuple[str, str]]:
    """The stamps of a file or of a folder's files, and of whatever may be a sidecar."""
    for one in sorted({path, path.resolve()}):
        beside = sorted(one.parent.glob(f"{glob.escape(one.stem)}.*"))
        files = (one, *beside, *(files_below(one) if one.is_dir() else ()))
        yield from ((str(file), _stamp(file)) for file in files if file.is_file())


def require_same_files(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    require_unchanged(name for name in {**before, **now} if before.get(name) != now.get(name))


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
