"""Composites of the scenes in a folder."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Expression, Operation, walk
from gee_forest.features.sources import Composite, SceneBand, SceneConstant, SceneProperty
from gee_forest.grid import Tile
from gee_forest.local.alignment import AlignedRaster
from gee_forest.local.arithmetic import Values, evaluate
from gee_forest.local.scenes.scene import BandFile, Scene

MAX_STACK_BYTES = 192 << 20
# Often left out of a download. Without it, no pixel is flagged.
OPTIONAL_FLAGS = ("QA_RADSAT",)

Opener = Callable[[BandFile], AlignedRaster]


def composites(
    nodes: Sequence[Composite],
    scenes: Sequence[Scene],
    tile: Tile,
    fixed: Mapping[Expression, Values],
    open_band: Opener,
) -> NDArray[np.float64]:
    """The nodes on a tile. `fixed` has the values on it that are the same in every scene."""
    result = np.empty((len(nodes), *tile.shape))
    rows = max(1, MAX_STACK_BYTES // (4 * len(nodes) * max(len(scenes), 1) * tile.width))
    for top in range(0, tile.height, rows):
        strip = Tile(tile.row + top, tile.col, min(rows, tile.height - top), tile.width)
        known = {node: values[strip.within(tile)] for node, values in fixed.items()}
        reducers = [_reducer(node, scenes, strip, open_band) for node in nodes]
        needed = [one for reducer in reducers for one in reducer.needs]
        for position, scene in enumerate(scenes):
            values = known | scene_values(needed, scene, strip, open_band)
            for reducer in reducers:
                reducer.add(position, scene, values)
        result[:, top : top + rows] = [one.result().reshape(strip.shape) for one in reducers]
    return result


def scene_values(
    expressions: Sequence[Expression], scene: Scene, tile: Tile, open_band: Opener
) -> dict[Expression, Values]:
    """The scene's bands, properties and constants that the expressions use."""
    values: dict[Expression, Values] = {}
    by_file = defaultdict(list)
    for node in walk(expressions):
        match node:
            case SceneBand(name) if name in scene.bands:
                by_file[open_band(scene.bands[name])].append(node)
            case SceneBand(name):
                values[node] = np.asarray(0.0 if name in OPTIONAL_FLAGS else np.nan)
            case SceneProperty(name):
                values[node] = np.asarray(_property(scene, name))
            case SceneConstant():
                values[node] = np.asarray(dict(node.values).get(scene.name, node.default))
    for raster, nodes in by_file.items():
        files = [scene.bands[node.name] for node in nodes]
        planes = raster.read([file.band for file in files], tile)
        for node, file, plane in zip(nodes, files, planes, strict=True):
            is_plain = (file.gain, file.bias) == (1, 0)
            values[node] = plane if is_plain else plane.astype(np.float64) * file.gain + file.bias
    return values


def _property(scene: Scene, name: str) -> float:
    if name not in scene.properties:
        raise InputError(
            f"The terrain correction needs the sun's angles, but the scene {scene.name} does not "
            "give them. Put its metadata file beside it, or tag the raster with SUN_ELEVATION "
            "and SUN_AZIMUTH."
        )
    return scene.properties[name]


class _Stack:
    """Any reducer, over a float32 value per scene and pixel."""

    def __init__(self, node: Composite, scenes: int, tile: Tile) -> None:
        self._node, self.needs = node, [node.per_scene]
        self._stack = np.empty((scenes, *tile.shape), np.float32)
        self._pixels = tile.height * tile.width

    def add(self, position: int, scene: Scene, values: dict[Expression, Values]) -> None:
        self._stack[position] = evaluate(self._node.per_scene, values)

    def result(self) -> NDArray:
        stack = self._stack.reshape(-1, self._pixels)
        if self._node.reducer == "median" and len(stack):
            from gee_forest.local.kernels.median import median

            return median(stack)
        total, count = np.zeros((2, self._pixels))
        for layer in stack:
            known = ~np.isnan(layer)
            np.add(0 if self._node.reducer == "last" else total, layer, out=total, where=known)
            count += known
        if self._node.reducer == "count":
            return count
        return total / np.where(count == 0, np.nan, 1 if self._node.reducer == "last" else count)


class _CountMedian:
    """The median of a band that is only scaled and masked, taken before it is scaled."""

    def __init__(
        self,
        node: Operation,
        band: SceneBand,
        scenes: Sequence[Scene],
        tile: Tile,
        open_band: Opener,
    ) -> None:
        self._scaled, self._clear = node.operands
        self._band, self._tile, self._open = band, tile, open_band
        self._least_bias = min(scene.bands[band.name].bias for scene in scenes)
        self._stack = np.empty((len(scenes), *tile.shape), np.uint16)
        self.needs = [self._clear]

    def add(self, position: int, scene: Scene, values: dict[Expression, Values]) -> None:
        from gee_forest.local.kernels.median import mask_into

        file = scene.bands[self._band.name]
        clear = np.broadcast_to(np.abs(evaluate(self._clear, values)) > 0, self._tile.shape)
        stored = self._open(file).read_counts(file.band, self._tile)
        mask_into(self._stack[position], stored, clear, 0, int(file.bias - self._least_bias))

    def result(self) -> NDArray:
        from gee_forest.local.kernels.median import median

        counts = median(self._stack.reshape(len(self._stack), -1)) + self._least_bias
        return evaluate(self._scaled, {self._band: counts})


def _reducer(
    node: Composite, scenes: Sequence[Scene], tile: Tile, open_band: Opener
) -> _Stack | _CountMedian:
    masked = node.per_scene
    if node.reducer == "median" and isinstance(masked, Operation) and masked.operator == "mask":
        band = _scaled_band(masked.operands[0])
        files = [scene.bands.get(band.name) for scene in scenes] if band else []
        if band and files and all(file and _holds_counts(file, open_band) for file in files):
            return _CountMedian(masked, band, scenes, tile, open_band)
    return _Stack(node, len(scenes), tile)


def _scaled_band(node: Expression) -> SceneBand | None:
    match node:
        case Operation("add" | "multiply", (inner, Constant())):
            return _scaled_band(inner)
    return node if isinstance(node, SceneBand) else None


def _holds_counts(file: BandFile, open_band: Opener) -> bool:
    raster = open_band(file)
    is_whole = file.gain == 1 and float(file.bias).is_integer() and file.nodata == 0
    return is_whole and raster.picks_pixels and raster.raster.holds_counts
