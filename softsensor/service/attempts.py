"""Run one retraining job in a process of its own, which can be stopped without harm to others."""

import os
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Protocol

from softsensor.errors import SoftsensorError

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Attempt(Protocol):
    def run(self, request: bytes) -> bytes:
        """Block until `worker.work` has answered. Called in a thread of its own."""

    def stop(self) -> None:
        """Make `run` end soon. Called from the main thread, possibly before `run`."""


class LocalAttempt:
    def __init__(self) -> None:
        self._lock, self._stopped = threading.Lock(), False
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, request: bytes) -> bytes:
        with self._lock:
            if self._stopped:
                return b""
            process = self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "softsensor.service.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | dict.fromkeys(THREAD_LIMITS, "1"),
                creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
            )
        assert process.stdin and process.stdout and process.stderr
        last_words: deque[bytes] = deque(maxlen=1)
        lines = iter(partial(process.stderr.readline, 1000), b"")
        listener = threading.Thread(target=last_words.extend, args=[lines], daemon=True)
        listener.start()
        answer = b""
        with suppress(OSError), process:  # a broken pipe only means that it has died
            process.stdin.write(len(request).to_bytes(8) + request)
            process.stdin.flush()
            answer = process.stdout.read()
            process.wait()
            listener.join(1)
        if process.wait() or not answer:
            said = b"".join(last_words).decode(errors="replace").strip()
            raise SoftsensorError(
                f"the worker ended with status {process.returncode} {said}".strip()
            )
        return answer

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process:
                self._process.kill()
