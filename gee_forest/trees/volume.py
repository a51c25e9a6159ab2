"""From a tree list to a table of plots."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from gee_forest.errors import InputError, suggestion
from gee_forest.files import require_free
from gee_forest.plots.output import write_csv
from gee_forest.plots.table import read_table
from gee_forest.trees.options import DOMINANT, NONE, Options
from gee_forest.trees.totals import plot_table
from gee_forest.trees.visits import listed_visits, read_tree_list

logger = logging.getLogger(__name__)
File = str | PathLike[str]


def volume(
    trees: File,
    output: File | None = None,
    *,
    plots: File | None = None,
    plots_id: str | None = None,
    plots_date: str | None = None,
    plots_sheet: str | None = None,
    overwrite: bool = False,
    **keys: Any,
) -> pd.DataFrame:
    """Each plot's volume or biomass, basal area, stems, mean height and dominant species.

    `keys` are those of `[trees]` in a study. `plots` is a file that lists every plot, also those
    without trees; its column of ids is `plots_id`, or else named as in the tree list.

        volume("trees.csv", plot="plot", diameter="dbh", height="h", area_m2=400,
               formula="0.00004 * D^2 * H", unit="m3")
    """
    options = _options(keys)
    if output is not None:
        if Path(output).suffix.lower() != ".csv":
            raise InputError(f"The output {output} must be a .csv.")
        inputs = [trees, *filter(None, [plots]), *options.table_files.values()]
        require_free(Path(output), map(Path, inputs), may_replace=overwrite)
    if plots is None and (plots_id or plots_date or plots_sheet):
        raise InputError("plots_id, plots_date and plots_sheet describe a plot file. Set `plots`.")
    visits, listed = read_tree_list(Path(trees), options), None
    if plots is not None:
        id = plots_id or visits.id or NONE
        table = read_table(Path(plots), wanted=[id], sheet=plots_sheet, decimal=options.decimal)
        listed = listed_visits(table, id, plots_date, visits, options.date_order)
    table = plot_table(visits, listed, options, Path())
    for note in table.notes:
        logger.warning(note)
    numbers = {name: table.numbers(name) for name in options.results if name != DOMINANT}
    result = table.to_frame().assign(**numbers)
    if output is not None:
        write_csv(result, Path(output))
    return result


def _options(keys: dict[str, Any]) -> Options:
    for key in keys:
        if key not in Options.model_fields:
            raise InputError(f"Unknown key '{key}'. {suggestion(key, Options.model_fields)}")
    try:
        return Options(**keys)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"]:
            message = f"{problem['loc'][0]}: {problem['msg']}, not {problem['input']!r}."
        else:
            message = f"The options need mending: {problem['ctx']['error']}."
        raise InputError(message) from error
