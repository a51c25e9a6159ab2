"""The report's maps, as SVG data addresses."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import rasterio
import shapely
from geopandas import GeoDataFrame, GeoSeries
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from PIL import Image
from pyproj import CRS

from gee_forest.grid import Grid
from gee_forest.local.polygons import in_pixels
from gee_forest.mapping.legend import Legend
from gee_forest.report.figures import ORANGE, STYLE, address, as_address, as_svg

MAP_PIXELS = 1000
SMALL_MAP_PIXELS = 600
NAMED_UNITS = 40
EXTREME_PERCENT = 1
MOST_COLOURS = 255  # One more is for empty pixels.
EMPTY, INSIDE = "#eeeeea", "#a9d3bb"


class Overlay(NamedTuple):
    """What is drawn over each map."""

    plots: GeoSeries | None
    region: GeoSeries | None


@mpl.rc_context(STYLE)
def map_figure(path: Path, label: str, overlay: Overlay) -> str:
    grid, (values,) = _read(path, MAP_PIXELS)
    figure, axes = _large(grid)
    scale, extend = _scale(values, "viridis")
    figure.colorbar(scale, ax=axes, label=label, shrink=0.75, extend=extend)
    return _drawn(figure, grid, values, scale, overlay)


@mpl.rc_context(STYLE)
def class_map_figure(path: Path, legend: Legend, overlay: Overlay) -> str:
    """The page holds the legend, where long names can wrap."""
    grid, (values,) = _read(path, MAP_PIXELS)
    positions = np.full(values.shape, np.nan)
    for position, value in enumerate(legend.values.values()):
        positions[values == value] = position
    scale = _classes([legend.colours[label] for label in legend.values])
    return _drawn(_large(grid)[0], grid, positions, scale, overlay)


@mpl.rc_context(STYLE)
def uncertainty_figures(path: Path, label: str, overlay: Overlay) -> dict[str, str]:
    """The maps `doubt` and `applicable`."""
    grid, (*bands, _, applicable) = _read(path, SMALL_MAP_PIXELS)
    size = 4.6, float(np.clip(4.4 * _tallness(grid), 2, 5.5)) + 0.8
    if len(bands) == 1:
        values, colours, label = bands[0], "plasma", "Probability of the mapped class"
    else:
        values, colours, label = bands[1] - bands[0], "plasma_r", f"90 % interval's width, {label}"
    below: Any = {"location": "bottom", "shrink": 0.8}

    # Outside the area of applicability a narrow interval is no sign of certainty.
    doubt, values = Figure(size), np.where(applicable == 1, values, np.nan)
    scale, extend = _scale(values, colours)
    doubt.colorbar(scale, ax=doubt.subplots(), label=label, extend=extend, **below)

    area, sides = Figure(size), _classes([ORANGE, INSIDE])
    bar = area.colorbar(sides, ax=area.subplots(), label="Area of applicability", **below)
    bar.set_ticks([0, 1], labels=["Outside: unlike any plot", "Inside"])
    return {
        "doubt": _drawn(doubt, grid, values, scale, overlay),
        "applicable": _drawn(area, grid, applicable, sides, overlay),
    }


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


def _scale(values: np.ndarray, colours: str) -> tuple[ScalarMappable, str]:
    """A scale in which a few wild pixels do not take all the colours, and its open ends."""
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.arange(2)
    least, low, high, most = np.percentile(known, [0, EXTREME_PERCENT, 100 - EXTREME_PERCENT, 100])
    if low == high:
        low, high = least, most
    scale = ScalarMappable(Normalize(low, high), mpl.colormaps[colours].resampled(MOST_COLOURS))
    return scale, ("neither", "min", "max", "both")[int(least < low) + 2 * int(most > high)]


def _classes(colours: Sequence[str]) -> ScalarMappable:
    """A scale for positions in a list of colours."""
    return ScalarMappable(Normalize(-0.5, len(colours) - 0.5), ListedColormap(list(colours)))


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


def _drawn(
    figure: Figure, grid: Grid, values: np.ndarray, scale: ScalarMappable, overlay: Overlay
) -> str:
    axes, (plots, region) = figure.axes[0], overlay
    if region is not None:
        tolerance = grid.width / values.shape[1] / 2
        outlines = shapely.simplify(shapely.boundary(in_pixels(region, grid)), tolerance)
        lines = [shapely.get_coordinates(line) for line in shapely.get_parts(outlines)]
        axes.add_collection(LineCollection(lines, colors="#222222", lw=0.7), autolim=False)
    if plots is not None:
        x, y = shapely.get_coordinates(shapely.point_on_surface(in_pixels(plots, grid))).T
        size = float(np.clip(2500 / len(x), 2, 12)) * figure.bbox.width / 850
        dots: Any = {"edgecolors": "black", "lw": 0.4, "rasterized": len(x) > 1000}
        axes.scatter(x, y, size, "white", label="Plots used", **dots)
        axes.legend(loc="upper right", framealpha=0.85, edgecolor="none", fontsize=9)
    _frame(axes, grid)
    figure.set(gid="over", frameon=False)
    svg, box = as_svg(figure), axes.get_position()
    # matplotlib would take ten times as long over the pixels, and make them three times as large.
    pixels = _png(values[::-1] if grid.transform.e > 0 else values, scale)
    under = (
        f'<image x="{box.x0:%}" y="{1 - box.y1:%}" width="{box.width:%}" height="{box.height:%}" '
        f'preserveAspectRatio="none" style="image-rendering: pixelated" href="{pixels}"/>'
    )
    return address("image/svg+xml", svg.replace(b'<g id="over">', f"{under}<g>".encode(), 1))


def _png(values: np.ndarray, scale: ScalarMappable) -> str:
    """The address of a picture with one byte for each pixel."""
    count = scale.cmap.N
    shades = (np.asarray(scale.norm(values)) * count).clip(0, count - 1)
    picture = Image.fromarray(np.where(np.isnan(values), count, shades).astype(np.uint8))
    palette = scale.cmap.with_extremes(over=EMPTY)(np.arange(count + 1), bytes=True)
    picture.putpalette(palette[:, :3].tobytes())
    picture.save(content := io.BytesIO(), "png", compress_level=1)
    return address("image/png", content.getvalue())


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
