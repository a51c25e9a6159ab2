"""Mending heights that cannot be right, and telling what was mended or assumed."""

import logging
from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gee_forest.errors import listing

logger = logging.getLogger(__name__)

MOST_NEIGHBOURS = 5
# Measuring noise puts open ground a little below zero, but not this far.
FAR_BELOW_M = -2.0
# Further down it is a void or a blunder, and says nothing of the canopy.
VOID_M = -10.0
WORRYING_SHARE = 0.05


def fill_pinholes(values: NDArray) -> NDArray[np.float32]:
    """Give an empty cell the mean of its eight neighbours if most have one. The rim is cut off."""
    known, window = np.isfinite(values), np.ones((3, 3))
    count = ndimage.correlate(known.astype(np.uint8), window)
    total = ndimage.correlate(np.where(known, values, 0), window)
    filled = np.where(~known & (count >= MOST_NEIGHBOURS), total / count.clip(1), values)
    return filled[1:-1, 1:-1].astype(np.float32)


def repair(heights: NDArray, limit_m: float) -> tuple[NDArray[np.float32], Counter[str]]:
    """Heights from 0 to the limit, without their rim of one cell, and counts of what was done."""
    is_wrong = (heights > limit_m) | (heights < VOID_M)
    repaired = fill_pinholes(np.where(is_wrong, np.nan, heights.clip(0)))
    before, known = heights[1:-1, 1:-1], np.isfinite(repaired)
    cells = {
        "cells": known,
        "filled": known & np.isnan(before),
        "negative": before < 0,
        "far_below": before < FAR_BELOW_M,
        "void": before < VOID_M,
        "too_tall": before > limit_m,
        "emptied": (before > limit_m) & ~known,
    }
    return repaired, Counter({name: int(which.sum()) for name, which in cells.items()})


def warn_of_guessed_feet(names: list[str]) -> None:
    if names:
        logger.warning(
            f"The heights of {listing(names)} have no stated unit, and are read as feet, like x "
            "and y. If they are metres, pass --z-unit m."
        )


def warn_of_repairs(counts: Counter[str], limit_m: float) -> None:
    if counts["too_tall"]:
        logger.warning(
            f"{counts['too_tall']:,} cells were over {limit_m:g} m: "
            f"{counts['too_tall'] - counts['emptied']:,} took their neighbours' height and "
            f"{counts['emptied']:,}, in patches, are left empty. If trees grow that tall here, "
            "the map is too low: raise --max-height."
        )
    if counts["void"]:
        logger.warning(
            f"{counts['void']:,} cells were more than {-VOID_M:g} m below the terrain, and are "
            "treated as empty. Check the models for voids that are not marked as nodata."
        )
    if counts["far_below"] > WORRYING_SHARE * counts["cells"]:
        logger.warning(
            f"{counts['far_below']:,} cells are more than {-FAR_BELOW_M:g} m below the terrain. "
            "Check that surface and terrain are not swapped, and share a vertical datum and a unit."
        )
