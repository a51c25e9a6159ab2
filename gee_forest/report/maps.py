"""The report's maps, as SVG data addresses."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import rasterio
import shapely
from geopandas import GeoDataFrame, GeoSeries
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from pyproj import CRS

from gee_forest.grid import Grid
from gee_forest.local.polygons import in_pixels
from gee_forest.mapping.legend import Legend
from gee_forest.report.figures import ORANGE, STYLE, as_address

MAP_PIXELS = 1000
SMALL_MAP_PIXELS = 600
NAMED_UNITS = 40
EXTREME_PERCENT = 1
EMPTY, INSIDE = "#eeeeea", "#a9d3bb"


class Overlay(NamedTuple):
    """What is drawn over each map."""

    plots: GeoSeries | None
    region: GeoSeries | None


@mpl.rc_context(STYLE)
def map_figure(path: Path, label: str, overlay: Overlay) -> str:
    grid, (values,) = _read(path, MAP_PIXELS)
    figure, axes = _large(grid)
    image = _draw(axes, grid, values, mpl.colormaps["viridis"], overlay)
    figure.colorbar(image, label=label, shrink=0.75, extend=_spare_extremes(image, values))
    return as_address(figure)


@mpl.rc_context(STYLE)
def class_map_figure(path: Path, legend: Legend, overlay: Overlay) -> str:
    """The page holds the legend, where long names can wrap."""
    grid, (values,) = _read(path, MAP_PIXELS)
    positions = np.full(values.shape, np.nan)
    for position, value in enumerate(legend.values.values()):
        positions[values == value] = position
    figure, axes = _large(grid)
    colours = ListedColormap([legend.colours[label] for label in legend.values])
    _draw(axes, grid, positions, colours, overlay).set_clim(-0.5, colours.N - 0.5)
    return as_address(figure)


@mpl.rc_context(STYLE)
def uncertainty_figures(path: Path, label: str, overlay: Overlay) -> dict[str, str]:
    """The maps `doubt` and `applicable`."""
    grid, (*bands, _, applicable) = _read(path, SMALL_MAP_PIXELS)
    size = 4.6, float(np.clip(4.4 * _tallness(grid), 2, 5.5)) + 0.8
    if len(bands) == 1:
        values, colours, label = bands[0], "plasma", "Probability of the mapped class"
    else:
        values, colours, label = bands[1] - bands[0], "plasma_r", f"90 % interval's width, {label}"

    doubt = Figure(size)
    # Outside the area of applicability a narrow interval is no sign of certainty.
    values = np.where(applicable == 1, values, np.nan)
    image = _draw(doubt.subplots(), grid, values, mpl.colormaps[colours], overlay)
    extend = _spare_extremes(image, values)
    doubt.colorbar(image, label=label, location="bottom", shrink=0.8, extend=extend)

    area = Figure(size)
    image = _draw(area.subplots(), grid, applicable, ListedColormap([ORANGE, INSIDE]), overlay)
    image.set_clim(-0.5, 1.5)
    bar = area.colorbar(image, label="Area of applicability", location="bottom", shrink=0.8)
    bar.set_ticks([0, 1], labels=["Outside: unlike any plot", "Inside"])
    return {"doubt": as_address(doubt), "applicable": as_address(area)}


@mpl.rc_context(STYLE)
def unit_figure(grid: Grid, units: GeoDataFrame, label: str, region: GeoSeries | None) -> str:
    """The units' shapes in the colour of their `mean`, and their names where those fit."""
    figure, axes = _large(grid)
    shapes = shapely.simplify(in_pixels(units.geometry, grid), grid.width / MAP_PIXELS / 2)
    if region is not None:
        outline = shapely.simplify(in_pixels(region, grid), grid.width / MAP_PIXELS / 2)
        land = shapely.union_all(shapely.make_valid(outline))
        shapes = shapely.intersection(shapely.make_valid(shapes), land)
    # Cutting leaves lines and points, which would be drawn.
    shapes = shapely.buffer(shapes, 0)
    drawn = GeoDataFrame(units[["mean"]], geometry=shapes).dropna()
    look = {"edgecolor": "white", "lw": min(0.6, 10 / len(drawn) ** 0.5), "aspect": None}
    bar = {"label": f"Mean {label}", "shrink": 0.75}
    drawn.plot("mean", ax=axes, legend=True, legend_kwds=bar, rasterized=len(drawn) > 300, **look)
    if len(units) <= NAMED_UNITS:
        box = {"fc": "white", "alpha": 0.8, "lw": 0, "pad": 1.5}
        for name, spot in zip(units["unit"], shapely.point_on_surface(shapes), strict=True):
            if spot is not None and not spot.is_empty:
                short = name if len(name) <= 16 else f"{name[:15]}…"
                axes.annotate(short, spot.coords[0], ha="center", va="center", size=8, bbox=box)
    _frame(axes, grid)
    return as_address(figure)


