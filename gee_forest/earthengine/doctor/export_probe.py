"""One small export to a bucket, which is read back and deleted."""

import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import ee
import numpy as np
import rasterio

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.doctor.feature_probes import GRID, NORTH, PIXEL_M, WEST
from gee_forest.earthengine.doctor.findings import MismatchError, NotCheckedError, require_close
from gee_forest.earthengine.jobs import Job, image_job
from gee_forest.earthengine.projection import position
from gee_forest.earthengine.storage import Storage
from gee_forest.earthengine.tasks import Tasks
from gee_forest.errors import EarthEngineError
from gee_forest.grid import Tile

# The smallest files that the service writes, and an image that needs two of them.
PIECE = 256
EXPORTED = GRID.crop(Tile(0, 0, 4, PIECE + 4))
BAND, NODATA = "place", -9999.0
WAIT_S = 900


def export(connection: Connection, to: Destination) -> str:
    job = image_job(f"doctor-{uuid.uuid4().hex}", to, _image, EXPORTED, nodata=NODATA, piece=PIECE)
    storage, prefix = Storage(connection), str(to / job.name)
    with TemporaryDirectory() as scratch:
        try:
            run_task(Tasks(connection, Path(scratch)), job)
            files = {blob.name.rpartition(job.name)[2]: blob for blob in storage.files(prefix)}
            columns = {f"-{0:010d}-{col:010d}.tif": col for col in (0, PIECE)}
            if files.keys() != columns.keys():
                raise MismatchError(f"The files' names end in {[*files]}, not in {[*columns]}.")
            for ending, col in columns.items():
                storage.download(files[ending], path := Path(scratch) / "piece.tif")
                _check_piece(path, col)
        finally:
            for blob in storage.files(prefix):
                storage.delete(f"gs://{to.root}/{blob.name}")
    return "An export has the expected file names, grid, band names, values and nodata."


def run_task(tasks: Tasks, job: Job) -> None:
    """The task does not outlive this call, even if that is interrupted."""
    try:
        (task,) = tasks.wait(tasks.submit([job]), WAIT_S)
    finally:
        tasks.cancel(tasks.recorded())
    if task.is_active:
        raise NotCheckedError(
            f"The task was still {task.state} after {WAIT_S // 60} minutes, and was cancelled. Try "
            "again when the project's queue is shorter."
        )
    if task.state != "succeeded":
        raise EarthEngineError(
            f"The task ended as {task.state}. Check that this account may write to {job.to}. "
            f"Earth Engine said: {task.error}"
        )


def _image() -> ee.Image:
    """Each pixel's place in metres, as one number, but for a missing first column."""
    east, north = position("x", GRID).subtract(WEST), position("y", GRID).subtract(NORTH)
    places = east.add(north.multiply(1e4)).updateMask(east.gt(PIXEL_M))
    return places.unmask(NODATA, sameFootprint=False).toFloat().rename([BAND])


def _check_piece(path: Path, col: int) -> None:
    grid = EXPORTED.crop(Tile(0, col, EXPORTED.height, min(PIECE, EXPORTED.width - col)))
    with rasterio.open(path) as file:
        found = file.crs and file.crs.to_epsg(), file.shape, file.dtypes, file.nodata
        expected = grid.crs.to_epsg(), grid.whole.shape, ("float32",), NODATA
        if found != expected:
            raise MismatchError(
                f"A file's CRS, shape, type and nodata are {found}, not {expected}."
            )
        if file.descriptions != (BAND,):
            raise MismatchError(f"A file names its bands {file.descriptions}, not '{BAND}'.")
        require_close("a file's transform", file.transform[:6], grid.transform[:6], 1e-10)
        x, y = grid.to_world(*np.indices(file.shape) + 0.5)
        places = np.where(x - WEST > PIXEL_M, x - WEST + (y - NORTH) * 1e4, NODATA)
        require_close("an exported pixel", file.read(1), places, 0)
