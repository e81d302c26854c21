"""Run one retraining job on a Dask cluster."""

import threading
from contextlib import closing

from softsensor.cluster import Cluster
from softsensor.service.attempts import LocalAttempt

POLL_SECONDS = 0.1


class ClusterAttempt:
    """Each has a connection of its own, so a scheduler that has come back is simply found again."""

    def __init__(self, scheduler: str, seconds: float) -> None:
        self._scheduler, self._seconds = scheduler, seconds
        self._stopped = threading.Event()

    def run(self, request: bytes) -> bytes:
        with closing(Cluster(self._scheduler)) as cluster:
            future = cluster.submit(work_apart, request, self._seconds)
            while not future.done():
                if self._stopped.wait(POLL_SECONDS):
                    return b""
            return cluster.result(future)

    def stop(self) -> None:
        self._stopped.set()


def work_apart(request: bytes, seconds: float) -> bytes:
    """On a Dask worker, start the same process as a local retrain does.

    Dask cannot stop a running task, and repeats one that crashes on three more workers. In a
    process of its own, a plugin that hangs or crashes costs the cluster nothing.
    """
    attempt = LocalAttempt()
    deadline = threading.Timer(seconds, attempt.stop)
    deadline.daemon = True
    deadline.start()
    try:
        return attempt.run(request)
    finally:
        deadline.cancel()
