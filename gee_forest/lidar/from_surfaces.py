"""A surface model minus a terrain model on any other grid."""

import logging
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gee_forest.errors import InputError
from gee_forest.grid import Grid, Tile, map_unit_m
from gee_forest.lidar.offset import SEARCH_M, Offset, Sample, estimate_offset
from gee_forest.lidar.outputs import CanopyHeight, Part, write_layers
from gee_forest.lidar.repair import repair, warn_of_guessed_feet
from gee_forest.local.alignment import AlignedRaster
from gee_forest.local.raster import Raster
from gee_forest.tiles import run_parallel, split

logger = logging.getLogger(__name__)

TILE = 512
PATCH, PATCHES, SAMPLE_CELLS = 64, 200, 60_000
# Blocks of this many pixels go to the sample's two halves in turn.
BLOCK = 16


class Elevation:
    """A raster of elevations, read in metres."""

    def __init__(self, path: Path, unit_m: float | None) -> None:
        self.raster = raster = Raster(path)
        if len(raster.band_names) != 1:
            raise InputError(
                f"{path.name} has {len(raster.band_names)} bands. Give one band of elevations."
            )
        unit_m = raster.height_unit_m or unit_m
        if not unit_m and map_unit_m(raster.grid.crs) != 1:
            warn_of_guessed_feet([path.name])
        self._unit_m = unit_m or map_unit_m(raster.grid.crs)

    def on(self, grid: Grid) -> AlignedRaster:
        # A canopy is too rough to be carried on to the edge of its gaps, as "smooth" would.
        way = "smooth" if grid.pixel_size_m > self.raster.grid.pixel_size_m else "bilinear"
        return AlignedRaster(self.raster, grid, way, self.raster.untagged_fill())

    def read(self, aligned: AlignedRaster, tile: Tile) -> NDArray[np.float64]:
        stored = aligned.read([1], tile)[0].astype(np.float64)
        return (stored * self.raster.scales[0] + self.raster.offsets[0]) * self._unit_m


def from_surfaces(
    surface: Elevation,
    terrain: Elevation,
    files: dict[str, Path],
    *,
    resolution_m: float | None,
    max_height_m: float,
    offset: Offset | None,
) -> CanopyHeight:
    shared = _shared_grid(surface.raster, terrain.raster)
    offset = offset or estimate_offset(_sample(surface, terrain, shared))
    if offset.doubt:
        logger.warning("%s If you know the offset, pass --offset EAST NORTH UP.", offset.doubt)
    seen = _with_pixels(shared, resolution_m) if resolution_m else shared
    # Moving the grid puts the surface in its right place without blurring it.
    rows, cols = _to_pixels(seen) @ [offset.east_m, offset.north_m]
    grid = seen.crop(Tile(-rows, -cols, seen.height, seen.width))
    top, bottom = surface.on(seen), terrain.on(grid)

    def work(tile: Tile) -> Part:
        heights = surface.read(top, tile.padded(1)) - terrain.read(bottom, tile.padded(1))
        chm, counts = repair(heights - offset.up_m, max_height_m)
        return tile, {"chm": chm}, counts

    counts = write_layers(
        files,
        grid,
        run_parallel(work, split(grid.whole, TILE), "Measuring heights"),
        if_empty="Check that both models have data in the same place, on one vertical datum.",
    )
    return CanopyHeight(files, grid, counts, offset)


def _shared_grid(surface: Raster, terrain: Raster) -> Grid:
    grid = surface.grid
    # A terrain model of half the world has no outline in the surface's CRS.
    if shared := (grid.under(terrain.grid) or grid.whole).overlap(grid.whole):
        return grid.crop(shared)
    raise InputError(f"{surface.path.name} and {terrain.path.name} do not overlap. Check each CRS.")


def _with_pixels(grid: Grid, size_m: float) -> Grid:
    return grid.coarsened(*size_m * np.hypot(*_to_pixels(grid).T)[::-1])


def _to_pixels(grid: Grid) -> NDArray:
    """The matrix from metres along the x and y axes to rows and columns."""
    t = grid.transform
    if grid.crs.is_geographic:
        units_m = np.abs(
            np.divide(grid.pixel_sides_m, (math.hypot(t.a, t.d), math.hypot(t.b, t.e)))
        )
    else:
        units_m = np.full(2, map_unit_m(grid.crs))
    return np.linalg.inv(np.array([[t.b, t.a], [t.e, t.d]]) * units_m[:, None])


def _sample(surface: Elevation, terrain: Elevation, grid: Grid) -> Sample:
    """Cells in random order from a bounded number of patches, spread over the land."""
    # Finer pixels would only make the patches too small for the search.
    grid = _with_pixels(grid, 0.5) if grid.pixel_size_m < 0.4 else grid
    random = np.random.default_rng(0)
    margin = math.ceil((SEARCH_M + 2) / min(grid.pixel_sides_m)) + 1
    top, bottom, side = surface.on(grid), terrain.on(grid), PATCH + 2 * margin
    patches, cells = [np.full((side, side), np.nan)], [np.empty((0, 4))]
    for row, col, *_ in random.permutation(split(grid.whole, PATCH)).tolist():
        tile = Tile(row, col, PATCH, PATCH)
        elevations = surface.read(top, tile)
        # Exactly 0 is the sea, or the fill around an image, and would pass for the floor.
        rows, cols = np.nonzero(np.isfinite(elevations) & (elevations != 0))
        if len(rows) and np.isfinite(patch := terrain.read(bottom, tile.padded(margin))).any():
            places = rows + margin + side * len(patches), cols + margin
            half = (rows // BLOCK + cols // BLOCK) % 2
            cells.append(np.column_stack([elevations[rows, cols], *places, half]))
            patches.append(patch)
        if len(patches) > PATCHES:
            break
    found = np.concatenate(cells)
    found = found[random.permutation(len(found))[:SAMPLE_CELLS]]
    return Sample(found[:, 0], found[:, 1:3], np.vstack(patches), _to_pixels(grid), found[:, 3] > 0)
