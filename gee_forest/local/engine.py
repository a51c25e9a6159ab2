"""Evaluates expressions on files from disk, a tile at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.expression import Expression, walk
from gee_forest.features.neighbourhoods import CellMean, FineWindow, Shift, Texture, Window, reach
from gee_forest.features.sources import Composite, PolygonField, Position, RasterBand, Scenes
from gee_forest.grid import Grid, Tile, grouped
from gee_forest.local import neighbourhoods
from gee_forest.local.alignment import LARGEST_BLOCK, AlignedRaster
from gee_forest.local.arithmetic import Values, evaluate
from gee_forest.local.composites import SceneReader, scene_leaves
from gee_forest.local.files import Files
from gee_forest.local.plan import Task, plan, same_in_every_scene
from gee_forest.local.polygons import PolygonLand
from gee_forest.local.positions import positions
from gee_forest.local.scenes.scene import Scene
from gee_forest.tiles import run_parallel, split

# Fewer pixels than this in a block are cheaper to compute one neighbourhood at a time.
CROWD = 4
NEIGHBOURHOOD = 32
# The side of the grid that is laid on a plot.
ON_PLOT = 5


class LocalEngine:
    """Rasters on other grids are warped in blocks of at most `largest_block` pixels a side."""

    def __init__(self, grid: Grid, files: Files, largest_block: int = LARGEST_BLOCK) -> None:
        self.grid, self.files, self.scenes = grid, files, SceneReader(grid, files)
        self._aligned = cache(
            lambda path, way, fill: AlignedRaster(
                files.raster(path), grid, way, fill, largest_block
            )
        )
        self.land = cache(lambda path, layer: PolygonLand(files.layer(path, layer).polygons, grid))
        self._field = cache(self._read_field)

    def __reduce__(self) -> tuple[type, tuple]:
        return LocalEngine, (self.grid, self.files)

    def aligned(self, band: RasterBand) -> AlignedRaster:
        return self._aligned(band.path, band.resampling, band.nodata)

    def sample(
        self, expressions: Sequence[Expression], rows: NDArray[np.int64], cols: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        """Reads only the pixels' neighbourhoods."""
        return self._at_pixels(lambda tile: self.read(expressions, tile), expressions, rows, cols)

    def sample_centred(
        self, expressions: Sequence[Expression], rows: NDArray, cols: NDArray
    ) -> NDArray[np.float32]:
        """What a pixel would hold, were the grid moved to centre it on each fractional position."""

        def read(position: NDArray) -> NDArray[np.float32]:
            row, col = position - ON_PLOT / 2
            grid = self.grid.crop(Tile(row, col, ON_PLOT, ON_PLOT))
            middle = grid.whole.padded(-(ON_PLOT // 2))
            return LocalEngine(grid, self.files, ON_PLOT).read(expressions, middle).ravel()

        self.prepare(expressions, [])
        return np.column_stack([*run_parallel(read, [*np.column_stack([rows, cols])], "Sampling")])

    def sample_scenes(
        self,
        scenes: Scenes,
        expressions: Sequence[Expression],
        rows: NDArray[np.int64],
        cols: NDArray[np.int64],
    ) -> dict[str, NDArray[np.float32]]:
        parts = same_in_every_scene(expressions)
        fixed = dict(zip(parts, self.sample(parts, rows, cols), strict=True))
        samples = {}
        leaves = scene_leaves(tuple(expressions))

        def read(scene: Scene, tile: Tile) -> NDArray[np.float32]:
            values = self.scenes.values(expressions, scene, tile)
            return _as_planes((values[leaf] for leaf in leaves), len(leaves), tile.shape)

        for scene in self.scenes.touching(scenes, self.grid.whole):
            found = self._at_pixels(partial(read, scene), leaves, rows, cols)
            values = fixed | dict(zip(leaves, found, strict=True))
            results = (evaluate(expression, values) for expression in expressions)
            samples[scene.name] = _as_planes(results, len(expressions), rows.shape)
        return samples

    def scene_count(self, scenes: Scenes) -> int:
        return len(self.scenes.touching(scenes, self.grid.whole))

    def prepare(self, expressions: Sequence[Expression], tiles: Sequence[Tile]) -> None:
        # Opened here, each file is shared by the threads that read it later.
        for node in walk(expressions):
            if isinstance(node, RasterBand):
                self.aligned(node)
            elif isinstance(node, PolygonField):
                self.land(node.path, node.layer)
                self._field(node)
            elif isinstance(node, Composite):
                self.scene_count(node.scenes)

    def read(self, expressions: Sequence[Expression], tile: Tile) -> NDArray[np.float32]:
        tasks = plan(tuple(expressions))
        # The bands of one raster need no copying.
        if tasks and tasks[0].nodes == [*expressions] and isinstance(expressions[0], RasterBand):
            return np.asarray(self._compute(tasks[0], {}, tile))
        known: dict[Expression, tuple[Values, Tile]] = {}
        result = np.empty((len(expressions), *tile.shape), np.float32)
        planes: dict[Expression, list[int]] = {}
        for position, expression in enumerate(expressions):
            planes.setdefault(expression, []).append(position)
        for task in tasks:
            area = tile.padded(task.margin)
            needed = area.padded(reach(task.nodes[0]))
            inputs = {node: _crop(*known[node], needed) for node in task.inputs}
            for node, values in zip(task.nodes, self._compute(task, inputs, area), strict=True):
                known[node] = values, area
                for position in planes.get(node, ()):
                    _store(result[position], _crop(values, area, tile))
            for node in task.spent:
                del known[node]
        return result

    def cache_bytes(self, expressions: Sequence[Expression], rows: int) -> int:
        """What GDAL must hold so that no strip is decoded twice for a row of tiles."""
        rasters = {self.aligned(n) for n in walk(expressions) if isinstance(n, RasterBand)}
        return int(sum(one.raster.strip_bytes * one.fineness * rows for one in rasters))

    def _compute(
        self, task: Task, inputs: dict[Expression, Values], tile: Tile
    ) -> Iterable[Values]:
        nodes: list[Any] = task.nodes
        match nodes[0]:
            case RasterBand() as node:
                return self.aligned(node).read([one.band for one in nodes], tile)
            case PolygonField() as node:
                return [self._field(node)[self.land(node.path, node.layer).at_centres(tile)]]
            case Position(axis):
                return [positions(self.grid, axis, tile)]
            case Composite():
                return self.scenes.composites(nodes, tile, inputs)
            case FineWindow():
                return self._fine_windows(nodes, tile)
            case Shift() as node:
                return [neighbourhoods.shift(node, inputs[node.input], tile)]
            case Window() as node:
                return neighbourhoods.windows(nodes, inputs[node.input])
            case Texture() as node:
                return neighbourhoods.textures(nodes, inputs[node.input])
            case CellMean() as node:
                return [neighbourhoods.cell_mean(node, inputs[node.input], tile, self.grid)]
        return [evaluate(nodes[0], inputs)]

    def _read_field(self, node: PolygonField) -> NDArray[np.float64]:
        """Each polygon's value, and then the value for no polygon."""
        codes = self.files.layer(node.path, node.layer).codes(node.field, node.labels)
        return np.append(codes, np.nan)

    def _fine_windows(self, nodes: Sequence[FineWindow], tile: Tile) -> NDArray[np.float64]:
        first, result = nodes[0], np.empty((len(nodes), *tile.shape))
        bands = [node for node in first.input.walk() if isinstance(node, RasterBand)]
        source = self.aligned(bands[0])
        for part in split(tile, source.block_size):
            rows, cols = np.broadcast_arrays(*source.cells(part))
            window = Tile.around(rows, cols).padded(first.size // 2)
            cells: dict[Expression, Values] = {
                band: self.files.raster(band.path).read([band.band], window, band.nodata)[0]
                for band in bands
            }
            centres = rows - window.row, cols - window.col
            found = neighbourhoods.windows(nodes, evaluate(first.input, cells), *centres)
            result[:, *part.within(tile)] = found
        return result

    def _at_pixels(
        self,
        read: Callable[[Tile], NDArray[np.float32]],
        expressions: Sequence[Expression],
        rows: NDArray[np.int64],
        cols: NDArray[np.int64],
    ) -> NDArray[np.float32]:
        def read_group(members: NDArray[np.intp]) -> NDArray[np.float32]:
            tile = Tile.around(rows[members], cols[members])
            return read(tile)[:, rows[members] - tile.row, cols[members] - tile.col]

        values = np.empty((len(expressions), len(rows)), np.float32)
        if values.size:
            self.prepare(expressions, [])
            groups = _groups(rows, cols)
            found = list(run_parallel(read_group, groups, "Sampling"))
            values[:, np.concatenate(groups)] = np.concatenate(found, axis=1)
        return values


def _groups(rows: NDArray[np.int64], cols: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    """The positions of pixels that are near enough to read together."""

    def by_square(members: NDArray[np.intp], size: int) -> list[NDArray[np.intp]]:
        squares = (rows[members] // size << 32) + cols[members] // size
        return [members[group] for group in grouped(squares)]

    return [
        group
        for block in by_square(np.arange(len(rows)), LARGEST_BLOCK)
        for group in ([block] if len(block) >= CROWD else by_square(block, NEIGHBOURHOOD))
    ]


def _crop(values: Values, area: Tile, part: Tile) -> Values:
    return values[part.within(area)] if values.ndim else values


def _store(plane: NDArray[np.float32], values: Values) -> None:
    with np.errstate(over="ignore"):
        plane[...] = values
    if values.dtype != np.float32:
        plane[np.isinf(plane)] = np.nan


def _as_planes(values: Iterable[Values], count: int, shape: tuple[int, ...]) -> NDArray[np.float32]:
    planes = np.empty((count, *shape), np.float32)
    for plane, one in zip(planes, values, strict=True):
        _store(plane, one)
    return planes
