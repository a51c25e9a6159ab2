"""Writing a first study.toml from what a plot file holds."""

import re
from collections.abc import Container, Mapping
from datetime import date
from importlib.resources import files
from os import PathLike
from pathlib import Path, PurePath
from string import Template
from typing import Any

import numpy as np
import tomlkit
from tomlkit.items import AoT

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.files import atomic
from gee_forest.plots.attributes import holds_labels
from gee_forest.plots.cells import looks_numeric
from gee_forest.plots.columns import is_lon_lat, usual_column
from gee_forest.plots.coordinates import coordinate_columns
from gee_forest.plots.labels import MAX_CLASSES, may_be_codes
from gee_forest.plots.plots import read_plots
from gee_forest.plots.table import FILE_KEYS, Table, read_table
from gee_forest.study.recipes import RECIPES, TO_DO

KINDS = {"regression": "amounts", "classification": "classes"}
OPENING = "# Replace each TO DO. Paths are relative to this file.\nversion = 1"
UNIT = '# unit = "m3/ha"            # TO DO: the target\'s unit, such as m3/ha or t/ha'
TASK = f'task = "{TO_DO}"              # "classification" for class codes, "regression" for amounts'
# What places the plots: each key's meaning, and an example.
PLACES = {
    "x": ("the column of eastings or longitudes", "easting"),
    "y": ("the column of northings or latitudes", "northing"),
    "crs": ("the CRS of the coordinates", "EPSG:32650"),
}
DESIGN = {
    "cluster": "names clusters of plots",
    "stratum": "names the strata of the sample",
    "weight": "holds the sampling weights",
}
FOR_AMOUNTS = """\
# [model]
# name = "auto"             # or rf, xgboost, mlr, pls, svm, knn, ...; a list compares them
# selection = "auto"        # or none, correlation, importance, stepwise, ..."""
FOR_CLASSES = """\
# [model]
# name = "auto"             # or vote, mlc, network, svm, rf, xgboost, knn
# selection = "auto"        # or none, importance

# To classify level by level, list the labels or groups in each group:
# [classes.hierarchy]
# all = ["water", "forest"]
# forest = ["broadleaf", "conifer"]"""


