"""A real Dask scheduler and its workers, each a process of its own, on loopback."""

import os
import subprocess
import sys
from importlib.util import find_spec

from tests.live import free_ports, wait_until
from tests.tools import require

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Dask:
    def __init__(self, folder, env, protocol="tcp"):
        require(find_spec("distributed"), "the dask extra")
        (self.port,) = free_ports(1)
        self.folder, self.env, self.protocol = folder, env, protocol
        self.address = f"{protocol}://127.0.0.1:{self.port}"
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, module, *arguments, ready):
        log = self.folder / f"dask-{len(self._processes)}.log"
        call = [sys.executable, "-m", f"distributed.cli.{module}", *map(str, arguments), *PRIVATE]
        with log.open("wb") as file:
            process = subprocess.Popen(
                [*call, "--protocol", self.protocol],
                stderr=file,
                cwd=self.folder,
                env=os.environ | self.env | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)},
            )
        self._processes.append(process)
        wait_until(lambda: ready in log.read_text() or process.poll() is not None, module)
        assert process.poll() is None, log.read_text()
        return process

    def scheduler(self):
        return self._start("dask_scheduler", "--port", self.port, ready="Scheduler at")

    def worker(self):
        options = ("--no-nanny", "--nthreads", 1, "--memory-limit", 0)
        return self._start("dask_worker", self.address, *options, ready="Registered to")
