"""The commands that write a study."""

from pathlib import Path
from typing import Annotated

import typer

import gee_forest as gf
from gee_forest.cli.volume import option
from gee_forest.study.recipes import RECIPES


def demo(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("gee-forest-demo"),
) -> None:
    """Write and run a small synthetic study. Needs no account or network."""
    typer.echo(gf.demo(folder))


def init(
    plots: Annotated[Path, typer.Argument(help="The plot file.", metavar="PLOTS")],
    target: Annotated[str, option("The column to map.")],
    unit: Annotated[str | None, option("Of an amount, such as m3/ha.", "UNIT")] = None,
    task: Annotated[str | None, option("If in doubt.", "classification|regression")] = None,
    recipe: Annotated[
        str | None, option(f"A published method: {', '.join(RECIPES)}.", "NAME")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("study.toml"),
    sheet: Annotated[str | None, option("The sheet, if several fit.", "NAME")] = None,
    layer: Annotated[str | None, option("The layer, if several fit.", "NAME")] = None,
    encoding: Annotated[str | None, option("Of the text, such as gbk.", "NAME")] = None,
    decimal: Annotated[str | None, option("The decimal mark, if in doubt.", ".|,")] = None,
) -> None:
    """Write a commented study.toml for a plot file."""
    keys = {"task": task, "sheet": sheet, "layer": layer, "encoding": encoding, "decimal": decimal}
    given = {key: value for key, value in {"unit": unit, **keys}.items() if value is not None}
    path = gf.init(plots, target=target, recipe=recipe, output=output, settings={"plots": given})
    typer.echo(f"Wrote {path}. Fill in the lines marked TO DO, then: gee-forest run {path}")
