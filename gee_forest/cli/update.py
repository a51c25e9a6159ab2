"""Periodic runs."""

from pathlib import Path
from typing import Annotated

import typer

import gee_forest as gf
from gee_forest.cli.steps import DEFAULT, Scheduler, StudyFile, on_cluster


def update(
    study: StudyFile = DEFAULT,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is due.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Map each period that is due with the saved model."""
    with on_cluster(None if dry_run else scheduler):
        typer.echo(gf.Study.load(study).update(dry_run=dry_run))


def schedule(
    kind: Annotated[str, typer.Argument(help="github, cron or systemd.")],
    study: StudyFile = DEFAULT,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to write into.")
    ] = None,
    key_file: Annotated[
        str | None, typer.Option(metavar="PATH", help="cron, systemd: the service account's key.")
    ] = None,
    sign_in: Annotated[str | None, typer.Option(help="github: keyless (default) or key.")] = None,
    install: Annotated[
        str | None, typer.Option(help="github: the package's address, or its wheel.")
    ] = None,
) -> None:
    """Write the files that run `update` every week."""
    options = {"folder": folder, "key_file": key_file, "sign_in": sign_in, "install": install}
    typer.echo(gf.Study.load(study).schedule(kind, **options))
