"""The command that makes a canopy height model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import gee_forest as gf


def chm(
    context: typer.Context,
    inputs: Annotated[
        list[Path], Argument(help="LAS or LAZ files, folders of them, or one surface model.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The .tif of canopy height.")],
    terrain: Annotated[Path | None, Option(help="The terrain under a surface model.")] = None,
    resolution_m: Annotated[
        float | None, Option("--resolution", help="In m; by default 1, or the surface model's.")
    ] = None,
    max_height_m: Annotated[float, Option("--max-height", help="Repair higher cells; in m.")] = 50,
    max_gap_m: Annotated[float, Option("--max-gap", help="The widest ground gap, in m.")] = 40,
    crs: Annotated[str | None, Option(help="The CRS of clouds that state none.")] = None,
    z_unit: Annotated[str | None, Option(help="The unit of heights: m, ft or us-ft.")] = None,
    refilter: Annotated[bool, Option("--refilter", help="Ignore the ground class.")] = False,
    offset_m: Annotated[
        tuple[float, float, float] | None,
        Option("--offset", metavar="EAST NORTH UP", help="The surface's, from the terrain, in m."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the outputs.")] = False,
) -> None:
    """Make canopy height from lidar, or from surface and terrain models."""
    result = gf.chm(**context.params)
    counts, moved = result.counts, result.offset
    if counts["points"]:
        typer.echo(
            f"Read {counts['points']:,} points; dropped {counts['excluded']:,} marked as noise, "
            f"water or withheld, and {counts['isolated']:,} isolated."
        )
    if moved and any((moved.east_m, moved.north_m, moved.up_m)):
        basis = f" (from the {moved.open_share:.0%} that is open)" if moved.open_share else ""
        typer.echo(
            f"Offset removed from the surface{basis}: {moved.east_m:.2f} m east, "
            f"{moved.north_m:.2f} m north, {moved.up_m:.2f} m up."
        )
    typer.echo(
        f"{counts['cells']:,} cells have a height. Repaired: {counts['negative']:,} under 0 m, "
        f"{counts['too_tall']:,} over {max_height_m:g} m, {counts['filled']:,} empty."
    )
    typer.echo(f"Wrote {', '.join(map(str, result.files.values()))}.")
