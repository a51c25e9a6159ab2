"""Each tree's volume or biomass."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.plots.cells import label_key
from gee_forest.trees.columns import Floats, Mask, require_unit, shown_unit
from gee_forest.trees.measures import Trees
from gee_forest.trees.options import AMOUNT_UNITS, Options
from gee_forest.trees.rules import Formula, Rule
from gee_forest.trees.tables import EVERY_SPECIES, read_rules

# In m3 or t per m2 of basal area. Wide enough for foliage and for giants, but not for kg as t.
USUAL_PER_BASAL_AREA = (0.04, 200)


def tree_amounts(trees: Trees, options: Options, folder: Path, notes: list[str]) -> Floats:
    """In m3 or t, for the trees that count."""
    unit = str(options.unit)
    if options.values:
        require_unit(trees.table, options.values, unit, AMOUNT_UNITS)
        if shown_unit(trees.table, options.values, ("ha", "mu", "m2")):
            raise InputError(f"'{options.values}' is per area. Set `values` to each tree's own.")
        problem = "is no volume or biomass. Correct or delete the row."
        trees.table.refuse(options.values, trees.counted & ~(trees.values >= 0), problem)
        amounts = trees.values * AMOUNT_UNITS[unit]
        _check_unit(trees, trees.counted, amounts, options)
        return amounts
    amounts = np.full(len(trees.table), np.nan)
    for rule, rows in _assign(trees, options, folder, notes).items():
        amounts[rows] = _apply(rule, trees, rows, options) * AMOUNT_UNITS[unit]
        _check_unit(trees, rows, amounts, options)
    return amounts


def _rules(
    present: Collection[str], options: Options, folder: Path, notes: list[str]
) -> dict[str, Rule]:
    formula = options.formula or {}
    formulas = {EVERY_SPECIES: formula} if isinstance(formula, str) else formula
    given: list[tuple[str, Rule]] = [(name, Formula(text)) for name, text in formulas.items()]
    for species, path in options.table_files.items():
        given += read_rules(folder / path, species, present, options, notes)
    rules = {label_key(name): rule for name, rule in given}
    if len(rules) < len(given) or (EVERY_SPECIES in rules and len(given) > 1):
        raise InputError(
            "A species has two tables or formulas among those for: "
            f"{listing((name or 'every species' for name, _ in given), 20)}. Keep one for each, "
            "and give a formula for all the others as `fallback`."
        )
    if not options.species and set(rules) - {EVERY_SPECIES}:
        raise InputError(
            f"There are tables or formulas for {listing(name for name, _ in given)}. Set "
            "`species` to the tree list's column of species."
        )
    return rules


def _assign(trees: Trees, options: Options, folder: Path, notes: list[str]) -> dict[Rule, Mask]:
    """The trees that each table and formula applies to."""
    codes, names = pd.factorize(pd.Series(trees.species).where(trees.counted))
    rules = _rules(list(names), options, folder, notes)
    fallback = Formula(options.fallback) if options.fallback else None
    assigned: dict[Rule, Mask] = {}
    unknown = {}
    for code, name in enumerate(names):
        rows, rule = codes == code, rules.get(label_key(name), rules.get(EVERY_SPECIES))
        if rule is None:
            first = f"{trees.table.line_word} {trees.table.lines[rows.argmax()]}"
            unknown[name] = f"'{name}' ({rows.sum():,}, first on {first})"
        if rule := rule or fallback:
            assigned[rule] = rows | assigned.get(rule, False)
    if unknown and not fallback:
        raise InputError(
            f"{trees.table.path.name} has trees of species without a table or formula: "
            f"{listing(unknown.values(), 20)}. Correct the names, add the species, or give a "
            f"`fallback` formula. {suggestion(next(iter(unknown)), rules)}"
        )
    if unknown:
        notes.append(f"The fallback formula is used for {listing(unknown.values(), 20)}.")
    return assigned


def _apply(rule: Rule, trees: Trees, rows: Mask, options: Options) -> Floats:
    if rule.needs_height:
        if not options.height:
            raise InputError("A table or formula needs heights. Set `height` to their column.")
        problem = "gives no height, which the tree's table or formula needs. Fill it in."
        trees.table.refuse(options.height, rows & np.isnan(trees.height_m), problem)
    results = np.zeros(len(rows))
    results[rows] = rule(trees.diameter_cm[rows], trees.height_m[rows])
    if (wrong := ~(np.isfinite(results) & (results >= 0))).any():
        row = wrong.argmax()
        height = f" of {trees.height_m[row]:g} m" if rule.needs_height else ""
        problem = f"({trees.species[row] or 'a tree'}{height}) {rule.failure(results[row])}"
        trees.table.refuse(str(options.diameter), wrong, problem)
    return results[rows]


def _check_unit(trees: Trees, rows: Mask, amounts: Floats, options: Options) -> None:
    usable = np.flatnonzero(rows & (amounts > 0) & (trees.diameter_cm > 0))
    if not len(usable):
        return
    ratios, (low, high) = amounts[usable] / trees.basal_area_m2[usable], USUAL_PER_BASAL_AREA
    middle = np.argsort(ratios)[len(ratios) // 2]
    if not low <= ratios[middle] <= high:
        row, unit = usable[middle], str(options.unit)
        raise InputError(
            f"{trees.table.place(row)}: {trees.species[row] or 'a tree'} of "
            f"{trees.diameter_cm[row]:g} cm cannot have {amounts[row] / AMOUNT_UNITS[unit]:.4g} "
            f"{unit}, and it is a typical one. Check `unit` and `diameter_unit`. Tables and "
            "formulas take diameters in cm and heights in m."
        )
