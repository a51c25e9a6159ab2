"""The commands that run a study's steps."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

import gee_forest as gf

StudyFile = Annotated[Path, typer.Argument(help="The study file, or its folder.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Map on the Dask cluster at this address.")
]
DEFAULT = Path("study.toml")


def on_cluster(scheduler: str | None) -> AbstractContextManager:
    """Without a cluster, a run with nothing to do does not load the libraries for tiles."""
    return gf.cluster(scheduler) if scheduler else nullcontext()


def run(
    study: StudyFile = DEFAULT,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and its size.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Run every step that is stale."""
    loaded = gf.Study.load(study)
    with on_cluster(None if dry_run else scheduler):
        typer.echo("\n".join(loaded.plan()) if dry_run else loaded.run())


def sample(study: StudyFile = DEFAULT) -> None:
    """Read the features at the plots."""
    typer.echo(gf.Study.load(study).sample())


def fit(study: StudyFile = DEFAULT) -> None:
    """Train and validate the model."""
    typer.echo(gf.Study.load(study).fit())


def map(study: StudyFile = DEFAULT, scheduler: Scheduler = None) -> None:
    """Apply the model to the region."""
    with on_cluster(scheduler):
        typer.echo(gf.Study.load(study).map())


def estimate(study: StudyFile = DEFAULT) -> None:
    """Give means and totals with their errors."""
    typer.echo(gf.Study.load(study).estimate())


def report(study: StudyFile = DEFAULT) -> None:
    """Write the report."""
    typer.echo(gf.Study.load(study).report())
