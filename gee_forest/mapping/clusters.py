"""Sending a map's tiles to a Dask cluster instead of this machine's threads."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from gee_forest import __version__
from gee_forest.errors import GeeForestError, InputError, missing_extra
from gee_forest.grid import Tile
from gee_forest.progress import track
from gee_forest.tiles import in_order, run_parallel

Result = TypeVar("Result")

CONNECT_SECONDS = 30
# Clusters that scale on demand take a while to start their first worker.
FIRST_WORKER_SECONDS = 600

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Within this block, maps are made by the workers of the Dask scheduler at that address."""
    if scheduler is None:
        yield
        return
    if not find_spec("distributed"):
        raise missing_extra("A scheduler", "dask")
    from distributed import Client

    # Given no address, Dask would start a cluster of its own.
    if not scheduler.strip():
        raise InputError("The scheduler's address is empty. Give one such as tcp://10.0.0.5:8786.")
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    token = _client.set(client)
    try:
        yield
    finally:
        _client.reset(token)
        client.close()


def run_tiles(
    work: Callable[[Tile], Result], tiles: Sequence[Tile], description: str, folder: Path
) -> Iterator[Result]:
    """Each tile's result in order. A cluster's workers must see `folder` as this machine does."""
    client = _client.get()
    if client is None:
        yield from run_parallel(work, tiles, description)
        return
    from distributed import KilledWorker

    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise GeeForestError("The Dask scheduler has no worker. Start one.") from error
    with tempfile.TemporaryDirectory(prefix=".", suffix=".part", dir=folder) as witness:
        # A task and not scattered data, so that the scheduler can restore it after a worker dies.
        sent = client.submit(lambda: work, pure=False)
        job = partial(_on_worker, __version__, Path(witness).absolute())
        submit = partial(client.submit, job, sent, pure=False)
        results = in_order(submit, tiles, lambda: 2 * sum(client.nthreads().values()))
        try:
            yield from track(results, description, len(tiles))
        except KilledWorker as error:
            raise GeeForestError(
                "Dask workers keep dying on one tile. Give them more memory, or lower [output] "
                "tile_size."
            ) from error


def _on_worker(version: str, witness: Path, work: Callable[[Tile], Result], tile: Tile) -> Result:
    if version != __version__:
        raise InputError(f"A Dask worker has gee_forest {__version__}. Install {version} there.")
    # Another machine's file of the same name could hold other pixels.
    if not witness.exists():
        raise InputError(
            f"A Dask worker does not see {witness.parent} as this machine does. Put the study and "
            "its inputs on a disk that all share, under the same path."
        )
    return work(tile)
