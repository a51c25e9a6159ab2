"""Bringing a finished export home: download, check, and for a prediction the finished map."""

import tempfile
from pathlib import Path, PurePosixPath

import rasterio

from gee_forest.earthengine.collected import read_piece, read_sample_table
from gee_forest.earthengine.ledger import Task
from gee_forest.earthengine.manifest import SUFFIX, Manifest, piece_name, piece_of
from gee_forest.earthengine.storage import Storage
from gee_forest.errors import EarthEngineError, InputError, listing
from gee_forest.files import together, unchanged
from gee_forest.frozen.model import load_model
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from gee_forest.local.raster import Raster, band_features
from gee_forest.mapping.export_files import download_all
from gee_forest.mapping.maps import TILE_SIZE, land_pixels, write_map
from gee_forest.mapping.mosaic import write_mosaic
from gee_forest.mapping.stack import GDAL_CACHE_BYTES, Stack
from gee_forest.study.inputs import Inputs
from gee_forest.study.map import class_style
from gee_forest.study.steps import CLASSES, MAP, MODEL, UNCERTAINTY
from gee_forest.tiles import split


def manifest_of(inputs: Inputs, task: Task) -> Manifest | None:
    """None for a task with nothing to collect: an asset stays in Earth Engine."""
    path = inputs.exports / task.name / f"{task.name}{SUFFIX}"
    return Manifest.load(path) if path.exists() and not task.is_asset else None


def collect(inputs: Inputs, task: Task, *, anew: bool = False) -> Path | None:
    """The export's folder once it is complete. Files from Drive must have been put there.

    With `anew`, a prediction's map is made again, under the region and mask as they are now.
    """
    if (manifest := manifest_of(inputs, task)) is None:
        return None
    folder = inputs.exports / task.name
    if not manifest.is_collected_in(folder):
        if task.output.startswith("gs://"):
            _download(inputs, task, folder)
        files = [path for path in folder.iterdir() if _is_part_of(task, path.name)]
        _require_all(task, manifest, files, folder)
        _require_sound(manifest, files, folder)
        manifest = manifest.model_copy(update={"files": {p.name: p.stat().st_size for p in files}})
        # A map of earlier files must not outlast them.
        for name in (MAP, UNCERTAINTY, CLASSES):
            (folder / name).unlink(missing_ok=True)
        manifest.save(folder)
    if manifest.what == "prediction" and (anew or not _has_map(manifest, folder)):
        _write_map(inputs, manifest, folder)
    return folder


def _has_map(manifest: Manifest, folder: Path) -> bool:
    """A kill may have come between its files, and a piece may have been replaced by hand."""
    maps = [folder / name for name in (MAP, UNCERTAINTY)[: len(manifest.bands)]]
    latest = max((folder / name).stat().st_mtime_ns for name in manifest.files)
    return all(path.exists() and path.stat().st_mtime_ns >= latest for path in maps)


def _is_part_of(task: Task, file: str) -> bool:
    found = piece_of(file)
    return file == f"{task.name}.csv" or bool(found and found[0] == task.name)


def _download(inputs: Inputs, task: Task, folder: Path) -> None:
    storage = Storage(inputs.connection)
    blobs = {folder / PurePosixPath(blob.name).name: blob for blob in storage.files(task.output)}
    download_all(storage, {path: blobs[path] for path in blobs if _is_part_of(task, path.name)})


def _require_all(task: Task, manifest: Manifest, files: list[Path], folder: Path) -> None:
    present = {found[1] for path in files if (found := piece_of(path.name))}
    missing = [piece_name(task.name, corner) for corner in sorted(manifest.pieces - present)]
    if not files and len(missing) <= 1:
        missing = [task.name + (".csv" if manifest.what == "samples" else ".tif")]
    place = task.output.rpartition("/")[0]
    if missing and place.startswith("gs://"):
        raise EarthEngineError(
            f"{place} lacks {listing(missing)}. If that was deleted, export it again with "
            f"`gee-forest tasks retry --id {task.id}`."
        )
    if missing:
        raise InputError(f"Download {listing(missing)} from {place} into {folder}.")


def _require_sound(manifest: Manifest, files: list[Path], folder: Path) -> None:
    if manifest.what == "samples":
        read_sample_table(manifest, folder)
        return
    with tempfile.TemporaryDirectory() as scratch, rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):
        write_mosaic(manifest.name, files, manifest, Path(scratch))
        # Only reading it all shows a file that was cut short on its way from Drive.
        for path in files:
            whole = Raster(path).grid.whole
            for tile in split(whole, TILE_SIZE):
                read_piece(path, list(range(1, len(manifest.bands) + 1)), tile.within(whole))


def _write_map(inputs: Inputs, manifest: Manifest, folder: Path) -> None:
    is_same_grid = manifest.grid.place_in(inputs.grid) == inputs.grid.whole
    tiles = land_pixels(inputs.region_lands, inputs.grid, manifest.square)
    if not is_same_grid or not all(map(manifest.holds, tiles)):
        raise InputError(
            f"The pieces in {folder} are complete, but the study's grid or region has changed "
            "since their export. Restore it, or delete that folder and export anew."
        )
    model, files = load_model(folder / MODEL), [folder / name for name in manifest.files]
    with together(folder / MAP) as made, unchanged(files), tempfile.TemporaryDirectory() as scratch:
        path = write_mosaic(manifest.name, files, manifest, Path(scratch))
        engine = LocalEngine(inputs.grid, Files(Path()))
        layers = Stack(band_features(Raster(path), str(path)), engine)
        inputs.earth_engine.compare([band.key for band in manifest.bands], layers.read, tiles)
        write_map(
            model,
            layers,
            made / MAP,
            lands=inputs.lands,
            layers=layers,
            style=class_style(inputs, model, made),
            command="export",
            uncertainty_path=made / UNCERTAINTY if len(manifest.bands) > 1 else None,
        )
