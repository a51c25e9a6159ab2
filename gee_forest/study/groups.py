"""Which plots are too closely tied to test a model that was fitted on one of them."""

import numpy as np
from scipy.spatial import KDTree

from gee_forest.estimation.zonal_zones import centres_in_pixels
from gee_forest.folds import linked_groups
from gee_forest.study.inputs import Inputs
from gee_forest.validation.places import ground_points

# Circles whose centres are this many radii apart overlap by a fifth.
OVERLAPPING_RADII = 1.37
SAME_SPOT_M = 0.5


def plot_links(inputs: Inputs, used: np.ndarray) -> list[np.ndarray]:
    """Labels for `shared_groups`: the `used` plots' ids, clusters, spots and pixels."""
    plots, settings = inputs.plots, inputs.settings.plots
    links = [one.to_numpy()[used] for one in (plots.ids, plots.cluster) if one is not None]
    if plots.geometry is not None:
        places = plots.geometry[used]
        radius_m = settings.radius_m or (settings.side_m or 0) / np.sqrt(np.pi)
        links.append(_within(ground_points(places), OVERLAPPING_RADII * radius_m or SAME_SPOT_M))
        if inputs.settings.has_sources:
            pixels = np.floor(np.column_stack(centres_in_pixels(places, inputs.grid)))
            links.append(np.where(np.isfinite(pixels), pixels, np.nan))
    return links


def _within(points: np.ndarray, distance_m: float) -> np.ndarray:
    """Numbers that join near points. Copies go first, or their pairs would be countless."""
    known = np.flatnonzero(np.isfinite(points).all(axis=1))
    spots, first, spot = np.unique(points[known], return_index=True, return_inverse=True, axis=0)
    near = known[first][KDTree(spots).query_pairs(distance_m, output_type="ndarray")]
    return linked_groups(len(points), *np.vstack([near, np.c_[known, known[first][spot]]]).T)
