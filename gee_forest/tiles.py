"""Cutting a grid into tiles, and working through them on threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

from gee_forest.grid import Tile
from gee_forest.progress import track

Job = TypeVar("Job")
Result = TypeVar("Result")


def blocks(area: Tile, size: int) -> list[Tile]:
    """The whole squares that `area` touches, of a lattice that starts at row 0 and column 0."""
    return [
        Tile(row, col, size, size)
        for row in range(area.row // size * size, area.row + area.height, size)
        for col in range(area.col // size * size, area.col + area.width, size)
    ]


def split(area: Tile, size: int) -> list[Tile]:
    """`area` cut along the lines of that lattice."""
    return [part for block in blocks(area, size) if (part := block.overlap(area))]


def run_parallel(
    work: Callable[[Job], Result], jobs: Sequence[Job], description: str, workers: int | None = None
) -> Iterator[Result]:
    """Yield each job's result in order. Few results wait at a time, so memory stays bounded."""
    yield from track(_results(work, jobs, workers or cpu_count()), description, len(jobs))


def _results(work: Callable[[Job], Result], jobs: Sequence[Job], workers: int) -> Iterator[Result]:
    pool = ThreadPoolExecutor(workers)
    waiting: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            waiting.append(pool.submit(work, job))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
