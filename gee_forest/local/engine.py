"""Evaluates expressions on files from disk, a tile at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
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
from gee_forest.local.composites import composites, scene_leaves, scene_values
from gee_forest.local.files import Files, SceneFinder
from gee_forest.local.plan import Task, plan, same_in_every_scene
from gee_forest.local.positions import positions
from gee_forest.local.raster import Raster
from gee_forest.local.scenes.scene import Scene
from gee_forest.tiles import run_parallel, split

# Fewer pixels than this in a block are cheaper to compute one neighbourhood at a time.
CROWD = 4
NEIGHBOURHOOD = 32


class LocalEngine:
    """Paths in expressions are relative to `folder`. Rasters that are `opened` are shared."""

    def __init__(
        self,
        grid: Grid,
        folder: Path,
        scenes_in: SceneFinder | None = None,
        opened: Mapping[Path, Raster] = {},
    ) -> None:
        self.grid = grid
        self.files = Files(grid, folder, scenes_in, opened)

    def sample(
        self, expressions: Sequence[Expression], rows: NDArray[np.int64], cols: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        """Reads only the pixels' neighbourhoods."""
        return self._at_pixels(lambda tile: self.read(expressions, tile), expressions, rows, cols)

    def windows_around(
        self, nodes: Sequence[Expression], rows: NDArray[np.float64], cols: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """`FineWindow`s around positions in fractional pixels, not around the pixels' centres."""
        values = np.empty((len(nodes), len(rows)), np.float32)
        for task in plan(tuple(nodes)):
            alike: list[Any] = task.nodes
            cells = self._source_of(alike[0]).cells_at(rows, cols)
            layers = np.flatnonzero([node in alike for node in nodes])
            wanted: list[Any] = [node for node in nodes if node in alike]
            for group in _groups(*cells):
                found = self._around_cells(wanted, cells[0][group], cells[1][group])
                values[np.ix_(layers, group)] = found
        return values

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
            values = scene_values(expressions, scene, tile, self.files.scene_band)
            return _as_planes((values[leaf] for leaf in leaves), len(leaves), tile.shape)

        for scene in self.files.scenes(scenes, self.grid.whole):
            found = self._at_pixels(partial(read, scene), leaves, rows, cols)
            values = fixed | dict(zip(leaves, found, strict=True))
            results = (evaluate(expression, values) for expression in expressions)
            samples[scene.name] = _as_planes(results, len(expressions), rows.shape)
        return samples

    def scene_count(self, scenes: Scenes) -> int:
        return len(self.files.scenes(scenes, self.grid.whole))

    def prepare(self, expressions: Sequence[Expression], tiles: Sequence[Tile]) -> None:
        # Opened here, each file is shared by the threads that read it later.
        for node in walk(expressions):
            if isinstance(node, RasterBand):
                self.files.aligned(node)
            elif isinstance(node, PolygonField):
                self.files.field(node, Tile(0, 0, 1, 1))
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
        rasters = {self.files.aligned(n) for n in walk(expressions) if isinstance(n, RasterBand)}
        return int(sum(one.raster.strip_bytes * one.fineness * rows for one in rasters))

    def _compute(
        self, task: Task, inputs: dict[Expression, Values], tile: Tile
    ) -> Iterable[Values]:
        nodes: list[Any] = task.nodes
        match nodes[0]:
            case RasterBand() as node:
                return self.files.aligned(node).read([one.band for one in nodes], tile)
            case PolygonField() as node:
                return [self.files.field(node, tile)]
            case Position(axis):
                return [positions(self.grid, axis, tile)]
            case Composite():
                return composites(nodes, tile, inputs, self.files)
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

    def _fine_windows(self, nodes: Sequence[FineWindow], tile: Tile) -> NDArray[np.float64]:
        source = self._source_of(nodes[0])
        result = np.empty((len(nodes), *tile.shape))
        for part in split(tile, source.block_size):
            cells = np.broadcast_arrays(*source.cells(part))
            result[:, *part.within(tile)] = self._around_cells(nodes, *cells)
        return result

    def _source_of(self, node: FineWindow) -> AlignedRaster:
        return self.files.aligned(next(n for n in node.input.walk() if isinstance(n, RasterBand)))

    def _around_cells(self, nodes: Sequence[FineWindow], rows: NDArray, cols: NDArray) -> NDArray:
        from gee_forest.local.kernels.windows import window_statistics

        first = nodes[0]
        window = Tile.around(rows, cols).padded(first.size // 2)
        cells: dict[Expression, Values] = {
            band: self.files.raster(band.path).read([band.band], window, band.nodata)[0]
            for band in first.input.walk()
            if isinstance(band, RasterBand)
        }
        return window_statistics(
            evaluate(first.input, cells),
            first.size,
            [node.statistic for node in nodes],
            round=first.round,
            rows=rows - window.row,
            cols=cols - window.col,
        )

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
