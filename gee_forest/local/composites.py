"""Composites of the scenes in a folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Expression, Operation, walk
from gee_forest.features.sources import Composite, SceneBand, SceneConstant, SceneProperty, Scenes
from gee_forest.grid import Grid, Tile
from gee_forest.local.alignment import LARGEST_BLOCK, AlignedRaster
from gee_forest.local.arithmetic import Values, evaluate, program_for
from gee_forest.local.files import Files
from gee_forest.local.raster import Raster
from gee_forest.local.scenes.scene import BandFile, Scene

MAX_STACK_BYTES = 192 << 20
# Some systems allow a process 256 open files, and a folder of scenes can hold thousands.
MAX_OPEN_FILES = 192
# A scene is evaluated in pieces, so that the values on the way stay in the processor's cache.
PIECE_PIXELS = 1 << 15
# Often left out of a download. Without it, no pixel is flagged.
OPTIONAL_FLAGS = ("QA_RADSAT",)


class SceneReader:
    """The scenes on disk as seen on the study's grid."""

    def __init__(self, grid: Grid, files: Files) -> None:
        self._grid, self._files = grid, files
        raster = lru_cache(MAX_OPEN_FILES)(Raster)
        self._aligned = lru_cache(MAX_OPEN_FILES)(
            lambda path, *options: AlignedRaster(raster(path), grid, *options)
        )
        self._extent = cache(self._find_extent)
        self.hold_counts = cache(self._hold_counts)

    def band(self, file: BandFile) -> AlignedRaster:
        return self._aligned(file.path, "flags" if file.is_flag else "auto", file.nodata)

    def touching(self, scenes: Scenes, tile: Tile) -> list[Scene]:
        assert scenes.folder
        found = (one for one in self._files.scenes_in(scenes.folder) if scenes.holds(one.day))
        return [one for one in found if self._extent(next(iter(one.bands.values()))).overlap(tile)]

    def values(
        self, expressions: Sequence[Expression], scene: Scene, tile: Tile
    ) -> dict[Expression, Values]:
        """The scene's bands, properties and constants that the expressions use."""
        values: dict[Expression, Values] = {}
        by_file = defaultdict(list)
        for node in scene_leaves(tuple(expressions)):
            match node:
                case SceneBand(name) if name in scene.bands:
                    by_file[self.band(scene.bands[name])].append((node, scene.bands[name]))
                case SceneBand(name):
                    values[node] = np.asarray(0.0 if name in OPTIONAL_FLAGS else np.nan)
                case SceneProperty(name):
                    values[node] = np.asarray(_property(scene, name))
                case SceneConstant():
                    values[node] = np.asarray(dict(node.values).get(scene.name, node.default))
        for raster, bands in by_file.items():
            planes = raster.read([file.band for _, file in bands], tile)
            for (node, file), plane in zip(bands, planes, strict=True):
                is_plain = (file.gain, file.bias) == (1, 0)
                values[node] = plane if is_plain else plane.astype(float) * file.gain + file.bias
        return values

    def composites(
        self, nodes: Sequence[Composite], tile: Tile, fixed: Mapping[Expression, Values]
    ) -> NDArray[np.float64]:
        """The nodes on a tile. `fixed` has the values there that are the same in every scene."""
        scenes = self.touching(nodes[0].scenes, tile)
        result = np.empty((len(nodes), *tile.shape))
        days = max(len({scene.day for scene in scenes}), 1)
        for rows in _strips(tile, MAX_STACK_BYTES // (4 * len(nodes) * days)):
            strip = Tile(tile.row + rows.start, tile.col, rows.stop - rows.start, tile.width)
            stacks = [_stack_for(node, scenes, strip, self) for node in nodes]
            self._fill(stacks, scenes, strip, {node: one[rows] for node, one in fixed.items()})
            for plane in result[:, rows]:
                plane[...] = stacks.pop(0).result().reshape(strip.shape)
        return result

    def _fill(
        self,
        stacks: Sequence["_Stack | _CountMedian"],
        scenes: Sequence[Scene],
        tile: Tile,
        fixed: dict[Expression, Values],
    ) -> None:
        needed = tuple(stack.needs for stack in stacks)
        for day, (_, same_day) in enumerate(groupby(scenes, lambda scene: scene.day)):
            for number, scene in enumerate(same_day):
                values = fixed | self.values(needed, scene, tile)
                program = program_for(needed, tuple(values))
                for rows in _strips(tile, PIECE_PIXELS):
                    piece = [one[rows] if one.ndim else one for one in values.values()]
                    for stack, result in zip(stacks, program.run(piece), strict=True):
                        stack.take(rows, result)
                for stack in stacks:
                    stack.add(scene, day, is_first=number == 0)

    def _hold_counts(self, scenes: Scenes, band: str) -> bool:
        """Whether `read_counts` serves this band of every scene of the study."""

        def is_plain(file: BandFile) -> bool:
            source = self.band(file)
            is_whole = file.gain == 1 and float(file.bias).is_integer() and file.nodata == 0
            return is_whole and source.picks_pixels and source.raster.holds_counts

        found = self.touching(scenes, self._grid.whole.padded(LARGEST_BLOCK))
        return all(band in one.bands and is_plain(one.bands[band]) for one in found)

    def _find_extent(self, file: BandFile) -> Tile:
        found = self._grid.under(self.band(file).raster.grid)
        return found.padded(1) if found else Tile(0, 0, 0, 0)


@lru_cache(maxsize=64)
def scene_leaves(expressions: tuple[Expression, ...]) -> list[Expression]:
    kinds = SceneBand | SceneProperty | SceneConstant
    return [node for node in walk(expressions) if isinstance(node, kinds)]


def _property(scene: Scene, name: str) -> float:
    if name not in scene.properties:
        raise InputError(
            f"The terrain correction needs the sun's angles, but the scene {scene.name} does not "
            "give them. Put its metadata file beside it, or tag the raster with SUN_ELEVATION "
            "and SUN_AZIMUTH."
        )
    return scene.properties[name]


def _strips(tile: Tile, pixels: int) -> list[slice]:
    """The tile's rows, in runs of at most so many pixels, or else one by one."""
    rows = max(1, pixels // tile.width)
    return [slice(top, min(top + rows, tile.height)) for top in range(0, tile.height, rows)]


class _Stack:
    """Any reducer, over a float32 value per day and pixel."""

    def __init__(self, node: Composite, days: int, tile: Tile) -> None:
        self._reducer, self.needs = node.reducer, node.per_scene
        self._stack = np.empty((days, *tile.shape), np.float32)
        # Where the values of `needs` in a scene go.
        self._seen = np.empty(tile.shape, np.float32)

    def take(self, rows: slice, values: Values) -> None:
        """Note what `needs` is in some rows of the scene at hand."""
        self._seen[rows] = values

    def add(self, scene: Scene, day: int, is_first: bool) -> None:
        """Put the scene at hand in the layer of its day."""
        layer = self._stack[day]
        if is_first:
            layer[...] = self._seen
        elif self._reducer == "last":
            np.copyto(layer, self._seen, where=~np.isnan(self._seen))
        else:
            np.fmin(layer, self._seen, out=layer)

    def result(self) -> NDArray:
        stack = self._stack.reshape(-1, self._seen.size)
        if self._reducer == "median" and len(stack):
            from gee_forest.local.kernels.median import median

            return median(stack)
        total, count = np.zeros((2, self._seen.size))
        for layer in stack:
            known = ~np.isnan(layer)
            np.add(0 if self._reducer == "last" else total, layer, out=total, where=known)
            count += known
        if self._reducer == "count":
            return count
        return total / np.where(count == 0, np.nan, 1 if self._reducer == "last" else count)


class _CountMedian:
    """The median of a band that is only scaled and masked, taken before it is scaled."""

    def __init__(
        self,
        node: Operation,
        band: SceneBand,
        scenes: Sequence[Scene],
        tile: Tile,
        reader: SceneReader,
    ) -> None:
        self._scaled, self.needs = node.operands
        self._band, self._tile, self._reader = band, tile, reader
        self._least_bias = min(scene.bands[band.name].bias for scene in scenes)
        self._stack = np.empty((len({scene.day for scene in scenes}), *tile.shape), np.uint16)
        self._clear = np.empty(tile.shape, bool)

    def take(self, rows: slice, values: Values) -> None:
        self._clear[rows] = np.abs(values) > 0

    def add(self, scene: Scene, day: int, is_first: bool) -> None:
        from gee_forest.local.kernels.median import mask_into

        file, layer = scene.bands[self._band.name], self._stack[day]
        stored = self._reader.band(file).read_counts(file.band, self._tile)
        counts = layer if is_first else np.empty_like(layer)
        mask_into(counts, stored, self._clear, int(file.bias - self._least_bias))
        if not is_first:
            # The largest number marks a missing value, so any other replaces it.
            np.minimum(layer, counts, out=layer)

    def result(self) -> NDArray:
        from gee_forest.local.kernels.median import median

        counts = median(self._stack.reshape(len(self._stack), -1)) + self._least_bias
        return evaluate(self._scaled, {self._band: counts})


def _stack_for(
    node: Composite, scenes: Sequence[Scene], tile: Tile, reader: SceneReader
) -> _Stack | _CountMedian:
    masked = node.per_scene
    if node.reducer == "median" and isinstance(masked, Operation) and masked.operator == "mask":
        band = _scaled_band(masked.operands[0])
        # The two ways round differently, so all tiles take the same.
        if band and scenes and reader.hold_counts(node.scenes, band.name):
            return _CountMedian(masked, band, scenes, tile, reader)
    return _Stack(node, len({scene.day for scene in scenes}), tile)


def _scaled_band(node: Expression) -> SceneBand | None:
    """The band, if `node` only rescales it and keeps the order of its values."""
    match node:
        case Operation("add", (inner, Constant())):
            return _scaled_band(inner)
        case Operation("multiply", (inner, Constant(factor))) if factor > 0:
            return _scaled_band(inner)
    return node if isinstance(node, SceneBand) else None
