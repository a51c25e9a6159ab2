"""The trees of a tree list: their species and size, and which of them count."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.plots.cells import is_missing, label_key
from gee_forest.plots.layout import is_summary_label
from gee_forest.plots.table import Table
from gee_forest.trees.columns import Floats, Mask, require_unit, shown_unit
from gee_forest.trees.options import DIAMETER_UNITS, HEIGHT_UNITS, Options
from gee_forest.trees.tables import NAMES, bare_name
from gee_forest.trees.visits import Visits

# No tree is larger.
MAX_DIAMETER_CM, MAX_HEIGHT_M = 1500, 130
# A median beyond these suggests another unit. Slenderness is metres of height per cm of diameter.
USUAL_DIAMETER_CM, USUAL_SLENDERNESS = (1.5, 100), (0.2, 4)
RARE_DIAMETER_CM = 200
_GIRTH = re.compile(r"girth|circumference|gbh|胸围", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Trees:
    """Every member has one entry per row of the tree list. What was not measured is NaN."""

    table: Table
    species: NDArray[np.object_]
    diameter_cm: Floats
    height_m: Floats
    values: Floats
    stems: Floats
    counted: Mask

    @property
    def basal_area_m2(self) -> Floats:
        return np.pi * (self.diameter_cm / 200) ** 2


def read_trees(visits: Visits, wanted: Mask, options: Options, notes: list[str]) -> Trees:
    table = visits.table
    species = _species(table, options.species)
    diameter = _lengths(table, options.diameter, options.diameter_unit, DIAMETER_UNITS, notes)
    height = _lengths(table, options.height, options.height_unit, HEIGHT_UNITS, notes)
    values = table.numbers(options.values) if options.values else np.full(len(table), np.nan)
    stems = table.numbers(options.count) if options.count else np.ones(len(table))

    is_nameless = pd.Series(species).isin(list(filter(is_missing, set(species)))).to_numpy()
    numbers = [diameter, height, values, *([stems] if options.count else [])]
    is_blank = is_nameless & (np.nan_to_num(numbers) == 0).all(axis=0)
    if not options.diameter:
        is_blank &= ~_shows_a_diameter(table)
    # Beside other rows of its plot, a blank one is a tree that lacks its measurements.
    counted = ~(is_blank & (np.bincount(visits.of_row)[visits.of_row] == 1)) & (stems != 0)
    counted &= wanted
    for column, labels in options.only.items():
        counted &= _kept(table, column, labels, counted, notes)
    if options.diameter:
        _check_diameters(table, options.diameter, diameter, counted, options)
        _check_slenderness(table, height[counted] / diameter[counted], options)
        if small := np.sum(counted & (diameter < options.min_diameter_cm)):
            notes.append(f"Rows left out as under {options.min_diameter_cm:g} cm: {small:,}.")
        counted &= diameter >= options.min_diameter_cm
    if options.height:
        wrong = counted & ((height < 0) | (height > MAX_HEIGHT_M))
        table.refuse(options.height, wrong, "is no tree's height. Correct it, or set height_unit.")
    if options.count:
        table.refuse(options.count, counted & ~(stems > 0), "is no number of trees. Correct it.")
    if options.species and (nameless := np.flatnonzero(counted & is_nameless).tolist()):
        lines = listing(table.lines[nameless])
        notes.append(f"Rows without a species count as trees: {table.line_word} {lines}.")
    rare = np.flatnonzero(counted & (diameter > RARE_DIAMETER_CM)).tolist()
    if huge := listing(map(table.place, rare)):
        notes.append(f"Check the diameters over {RARE_DIAMETER_CM} cm, which were used: {huge}.")
    # Crews write 0 for a height that they did not measure.
    height[height == 0] = np.nan
    return Trees(table, species, diameter, height, values, stems, counted)


def _shows_a_diameter(table: Table) -> Mask:
    """Tells a lone tree that lacks its value from an empty plot, where no key names diameters."""
    shows = np.zeros(len(table), bool)
    for name in table.columns:
        if bare_name(name) in NAMES["diameter"]:
            shows |= pd.Series(table.texts(name)).str.match(r"[0.,]*[1-9]").to_numpy(bool)
    return shows


def _species(table: Table, column: str | None) -> NDArray[np.object_]:
    """Names that differ only in case or spaces get the first one's spelling."""
    if column is None:
        return np.full(len(table), "", dtype=object)
    codes, names = pd.factorize(table.texts(column))
    # Short words, such as SD and MAX, may be codes of species.
    is_summary = np.array([is_summary_label(name) and len(name.encode()) > 3 for name in names])
    table.refuse(column, is_summary[codes], "looks like a summary. Delete the row.")
    first: dict[str, str] = {}
    return np.array([first.setdefault(label_key(name), name) for name in names], object)[codes]


