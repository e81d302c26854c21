"""Share compiled work among the machine's cores. The results are the same on any number."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 3  # beside the caller's

_pool = ThreadPoolExecutor(MOST_THREADS, "softsensor")
_alone = ContextVar("alone", default=False)


def spare_cores() -> int:
    """None in a process that is itself one of a pool."""
    if _alone.get() or multiprocessing.parent_process():
        return 0
    return (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1) - 1


@contextmanager
def on_one_core() -> Iterator[None]:
    """For while the others are taken."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def side_by_side(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` should release the interpreter's lock. The caller takes whatever no thread has
    begun, so it never waits for one to wake."""
    waiting, results = iter(enumerate(items)), dict[int, R]()

    def work() -> None:
        for place, item in waiting:
            results[place] = function(item)

    futures: list[Future[None]] = []
    with suppress(RuntimeError):  # no thread can be started
        for _ in range(min(spare_cores(), MOST_THREADS, len(items) - 1)):
            futures.append(_pool.submit(work))
    try:
        work()
    finally:
        wait(begun := [future for future in futures if not future.cancel()])
    for future in begun:
        future.result()
    return [results[place] for place in range(len(items))]
