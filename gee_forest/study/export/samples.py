"""The features at a study's plots as table exports."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.destinations import STORAGE, Destination
from gee_forest.earthengine.lattice import (
    BLOCK,
    MAX_POINTS,
    NEIGHBOURHOOD,
    group_by_square,
    lattice_of,
)
from gee_forest.earthengine.ledger import Task
from gee_forest.earthengine.manifest import pixels_key
from gee_forest.errors import InputError
from gee_forest.features.feature import Feature
from gee_forest.mapping.footprints import Footprints
from gee_forest.study.inputs import Inputs
from gee_forest.study.sampling import sample_sources

if TYPE_CHECKING:
    from gee_forest.earthengine.exports import Export

# The points travel in the request, and these fill about half of the 10 MB that it may hold.
PIXELS_PER_TASK = 10_000


class Wanted(NamedTuple):
    """Calibrated features of Earth Engine, and distinct pixels at which sampling reads them."""

    features: list[Feature]
    pixels: NDArray[np.int64]


def wanted_samples(inputs: Inputs) -> list[Wanted]:
    """What sampling will ask for, learned by a pass in which it reads nothing."""
    wanted: dict[tuple[int, str], Wanted] = {}

    def note(inputs: Inputs, shift: int, features: Sequence[Feature], under: Footprints) -> NDArray:
        pixels = np.unique(np.column_stack([under.rows, under.cols]), axis=0)
        if len(pixels) and (remote := [one for one in features if one.is_remote]):
            same = wanted.setdefault((shift, pixels_key(pixels)), Wanted([], pixels))
            same.features.extend(inputs.stack(remote, shift).features)
        return np.zeros((len(features), len(under.rows)), np.float32)

    if inputs.plots.geometry is None:
        raise InputError("The plots have no coordinates, so there is nothing to sample.")
    sample_sources(inputs, inputs.plots.geometry, note)
    return list(wanted.values())


def sample_exports(inputs: Inputs, wanted: Sequence[Wanted]) -> Iterator["Export"]:
    from gee_forest.earthengine.exports import Export

    engine = inputs.earth_engine
    for features, pixels in wanted:
        names, expressions = [f.name for f in features], [f.expression for f in features]
        # Neighbours share a task, so that few scenes are read for two.
        pixels = pixels[np.concatenate(list(group_by_square(pixels, NEIGHBOURHOOD).values()))]
        for some in np.array_split(pixels, -(-len(pixels) // PIXELS_PER_TASK)):
            manifest = engine.describe(names, expressions, what="samples", pixels=pixels_key(some))
            yield Export(engine, manifest, expressions, some)


def sample_in_batch(inputs: Inputs) -> None:
    """Collect the tables that sampling can use, and export one first if much is lacking."""
    settings, engine_is_used = inputs.settings.export, any(f.is_remote for f in inputs.features)
    to = Destination.parse(settings.to) if settings.to else None
    has_bucket = to is not None and to.kind == STORAGE
    if not engine_is_used or not (has_bucket or any(inputs.exports.glob("samples-*"))):
        return
    # They load Google's clients, which most studies do not need.
    from gee_forest.study.export.collect import collect
    from gee_forest.study.export.tasks import start

    lacking = _lacking(inputs, wanted_samples(inputs))
    if started := _under_way(inputs, lacking):
        started = inputs.tasks.wait(started, 60 * settings.wait_minutes)
        alive = [task for task in started if task.is_active or task.state == "succeeded"]
        for task in inputs.tasks.finish(alive, 0):
            collect(inputs, task)
        lacking = _lacking(inputs, lacking)
    scattered = [part for one in lacking if len((part := _scattered(inputs, one)).pixels)]
    if to and has_bucket and sum(len(one.pixels) for one in scattered) > settings.sample_above:
        new = start(inputs, list(sample_exports(inputs, scattered)), to)
        for task in inputs.tasks.finish(new, 60 * settings.wait_minutes):
            collect(inputs, task)


def _lacking(inputs: Inputs, wanted: Sequence[Wanted]) -> list[Wanted]:
    lacking = []
    for features, pixels in wanted:
        marks = inputs.earth_engine.unsampled([one.expression for one in features], pixels)
        if marks.any():
            some = list(compress(features, map(np.any, marks)))
            lacking.append(Wanted(some, pixels[marks.any(axis=0)]))
    return lacking


def _under_way(inputs: Inputs, lacking: Sequence[Wanted]) -> list[Task]:
    """The tasks whose uncollected tables in Cloud Storage may hold what is lacking."""
    keys = {feature.expression.key for one in lacking for feature in one.features}
    names = {
        manifest.name
        for manifest in inputs.earth_engine.manifests()
        if manifest.what == "samples"
        and not manifest.is_collected_in(inputs.exports / manifest.name)
        and any(band.key in keys for band in manifest.bands)
    }
    recorded = inputs.tasks.recorded() if names else []
    return [task for task in recorded if task.name in names and task.output.startswith("gs://")]


def _scattered(inputs: Inputs, wanted: Wanted) -> Wanted:
    """Without the pixels that crowd, as under polygons: the engine downloads their blocks."""
    origin = lattice_of(inputs.grid)[1][:2]
    blocks = group_by_square(wanted.pixels + origin, BLOCK).values()
    few = [at for members in blocks if len(members) <= MAX_POINTS for at in members]
    return Wanted(wanted.features, wanted.pixels[few])
