"""Running many fits: in this process, and in others too once that is worth their start."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from importlib import import_module
from queue import SimpleQueue
from threading import Event, Thread
from time import process_time
from typing import Generic, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

# A process takes seconds to load the libraries, so quicker work is done without any. This is
# CPU time, as on a busy machine more processes would not help.
PATIENCE_SECONDS = 1.5


def run_each(jobs: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
    """Each job's number and result, in no fixed order.

    Small trees spend most of their time in Python, so this takes processes, not threads.
    """
    shared = _Jobs(jobs)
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
        self._waiting = enumerate(jobs)  # Taking from it is atomic.
        self._finished: SimpleQueue[tuple[int, Future[Result]]] = SimpleQueue()

    def next_result(self) -> tuple[int, Result]:
        if self._finished.empty() and (taken := next(self._waiting, None)):
            return taken[0], taken[1]()
        number, future = self._finished.get()
        return number, future.result()

    def help(self) -> None:
        """Feed one other process. It takes no job until it is ready, so none waits for it."""
        due = process_time() + PATIENCE_SECONDS
        while process_time() < due:
            if self.over.wait(0.1):
                return
        with ProcessPoolExecutor(1) as process:
            process.submit(_load_libraries).result()
            while not self.over.is_set() and (taken := next(self._waiting, None)):
                future = process.submit(_on_one_thread, taken[1])
                wait([future])
                self._finished.put((taken[0], future))


def _load_libraries() -> None:
    import_module("gee_forest.validation.candidates")


def _on_one_thread(job: Callable[[], Result]) -> Result:
    with threadpool_limits(1):
        return job()
