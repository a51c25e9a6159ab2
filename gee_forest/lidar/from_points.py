"""Point clouds to terrain, surface and canopy height, a square at a time."""

import logging
import math
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from affine import Affine
from pyproj import CRS

from gee_forest.errors import InputError, listing
from gee_forest.grid import Grid, Tile, map_unit_m
from gee_forest.lidar.clouds import Cloud, common_crs
from gee_forest.lidar.ground import CELL_MM, find_ground, on_one_surface
from gee_forest.lidar.heights import classed_ground, square_layers
from gee_forest.lidar.noise import clean_points
from gee_forest.lidar.outputs import CanopyHeight, Part, write_layers
from gee_forest.lidar.repair import WORRYING_SHARE
from gee_forest.lidar.squares import EAST, GROUND, LABEL, MM, SOUTH, UP, Square, Squares
from gee_forest.lidar.tin import Tin, lowest_points
from gee_forest.progress import track
from gee_forest.tiles import run_parallel

logger = logging.getLogger(__name__)

SIDE_MM = 400 * MM
# The noise and ground filters need this much of the land around a square.
LEAST_MARGIN_MM = 30 * MM
# A grid of more pixels than this must be at least a hundredth covered by squares with points.
LARGE_GRID = 10**8
# The filter adds no ground where classed ground has no wider gap than this.
CLASSED_GAP_MM = 10 * MM
# So many isolated returns under the terrain, in all and on each hectare, may be the true ground.
MANY_SUNKEN = 10


@dataclass
class Survey:
    """What reading the files showed."""

    squares: set[Square] = field(default_factory=set)
    # By the number of each file: its extent in pixels and, if it has no ground, its squares.
    extents: dict[int, Tile] = field(default_factory=dict)
    unclassified: dict[int, set[Square]] = field(default_factory=dict)
    kept: int = 0


def from_points(
    clouds: list[Cloud],
    files: dict[str, Path],
    *,
    resolution_m: float,
    max_height_m: float,
    max_gap_m: float,
    refilter: bool,
) -> CanopyHeight:
    crs, pixel, gap = common_crs(clouds), round(resolution_m * MM), round(max_gap_m * MM)
    margin = max(gap + pixel + 2 * MM, LEAST_MARGIN_MM)
    size = math.ceil(max(SIDE_MM, 2 * margin) / pixel)
    # Beside the output, as the system's temporary folder is often small or held in memory.
    with tempfile.TemporaryDirectory(dir=files["chm"].parent) as folder:
        squares = Squares(Path(folder, "points"), size * pixel, margin)
        survey = _sort(clouds, crs, squares, pixel, refilter)
        extent = _extent(survey, clouds, size)
        filtered = _filter_ground(survey, clouds, squares) if survey.unclassified else None

        def work(job: tuple[Square, Tile, Tile]) -> Part:
            square, whole, part = job
            layers, counts = square_layers(squares, filtered, square, pixel, gap, max_height_m)
            place = Tile(part.row - extent.row, part.col - extent.col, *part.shape)
            return place, {name: one[part.within(whole)] for name, one in layers.items()}, counts

        tiles = {s: Tile(s[SOUTH] * size, s[EAST] * size, size, size) for s in survey.squares}
        jobs = [(s, t, part) for s, t in sorted(tiles.items()) if (part := t.overlap(extent))]
        step = pixel / MM / map_unit_m(crs)
        grid = Grid(crs, Affine.scale(step, -step), 1, 1).crop(extent)
        counts = write_layers(
            files,
            grid,
            run_parallel(work, jobs, "Measuring heights"),
            if_empty="Check the CRS and unit; if ground returns are too few, try --refilter.",
        )
    counts["points"] = sum(cloud.count for cloud in clouds)
    counts["excluded"] = counts["points"] - survey.kept
    _warn_of_sparse_points(counts, max_gap_m)
    if filtered:
        _warn_of_hidden_ground(counts, resolution_m)
    return CanopyHeight(files, grid, counts)


