"""Images made from each pixel's position: both engines can compute them, and no data are read."""

from collections.abc import Mapping
from pathlib import Path

from affine import Affine
from pyproj import CRS

from gee_forest.earthengine.doctor.findings import require_close
from gee_forest.earthengine.service import Service
from gee_forest.features.expression import Expression, apply
from gee_forest.features.sources import Position
from gee_forest.grid import Grid
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files

# Land in Fujian, 100 km from its zone's central meridian.
PIXEL_M, WEST, NORTH = 10, 600_900, 2_999_100
GRID = Grid(CRS.from_epsg(32650), Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, NORTH), 12, 12)

EAST_M, SOUTH_M = Position("x") - WEST, Position("y") * -1 + NORTH
COL, ROW = (apply("floor", metres / PIXEL_M) for metres in (EAST_M, SOUTH_M))


def remainder(whole: Expression, divisor: int) -> Expression:
    return whole - apply("floor", whole / divisor) * divisor


LEVELS = 13
# Whole numbers below LEVELS, with no symmetry that would hide a mirrored or shifted result.
GREY = remainder(COL * COL * 3 + ROW * 5 + COL * ROW * 7, LEVELS)
HOLED = apply("mask", GREY, remainder(COL * 3 + ROW * 7 + 1, 23))


def require_as_local(service: Service, named: Mapping[str, Expression], rtol: float = 1e-6) -> None:
    expressions = list(named.values())
    found = service.download(expressions, GRID.whole)
    expected = LocalEngine(GRID, Files(Path())).read(expressions, GRID.whole)
    for name, theirs, ours in zip(named, found, expected, strict=True):
        require_close(name, theirs, ours, rtol)
