"""The files that the local engine has open, each placed on the study's grid."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gee_forest.features.sources import Folder, PolygonField, RasterBand, Scenes
from gee_forest.grid import Grid, Tile
from gee_forest.local.alignment import LARGEST_BLOCK, AlignedRaster
from gee_forest.local.polygons import PolygonLand
from gee_forest.local.raster import Raster
from gee_forest.local.scenes.finding import find_scenes
from gee_forest.local.scenes.scene import BandFile, Scene

if TYPE_CHECKING:
    from gee_forest.plots.attributes import PolygonLayer

# Some systems allow a process 256 open files, and a folder of scenes can hold thousands.
MAX_OPEN_SCENE_FILES = 192

SceneFinder = Callable[[Folder], list[Scene]]


def scene_finder(root: Path) -> SceneFinder:
    """Lists a folder's scenes, and remembers them."""
    return cache(partial(find_scenes, root))


class Files:
    """Paths in expressions are relative to `folder`."""

    def __init__(
        self,
        grid: Grid,
        folder: Path,
        scenes_in: SceneFinder | None = None,
        opened: Mapping[Path, Raster] = {},
    ) -> None:
        self.grid, self.folder = grid, folder
        self._scenes_in = scenes_in or scene_finder(folder)
        self._listed: dict[Folder, list[Scene]] = {}
        self.raster = cache(lambda path: opened.get(Path(path)) or Raster(folder / path))
        self._aligned = cache(
            lambda path, *options: AlignedRaster(self.raster(path), grid, *options)
        )
        scene_raster = lru_cache(MAX_OPEN_SCENE_FILES)(Raster)
        self._scene_file = lru_cache(MAX_OPEN_SCENE_FILES)(
            lambda path, *options: AlignedRaster(scene_raster(path), grid, *options)
        )
        self._extent = cache(self._find_extent)
        self.hold_counts = cache(self._hold_counts)
        self._layer = cache(self._read_layer)
        self._field = cache(self._read_field)

    def __reduce__(self) -> tuple[type, tuple, dict]:
        """Another process opens the files anew, but must see the same scenes."""
        return Files, (self.grid, self.folder.absolute()), {"_listed": self._listed}

    def aligned(self, band: RasterBand) -> AlignedRaster:
        return self._aligned(band.path, band.resampling, band.nodata)

    def scene_band(self, file: BandFile) -> AlignedRaster:
        return self._scene_file(file.path, "flags" if file.is_flag else "auto", file.nodata)

    def scenes(self, scenes: Scenes, tile: Tile) -> list[Scene]:
        """Those of the period that touch the tile."""
        assert scenes.folder
        if scenes.folder not in self._listed:
            self._listed[scenes.folder] = self._scenes_in(scenes.folder)
        found = (one for one in self._listed[scenes.folder] if scenes.holds(one.day))
        return [one for one in found if self._extent(next(iter(one.bands.values()))).overlap(tile)]

    def land(self, path: str, layer: str | None) -> PolygonLand:
        return self._layer(path, layer)[1]

    def field(self, node: PolygonField, tile: Tile) -> NDArray[np.float64]:
        return self._field(node)[self.land(node.path, node.layer).at_centres(tile)]

    def _hold_counts(self, scenes: Scenes, band: str) -> bool:
        """Whether `read_counts` serves this band of every scene of the study."""

        def is_plain(file: BandFile) -> bool:
            source = self.scene_band(file)
            is_whole = file.gain == 1 and float(file.bias).is_integer() and file.nodata == 0
            return is_whole and source.picks_pixels and source.raster.holds_counts

        found = self.scenes(scenes, self.grid.whole.padded(LARGEST_BLOCK))
        return all(band in one.bands and is_plain(one.bands[band]) for one in found)

    def _find_extent(self, file: BandFile) -> Tile:
        found = self.grid.under(self.scene_band(file).raster.grid)
        return found.padded(1) if found else Tile(0, 0, 0, 0)

    def _read_layer(self, path: str, layer: str | None) -> tuple["PolygonLayer", PolygonLand]:
        from gee_forest.plots.attributes import PolygonLayer

        found = PolygonLayer(self.folder / path, layer)
        return found, PolygonLand(found.polygons, self.grid)

    def _read_field(self, node: PolygonField) -> NDArray[np.float64]:
        """Each polygon's value, and then the value for no polygon."""
        layer, _ = self._layer(node.path, node.layer)
        return np.append(layer.codes(node.field, node.labels), np.nan)