def init(
    plots: str | PathLike[str],
    *,
    target: str,
    recipe: str | None = None,
    output: str | PathLike[str] = "study.toml",
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a commented study file for a plot file, and return its path.

    `recipe` names a published method. `settings` are written into the file, as in
    `{"region": {"path": "county.gpkg"}}`; None removes a key or a section. Those of "plots", such
    as `sheet` and `task`, also say how to read the plot file.
    """
    plots, output, settings = Path(plots), Path(output), settings or {}
    given = _plain(settings.get("plots") or {})
    for name, known in ((recipe, RECIPES), (given.get("task"), KINDS)):
        if name is not None and name not in known:
            raise InputError(f"'{name}' is not known. {suggestion(name, known)}")
    if output.exists() and not (overwrite and output.suffix == ".toml"):
        raise InputError(f"{output} already exists. Remove it, or name another file with -o.")
    how = {key: given[key] for key in FILE_KEYS if key in given}
    table = read_table(plots, wanted=[target], **how)
    target = table.find(target)
    task = given.get("task") or ("regression" if "unit" in given else None)
    task = task or ("classification" if holds_labels(table, target) else None)
    # A target that cannot be used is better met now than after the study is filled in.
    values = read_plots(table, target=target, task=task or "regression", need_location=False).target
    task = task or (None if may_be_codes(values) else "regression")
    if recipe:
        task = _task_under(recipe, task, target)

    keys = {"path": _relative(plots, output.parent), **how, "target": target, "task": task}
    keys |= _guesses(table, target)
    lines = [f"{key} = {_quoted(value)}" for key, value in keys.items() if value]
    lines += [] if task else [TASK]
    lines += [_question(key, recipe) for key in _open_places(table, keys | given)]
    lines += [] if recipe or task == "classification" or "unit" in given else [UNIT]
    design = {key: usual_column(table, key) for key in DESIGN}
    fields = {
        "predictors": _predictors(table, [*keys.values(), *design.values()]),
        "design": "\n".join(_design_line(*entry) for entry in design.items()),
        "opening": OPENING,
        "plots": "\n".join(lines),
        "year": date.today().year - 1,
        "model": FOR_CLASSES if task == "classification" else FOR_AMOUNTS,
        "labels": listing(map(_quoted, sorted(values.dropna().astype(str).unique())), MAX_CLASSES),
    }
    document = tomlkit.parse(_filled(recipe or "plain", fields))
    _change(document, settings)
    text = tomlkit.dumps(document) + _unused(_filled("examples", fields), document)
    with atomic(output) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return output


def _filled(name: str, fields: Mapping[str, Any]) -> str:
    form = files("gee_forest.study.recipes") / f"{name}.toml"
    return Template(form.read_text(encoding="utf-8")).substitute(fields)


def _unused(examples: str, sections: Container[str]) -> str:
    """The commented paragraphs, but for those whose section the study has."""
    return "".join(
        f"\n{paragraph}\n"
        for paragraph in examples.strip().split("\n\n")
        if re.findall(r"^# \[+(\w+)", paragraph, re.MULTILINE)[0] not in sections
    )


def _guesses(table: Table, target: str) -> dict[str, str | None]:
    """The columns with usual names. The target has no other role, whatever its name."""
    guesses = {role: usual_column(table, role) for role in ("id", "date")}
    if (pair := coordinate_columns(table)) and target not in pair:
        guesses["x"], guesses["y"] = pair
    return {role: name for role, name in guesses.items() if name not in (None, target)}


def _predictors(table: Table, taken: Container[str | None]) -> str:
    """An example of the file's own, from its last columns, where features usually are."""
    names = [
        name
        for name, cells in zip(table.columns, table.cells, strict=True)
        if name not in taken and looks_numeric(cells[0])
    ]
    return f"[{', '.join(map(_quoted, names[-3:] or ['B4', 'B8']))}]"


def _design_line(key: str, column: str | None) -> str:
    advice = f"{TO_DO}: use this line if the column" if column else "if any, the column that"
    return f"# {key} = {_quoted(column or key)}".ljust(27) + f" # {advice} {DESIGN[key]}"


def _task_under(recipe: str, task: str | None, target: str) -> str:
    if task in (None, RECIPES[recipe]):
        return RECIPES[recipe]
    fitting = listing(name for name, own in RECIPES.items() if own == task)
    raise InputError(
        f"The recipe {recipe} maps {KINDS[RECIPES[recipe]]}, but '{target}' holds "
        f"{KINDS[str(task)]}. Name another column, or a recipe that fits: {fitting}."
    )


def _change(section: Any, changes: Mapping[str, Any]) -> None:
    """Merge into a part of the document. Of repeated sections, a mapping changes the first."""
    for key, value in changes.items():
        old = section.get(key)
        old = old[0] if isinstance(old, AoT) else old
        if value is None:
            section.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(old, Mapping):
            _change(old, value)
        else:
            section[key] = _plain(value)


def _plain(value: Any) -> Any:
    """What TOML can hold."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return value.as_posix() if isinstance(value, PurePath) else value


def _quoted(text: str) -> str:
    """Text on one line of TOML, whatever it holds."""
    return tomlkit.string(text).as_string()


def _relative(path: Path, folder: Path) -> str:
    path, folder = path.resolve(), folder.resolve()
    text = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    if re.search(r"[\ud800-\udfff]", text):
        raise InputError(f"The name {text!r} is not UTF-8, so no study can hold it. Rename it.")
    return text


def _open_places(table: Table, keys: Mapping[str, Any]) -> list[str]:
    """What the `keys` of [plots] lack to place the plots."""
    if table.geometry is not None:
        needed = [] if table.geometry.crs else ["crs"]
    else:
        needed = [] if is_lon_lat(keys.get("x", ""), keys.get("y", "")) else list(PLACES)
    return [key for key in needed if key not in keys]


def _question(key: str, recipe: str | None) -> str:
    """Only a study without a recipe can do without places, on features that the file holds."""
    meaning, example = PLACES[key]
    if recipe:
        return f'{key} = "{TO_DO}"'.ljust(28) + f'# {meaning}, such as "{example}"'
    return f'# {key} = "{example}"'.ljust(28) + f"# {TO_DO}: {meaning}"
