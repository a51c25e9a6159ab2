"""Dry runs: what would be done and how large it is, without running a step or fetching a pixel."""

import math
from collections.abc import Sequence

from gee_forest.earthengine.translation.nodes import layers_of
from gee_forest.features.calibration import moved
from gee_forest.features.expression import Expression
from gee_forest.frozen.model import load_model
from gee_forest.mapping.pixel_sample import SAMPLE_PIXELS
from gee_forest.study.export.samples import PIXELS_PER_TASK
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome, ResultsFolder
from gee_forest.study.route import plan_route
from gee_forest.study.staleness import current_steps
from gee_forest.study.steps import MODEL
from gee_forest.study.years import map_shift


def plan(results: ResultsFolder, inputs: Inputs) -> list[str]:
    steps = current_steps(inputs, results)
    done = {step: found for step, found in steps.items() if found}
    lines = [f"{step:<9}{'up to date' if step in done else 'will run'}" for step in steps]
    features = len(inputs.features) or inputs.plots.predictors.shape[1]
    lines.append(f"{len(inputs.plots):,} plots, {features:,} features")
    if any(one.is_remote for one in inputs.features):
        lines.append(_batch_tasks(inputs, is_sampled="sample" in done))
    if "map" in steps and "map" not in done:
        lines += [map_size(inputs), *_map_download(inputs, done)]
    return lines


def _batch_tasks(inputs: Inputs, *, is_sampled: bool) -> str:
    export, plots, tasks = inputs.settings.export, len(inputs.plots), []
    if not is_sampled and str(export.to).startswith("gs://") and plots > export.sample_above:
        tasks.append(f"about {math.ceil(plots / PIXELS_PER_TASK):,} to sample the plots")
    route = inputs.settings.output.route
    if route == "earthengine" or (route == "auto" and export.assets):
        tasks.append("one for each 8 MB of a model that is too large for a request")
    return f"Batch tasks: {'; '.join(tasks) or 'none'}"


def grid_size(inputs: Inputs) -> str:
    return f"{inputs.grid.width:,} x {inputs.grid.height:,} pixels in {inputs.grid.crs.name}"


def map_size(inputs: Inputs) -> str:
    inside = sum(inputs.region_tiles.values())
    return f"Map of {grid_size(inputs)}, {inside:,} of them in the region"


def download_size(inputs: Inputs, *maps: Sequence[Expression]) -> str:
    """Of what the cache and the collected exports lack of each map's expressions."""
    sizes = [inputs.earth_engine.pending_download(one, list(inputs.region_tiles)) for one in maps]
    requests, size = map(sum, zip(*sizes, strict=True))
    return f"Download of at most {size / 1e6:,.1f} MB in {requests:,} requests"


def _map_download(inputs: Inputs, done: dict[str, Outcome]) -> list[str]:
    lines, shift = [], map_shift(inputs.settings)
    remote, more = moved([one.expression for one in inputs.features if one.is_remote], shift), ""
    # Another year's corrections are calibrated on its own pixels, which a plan does not fetch.
    if remote and {"sample", "fit"} <= set(done) and not shift:
        model = load_model(done["fit"].folder / MODEL)
        stack = inputs.map_stack(model.features, done["sample"].facts)
        route = plan_route(inputs, model, stack, inputs.region_lands)
        lines.append(route.reason)
        remote = [one.expression for one in stack.features if one.is_remote]
        if route.is_remote:
            remote = layers_of(model, remote)
            more = f", and the features at about {SAMPLE_PIXELS:,} pixels"
    return [*lines, download_size(inputs, remote) + more] if remote else lines
