"""Batch exports of a study's prediction, features or sample table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gee_forest.earthengine.destinations import ASSET, DRIVE, STORAGE, Destination
from gee_forest.earthengine.exports import Export
from gee_forest.earthengine.ledger import require_success
from gee_forest.errors import InputError, listing, suggestion
from gee_forest.features.feature import Feature
from gee_forest.frozen.model import load_model
from gee_forest.study.export.samples import sample_exports, wanted_samples
from gee_forest.study.export.size import export_size, exportable, piece_side
from gee_forest.study.export.tasks import TaskList, collect_all, start
from gee_forest.study.inputs import Inputs
from gee_forest.study.remote_layers import checked_layers
from gee_forest.study.results import Outcome
from gee_forest.study.steps import MODEL

if TYPE_CHECKING:
    from gee_forest.study.study import Study

KINDS = ("prediction", "features", "all-features", "samples")
UNMASKED = "covers every tile that touches the region, and is not cut to the region or the mask"


def export(
    study: "Study",
    what: str = "prediction",
    *,
    to: str | None = None,
    wait: bool = False,
    dry_run: bool = False,
) -> TaskList:
    """Start an export, after any stale step that it needs, unless it was started before.

    `what` is `prediction`, `features` (the model's), `all-features` or `samples`. `to` replaces
    `[export] to`. With `wait`, it ends when the export has, and collects it from Cloud Storage.
    """
    if what not in KINDS:
        raise InputError(f"'{what}' cannot be exported. {suggestion(what, KINDS)}")
    results, inputs = study.open()
    if not (to := to or inputs.settings.export.to):
        raise InputError('Say where the export goes: to = "gs://bucket/folder" under [export].')
    place = Destination.parse(to)
    if what != "samples" and not inputs.settings.makes_map:
        raise InputError(f"{study.path.name} needs a [region] to export an image.")
    _remote(inputs.features)
    if dry_run:
        return TaskList((), heading=tuple(export_size(what, place, inputs, results)))
    heading: tuple[str, ...] = ()
    if what == "samples":
        exports = list(sample_exports(inputs, wanted_samples(inputs)))
        notes = _left(inputs.features)
    else:
        with study.through("sample" if what == "all-features" else "fit") as (inputs, done, run):
            exports, notes = _image_exports(what, inputs, done)
        if run.ran:
            heading, notes = run.summary, [*run.notes, *notes]
    started = start(inputs, exports, place)
    if wait:
        started = inputs.tasks.finish(started, 60 * inputs.settings.export.wait_minutes)
    require_success([task for task in started if not task.is_active])
    is_collected = wait and place.kind == STORAGE
    result = collect_all(inputs, started, anew=True) if is_collected else TaskList(tuple(started))
    notes += _next_steps(what, place, inputs, is_collected)
    return replace(result, heading=heading, notes=tuple(notes))


def _remote(features: Sequence[Feature]) -> list[Feature]:
    if remote := [one for one in features if one.is_remote]:
        return remote
    raise InputError(
        f"Earth Engine cannot export what is on this computer: {_local(features)}. "
        "`gee-forest map` needs no export for them."
    )


def _local(features: Sequence[Feature]) -> str:
    return listing(f"{one.name} ({one.source})" for one in features if not one.is_remote)


def _left(features: Sequence[Feature]) -> list[str]:
    local = _local(features)
    return [f"Left out, as their sources are on this computer: {local}."] if local else []


def _image_exports(
    what: str, inputs: Inputs, done: Mapping[str, Outcome]
) -> tuple[list[Export], list[str]]:
    names = done["fit"].facts["features"] if "fit" in done else [f.name for f in inputs.features]
    stack = inputs.map_stack(names, done["sample"].facts)
    if what != "prediction":
        return [_image_export("features", inputs, _remote(stack.features))], _left(stack.features)
    if local := _local(stack.features):
        raise InputError(
            f"The model cannot run in Earth Engine, as it needs what is on this computer: {local}. "
            "Export the other features with --what features, or run `gee-forest map`."
        )
    model = load_model(done["fit"].folder / MODEL)
    notes, exported = [], exportable(model)
    if exported.bands != model.bands:
        notes.append(
            "The export has no uncertainty bands, as a request has no room for so many plots. So "
            "`gee-forest run` cannot use it; an export of the features would serve that."
        )
    export = _image_export(what, inputs, checked_layers(inputs, done, exported, stack).features)
    # The study may be fitted again before the export is collected.
    model.save(inputs.exports / export.manifest.name / MODEL)
    return [export], notes


def _image_export(what: str, inputs: Inputs, features: Sequence[Feature]) -> Export:
    expressions = [one.expression for one in features]
    manifest = inputs.earth_engine.describe(
        [one.name for one in features],
        expressions,
        what=what,
        piece=piece_side(inputs, len(features)),
        square=inputs.settings.output.tile_size,
        squares=[tile[:2] for tile in inputs.region_tiles],
    )
    return Export(inputs.earth_engine, manifest, expressions)


def _next_steps(what: str, to: Destination, inputs: Inputs, is_collected: bool) -> list[str]:
    notes, folder = [], inputs.exports
    if to.kind == DRIVE:
        notes.append(
            f"When the task has ended, download its files into the folder of their name in "
            f"{folder}, and run `gee-forest tasks collect`."
        )
    elif to.kind == STORAGE and not is_collected:
        notes.append("Go on with `gee-forest tasks wait`, then `gee-forest tasks collect`.")
    if what == "prediction" and to.kind != ASSET:
        notes.append(f"The export {UNMASKED}. The map.tif that collecting makes of it is.")
    elif what != "samples":
        notes.append(f"The export {UNMASKED}.")
    return notes