def _sort(clouds: list[Cloud], crs: CRS, squares: Squares, pixel: int, refilter: bool) -> Survey:
    survey = Survey()
    for number, cloud in enumerate(track(clouds, "Reading points", len(clouds))):
        touched, corners, has_ground = set(), [], False
        for xyz, is_ground in cloud.read(crs):
            if not len(is_ground):
                continue
            is_ground &= not refilter
            place = np.rint(xyz * [[MM], [-MM], [MM]]).astype(np.int64)
            touched |= squares.add(np.column_stack([*place, np.where(is_ground, GROUND, number)]))
            corners += [place.min(axis=1) // pixel, place.max(axis=1) // pixel]
            has_ground |= bool(is_ground.any())
            survey.kept += len(is_ground)
        if touched:
            survey.squares |= touched
            survey.extents[number] = Tile.around(*np.array(corners).T[[SOUTH, EAST]])
        if touched and not has_ground:
            survey.unclassified[number] = touched
    return survey


def _extent(survey: Survey, clouds: list[Cloud], size: int) -> Tile:
    if not survey.kept:
        raise InputError("Every point is withheld, or classed as noise or water. Check the export.")
    top, left, height, width = np.array(list(survey.extents.values())).T
    extent = Tile.around(np.r_[top, top + height - 1], np.r_[left, left + width - 1])
    if extent.height * extent.width > max(LARGE_GRID, 100 * len(survey.squares) * size**2):
        outermost = np.argmax([-top, -left, top + height, left + width], axis=1)
        names = {clouds[list(survey.extents)[index]].path.name for index in outermost}
        raise InputError(
            f"The points are scattered over {extent.width:,} by {extent.height:,} pixels, nearly "
            f"all empty. Run separate areas separately, and check {listing(sorted(names))} "
            "for a wrong CRS or stray points."
        )
    return extent


def _filter_ground(survey: Survey, clouds: list[Cloud], squares: Squares) -> Squares:
    """Each point is judged once, in its own square, so that neighbours agree on the ground."""
    names = listing(clouds[number].path.name for number in survey.unclassified)
    logger.warning("The ground in %s is found by cloth simulation. Check the terrain.", names)

    def work(square: Square) -> np.ndarray:
        isolated = [np.empty((0, 4), np.int32)]
        clean = lowest_points(clean_points(squares, square, isolated), squares.span, CELL_MM)
        points = [clean, on_one_surface(np.unique(np.concatenate(isolated), axis=0))]
        ground = find_ground(lowest_points(points, squares.span, CELL_MM)).astype(np.int64)
        is_wanted = np.isin(ground[:, LABEL], list(survey.unclassified))
        # Ground and vegetation are often delivered as separate files.
        lowest = lowest_points(classed_ground(squares, square), squares.span, CELL_MM)
        known = Tin(lowest, CLASSED_GAP_MM).raster(np.zeros(2), CELL_MM, squares.span // CELL_MM)
        is_wanted &= np.isnan(known[ground[:, SOUTH] // CELL_MM, ground[:, EAST] // CELL_MM])
        ground = ground[is_wanted & squares.inside(square, ground)]
        ground[:, :UP] += squares.origin(square)
        return ground

    filtered = Squares(squares.folder.with_name("ground"), squares.side, squares.margin)
    jobs = sorted(set().union(*survey.unclassified.values()))
    for ground in run_parallel(work, jobs, "Finding the ground"):
        filtered.add(ground)
    return filtered


def _warn_of_sparse_points(counts: Counter[str], max_gap_m: float) -> None:
    if counts["groundless"] > WORRYING_SHARE * counts["cells"]:
        logger.warning(
            f"{counts['groundless']:,} cells have returns but no height, as they lie beyond the "
            f"ground returns or in a gap over {max_gap_m:g} m wide. Try --max-gap or --refilter."
        )
    if counts["returnless"] > 2 * WORRYING_SHARE * counts["cells"]:
        logger.warning(
            f"{counts['returnless']:,} cells had no return. With so few points to a cell, the map "
            "has holes and heights come out low: choose a coarser --resolution."
        )


def _warn_of_hidden_ground(counts: Counter[str], resolution_m: float) -> None:
    hectares = (counts["cells"] + counts["returnless"] - counts["filled"]) * resolution_m**2 / 1e4
    if counts["doubtful"]:
        logger.warning(
            f"{counts['doubtful']:,} cells are left empty, as the canopy lets too few pulses "
            "through for the filter to find the true ground. Use a cloud with classed ground."
        )
    elif counts["sunken"] > MANY_SUNKEN * max(hectares, 1):
        logger.warning(
            f"{counts['sunken']:,} of the points dropped as isolated lie well under the terrain. "
            "Under a closed canopy they may be the true ground, and heights are then far too low. "
            "Use a cloud with classed ground."
        )
