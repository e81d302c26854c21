"""Share independent tasks between this process and helpers, with the same results as alone.

Helpers are plain subprocesses, so a user's script needs no `__main__` guard. This process never
waits for one to start, and does again any task that a helper fails at.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

from softsensor.threads import on_one_core

T = TypeVar("T")
MOST_HELPERS = 7  # each takes about 200 MB
_FAILED = (OSError, EOFError, ValueError, pickle.PickleError)

Task = tuple[Callable[..., Any], tuple[Any, ...], Callable[[Any], None]]


class Cores:
    def __init__(self, helpers: int = 0) -> None:
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._helpers: list[subprocess.Popen[bytes]] = []
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        call = [sys.executable, "-P", "-m", __name__]
        with suppress(OSError):
            for _ in range(min(helpers, MOST_HELPERS)):
                pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                helper = subprocess.Popen(call, env=env, stderr=subprocess.DEVNULL, **pipes)
                self._helpers.append(helper)
                threading.Thread(target=self._feed, args=[helper], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for helper in self._helpers:
            self._tasks.put(None)
            helper.kill()
            helper.wait()

    def map(
        self,
        function: Callable[..., T],
        arguments: Sequence[tuple[Any, ...]],
        done: Callable[[int], None] = lambda count: None,
    ) -> list[T]:
        """`done` is told how many tasks are, in this thread."""
        answers: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        for index, given in enumerate(arguments):
            self._tasks.put((function, given, lambda x, index=index: answers.put((index, x))))  # type: ignore[misc]
        results: dict[int, T] = {}
        while len(results) < len(arguments):
            try:
                task = self._tasks.get_nowait() if answers.empty() else None
            except Empty:
                task = None
            if task:
                with on_one_core() if self._helpers else nullcontext():
                    task[2]([function(*task[1])])
            index, answer = answers.get()
            results[index] = answer[0] if answer else function(*arguments[index])
            done(len(results))
        return [results[index] for index in range(len(arguments))]

    def _feed(self, helper: Any) -> None:
        with suppress(*_FAILED), helper.stdin, helper.stdout:
            pickle.load(helper.stdout)  # it is ready
            while task := self._tasks.get():
                answer = []
                try:
                    pickle.dump(task[:2], helper.stdin)
                    helper.stdin.flush()
                    answer = pickle.load(helper.stdout)
                finally:
                    task[2](answer)


def _help() -> None:
    """It ends when its input does, so it outlives a killed parent by one task at most."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a plugin prints must not end up in an answer
    from threadpoolctl import threadpool_limits

    import softsensor.training.train  # noqa: F401

    gc.freeze()
    threadpool_limits(1)
    answer: list[Any] = []
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        function, arguments = pickle.load(requests)
        with on_one_core():
            answer = [function(*arguments)]


if __name__ == "__main__":
    _help()
