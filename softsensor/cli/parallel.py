"""Run a command's tasks here, in several processes, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import click

from softsensor.errors import ConfigError, SoftsensorError

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
AHEAD = 3  # tasks given out for each that can run; memory holds no more than those


def parallel_options(command: Callable[..., Any]) -> Callable[..., Any]:
    jobs = click.option(
        "--jobs", type=click.IntRange(1, 256), default=1, help="Processes to use [1]."
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler to use, as tls://HOST:8786."
    )
    return jobs(scheduler(command))


@contextmanager
def mapper(jobs: int, scheduler: str | None) -> Iterator[Map]:
    """Like `map`: lazy, and with the results in order. The function must be picklable."""
    if scheduler is not None and jobs > 1:
        raise ConfigError("give --jobs or --scheduler, not both")
    if scheduler is not None:
        from softsensor.cluster import Cluster

        with closing(Cluster(scheduler)) as cluster:
            if not cluster.threads():
                click.echo(f"note: {scheduler} has no workers yet; waiting for them.", err=True)
            yield partial(_in_order, cluster.submit, cluster.result, cluster.threads)
    elif jobs > 1:
        with _processes(jobs) as submit:
            yield partial(_in_order, submit, lambda future: future.result(), lambda: jobs)
    else:
        yield map


@contextmanager
def _processes(jobs: int) -> Iterator[Callable[..., Any]]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        yield pool.submit
    except BrokenProcessPool:
        raise SoftsensorError("a process died, perhaps for lack of memory; lower --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(
    submit: Callable[..., Any],
    result: Callable[[Any], Any],
    width: Callable[[], int],
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
) -> Iterator[Any]:
    given_out: deque[Any] = deque()
    for task in tasks:
        given_out.append(submit(function, task))
        if len(given_out) >= AHEAD * max(width(), 1):
            yield result(given_out.popleft())
    while given_out:
        yield result(given_out.popleft())
