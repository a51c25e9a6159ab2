"""Finding split exports among the files, folders and bucket prefixes that a user names."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.manifest import SUFFIX, Manifest, piece_of
from gee_forest.errors import InputError, listing
from gee_forest.mapping.mosaic import write_mosaic
from gee_forest.tiles import run_parallel

DOWNLOADS_AT_ONCE = 4


def as_rasters(
    inputs: Sequence[str], scratch: Path, connection: Connection, *, allow_gaps: bool
) -> list[Path]:
    """One raster for each file or export. Mosaics and downloads are put in `scratch`."""
    rasters, exports = [], defaultdict(set)
    for text in inputs:
        if text.startswith("gs://"):
            files = _download(text, Path(tempfile.mkdtemp(dir=scratch)), connection)
        else:
            files = _on_disk(Path(text))
        for path in files:
            export = _export_of(path.name)
            manifest = path.with_name(f"{export}{SUFFIX}")
            if export and (export != path.stem or manifest.exists()):
                exports[manifest.absolute(), export].add(path.absolute())
            else:
                rasters.append(path)
    for (path, export), pieces in exports.items():
        about = Manifest.load(path) if path.exists() else None
        folder = Path(tempfile.mkdtemp(dir=scratch))
        rasters.append(write_mosaic(export, list(pieces), about, folder, allow_gaps=allow_gaps))
    return rasters


def _export_of(file: str) -> str | None:
    found = piece_of(file)
    return found[0] if found and not file.startswith(".") else None


def _on_disk(path: Path) -> list[Path]:
    if path.is_file() or path.suffix.lower() in (".tif", ".tiff") or not path.parent.is_dir():
        return [path]
    folder, start = (path, "") if path.is_dir() else (path.parent, path.name)
    names = [file.name for file in folder.iterdir() if file.name.startswith(start)]
    if start and not any(map(_export_of, names)):
        return [path]
    export = _only_export(names, start, str(path))
    return [folder / name for name in names if _export_of(name) == export]


def _download(prefix: str, folder: Path, connection: Connection) -> list[Path]:
    # Imported here, since files on disk need none of Google's libraries.
    from gee_forest.earthengine.storage import Storage

    storage = Storage(connection)
    found, start = storage.files(prefix.rstrip("/") + "/"), ""
    if not found and not prefix.endswith("/"):
        start = _export_of(name := prefix.rpartition("/")[2]) or name
        found = storage.files(prefix.removesuffix(name) + start)
    blobs = {PurePosixPath(blob.name).name: blob for blob in found}
    export = _only_export(blobs, start, prefix)
    pieces = [name for name in blobs if _export_of(name) == export]
    wanted = pieces + [name for name in blobs if name == export + SUFFIX]
    if strange := [name for name in wanted if (folder / name).parent != folder]:
        raise InputError(f"{listing(strange)} in {prefix} cannot be the name of a file here.")
    download_all(storage, {folder / name: blobs[name] for name in wanted})
    return [folder / name for name in pieces]


def download_all(storage: Any, blobs: dict[Path, Any]) -> None:
    def fetch(path: Path) -> None:
        storage.download(blobs[path], path)

    list(run_parallel(fetch, list(blobs), "Downloading", DOWNLOADS_AT_ONCE))


def _only_export(files: Iterable[str], start: str, place: str) -> str:
    exports = sorted(set(filter(None, map(_export_of, files))))
    if start in exports:
        return start
    if not exports:
        raise InputError(f"{place} holds no GeoTIFF. Has the export ended, and been downloaded?")
    if len(exports) > 1:
        example = f"{place.removesuffix(start).rstrip('/')}/{exports[0]}"
        raise InputError(
            f"{place} holds several exports or rasters: {listing(exports)}. Name each that you "
            f"mean, such as {example}."
        )
    return exports[0]
