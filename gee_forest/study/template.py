"""Writing a first study.toml from what a plot file holds."""

import json
from datetime import date
from os import PathLike
from pathlib import Path

from gee_forest.errors import InputError
from gee_forest.files import atomic
from gee_forest.plots.columns import guess_columns, is_lon_lat
from gee_forest.plots.plots import read_plots
from gee_forest.plots.table import Table, read_table

TEMPLATE = """\
# Paths are relative to this file. To use a line, remove the # before it.
version = 1

[plots]
{plots}
# unit = "m3/ha"            # TO DO: the target's unit, such as m3/ha or t/ha
# predictors = ["B4", "B8"] # columns that already hold features, if any

# TO DO: the area to map, and as the mask the land that the plots represent.
# [region]
# path = "county.gpkg"
# mask = "forest.gpkg"      # polygons, a raster of 1 and 0, or "none"

# TO DO: at least one source of features. Imagery comes from Earth Engine:
# [[imagery]]
# sensor = "sentinel-2"     # or "landsat"
# start = {year}-05-01      # the growing season in which the plots were measured
# end = {year}-09-30
#
# [earthengine]
# project = "my-project"

# Rasters come from disk, and each band is a feature:
# [[rasters]]
# path = "canopy_height.tif"

# Elevation, slope and aspect:
# [terrain]
# dem = "copernicus"        # or a file

# [model]
# name = "auto"             # or rf, xgboost, mlr, pls, svm, knn, ...; a list compares them
# selection = "auto"        # or none, correlation, importance, stepwise, ...

# [design]
# kind = "purposive"        # or random, systematic
# cluster = "cluster"       # the column that names clusters of plots, if any
"""


def init(
    plots: str | PathLike[str],
    *,
    target: str,
    output: str | PathLike[str] = "study.toml",
    sheet: str | None = None,
    layer: str | None = None,
) -> Path:
    """Write a commented study file for a plot file, and return its path."""
    plots, output = Path(plots), Path(output)
    if output.exists():
        raise InputError(f"{output} already exists. Remove it, or name another file with -o.")
    part = {key: name for key, name in (("sheet", sheet), ("layer", layer)) if name}
    table = read_table(plots, wanted=[target], sheet=sheet, layer=layer)
    # A target that cannot be used is better met now than after the study is filled in.
    read_plots(plots, target=target, sheet=sheet, layer=layer, need_location=False)
    guesses = guess_columns(table)
    keys = {
        "path": _relative(plots, output.parent),
        **part,
        "target": table.find(target),
        **guesses,
    }
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
    text = TEMPLATE.format(
        plots="\n".join(lines + _location_questions(table, guesses)), year=date.today().year - 1
    )
    with atomic(output) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return output


def _relative(path: Path, folder: Path) -> str:
    path, folder = path.resolve(), folder.resolve()
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _location_questions(table: Table, guesses: dict[str, str]) -> list[str]:
    crs = '# crs = "EPSG:32650"        # TO DO: the CRS of the coordinates; the file names none'
    if table.geometry is not None:
        return [] if table.geometry.crs else [crs]
    if "x" in guesses:
        return [] if is_lon_lat(guesses["x"], guesses["y"]) else [crs]
    return ['# x = "easting"             # TO DO: the coordinate columns', '# y = "northing"', crs]
