"""The report's figures, as SVG data addresses. Text stays text, so any script shows."""

import base64
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import rasterio
import shapely
from geopandas import GeoSeries
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from numpy.typing import ArrayLike
from pyproj import CRS

from gee_forest.grid import Grid
from gee_forest.mapping.land import in_pixels

GREEN, GREY = "#1f6b45", "#555555"
MAP_PIXELS = 1000
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gee_forest",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}


@mpl.rc_context(STYLE)
def agreement_figure(observed: ArrayLike, predicted: ArrayLike, label: str) -> str:
    figure = Figure((4.8, 4.6))
    axes = figure.subplots()
    many = np.size(observed) > 1000
    axes.scatter(observed, predicted, 6 if many else 16, GREEN, alpha=0.55, lw=0, rasterized=many)
    limits = (*axes.get_xlim(), *axes.get_ylim())
    span = min(limits), max(limits)
    axes.plot(span, span, color=GREY, lw=1, ls="--", label="1:1")
    axes.set(xlim=span, ylim=span, aspect="equal")
    axes.set(xlabel=f"Observed {label}", ylabel=f"Predicted {label}")
    axes.legend(frameon=False, loc="upper left")
    return _as_address(figure)


@mpl.rc_context(STYLE)
def sweep_figure(sweep: Sequence[Mapping[str, float]], kept: int) -> str:
    figure = Figure((4.8, 2.8))
    axes = figure.subplots()
    axes.plot([one["k"] for one in sweep], [one["r2"] for one in sweep], "o-", color=GREEN, ms=3)
    axes.axvline(kept, color=GREY, lw=1, ls="--", label=f"{kept} kept")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Number of features", ylabel="R² during selection")
    axes.legend(frameon=False, loc="lower right")
    return _as_address(figure)


@mpl.rc_context(STYLE)
def map_figure(
    path: Path, *, title: str, label: str, plots: GeoSeries | None, region: GeoSeries | None
) -> str:
    with rasterio.open(path) as dataset:
        grid = Grid(CRS(dataset.crs.to_wkt()), dataset.transform, *dataset.shape)
        shrink = max(1, max(dataset.shape) / MAP_PIXELS)
        values = dataset.read(1, out_shape=tuple(math.ceil(n / shrink) for n in dataset.shape))
    across_m, down_m = grid.pixel_sides_m
    shape = grid.height * down_m / (grid.width * across_m)
    figure = Figure((8.5, float(np.clip(7.2 * shape, 3, 7.5))))
    axes = figure.subplots()
    image = axes.imshow(
        values,
        cmap=mpl.colormaps["viridis"].with_extremes(bad="#eeeeea"),
        extent=(0, grid.width, grid.height, 0),
        aspect=down_m / across_m,
        interpolation="none",
    )
    if region is not None:
        outlines = shapely.simplify(shapely.boundary(in_pixels(region, grid)), shrink / 2)
        lines = [shapely.get_coordinates(line) for line in shapely.get_parts(outlines)]
        axes.add_collection(LineCollection(lines, colors="#222222", lw=0.7), autolim=False)
    if plots is not None:
        x, y = shapely.get_coordinates(shapely.point_on_surface(in_pixels(plots, grid))).T
        size = float(np.clip(2500 / len(x), 2, 12))
        axes.scatter(x, y, size, "white", edgecolors="black", lw=0.4, label="Plots used")
        axes.legend(loc="upper right", framealpha=0.85, edgecolor="none")
    # North goes up, also on a grid whose rows run northwards.
    rows = (0, grid.height) if grid.transform.e > 0 else (grid.height, 0)
    axes.set(xlim=(0, grid.width), ylim=rows, title=title)
    axes.set_axis_off()
    _add_scale_bar(axes, grid.width, across_m)
    figure.colorbar(image, label=label, shrink=0.75)
    return _as_address(figure)


def _add_scale_bar(axes: Axes, width: int, pixel_m: float) -> None:
    length_m = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, width * pixel_m)[1]
    text = f"{length_m / 1000:g} km" if length_m >= 1000 else f"{length_m:g} m"
    bar = AnchoredSizeBar(axes.transData, length_m / pixel_m, text, "lower left", pad=0.4)
    bar.patch.set(alpha=0.85, edgecolor="none")
    axes.add_artist(bar)


def _as_address(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The browser draws the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
