"""Slope and aspect, and the correction of imagery for the shading that they cause."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from gee_forest.features.expression import Constant, Expression, apply, total
from gee_forest.features.feature import Feature
from gee_forest.features.neighbourhoods import Shift
from gee_forest.features.sources import Position, Scenes, Statistic

FEATURES = ("elevation", "slope", "aspect", "northness", "eastness", "aspect_class")
# Each class's sectors, clockwise in degrees, as they lie north of the equator.
ASPECT_CLASSES = {
    "sunny": [(135.0, 225.0)],
    "semi-sunny": [(225.0, 315.0)],
    "semi-shady": [(45.0, 135.0)],
    "shady": [(315.0, 45.0)],
}
FLAT = "flat"
LARGEST_CORRECTION = 3

RADIAN = math.pi / 180
# WGS 84.
EQUATOR_RADIUS_M = 6_378_137
ECCENTRICITY_SQUARED = 0.00669437999014

Sectors = Mapping[str, Sequence[tuple[float, float]]]


class Terrain:
    """The shape of an elevation model in metres.

    Central differences are taken over true distances and turned to true north, so the grid may
    be in degrees or feet, rotated, or far from its central meridian.
    """

    def __init__(self, elevation_m: Expression, source: str) -> None:
        self.elevation_m, self.source = elevation_m, source

    @cached_property
    def gradient(self) -> tuple[Expression, Expression]:
        """The rise per metre eastwards and northwards."""
        (east_a, north_a), (east_d, north_d) = _step_m(0, 1), _step_m(1, 0)
        across, down = _rise(self.elevation_m, 0, 1), _rise(self.elevation_m, 1, 0)
        area = east_a * north_d - east_d * north_a
        return (across * north_d - down * north_a) / area, (down * east_a - across * east_d) / area

    @cached_property
    def steepness(self) -> Expression:
        east, north = self.gradient
        return apply("sqrt", east * east + north * north)

    def features(self, names: Sequence[str], classes: Sectors | None = None) -> list[Feature]:
        east, north = (rise * -1 for rise in self.gradient)
        aspect = _wrapped(apply("atan2", east, north) / RADIAN)
        zero = self.steepness * 0
        definitions = {
            "elevation": (self.elevation_m, "metres"),
            "slope": (apply("atan", self.steepness) / RADIAN, "degrees, by central differences"),
            "aspect": (aspect, "degrees clockwise from true north; 0 if flat"),
            "northness": (apply("fill", north / self.steepness, zero), "cos(aspect); 0 if flat"),
            "eastness": (apply("fill", east / self.steepness, zero), "sin(aspect); 0 if flat"),
        }
        features = {n: Feature(n, one, self.source, text) for n, (one, text) in definitions.items()}
        features["aspect"] = replace(features["aspect"], is_at_centre=True, is_bearing=True)
        features["aspect_class"] = self._aspect_class(aspect, classes)
        return [features[name] for name in names]

    def corrected(
        self, reflectance: Expression, sun: Mapping[str, Expression], scenes: Scenes
    ) -> Expression:
        """One scene's band after SCS+C: times (cos slope cos zenith + C) / (cos incidence + C)."""
        zenith, azimuth = sun["zenith"] * RADIAN, sun["azimuth"] * RADIAN
        east, north = self.gradient
        on_flat = apply("cos", zenith)
        cos_slope = Constant(1.0) / apply("sqrt", self.steepness * self.steepness + 1)
        towards_sun = east * apply("sin", azimuth) + north * apply("cos", azimuth)
        incidence = (on_flat - apply("sin", zenith) * towards_sun) * cos_slope
        response = Statistic("illumination_response", (reflectance, incidence, on_flat), 0, scenes)
        # In deep shade the fitted line reaches zero, and an unguarded ratio explodes.
        wanted, seen = (
            apply("max", response * (light - on_flat) + 1, 0.01)
            for light in (cos_slope * on_flat, incidence)
        )
        factor = apply("min", wanted / seen, LARGEST_CORRECTION)
        return reflectance * apply("max", factor, 1 / LARGEST_CORRECTION)

    def _aspect_class(self, aspect: Expression, classes: Sectors | None) -> Feature:
        sectors = classes or ASPECT_CLASSES
        formula = "; ".join(
            f"{label} {' and '.join(f'{start:g}-{end:g}°' for start, end in ranges)}"
            for label, ranges in sectors.items()
        )
        if not classes:
            in_north = apply("at_least", Position("latitude"), 0)
            aspect = apply("fill", apply("mask", aspect, in_north), _wrapped(aspect * -1 + 180))
            formula += "; mirrored south of the equator"
        codes = {label: float(code) for code, label in enumerate([FLAT, *sectors])}
        code = total(
            _in_sector(aspect, *ends) * codes[label]
            for label, ranges in sectors.items()
            for ends in ranges
        )
        expression = code * apply("at_least", self.steepness, 1e-9)
        return Feature("aspect_class", expression, self.source, formula, categories=codes)


def _in_sector(aspect: Expression, start: float, end: float) -> Expression:
    return apply("at_least", aspect, start) - apply("at_least", aspect, end) + float(end <= start)


def _wrapped(degrees: Expression, lowest: float = 0) -> Expression:
    return degrees - apply("floor", (degrees - lowest) / 360) * 360


def _difference(value: Expression, down: int, across: int) -> Expression:
    return Shift(value, down, across) - Shift(value, -down, -across)


def _rise(height: Expression, down: int, across: int) -> Expression:
    """The central difference or, at the edge of the model, twice that to the one neighbour."""
    ahead, behind = Shift(height, down, across) - height, height - Shift(height, -down, -across)
    return apply("fill", ahead, behind) + apply("fill", behind, ahead)


def _step_m(down: int, across: int) -> tuple[Expression, Expression]:
    """How far east and north the neighbour on one side lies from that on the other."""
    longitude, latitude = Position("longitude"), Position("latitude")
    sine = apply("sin", latitude * RADIAN)
    flattening = sine * sine * -ECCENTRICITY_SQUARED + 1
    normal_m = Constant(EQUATOR_RADIUS_M * RADIAN) / apply("sqrt", flattening)
    east = _wrapped(_difference(longitude, down, across), -180) * apply("cos", latitude * RADIAN)
    north = _difference(latitude, down, across) * (1 - ECCENTRICITY_SQUARED) / flattening
    return east * normal_m, north * normal_m
