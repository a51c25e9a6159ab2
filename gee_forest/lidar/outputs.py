"""The files that are written, and the account of them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray

from gee_forest.cog import cog_writer, is_own_map
from gee_forest.errors import InputError
from gee_forest.files import require_free
from gee_forest.grid import Grid, Tile
from gee_forest.lidar.offset import Offset

COMMAND = "chm"
TITLES = {"chm": "Canopy height", "dtm": "Terrain elevation", "dsm": "Surface elevation"}
# By default GDAL keeps written blocks until they fill a twentieth of the machine's memory.
CACHE_BYTES = 64 * 2**20

Part = tuple[Tile, Mapping[str, NDArray[np.float32]], Counter[str]]


@dataclass(frozen=True)
class CanopyHeight:
    """What `chm` wrote.

    `files` has the paths of "chm" and, from points, "dtm" and "dsm". `counts` has the `cells`
    with a height, and those that were `filled`, `negative` or `too_tall`; from points also the
    `points` read, those `excluded` by their class or flag, and those `isolated`.
    """

    files: dict[str, Path]
    grid: Grid
    counts: Counter[str]
    offset: Offset | None = None


def claim(output: Path, layers: list[str], inputs: list[Path], overwrite: bool) -> dict[str, Path]:
    """Each layer's path, once it is certain that writing there destroys nothing of the user's."""
    if output.suffix.lower() not in (".tif", ".tiff") or output.is_dir():
        raise InputError(f"The output must be a .tif file, such as chm.tif, not {output}.")
    files = {
        layer: output if layer == "chm" else output.with_stem(f"{output.stem}_{layer}")
        for layer in layers
    }
    for path in filter(Path.exists, files.values()):
        require_free(path, inputs, may_replace=overwrite or is_own_map(path, command=COMMAND))
    return files


def write_layers(
    files: dict[str, Path], grid: Grid, parts: Iterable[Part], *, if_empty: str
) -> Counter[str]:
    """Write the parts and sum their counts. If no cell has a height, fail with `if_empty`."""
    counts: Counter[str] = Counter()
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), ExitStack() as stack:
        writers = {
            layer: stack.enter_context(
                cog_writer(path, grid, bands={layer: "m"}, title=TITLES[layer], command=COMMAND)
            )
            for layer, path in files.items()
        }
        for tile, layers, found in parts:
            counts.update(found)
            for layer, write in writers.items():
                write(tile, layers[layer][None])
        if not counts["cells"]:
            tall = f" {counts['too_tall']:,} are over --max-height." if counts["too_tall"] else ""
            raise InputError(f"No cell has a canopy height.{tall} {if_empty}")
    return counts
