"""A study on a geemap map: its composite, region, plots and prediction."""

import warnings
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import ipyleaflet
import ipywidgets
import numpy as np
import pandas as pd
import shapely
from geemap.geemap import Map
from geopandas import GeoDataFrame, GeoSeries
from matplotlib.colors import to_hex

from gee_forest.earthengine.session import signed_in
from gee_forest.features.calibration import moved
from gee_forest.features.feature import Feature
from gee_forest.features.indices import COMMON_BAND_NAMES
from gee_forest.features.sensors import SENSORS
from gee_forest.features.spectral import plain
from gee_forest.mapping.legend import Legend
from gee_forest.plots.status import OK
from gee_forest.report.numbers import figure, labelled
from gee_forest.study.imagery import imagery_source
from gee_forest.study.inputs import Inputs
from gee_forest.study.results import Outcome
from gee_forest.study.sample import read_samples
from gee_forest.study.show_pictures import COLOURS, Canvas, amount_picture, class_picture
from gee_forest.study.sources import raster_source
from gee_forest.study.staleness import current_steps
from gee_forest.study.steps import MAP
from gee_forest.study.years import map_shift

if TYPE_CHECKING:
    from gee_forest.study.study import Study

HEIGHT = 600
# A browser is slow to draw more.
MOST_PLOTS = 5000
# Earth Engine's tiles are stretched without asking it for statistics.
STRETCHES = {
    "reflectance": {"min": 0, "max": 0.25, "gamma": 1.4},
    "backscatter in dB": {"min": -25, "max": 0},
    "embedding": {"min": -0.3, "max": 0.3},
}
USED, UNUSED = "white", "#d55e00"


def show(study: "Study", **options: Any) -> Map:
    """The map of what exists so far. No step runs. `options` go to `geemap.Map`."""
    results, inputs = study.open()
    done = current_steps(inputs, results)
    canvas = Canvas(inputs.grid) if study.settings.has_sources else Canvas.around(inputs.plots)
    view, legend = _empty_map(canvas, options), []
    _add_composite(view, canvas, inputs)
    if mapped := done.get("map"):
        legend += _add_prediction(view, canvas, inputs, mapped)
    elif "map" in results.records:
        legend.append("The prediction is out of date.<br>Run the study to see it.")
    if inputs.region is not None:
        outline = _layer_data(inputs.region, canvas)
        style = {"color": "#ffd400", "weight": 2, "fill": False}
        view.add(ipyleaflet.GeoJSON(name="Region", data=outline, style=style))
    if inputs.plots.geometry is not None:
        legend += _add_plots(view, canvas, inputs, done["sample"])
    if legend:
        view.add(ipyleaflet.WidgetControl(widget=_panel(legend), position="bottomright"))
    return view


def _empty_map(canvas: Canvas, options: Mapping[str, Any]) -> Map:
    defaults = {
        "center": np.mean(canvas.corners, axis=0).tolist(),
        "zoom": canvas.zoom(HEIGHT),
        "height": HEIGHT,
        # These two need Earth Engine, and drawing sends it the outline.
        "draw_ctrl": False,
        "search_ctrl": False,
    }
    # geemap would turn off every warning of the session.
    with warnings.catch_warnings():
        return Map(**{**defaults, **options, "ee_initialize": False})


def _add_composite(view: Map, canvas: Canvas, inputs: Inputs) -> None:
    if not (found := _composite_bands(inputs)):
        return
    bands, sensor = found
    expressions = moved((band.expression for band in bands), map_shift(inputs.settings))
    if bands[0].is_remote:
        image = inputs.earth_engine.image(expressions)
        with signed_in(inputs.connection):
            view.add_layer(image, STRETCHES[SENSORS[str(sensor)].quantity], "Composite")
    else:
        name = "Composite" if len(bands) > 1 else "First band"
        view.add(canvas.overlay(name, canvas.composite(inputs, expressions)))


def _composite_bands(inputs: Inputs) -> tuple[Sequence[Feature], str | None] | None:
    """The first source with true colours, or else the first band of any, and its sensor."""
    sources: list[tuple[Sequence[Feature], str | None]] = []
    # Corrections and sharpening would have to be calibrated first.
    as_observed = {"name": None, "correction": "none", "resampling": "nearest"}
    for imagery in inputs.settings.imagery:
        entry, scenes = imagery.model_copy(update=as_observed), inputs.layout.scenes(imagery)
        source = imagery_source(entry, inputs.grid, scenes, None)
        sources.append((source.features + source.spare, imagery.sensor))
    for raster in inputs.settings.rasters:
        source = raster_source(raster.model_copy(update={"name": None}), inputs)
        sources.append((source.features + source.spare, raster.sensor))
    for bands, sensor in sources:
        own = SENSORS[sensor].bands.items() if sensor else ()
        colours = {plain(name): band.symbol for name, band in own} | COMMON_BAND_NAMES
        by_colour = {colours.get(plain(band.name)): band for band in bands}
        if all(colour in by_colour for colour in "RGB"):
            return [by_colour[colour] for colour in "RGB"], sensor
    return next(((bands[:1], sensor) for bands, sensor in sources), None)


