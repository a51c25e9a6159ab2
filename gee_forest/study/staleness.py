"""A key for each step, which changes whenever something that the step depends on does."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gee_forest import __version__
from gee_forest.errors import InputError
from gee_forest.features.calibration import moved
from gee_forest.features.sources import Folder
from gee_forest.files import files_below, fingerprint
from gee_forest.local.scenes.scene import Scene
from gee_forest.study.hashes import Hasher
from gee_forest.study.imagery import scenes_of
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome, ResultsFolder
from gee_forest.study.settings import Settings
from gee_forest.study.settings.sources import ImagerySettings
from gee_forest.study.settings.units import estimate_files
from gee_forest.study.steps import STEPS
from gee_forest.study.years import map_shift, plot_shifts

# Before the name of a file that no earlier step reads.
LATE = FOR_MAP, FOR_ESTIMATES = "map: ", "estimate: "
SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
# Where results go, who signs in and how values travel changes none of them.
WITHOUT_EFFECT: dict[str, Any] = {
    "earthengine": {"project", "key_file", "workers"},
    "output": {"folder"},
    "export": True,
    "update": True,
}


def input_hashes(inputs: Inputs, hashes: Hasher) -> dict[str, str]:
    """A fingerprint of every file that the study reads, by the path that names it."""
    settings = inputs.settings
    masks = [mask for mask in settings.region.masks if not mask.land_cover]
    layers = [settings.plots.path, settings.region.path, *(one.path for one in settings.polygons)]
    layers += [settings.estimate.strata, *(mask.path for mask in masks if mask.is_layer)]
    if trees := settings.trees:
        layers += [trees.path, *trees.table_files.values()]
    rasters = [*settings.raster_files, settings.grid.like]
    rasters += [mask.path for mask in masks if not mask.is_layer]

    found = {path.as_posix(): digest(hashes, [inputs.folder / path]) for path in layers if path}
    for path in estimate_files(settings):
        found[FOR_ESTIMATES + path.as_posix()] = digest(hashes, [inputs.folder / path])
    for path in filter(None, rasters):
        raster = inputs.files.raster(path)
        found[path.as_posix()] = digest(hashes, raster.files, raster.tags)
    shifts = _sampled_shifts(inputs)
    for imagery in settings.imagery:
        if folder := imagery.local_scenes:
            for scene in inputs.files.scenes_in(folder):
                if _holds(imagery, shifts, scene):
                    found[scene_name(folder, scene)] = scene_digest(hashes, scene)
                elif _holds(imagery, [map_shift(settings)], scene):
                    found[FOR_MAP + scene_name(folder, scene)] = scene_digest(hashes, scene)
    return found


def digest(hashes: Hasher, files: Iterable[Path], *tags: str) -> str:
    return fingerprint([hashes(part) for file in files for part in _parts_of(file)], tags)


def scene_digest(hashes: Hasher, scene: Scene) -> str:
    """The scaling may come from a GIS's sidecar, which is not among the files."""
    scaling = {name: (one.gain, one.bias, one.nodata) for name, one in scene.bands.items()}
    return digest(hashes, scene.files, repr(sorted(scaling.items())))


def scene_name(folder: Folder, scene: Scene) -> str:
    """A scene's name among the inputs in run.json."""
    return f"{folder.path}: {scene.name}"


def _parts_of(path: Path) -> list[Path]:
    """The files that make up a table or a layer."""
    if packed := re.fullmatch(r"/vsi(?:zip|gzip|tar)/(.+)", path.as_posix()):
        # A virtual raster's source may lie in an archive.
        inner = Path("/", packed[1])
        path = next((one for one in inner.parents if one.is_file()), inner)
    if not path.exists():
        raise InputError(f"{path} does not exist. Paths in a study are relative to its file.")
    if path.is_dir():
        return list(files_below(path))
    if path.suffix.lower() == ".shp":
        siblings = (file for file in path.parent.iterdir() if file.stem == path.stem)
        return sorted(file for file in siblings if file.suffix.lower() in SHAPEFILE_PARTS)
    # A GeoPackage that is open in QGIS keeps its latest edits in a journal beside it.
    journal = Path(f"{path.resolve()}-wal")
    return [path, journal] if journal.exists() and journal.stat().st_size else [path]


def _sampled_shifts(inputs: Inputs) -> list[int]:
    """The years whose imagery the plots meet, counted from the one that the study file names."""
    if not inputs.settings.plots.date:
        return [0]
    shifts = plot_shifts(inputs.settings, inputs.plots)
    return sorted({0, *map(int, np.unique(shifts[~np.isnan(shifts)]))})


def _holds(imagery: ImagerySettings, shifts: list[int], scene: Scene) -> bool:
    return any(scenes_of(imagery).moved(years).holds(scene.day) for years in shifts)


def current_steps(inputs: Inputs, results: ResultsFolder) -> dict[str, Outcome | None]:
    """Each of the study's steps with its results, or with None if it is stale."""
    keys = step_keys(inputs, input_hashes(inputs, results.hashes))
    return {step: results.current(step, key) for step, key in keys.items()}


def step_keys(inputs: Inputs, files: dict[str, str]) -> dict[str, str]:
    settings = inputs.settings

    def features(*shifts: int) -> list[str]:
        """They stand for the sensor table, and for a period that is still gaining scenes."""
        expressions = [one.expression for one in inputs.features]
        return [one.key for years in shifts for one in moved(expressions, years)]

    def named(prefix: str) -> dict[str, str]:
        return {name: sha for name, sha in files.items() if name.startswith(prefix)}

    early = {name: sha for name, sha in files.items() if not name.startswith(LATE)}
    reads: dict[str, Any] = {
        "sample": (early, features(*_sampled_shifts(inputs))),
        "map": (named(FOR_MAP), features(map_shift(settings))),
        "estimate": named(FOR_ESTIMATES),
    }
    claimed = {name for step in STEPS.values() for name in step.sections or ()}
    key, keys = __version__, {}
    for step, (sections, _) in STEPS.items():
        sections = sections or dict.fromkeys(set(Settings.model_fields) - claimed, True)
        if step != "map" or settings.makes_map:
            # As text, since the order of a table's entries can matter.
            own = settings.model_dump_json(include=sections, exclude=WITHOUT_EFFECT)
            key = keys[step] = fingerprint(key, own, reads.get(step))
    return keys
