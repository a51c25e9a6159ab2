"""Canopy height from point clouds, or from a surface model and a terrain model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from gee_forest.errors import InputError, listing, missing_extra, suggestion
from gee_forest.files import files_below, together, unchanged
from gee_forest.grid import METRES
from gee_forest.lidar.from_surfaces import Elevation, from_surfaces
from gee_forest.lidar.offset import Offset
from gee_forest.lidar.outputs import CanopyHeight, claim
from gee_forest.lidar.repair import warn_of_repairs

File = str | PathLike[str]

CLOUD_SUFFIXES = ".las", ".laz"
EXTRA_MODULES = "laspy", "lazrs", "CSF", "startinpy"


def chm(
    inputs: File | Sequence[File],
    output: File,
    *,
    terrain: File | None = None,
    resolution_m: float | None = None,
    max_height_m: float = 50.0,
    max_gap_m: float = 40.0,
    crs: str | None = None,
    z_unit: str | None = None,
    refilter: bool = False,
    offset_m: tuple[float, float, float] | None = None,
    overwrite: bool = False,
) -> CanopyHeight:
    """Write canopy height in metres to `output`, a `.tif`, and count what was repaired.

    `inputs` are LAS or LAZ files or folders of them, which also give `<output>_dtm.tif` and
    `<output>_dsm.tif`. Pixels are 1 m by default; `crs` serves files that state none; terrain
    spans no gap over `max_gap_m`; `refilter` ignores the files' own ground class.

    With `terrain`, the input is one surface model. Its offset east, north and up from the terrain
    is estimated and removed, unless `offset_m` gives it.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else list(map(Path, inputs))
    if z_unit and z_unit not in METRES:
        raise InputError(f"'{z_unit}' is not a unit of height. {suggestion(z_unit, METRES)}")
    unit_m = METRES[z_unit] if z_unit else None
    _require_between("--resolution", resolution_m, 0.1, 100)
    _require_between("--max-height", max_height_m, 1, math.inf)
    _require_between("--max-gap", max_gap_m, 1, 500)
    for part in offset_m or ():
        _require_between("--offset", part, -10_000, 10_000)
    if terrain is None:
        if offset_m:
            raise InputError("--offset is for a surface model. Add --terrain, or leave it out.")
        paths = _cloud_files(paths)
        if not all(map(find_spec, EXTRA_MODULES)):
            raise missing_extra("A point cloud", "lidar")
        # Imported here, since surface models need none of the extra's libraries.
        from gee_forest.lidar.clouds import open_clouds
        from gee_forest.lidar.from_points import from_points

        layers, clouds = ["chm", "dtm", "dsm"], open_clouds(paths, crs, unit_m)
        measure: Callable[..., CanopyHeight] = partial(
            from_points, clouds, max_gap_m=max_gap_m, refilter=refilter
        )
        resolution_m = resolution_m or 1.0
    else:
        if len(paths) != 1 or paths[0].suffix.lower() in CLOUD_SUFFIXES or crs or refilter:
            raise InputError(
                "--terrain goes with one surface raster, and not with point clouds, --crs or "
                "--refilter. Join tiles of a surface with gdalbuildvrt."
            )
        layers, paths = ["chm"], [paths[0], Path(terrain)]
        models = Elevation(paths[0], unit_m), Elevation(paths[1], unit_m)
        measure = partial(from_surfaces, *models, offset=Offset(*offset_m) if offset_m else None)
    files = claim(Path(output), layers, paths, overwrite)
    with together(Path(output)) as scratch, unchanged(paths):
        staged = {layer: scratch / path.name for layer, path in files.items()}
        result = measure(staged, resolution_m=resolution_m, max_height_m=max_height_m)
    warn_of_repairs(result.counts, max_height_m)
    return replace(result, files=files)


def _cloud_files(paths: list[Path]) -> list[Path]:
    found = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        files = files_below(path) if path.is_dir() else [path]
        found += [file.resolve() for file in files if file.suffix.lower() in CLOUD_SUFFIXES]
        if path.is_file() and path.suffix.lower() not in CLOUD_SUFFIXES:
            raise InputError(
                f"{path.name} is not a .las or .laz file. For a surface model, add --terrain."
            )
    if not found:
        raise InputError(f"There is no .las or .laz file in {listing(paths) or 'the inputs'}.")
    return list(dict.fromkeys(found))


def _require_between(option: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{option} is {value:g}. Give metres from {low:g} to {high:g}.")
