"""How large an export is, and may be."""

import math
from dataclasses import replace

import numpy as np
import shapely

from gee_forest.earthengine.destinations import STORAGE, Destination
from gee_forest.earthengine.translation.sizes import MAX_BYTES, other_bytes, tree_bytes
from gee_forest.errors import InputError
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.frozen.uncertainty import BANDS
from gee_forest.local.polygons import in_pixels
from gee_forest.mapping.footprints import Footprints
from gee_forest.study.export.samples import PIXELS_PER_TASK
from gee_forest.study.inputs import Inputs
from gee_forest.study.plan import grid_size
from gee_forest.study.results import ResultsFolder
from gee_forest.study.settings.output import SHARD
from gee_forest.study.staleness import current_steps
from gee_forest.study.steps import MODEL
from gee_forest.study.years import plot_shifts
from gee_forest.tiles import blocks

VALUE_BYTES = 4
# Larger files would need BigTIFF, and the service may split them further.
MAX_PIECE_BYTES = 2 << 30


def exportable(model: FrozenModel) -> FrozenModel:
    """Without its uncertainty, which holds every plot, if a request has no room for that."""
    return model if other_bytes(model) <= MAX_BYTES else replace(model, uncertainty=None)


def piece_side(inputs: Inputs, bands: int) -> int:
    largest = math.isqrt(MAX_PIECE_BYTES // (max(bands, 1) * VALUE_BYTES)) // SHARD * SHARD
    return min(inputs.settings.export.piece, largest)


def export_size(what: str, to: Destination, inputs: Inputs, results: ResultsFolder) -> list[str]:
    """What the export would cost. No step runs and no request is made."""
    needs_model = what in ("prediction", "features")
    fitted = needs_model and current_steps(inputs, results)["fit"]
    model = load_model(fitted.folder / MODEL) if fitted else None
    bands = _band_count(what, inputs, model)
    if what == "samples":
        pixels, tasks = _sample_size(inputs)
        files = tasks
    else:
        tiles = inputs.region_tiles
        pixels, tasks = sum(tile.height * tile.width for tile in tiles), 1
        files = len({piece for tile in tiles for piece in blocks(tile, piece_side(inputs, bands))})
    downloads = f", and {files:,} to download the files" if to.kind == STORAGE else ""
    lines = [
        f"export    {what} to {to}",
        f"pixels    {pixels:,} of {grid_size(inputs)}",
        f"bytes     {pixels * bands * VALUE_BYTES / 1e6:,.1f} MB of float32, in {bands} bands",
        f"tasks     {tasks:,}, unless started before",
        f"requests  {tasks:,} to start{downloads}; the rest only check and wait",
    ]
    if needs_model and not model:
        lines.append("The model would be fitted first, and may need fewer bands.")
    if what == "prediction" and model and tree_bytes(model) > MAX_BYTES:
        lines.append("The model is too large for a request. Further tasks upload it, once.")
    return lines


def _band_count(what: str, inputs: Inputs, model: FrozenModel | None) -> int:
    if what == "prediction":
        return 1 + len(exportable(model).bands if model else BANDS)
    remote = {one.name for one in inputs.features if one.is_remote}
    return len(remote.intersection(model.features) if model else remote)


def _sample_size(inputs: Inputs) -> tuple[int, int]:
    """Pixels and tasks, before the mask and missing imagery have ruled plots out."""
    if (places := inputs.plots.geometry) is None:
        raise InputError("The plots have no coordinates, so there is nothing to sample.")
    shapes = in_pixels(places, inputs.grid)
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    shifts, counts = plot_shifts(inputs.settings, inputs.plots), []
    for shift in set(shifts[~np.isnan(shifts)]):
        under = Footprints.of(shapes[shifts == shift], inputs.grid)
        counts.append(len(set(zip(under.rows, under.cols, strict=True))))
    return sum(counts), sum(math.ceil(count / PIXELS_PER_TASK) for count in counts)