def _spare_extremes(image: AxesImage, values: np.ndarray) -> str:
    """Keep a few wild pixels from taking all the colours. Returns the legend's open ends."""
    known = values[np.isfinite(values)]
    if not known.size:
        return "neither"
    low, high = np.percentile(known, [EXTREME_PERCENT, 100 - EXTREME_PERCENT])
    if low == high:
        return "neither"
    image.set_clim(low, high)
    return ("neither", "min", "max", "both")[(known.min() < low) + 2 * (known.max() > high)]


def _large(grid: Grid) -> tuple[Figure, Axes]:
    figure = Figure((8.5, float(np.clip(7.2 * _tallness(grid), 3, 7.5))))
    return figure, figure.subplots()


def _read(path: Path, most_pixels: int) -> tuple[Grid, np.ndarray]:
    with rasterio.open(path) as dataset:
        grid = Grid(CRS(dataset.crs.to_wkt()), dataset.transform, *dataset.shape)
        shrink = max(1, max(dataset.shape) / most_pixels)
        return grid, dataset.read(out_shape=tuple(math.ceil(n / shrink) for n in dataset.shape))


def _tallness(grid: Grid) -> float:
    across_m, down_m = grid.pixel_sides_m
    return grid.height * down_m / (grid.width * across_m)


def _draw(
    axes: Axes, grid: Grid, values: np.ndarray, colours: Colormap, overlay: Overlay
) -> AxesImage:
    plots, region = overlay
    image = axes.imshow(
        values,
        cmap=colours.with_extremes(bad=EMPTY),
        extent=(0, grid.width, grid.height, 0),
        interpolation="none",
    )
    if region is not None:
        tolerance = grid.width / values.shape[1] / 2
        outlines = shapely.simplify(shapely.boundary(in_pixels(region, grid)), tolerance)
        lines = [shapely.get_coordinates(line) for line in shapely.get_parts(outlines)]
        axes.add_collection(LineCollection(lines, colors="#222222", lw=0.7), autolim=False)
    if plots is not None:
        x, y = shapely.get_coordinates(shapely.point_on_surface(in_pixels(plots, grid))).T
        size = float(np.clip(2500 / len(x), 2, 12)) * axes.figure.bbox.width / 850
        dots: Any = {"edgecolors": "black", "lw": 0.4, "rasterized": len(x) > 1000}
        axes.scatter(x, y, size, "white", label="Plots used", **dots)
        axes.legend(loc="upper right", framealpha=0.85, edgecolor="none", fontsize=9)
    _frame(axes, grid)
    return image


def _frame(axes: Axes, grid: Grid) -> None:
    across_m, down_m = grid.pixel_sides_m
    # North goes up, also on a grid whose rows run northwards.
    rows = (0, grid.height) if grid.transform.e > 0 else (grid.height, 0)
    axes.set(xlim=(0, grid.width), ylim=rows, aspect=down_m / across_m)
    axes.set_axis_off()
    length_m = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, grid.width * across_m)[1]
    text = f"{length_m / 1000:g} km" if length_m >= 1000 else f"{length_m:g} m"
    bar = AnchoredSizeBar(axes.transData, length_m / across_m, text, "lower left", pad=0.4)
    bar.patch.set(alpha=0.85, edgecolor="none")
    axes.add_artist(bar)
