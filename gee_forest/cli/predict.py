"""The command that applies a saved model."""

from pathlib import Path
from typing import Annotated

import typer

import gee_forest as gf


def predict(
    model: Annotated[Path, typer.Argument(help="A model.gfm.")],
    inputs: Annotated[list[Path], typer.Argument(help="Feature rasters, or one table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .tif, or a .csv for a table.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output.")] = False,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Accept values that look like other units.")
    ] = False,
) -> None:
    """Apply a saved model to feature rasters or a table."""
    counts = gf.predict(model, inputs, output, overwrite=overwrite, extrapolate=extrapolate)
    typer.echo(f"Wrote {counts.mapped:,} predictions to {output}.")
    if lacking := counts.wanted - counts.mapped:
        typer.echo(f"Note: {lacking:,} more lack a feature and are left empty.")
