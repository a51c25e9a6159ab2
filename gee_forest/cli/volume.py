"""The command that adds up a tree list."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gee_forest as gf
from gee_forest.errors import InputError


def option(text: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=text, metavar=metavar)


SIZE = "NUMBER|COLUMN"


def volume(
    context: typer.Context,
    trees: Annotated[Path, typer.Argument(help="The tree list.")],
    plot: Annotated[list[str], option("Plot ids, or none for a single plot. Repeatable.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv. Without it, print the table.")
    ] = None,
    date: Annotated[str | None, option("Dates or years that tell visits apart.")] = None,
    species: Annotated[str | None, option("Names or codes of species.")] = None,
    diameter: Annotated[str | None, option("Diameters at breast height.")] = None,
    height: Annotated[str | None, option("Tree heights.")] = None,
    count: Annotated[str | None, option("The number of trees in a row of a tally.")] = None,
    diameter_unit: Annotated[str | None, option("By default cm.", "cm|mm|m|in")] = None,
    height_unit: Annotated[str | None, option("By default m.", "m|dm|cm|ft")] = None,
    min_diameter_cm: Annotated[float, option("Leave out thinner trees.", "NUMBER")] = 0,
    only: Annotated[list[str] | None, option("Keep such rows. Repeatable.", "COLUMN=VALUE")] = None,
    values: Annotated[str | None, option("Each tree's volume or biomass.")] = None,
    table: Annotated[list[str] | None, option("Look-up tables.", "[SPECIES=]FILE")] = None,
    formula: Annotated[
        list[str] | None, option("In D (cm) and H (m). Repeatable.", "[SPECIES=]FORMULA")
    ] = None,
    fallback: Annotated[str | None, option("For all other species.", "FORMULA")] = None,
    unit: Annotated[str | None, option("Of one tree's value.", "m3|dm3|t|kg|g")] = None,
    lookup: Annotated[str, option("Between a table's rows.", "linear|nearest")] = "linear",
    area_m2: Annotated[str | None, option("Plot area in square metres.", SIZE)] = None,
    area_ha: Annotated[str | None, option("Plot area in hectares.", SIZE)] = None,
    area_mu: Annotated[str | None, option("Plot area in mu.", SIZE)] = None,
    radius_m: Annotated[str | None, option("Radius of a round plot.", SIZE)] = None,
    side_m: Annotated[str | None, option("Side of a square plot.", SIZE)] = None,
    expansion_ha: Annotated[str | None, option("Trees per hectare for each tree.", SIZE)] = None,
    expansion_acre: Annotated[str | None, option("Trees per acre for each tree.", SIZE)] = None,
    plots: Annotated[Path | None, option("Lists all plots, also empty ones.", "FILE")] = None,
    plots_id: Annotated[str | None, option("Its ids, if named otherwise.")] = None,
    plots_date: Annotated[str | None, option("Its dates, if named otherwise.")] = None,
    plots_sheet: Annotated[str | None, option("Its sheet, if several fit.", "NAME")] = None,
    skip_unlisted: Annotated[
        bool, typer.Option("--skip-unlisted", help="Leave out plots that it does not list.")
    ] = False,
    sheet: Annotated[str | None, option("The trees' sheet, if several fit.", "NAME")] = None,
    layer: Annotated[str | None, option("The trees' layer, if several fit.", "NAME")] = None,
    encoding: Annotated[str | None, option("Of the tree list, such as gbk.", "NAME")] = None,
    decimal: Annotated[str | None, option("The decimal mark, if in doubt.", ".|,")] = None,
    date_order: Annotated[str | None, option("If in doubt.", "dmy|mdy|ymd")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output.")] = False,
) -> None:
    """Turn a tree list into volume or biomass per hectare for each plot."""
    kept: dict[str, list[str]] = {}
    for column, label in _pairs(only or [], "--only"):
        kept.setdefault(column, []).append(label)
    rules = {"table": _by_species(table, "--table"), "formula": _by_species(formula, "--formula")}
    result = gf.volume(**context.params | rules | {"only": kept})
    typer.echo(
        f"Wrote {len(result):,} plots to {output}." if output else result.to_string(index=False)
    )


def _pairs(entries: list[str], option: str) -> list[tuple[str, str]]:
    if bare := [entry for entry in entries if "=" not in entry]:
        raise InputError(f"{option} {bare[0]} needs a name and = before it.")
    parts = (entry.partition("=") for entry in entries)
    return [(name.strip(), value.strip()) for name, _, value in parts]


def _by_species(entries: list[str] | None, option: str) -> str | dict[str, str] | None:
    if not entries or (len(entries) == 1 and "=" not in entries[0]):
        return entries[0] if entries else None
    by_species = dict(_pairs(entries, option))
    if len(by_species) < len(entries):
        raise InputError(f"{option} is given twice for one species. Keep one.")
    return by_species
