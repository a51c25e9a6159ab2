"""Running many fits: on threads, and in other processes once that is worth their start."""

import ctypes
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from importlib import import_module
from operator import length_hint
from queue import SimpleQueue
from threading import Thread
from time import process_time, sleep
from typing import Any, Generic, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

# A process takes seconds to load the libraries, so quicker work does without, and for longer if
# threads share it. This is CPU time, as a busy machine has no core to offer.
PATIENCE_SECONDS, PATIENCE_ON_THREADS = 1.5, 25.0


def run_each(
    jobs: Sequence[Callable[[], Result]], *, on_threads: bool
) -> Iterator[tuple[int, Result]]:
    """Each job's number and result, in no fixed order. A job's libraries get one thread.

    Only jobs that mostly release the GIL should run `on_threads`; others slow each other down.
    No job outlives the call. An error waits for those under way on threads; Ctrl-C ends them.
    """
    # Both settings belong to the process, so threads that set and restore them could leave any.
    with threadpool_limits(1), warnings.catch_warnings():
        team = _Team(jobs, on_threads)
        try:
            for _ in jobs:
                yield team.next_result()
        except KeyboardInterrupt:
            team.interrupt()
            raise
        finally:
            team.dismiss()


class _Team(Generic[Result]):
    """The calling thread, and one more for each further core."""

    def __init__(self, jobs: Sequence[Callable[[], Result]], on_threads: bool) -> None:
        self._on_threads, self._started, self._count = on_threads, process_time(), len(jobs)
        self._waiting = iter(list(enumerate(jobs)))  # Taking from it is atomic.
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
        self._waiting = iter([])
        for thread in filter(Thread.is_alive, self._threads):
            address = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(address, ctypes.py_object(SystemExit))

    def dismiss(self) -> None:
        self._waiting = iter([])
        self._over.set_result(None)
        for thread in self._threads:
            thread.join()
        for process in self._processes:
            process.shutdown(kill_workers=True)  # It may still be loading, on a core that we need.

    def _is_worth_a_process(self) -> bool:
        """Whether the work has been slow, and at that pace the waiting jobs will be too."""
        spent, left = process_time() - self._started, length_hint(self._waiting)
        to_come = spent * left / max(1, self._count - left)
        patience = PATIENCE_ON_THREADS if self._on_threads else PATIENCE_SECONDS
        return min(spent, to_come) >= patience

    def _work(self) -> None:
        """Hand jobs to a process of this thread's own. Until it is ready, do them here or wait."""
        loaded: Future[None] | None = None
        while not self._over.done():
            if loaded is None and self._is_worth_a_process():
                # The timeout is for Windows, where `_end_with_parent` cannot tell.
                self._processes.append(process := ProcessPoolExecutor(1, timeout=20))
                loaded = process.submit(_load_libraries)
            if not (is_ready := loaded and loaded.done()) and not self._on_threads:
                wait([self._over], timeout=0.1)
                continue
            if not (taken := next(self._waiting, None)):
                return
            (number, job), outcome = taken, Future[Result]()
            try:
                if is_ready:
                    outcome = process.submit(_on_one_thread, job)
                    wait([outcome, self._over], return_when=FIRST_COMPLETED)
                else:
                    outcome.set_result(job())
            except BaseException as error:  # noqa: BLE001 (`next_result` raises it)
                outcome = Future()
                outcome.set_exception(error)
            self._finished.put((number, outcome))


def _load_libraries() -> None:
    Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    import_module("gee_forest.validation.candidates")


def _end_with_parent(parent: int) -> None:
    """After a run is killed, its worker would wait for ever to hand over a large result."""
    while os.getppid() == parent:
        sleep(0.5)
    os._exit(1)


def _on_one_thread(job: Callable[[], Result]) -> Result:
    with threadpool_limits(1):
        return job()
