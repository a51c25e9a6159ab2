"""A study's plots, with values computed from a tree list."""

from pathlib import Path
from typing import Any

from gee_forest.errors import InputError
from gee_forest.plots.choice import matching_names
from gee_forest.plots.coordinates import coordinate_columns
from gee_forest.plots.plots import Plots, read_plots
from gee_forest.plots.shapes import parse_crs
from gee_forest.plots.table import FILE_KEYS, Table, read_table
from gee_forest.study.settings.plots import TreeSettings
from gee_forest.trees.options import NONE
from gee_forest.trees.totals import plot_table
from gee_forest.trees.visits import listed_visits, read_tree_list


def plots_from_trees(
    trees: TreeSettings, folder: Path, sizes: dict[str, Any], path: Path, **keys: Any
) -> Plots:
    """`path` and `keys` are as for `read_plots`; `sizes` are the radius and side in [plots]."""
    tree_path = folder / trees.path if trees.path else path
    is_same_part = (trees.sheet, trees.layer) == (keys["sheet"], keys["layer"])
    is_one_file = not trees.path or (tree_path == path and is_same_part)
    inherited = {"plot": keys["id"] and (keys["id"],)} | ({} if trees.areas else sizes)
    if is_one_file:
        inherited |= {key: keys[key] for key in ("date", "date_order", *FILE_KEYS)}
    trees = trees.model_copy(update=inherited | trees.model_dump(exclude_none=True))
    if len(trees.areas) > 1:
        raise InputError("[plots] has both radius_m and side_m. Keep one.")
    visits = read_tree_list(tree_path, trees)
    if is_one_file:
        table = plot_table(visits, None, trees, folder, _plot_columns(visits.table, keys))
        id, date = visits.id or "plot", visits.date
    else:
        id = keys["id"] or visits.id or NONE
        wanted = [id, *_named(keys)]
        table = read_table(path, wanted=wanted, **{key: keys[key] for key in FILE_KEYS})
        listed = listed_visits(table, id, keys["date"], visits, keys["date_order"])
        table = plot_table(visits, listed, trees, folder)
        id, date = listed.id or "plot", listed.date or visits.date
    keys |= {"id": id, "date": date}
    return read_plots(table, **keys, computed=trees.results)


def _named(keys: dict[str, Any]) -> list[str]:
    single = (keys[key] for key in ("x", "y", "cluster", "stratum", "weight"))
    return [*filter(None, single), *keys["predictors"], *keys["categories"], *keys["by"]]


def _plot_columns(table: Table, keys: dict[str, Any]) -> list[str]:
    """The columns of a tree list that the study takes to describe whole plots."""
    names = [found for name in _named(keys) for found in matching_names(name, table.columns)]
    if keys["need_location"]:
        crs = parse_crs(keys["crs"]) if keys["crs"] else None
        names += coordinate_columns(table, keys["x"], keys["y"], crs) or ()
    return names
