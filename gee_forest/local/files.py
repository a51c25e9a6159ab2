"""The rasters, layers and scenes that a study names."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gee_forest.features.sources import Folder
from gee_forest.local.raster import Raster
from gee_forest.local.scenes.finding import find_scenes
from gee_forest.local.scenes.scene import Scene

if TYPE_CHECKING:
    from gee_forest.plots.attributes import PolygonLayer


class Files:
    """Opens each once, by its path from `root`. `listed` are the scenes found so far."""

    def __init__(self, root: Path, listed: dict[Folder, list[Scene]] | None = None) -> None:
        self.root, self.listed = root, listed or {}
        self._raster = cache(Raster)
        self._layers: dict[tuple[Path, str | None], PolygonLayer] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        """Another process opens the files anew, but must see the same scenes."""
        return Files, (self.root.absolute(), self.listed)

    def raster(self, path: Path | str) -> Raster:
        return self._raster(self.root / path)

    def layer(self, path: Path | str, name: str | None) -> "PolygonLayer":
        from gee_forest.plots.attributes import PolygonLayer  # `predict` needs no geopandas.

        if (key := (self.root / path, name)) not in self._layers:
            self._layers[key] = PolygonLayer(*key)
        return self._layers[key]

    def scenes_in(self, folder: Folder) -> list[Scene]:
        if folder not in self.listed:
            self.listed[folder] = find_scenes(self.root, folder)
        return self.listed[folder]
