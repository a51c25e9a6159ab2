"""A key for each step, which changes whenever something that the step depends on does."""

from pathlib import Path

from gee_forest import __version__
from gee_forest.files import fingerprint
from gee_forest.local.raster import Raster
from gee_forest.study.hashes import FileHashes, parts_of
from gee_forest.study.inputs import Inputs
from gee_forest.study.steps import STEPS


def input_hashes(inputs: Inputs, hashes: FileHashes) -> dict[str, str]:
    """A fingerprint of every file that the study reads, by the path that names it."""
    settings = inputs.settings
    region = settings.region
    rasters = [path for group in settings.rasters for path in group.path]
    if settings.grid.like:
        rasters.append(settings.grid.like)
    paths = [settings.plots.path, region.path, region.mask_file, *rasters]

    def digest(path: Path) -> str:
        files, tags = parts_of(inputs.folder / path), []
        if path in rasters or (path == region.mask_file and region.mask_is_raster):
            raster = Raster(inputs.folder / path)
            files, tags = [part for file in raster.files for part in parts_of(file)], [raster.tags]
        digests = [hashes(file.resolve()) for file in files] + tags
        return digests[0] if len(digests) == 1 else fingerprint(digests)

    return {path.as_posix(): digest(path) for path in paths if path}


def step_keys(inputs: Inputs, files: dict[str, str]) -> dict[str, str]:
    settings = inputs.settings
    # The expressions stand for the sensor table, and for a period that is still gaining scenes.
    features = [feature.expression.key for feature in inputs.features]
    key = fingerprint(__version__, files, features, settings.earthengine.url)
    keys = {}
    for step, (sections, _) in STEPS.items():
        if step != "map" or settings.makes_map:
            key = keys[step] = fingerprint(key, settings.model_dump(mode="json", include=sections))
    return keys