def _lengths(
    table: Table, column: str | None, unit: str | None, units: dict[str, float], notes: list[str]
) -> Floats:
    """A column in the first of the `units`."""
    if column is None:
        return np.full(len(table), np.nan)
    usual = next(iter(units))
    is_given, unit = bool(unit), unit or shown_unit(table, column, units) or usual
    if not is_given and unit != usual:
        notes.append(f"The column '{table.find(column)}' is read in {unit}, as its name says.")
    require_unit(table, column, unit, units)
    # Rounded, so that 0.07 m is not a hair over a table's last row of 7 cm.
    return np.round(table.numbers(column) * units[unit], 10)


def _kept(table: Table, column: str, labels: tuple[str, ...], rows: Mask, notes: list[str]) -> Mask:
    cells = table.texts(column)
    codes, found = pd.factorize(cells)
    keys, wanted = list(map(label_key, found)), list(map(label_key, labels))
    if not set(keys) & set(wanted):
        raise InputError(
            f"`only` keeps no tree: the column '{column}' of {table.path.name} never holds "
            f"{listing(labels)}. {suggestion(listing(labels), found)}"
        )
    kept = np.isin(keys, wanted)[codes]
    problem = 'does not say whether the tree counts. Fill it in, or add "" to `only`.'
    table.refuse(column, rows & ~kept & (cells == ""), problem)
    others = pd.Series(cells[rows & ~kept]).value_counts()
    if len(others):
        described = listing((f"{label} ({n:,})" for label, n in others.items()), 20)
        notes.append(f"Rows left out by '{table.find(column)}': {described}.")
    return kept


def _check_diameters(
    table: Table, column: str, diameter: Floats, rows: Mask, options: Options
) -> None:
    if _GIRTH.search(column):
        raise InputError(f"'{column}' is a girth by its name. Divide it by pi, and rename it.")
    # A survey by the acre seldom measures in cm, and inches would pass for them.
    is_stated = options.diameter_unit or shown_unit(table, column, DIAMETER_UNITS)
    if options.expansion_acre and not is_stated:
        raise InputError(f"Set diameter_unit, as '{column}' may be in inches.")
    table.refuse(column, rows & ~(diameter > 0), "gives no diameter. Correct or delete the row.")
    low, high = USUAL_DIAMETER_CM
    if rows.any() and not options.diameter_unit:
        median = np.median(diameter[rows])
        if not low <= median <= high:
            raise InputError(
                f"The median of '{column}' in {table.path.name} would be {median:g} cm. Set "
                f'diameter_unit = "{"m" if median < low else "mm"}", or "cm" if that is right.'
            )
    problem = "is no tree's diameter. Correct it, or set diameter_unit."
    table.refuse(column, rows & (diameter > MAX_DIAMETER_CM), problem)


def _check_slenderness(table: Table, ratios: Floats, options: Options) -> None:
    ratios, (low, high) = ratios[ratios > 0], USUAL_SLENDERNESS
    if len(ratios) and not (options.diameter_unit and options.height_unit):
        median = np.median(ratios)
        if not low <= median <= high:
            raise InputError(
                f"In {table.path.name}, a tree of 20 cm would typically be {20 * median:.3g} m "
                f"tall. Check that '{options.diameter}' holds diameters and '{options.height}' "
                "heights, and set both diameter_unit and height_unit."
            )