def _add_prediction(view: Map, canvas: Canvas, inputs: Inputs, mapped: Outcome) -> list[str]:
    """Returns the legend's lines."""
    values, plots = canvas.read(mapped.folder / MAP), inputs.settings.plots
    if mapped.facts["legend"]:
        legend = Legend(**mapped.facts["legend"])
        picture = class_picture(values, legend)
        lines = [_swatch(legend.colours[label], label) for label in legend.values]
    else:
        # A few mapped pixels in a large grid may all be lost in the picture.
        low, high = (0, 0) if np.isnan(values).all() else (np.nanmin(values), np.nanmax(values))
        picture, lines = amount_picture(values, low, high), [_colour_bar(low, high)]
    view.add(canvas.overlay("Prediction", picture))
    return [f"<b>{escape(labelled(plots.target, plots.unit))}</b>", *lines]


def _add_plots(view: Map, canvas: Canvas, inputs: Inputs, sampled: Outcome | None) -> list[str]:
    """Returns the legend's lines."""
    plots = inputs.plots
    status = read_samples(sampled)["status"] if sampled else plots.status
    placed = GeoSeries(plots.geometry).dropna()
    drawn = placed.sample(MOST_PLOTS, random_state=0) if len(placed) > MOST_PLOTS else placed
    layer = ipyleaflet.GeoJSON(
        name="Plots",
        data=_layer_data(drawn, canvas),
        point_style={"radius": 4},
        style_callback=lambda feature: _plot_style(feature, status[int(feature["id"])] == OK),
    )
    facts = [one for one in (plots.ids, plots.dates, plots.target, status) if one is not None]
    details = _panel(["Point at a plot for its values."])

    def describe(feature: Mapping[str, Any], **_: Any) -> None:
        row = int(feature["id"])
        cells = (f"{one.name}: {'–' if pd.isna(one[row]) else one[row]}" for one in facts)
        details.value = _lines([escape(cell) for cell in cells])

    layer.on_hover(describe)
    layer.on_click(describe)
    view.add(layer)
    view.add(ipyleaflet.WidgetControl(widget=details, position="bottomleft"))
    lines = [_swatch(USED, "Plot used" if sampled else "Plot", is_round=True)]
    if (status[drawn.index] != OK).any():
        lines.append(_swatch(UNUSED, "Plot not used", is_round=True))
    if len(drawn) < len(placed):
        lines.append(f"{len(drawn):,} of {len(placed):,} plots are drawn.")
    return lines


def _plot_style(feature: Mapping[str, Any], is_used: bool) -> dict[str, Any]:
    colour = USED if is_used else UNUSED
    if "Point" in feature["geometry"]["type"]:
        return {"color": "black", "weight": 1, "fillColor": colour, "fillOpacity": 0.9}
    return {"color": colour, "weight": 2, "fillOpacity": 0}


def _layer_data(shapes: GeoSeries, canvas: Canvas) -> dict[str, Any]:
    """GeoJSON, with each shape's row as its id, on the canvas's side of the 180th meridian."""

    def unwrapped(points: np.ndarray) -> np.ndarray:
        return points - np.round((points - canvas.longitude) / 360) * (360, 0)

    in_degrees = shapely.transform(shapes.to_crs(4326).to_numpy(), unwrapped)
    return GeoDataFrame(geometry=in_degrees, index=shapes.index).to_geo_dict()


def _panel(lines: Sequence[str]) -> ipywidgets.HTML:
    return ipywidgets.HTML(_lines(lines))


def _lines(lines: Sequence[str]) -> str:
    style = "padding:4px 8px;line-height:1.5;max-height:300px;max-width:280px;overflow:auto"
    return f'<div style="{style}">{"".join(f"<div>{line}</div>" for line in lines)}</div>'


def _swatch(colour: str, label: str, *, is_round: bool = False) -> str:
    style = "display:inline-block;width:10px;height:10px;margin-right:6px;border:1px solid black"
    style += f";border-radius:{50 * is_round}%;background:{escape(colour)}"
    return f'<span style="{style}"></span>{escape(label)}'


def _colour_bar(low: float, high: float) -> str:
    stops = ",".join(map(to_hex, COLOURS(np.linspace(0, 1, 11))))
    ticks = "".join(f"<span>{figure(value)}</span>" for value in (low, (low + high) / 2, high))
    return (
        f'<div style="min-width:180px;height:12px;background:linear-gradient(90deg,{stops})"></div>'
        f'<div style="display:flex;justify-content:space-between">{ticks}</div>'
    )
