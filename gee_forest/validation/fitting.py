"""Running many fits: on threads, and in other processes once that is worth their start."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from importlib import import_module
from queue import SimpleQueue
from threading import Event, Thread
from time import process_time
from typing import Generic, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

# Threads gain less than processes, as small fits spend much of their time in Python. But a process
# takes seconds to load the libraries. This is CPU time, as a busy machine has no core to offer.
PATIENCE_SECONDS = 8.0


def run_each(jobs: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
    """Each job's number and result, in no fixed order. A job's libraries get one thread."""
    shared = _Jobs(jobs)
    # Both settings belong to the process, so threads that set and restore them could leave any.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"sklearn\.neural_network")
        for _ in range(min(cpu_count(), len(jobs)) - 1):
            Thread(target=shared.help, daemon=True).start()
        try:
            for _ in jobs:
                yield shared.next_result()
        finally:
            shared.over.set()


class _Jobs(Generic[Result]):
    def __init__(self, jobs: Sequence[Callable[[], Result]]) -> None:
        self.over = Event()
        self._due = process_time() + PATIENCE_SECONDS
        self._waiting = enumerate(jobs)  # Taking from it is atomic.
        self._finished: SimpleQueue[tuple[int, Future[Result]]] = SimpleQueue()

    def next_result(self) -> tuple[int, Result]:
        if self._finished.empty() and (taken := next(self._waiting, None)):
            return taken[0], taken[1]()
        number, future = self._finished.get()
        return number, future.result()

    def help(self) -> None:
        """Do jobs on this thread, until a process of its own is ready to take them."""
        loaded: Future[None] | None = None
        with ExitStack() as stack:
            while not self.over.is_set() and (taken := next(self._waiting, None)):
                (number, job), outcome = taken, Future[Result]()
                try:
                    if loaded is None and process_time() >= self._due:
                        # With a timeout, it does not outlive a run that is killed.
                        process = stack.enter_context(ProcessPoolExecutor(1, timeout=20))
                        loaded = process.submit(_load_libraries)
                    if loaded and loaded.done():
                        outcome.set_result(process.submit(_on_one_thread, job).result())
                    else:
                        outcome.set_result(job())
                except BaseException as error:  # noqa: BLE001 (`next_result` raises it)
                    outcome.set_exception(error)
                self._finished.put((number, outcome))


def _load_libraries() -> None:
    import_module("gee_forest.validation.candidates")


def _on_one_thread(job: Callable[[], Result]) -> Result:
    with threadpool_limits(1):
        return job()
