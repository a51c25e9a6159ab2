"""Files of look-up tables, in long or wide layout, and of formulas."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from gee_forest.errors import InputError, listing
from gee_forest.plots.attributes import holds_labels
from gee_forest.plots.cells import label_key, name_key
from gee_forest.plots.table import Table, read_table
from gee_forest.trees.columns import require_unit
from gee_forest.trees.options import AMOUNT_UNITS, DIAMETER_UNITS, HEIGHT_UNITS, Options
from gee_forest.trees.rules import Formula, Lookup, Rule

NAMES = {
    "species": ("species", "sp", "树种", "树种名"),
    "diameter": ("diameter", "dbh", "d", "d/h", "d\\h", "胸径", "直径", "径阶"),
    "height": ("height", "h", "树高"),
    "value": ("volume", "biomass", "value", "v", "材积", "生物量"),
    "formula": ("formula", "equation", "公式"),
}
# The species of a table that names none.
EVERY_SPECIES = ""
_UNIT = re.compile(r"\s*[(\[].*[)\]]$|[\s_/]([cdm]?m3?|kg|t|g|in|ft)$")
_HEIGHT = re.compile(r"(?:(?:h|height|树高)(?: ?[(/]m\)?)? ?[=_]? ?)?(\d+(?:[.,]\d+)?) ?m?")


def read_rules(
    path: Path, species: str, present: Collection[str], options: Options, notes: list[str]
) -> list[tuple[str, Rule]]:
    """Each species' rule. `species` is the one that the whole file is given for, if any."""
    own = [name for name in (options.species, options.diameter, options.height) if name]
    wanted = [*own, *(name for names in NAMES.values() for name in names)]
    table = read_table(path, wanted=wanted, decimal=options.decimal)
    notes += table.notes
    roles = _roles(table, options)
    if species and "species" in roles:
        raise InputError(f"{path.name} names its own species. Give it without '{species}'.")
    names = np.full(len(table), species, dtype=object)
    if "species" in roles:
        names = table.texts(roles["species"])
        table.refuse(roles["species"], names == "", "names no species. Fill it in on every row.")
    if "formula" in roles:
        return list(zip(names, map(Formula, table.texts(roles["formula"])), strict=True))
    entries = _entries(table, roles, names, present, options)
    rules: list[tuple[str, Rule]] = [
        (one["species"].iloc[0], _lookup(table, one, options))
        for _, one in entries.groupby(entries["species"].map(label_key), sort=False)
    ]
    by = "diameter and height" if "height" in entries else "diameter"
    whose = listing(name or "every species" for name, _ in rules)
    notes.append(f"{path.name} is read as a table by {by}, for {whose}.")
    return rules


def _roles(table: Table, options: Options) -> dict[str, str]:
    """The columns with a usual name, or with the name that they have in the tree list."""
    roles, own = {}, options.model_dump(include={"species", "diameter", "height"})
    for role, usual in NAMES.items():
        known = {*usual, bare_name(own.get(role) or role)}
        matches = [name for name in table.columns if bare_name(name) in known]
        if len(matches) > 1:
            raise InputError(f"{table.path.name} has {listing(matches)} for the {role}. Keep one.")
        if matches:
            roles[role] = matches[0]
    others = [name for name in table.columns if name not in roles.values()]
    words = [name for name in others if holds_labels(table, name) and any(table.texts(name))]
    if words and "species" not in roles:
        roles["species"] = words[0]
    if not {"diameter", "formula"} & roles.keys():
        raise InputError(
            f"{table.path.name} needs a column named diameter or formula, but has "
            f"{listing(table.columns)}. Rename one."
        )
    return roles


def bare_name(name: str) -> str:
    return _UNIT.sub("", name_key(name))


def _entries(
    table: Table,
    roles: dict[str, str],
    species: np.ndarray,
    present: Collection[str],
    options: Options,
) -> pd.DataFrame:
    """The table in long layout, with the row and column of each value."""
    rows = pd.DataFrame({"species": species, "row": range(len(table))})
    for role, units in (("diameter", DIAMETER_UNITS), ("height", HEIGHT_UNITS)):
        if role in roles:
            require_unit(table, roles[role], next(iter(units)), units)
            rows[role] = sizes = table.numbers(roles[role])
            table.refuse(roles[role], ~(sizes >= 0), f"is not a {role}. Correct it.")
    parts = []
    for column, meaning in _value_columns(table, roles, any(species), present).items():
        require_unit(table, column, str(options.unit), AMOUNT_UNITS)
        values = table.numbers(column)
        table.refuse(column, values < 0, "is negative. Correct it, or leave it empty.")
        parts.append(rows.assign(value=values, column=column, **meaning).dropna())
    entries = pd.concat(parts, ignore_index=True)
    if entries.empty:
        raise InputError(f"{table.path.name} has no values. Fill them in.")
    return entries


def _value_columns(
    table: Table, roles: dict[str, str], has_species: bool, present: Collection[str]
) -> dict[str, dict[str, str | float]]:
    """The columns of values, each with the height or species that its name stands for."""
    others = [name for name in table.columns if name not in roles.values()]
    if "value" in roles and (has_species or not others):
        return {roles["value"]: {}}
    heights = {name: found[1] for name in others if (found := _HEIGHT.fullmatch(name_key(name)))}
    # Numbers may also be codes of species.
    are_codes = not has_species and set(map(label_key, others)) & set(map(label_key, present))
    if others and "value" not in roles:
        if len(heights) == len(others) and not are_codes and "height" not in roles:
            return {name: {"height": float(h.replace(",", "."))} for name, h in heights.items()}
        if not has_species:
            return {name: {"species": name} for name in others}
    raise InputError(
        f"Cannot tell what the columns of {table.path.name} hold: {listing(table.columns, 20)}. "
        "Beside species and diameter, it needs either volume or biomass and perhaps height, or "
        "a column for each height, or one for each species."
    )


def _lookup(table: Table, entries: pd.DataFrame, options: Options) -> Lookup:
    sizes = [name for name in ("diameter", "height") if name in entries]
    entries = entries.drop_duplicates([*sizes, "value"])
    if (twice := entries.duplicated(sizes)).any():
        row, column = entries.loc[twice.idxmax(), ["row", "column"]]
        raise table.fault(column)(
            row,
            f"is a second value for the same species and {' and '.join(sizes)}. Keep one, or "
            "name the column that tells them apart species or height.",
        )
    for _, zero in entries[entries["value"] == 0].iterrows():
        if entries["value"][(entries[sizes] <= zero[sizes]).all(axis=1)].any():
            problem = "gives no volume or biomass, though a smaller tree has some. Leave it empty."
            raise table.fault(zero["column"])(zero["row"], problem)
    entries = entries.sort_values(sizes)
    return Lookup(
        table.path.name,
        entries["diameter"].to_numpy(),
        entries["height"].to_numpy() if "height" in sizes else None,
        entries["value"].to_numpy(),
        nearest=options.lookup == "nearest",
    )
