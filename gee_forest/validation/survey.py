"""How the plots were laid out, which decides their folds and how their scores are counted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gee_forest.folds import group_numbers, shared_groups
from gee_forest.validation.methods import Split, split_plots
from gee_forest.validation.options import Options
from gee_forest.validation.places import ground_points, on_same_ground

if TYPE_CHECKING:
    from geopandas import GeoSeries


@dataclass(frozen=True, kw_only=True)
class Survey:
    design: str = "purposive"
    groups: ArrayLike | None = None  # Plots with the same label share a fold, as overlaps do.
    strata: ArrayLike | None = None
    weights: ArrayLike | None = None  # Of the scores, not of the fit.
    by: Mapping[str, ArrayLike] = field(default_factory=dict)  # Labels to break the scores down by.
    places: "GeoSeries | None" = None  # The plots' geometries.
    area: "GeoSeries | None" = None  # Regular points of the map.

    def split(self, plots: int, classes: np.ndarray | None, options: Options, seed: int) -> Split:
        group = group_numbers(plots, self.groups)
        points, area = (
            None if on is None else ground_points(on) for on in (self.places, self.area)
        )
        if self.places is not None:
            group = group_numbers(plots, shared_groups(group, on_same_ground(self.places)))
        return split_plots(options, group, seed, self.design, points, area, classes)
