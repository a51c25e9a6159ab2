"""Probes of arithmetic, neighbourhoods and sampling, through the code that studies use.

The images are made from each pixel's position: both engines can compute them, and no data are read.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from affine import Affine
from pyproj import CRS

from gee_forest.earthengine.doctor.findings import require_close
from gee_forest.earthengine.service import Service
from gee_forest.features.expression import Expression, apply
from gee_forest.features.neighbourhoods import TEXTURES, CellMean, Shift, Texture, Window
from gee_forest.features.sources import Position
from gee_forest.features.terrain import Terrain
from gee_forest.grid import Grid
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files

# Land in Fujian, 100 km from its zone's central meridian.
PIXEL_M, WEST, NORTH = 10, 600_900, 2_999_100
GRID = Grid(CRS.from_epsg(32650), Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, NORTH), 12, 12)

EAST_M, SOUTH_M = Position("x") - WEST, Position("y") * -1 + NORTH
COL, ROW = (apply("floor", metres / PIXEL_M) for metres in (EAST_M, SOUTH_M))


def _remainder(whole: Expression, divisor: int) -> Expression:
    return whole - apply("floor", whole / divisor) * divisor


LEVELS = 13
# Whole numbers below LEVELS, with no symmetry that would hide a mirrored or shifted result.
GREY = _remainder(COL * COL * 3 + ROW * 5 + COL * ROW * 7, LEVELS)
HOLED = apply("mask", GREY, _remainder(COL * 3 + ROW * 7 + 1, 23))


def computed_here(expressions: Sequence[Expression]) -> np.ndarray:
    return LocalEngine(GRID, Files(Path())).read(expressions, GRID.whole)


def _require_as_local(
    service: Service, named: Mapping[str, Expression], rtol: float = 1e-6
) -> None:
    expressions = list(named.values())
    found = service.download(expressions, GRID.whole)
    for name, theirs, ours in zip(named, found, computed_here(expressions), strict=True):
        require_close(name, theirs, ours, rtol)


def positions(service: Service) -> str:
    named = {"x": EAST_M, "y": SOUTH_M, "a shifted image": Shift(HOLED, 1, -2)}
    _require_as_local(service, named)
    return "Pixels are where the grid puts them, and shift by whole pixels."


def arithmetic(service: Service) -> str:
    signed = HOLED - 6
    named = {
        "a quotient": GREY / signed,
        "a logarithm": apply("log", signed),
        "a root": apply("sqrt", signed),
        # Single precision would give 0.
        "a power": (apply("power", GREY * 1e-8 + 1, 1.5) - 1) * 1e8,
        "an angle": apply("atan2", signed, COL - 5),
        "a bit test": apply("bitwise_and", HOLED, 5),
        "a filled gap": apply("fill", HOLED, -1),
    }
    _require_as_local(service, named)
    return "Arithmetic is in double precision, and what is undefined is missing."


def windows(service: Service) -> str:
    # In a window of three, a chessboard leaves five values, and four beside a hole.
    sparse = apply("mask", HOLED, _remainder(ROW + COL, 2))
    named = {
        **{f"a round {s}": Window(HOLED, 5, s, round=True) for s in ("min", "max", "mean", "sd")},
        **{f"the percentile {p}": Window(sparse, 3, p) for p in ("p10", "p50", "p75")},
        "the mean of a coarse cell": CellMean(HOLED, 2, WEST, NORTH),
    }
    _require_as_local(service, named)
    return "Window statistics, percentiles and cell means equal the local engine's."


def textures(service: Service) -> str:
    distinct = _remainder(ROW, 3) * 3 + _remainder(COL, 3)
    # Two directions have 6 pairs and two have 4, and each pair fills two cells of its matrix.
    known = {"second_moment": (1 / 12 + 1 / 8) / 2, "entropy": (math.log(12) + math.log(8)) / 2}
    found = service.download([Texture(distinct, 3, 9, name) for name in known], GRID.whole)
    for (name, value), band in zip(known.items(), found, strict=True):
        require_close(f"the {name} of nine distinct values", band, value, 1e-5)
    partly_flat = HOLED * apply("at_least", COL, 4)
    named = {f"the texture {name}": Texture(partly_flat, 3, LEVELS, name) for name in TEXTURES}
    _require_as_local(
        service, named | {"a wider entropy": Texture(GREY, 5, LEVELS, "entropy")}, 1e-5
    )
    return "The eight textures are right, also in flat windows and beside gaps."


def terrain(service: Service) -> str:
    plane = Terrain(EAST_M * 0.3 - SOUTH_M * 0.4, "plane").features(["slope", "aspect"])
    _require_as_local(
        service, {f"the {one.name} of a plane": one.expression for one in plane}, 1e-4
    )
    return "Slope and aspect of a tilted plane equal the local engine's."


def sampling(service: Service) -> str:
    pixels = np.argwhere(np.ones(GRID.whole.shape))[::2]
    for bands in [HOLED], [HOLED, Window(HOLED, 3, "mean"), Shift(GREY, 1, 0)]:
        downloaded = service.download(bands, GRID.whole)[:, *pixels.T]
        require_close(
            f"a sample of {len(bands)} bands", service.sample(bands, pixels), downloaded, 0
        )
    return "Samples equal downloaded pixels, also where masked and with one band."
