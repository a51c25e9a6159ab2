"""Fingerprints of file contents."""

import hashlib
import time
from pathlib import Path

from gee_forest.errors import InputError
from gee_forest.files import read_json, write_json

# A file younger than this may be rewritten within one tick of the file system's clock.
SETTLED_NS = 2_000_000_000
SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")


class FileHashes:
    """SHA-256 of files. A file is read again only when its size, times or inode change."""

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        try:
            self._known = dict(read_json(memory))
        except (FileNotFoundError, ValueError):
            self._known = {}

    def __call__(self, path: Path) -> str:
        status = path.stat()
        is_settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        known = self._known.get(str(path))
        if known and known["stamp"] == stamp:
            return known["sha256"]
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if is_settled:
            self._known[str(path)] = {"stamp": stamp, "sha256": digest}
        return digest

    def save(self) -> None:
        write_json(self._memory, self._known)


def parts_of(path: Path) -> list[Path]:
    """The files that make up a table or a layer."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Paths in a study are relative to its file.")
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    if path.suffix.lower() == ".shp":
        siblings = (file for file in path.parent.iterdir() if file.stem == path.stem)
        return sorted(file for file in siblings if file.suffix.lower() in SHAPEFILE_PARTS)
    # A GeoPackage that is open in QGIS keeps its latest edits in a journal beside it.
    journal = path.with_name(f"{path.name}-wal")
    return [path, journal] if journal.exists() and journal.stat().st_size else [path]
