"""The commands: each parses, calls one function and shows the result."""

import atexit
import errno
import gc
import logging
import signal
import sys

import typer

from gee_forest import __version__
from gee_forest.cli import chm, doctor, export, predict, start, steps, update, volume
from gee_forest.errors import GeeForestError, InputError

WRONG_INPUT = (InputError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)

app = typer.Typer(
    help="Forest maps with honest accuracy, from field plots and satellite imagery.",
    epilog="Add --debug to any command to see the traceback of an error.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    start.demo,
    start.init,
    steps.run,
    steps.sample,
    steps.fit,
    steps.map,
    steps.estimate,
    steps.report,
    predict.predict,
    export.export,
    export.tasks,
    update.update,
    update.schedule,
    doctor.doctor,
    chm.chm,
    volume.volume,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    if version:
        typer.echo(__version__)
        raise typer.Exit


def _spare_the_memory_managers() -> None:
    # Searching the libraries' objects for garbage would add half a second to loading and to exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping new pages.
    bytes(31 << 20)


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 2 when the user's input is at fault and 1 otherwise."""
    if arguments is None:  # Then the process is ours.
        arguments = sys.argv[1:]
        _spare_the_memory_managers()
    logging.basicConfig(format="Note: %(message)s")
    # A scheduler's stop removes scratch files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app([word for word in arguments if word != "--debug"], prog_name="gee-forest")
    except Exception as error:
        if "--debug" in arguments:
            raise
        if isinstance(error, OSError) and error.strerror:
            place = f": {error.filename}" if error.filename else ""
            typer.echo(f"Error: {error.strerror}{place}", err=True)
        elif isinstance(error, GeeForestError | OSError):
            typer.echo(f"Error: {error}", err=True)
        else:
            typer.echo(f"Unexpected error: {error!r}. Add --debug to see where.", err=True)
        is_read_only = getattr(error, "errno", None) == errno.EROFS
        sys.exit(2 if is_read_only or isinstance(error, WRONG_INPUT) else 1)
