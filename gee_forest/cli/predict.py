"""The command that applies a saved model."""

from pathlib import Path
from typing import Annotated

import typer

import gee_forest as gf
from gee_forest.cli.steps import Scheduler

INPUTS = "Feature rasters, folders or gs:// prefixes of split exports, or one table."


def predict(
    model: Annotated[Path, typer.Argument(help="A model.gfm.")],
    inputs: Annotated[list[str], typer.Argument(help=INPUTS)],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .tif, or a .csv for a table.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output.")] = False,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Accept values that look like other units.")
    ] = False,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Take missing pieces of an export as empty.")
    ] = False,
    study: Annotated[
        Path | None, typer.Option(help="Sign in to Cloud Storage as this study does.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Apply a saved model to feature rasters, a split export or a table.

    Every pixel of the rasters is mapped: a model file holds no region and no mask.
    """
    options = {"overwrite": overwrite, "extrapolate": extrapolate, "allow_gaps": allow_gaps}
    connection = study and gf.Study.load(study).open()[1].connection
    with gf.cluster(scheduler):
        counts = gf.predict(model, inputs, output, connection=connection, **options)
    typer.echo(f"Wrote {counts.mapped:,} predictions to {output}.")
    if counts.sieved:
        typer.echo(f"Note: the study's minimum area changed the class of {counts.sieved:,}.")
    if lacking := counts.wanted - counts.mapped:
        typer.echo(f"Note: {lacking:,} more lack a feature and are left empty.")
