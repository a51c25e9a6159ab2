"""The report's maps, as SVG data addresses."""

import math
from pathlib import Path

import matplotlib as mpl
import numpy as np
import rasterio
import shapely
from geopandas import GeoSeries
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
from gee_forest.report.figures import ORANGE, STYLE, as_address

MAP_PIXELS = 1000
SMALL_MAP_PIXELS = 600
EMPTY, INSIDE = "#eeeeea", "#a9d3bb"


@mpl.rc_context(STYLE)
def map_figure(
    path: Path, *, title: str, label: str, plots: GeoSeries | None, region: GeoSeries | None
) -> str:
    grid, (values,) = _read(path, MAP_PIXELS)
    figure = Figure((8.5, float(np.clip(7.2 * _tallness(grid), 3, 7.5))))
    axes = figure.subplots()
    image = _draw(axes, grid, values, mpl.colormaps["viridis"], region)
    if plots is not None:
        x, y = shapely.get_coordinates(shapely.point_on_surface(in_pixels(plots, grid))).T
        size = float(np.clip(2500 / len(x), 2, 12))
        axes.scatter(x, y, size, "white", edgecolors="black", lw=0.4, label="Plots used")
        axes.legend(loc="upper right", framealpha=0.85, edgecolor="none")
    axes.set(title=title)
    figure.colorbar(image, label=label, shrink=0.75)
    return as_address(figure)


@mpl.rc_context(STYLE)
def uncertainty_figures(path: Path, *, label: str, region: GeoSeries | None) -> dict[str, str]:
    """The maps `width` and `applicable`."""
    grid, (lower, upper, _, applicable) = _read(path, SMALL_MAP_PIXELS)
    size = 4.6, float(np.clip(4.4 * _tallness(grid), 2, 5.5)) + 0.8

    widths = Figure(size)
    # Outside the area of applicability a narrow interval is no sign of certainty.
    width = np.where(applicable >= 0.5, upper - lower, np.nan)
    image = _draw(widths.subplots(), grid, width, mpl.colormaps["magma_r"], region)
    widths.colorbar(image, label=f"Interval width, {label}", location="bottom", shrink=0.8)

    area = Figure(size)
    image = _draw(area.subplots(), grid, applicable, ListedColormap([ORANGE, INSIDE]), region)
    image.set_clim(-0.5, 1.5)
    bar = area.colorbar(image, label="Area of applicability", location="bottom", shrink=0.8)
    bar.set_ticks([0, 1], labels=["Outside: unlike any plot", "Inside"])
    return {"width": as_address(widths), "applicable": as_address(area)}


def _read(path: Path, most_pixels: int) -> tuple[Grid, np.ndarray]:
    with rasterio.open(path) as dataset:
        grid = Grid(CRS(dataset.crs.to_wkt()), dataset.transform, *dataset.shape)
        shrink = max(1, max(dataset.shape) / most_pixels)
        return grid, dataset.read(out_shape=tuple(math.ceil(n / shrink) for n in dataset.shape))


def _tallness(grid: Grid) -> float:
    across_m, down_m = grid.pixel_sides_m
    return grid.height * down_m / (grid.width * across_m)


def _draw(
    axes: Axes, grid: Grid, values: np.ndarray, colours: Colormap, region: GeoSeries | None
) -> AxesImage:
    across_m, down_m = grid.pixel_sides_m
    image = axes.imshow(
        values,
        cmap=colours.with_extremes(bad=EMPTY),
        extent=(0, grid.width, grid.height, 0),
        aspect=down_m / across_m,
        interpolation="none",
    )
    if region is not None:
        tolerance = grid.width / values.shape[1] / 2
        outlines = shapely.simplify(shapely.boundary(in_pixels(region, grid)), tolerance)
        lines = [shapely.get_coordinates(line) for line in shapely.get_parts(outlines)]
        axes.add_collection(LineCollection(lines, colors="#222222", lw=0.7), autolim=False)
    # North goes up, also on a grid whose rows run northwards.
    rows = (0, grid.height) if grid.transform.e > 0 else (grid.height, 0)
    axes.set(xlim=(0, grid.width), ylim=rows)
    axes.set_axis_off()
    _add_scale_bar(axes, grid.width, across_m)
    return image


def _add_scale_bar(axes: Axes, width: int, pixel_m: float) -> None:
    length_m = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, width * pixel_m)[1]
    text = f"{length_m / 1000:g} km" if length_m >= 1000 else f"{length_m:g} m"
    bar = AnchoredSizeBar(axes.transData, length_m / pixel_m, text, "lower left", pad=0.4)
    bar.patch.set(alpha=0.85, edgecolor="none")
    axes.add_artist(bar)
