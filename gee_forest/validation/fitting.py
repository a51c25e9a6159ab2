"""Running many fits: on threads, and in other processes once that is worth their start."""

import ctypes
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from importlib import import_module
from queue import SimpleQueue
from threading import Thread
from time import process_time
from typing import Any, Generic, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

# Threads gain less than processes, as small fits spend much of their time in Python. But a process
# takes seconds to load the libraries. This is CPU time, as a busy machine has no core to offer.
PATIENCE_SECONDS = 8.0


def run_each(jobs: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
    """Each job's number and result, in no fixed order. A job's libraries get one thread.

    No job outlives the call. An error waits for those under way on threads; Ctrl-C ends them.
    """
    # Both settings belong to the process, so threads that set and restore them could leave any.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"sklearn\.neural_network")
        team, is_cut_short = _Team(jobs), True
        try:
            for _ in jobs:
                yield team.next_result()
            is_cut_short = False
        except KeyboardInterrupt:
            team.interrupt()
            raise
        finally:
            team.dismiss(kill=is_cut_short)


class _Team(Generic[Result]):
    """The calling thread, and one more for each further core."""

    def __init__(self, jobs: Sequence[Callable[[], Result]]) -> None:
        self._due = process_time() + PATIENCE_SECONDS
        self._waiting = enumerate(jobs)  # Taking from it is atomic.
        self._finished: SimpleQueue[tuple[int, Future[Result]]] = SimpleQueue()
        self._over: Future[Any] = Future()  # Unlike an event, this can be awaited beside a job.
        self._processes: list[ProcessPoolExecutor] = []
        count = min(cpu_count(), len(jobs)) - 1
        self._threads = [Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def next_result(self) -> tuple[int, Result]:
        if self._finished.empty() and (taken := next(self._waiting, None)):
            return taken[0], taken[1]()
        number, future = self._finished.get()
        return number, future.result()

    def interrupt(self) -> None:
        """Pass Ctrl-C on, as Python gives it to the main thread alone."""
        self._waiting = enumerate(())
        for thread in filter(Thread.is_alive, self._threads):
            address = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(address, ctypes.py_object(SystemExit))

    def dismiss(self, *, kill: bool) -> None:
        self._waiting = enumerate(())
        self._over.set_result(None)
        for thread in self._threads:
            thread.join()
        for process in self._processes:
            process.shutdown(wait=kill, kill_workers=kill)

    def _work(self) -> None:
        """Do jobs on this thread, until a process of its own is ready to take them."""
        loaded: Future[None] | None = None
        while taken := next(self._waiting, None):
            (number, job), outcome = taken, Future[Result]()
            try:
                if loaded is None and process_time() >= self._due:
                    # With a timeout, it does not outlive a run that is killed.
                    self._processes.append(process := ProcessPoolExecutor(1, timeout=20))
                    loaded = process.submit(_load_libraries)
                if loaded and loaded.done():
                    outcome = process.submit(_on_one_thread, job)
                    wait([outcome, self._over], return_when=FIRST_COMPLETED)
                else:
                    outcome.set_result(job())
            except BaseException as error:  # noqa: BLE001 (`next_result` raises it)
                outcome = Future()
                outcome.set_exception(error)
            self._finished.put((number, outcome))


def _load_libraries() -> None:
    import_module("gee_forest.validation.candidates")


def _on_one_thread(job: Callable[[], Result]) -> Result:
    with threadpool_limits(1):
        return job()
