"""Call a function on a Dask cluster. Dask is an extra, so nothing imports it before it is used."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from softsensor.errors import ConfigError, SoftsensorError

CONNECT_SECONDS = 10


def check_scheduler(address: str) -> None:
    """Find a missing extra or a wrong address, without connecting."""
    try:
        from distributed.comm.addressing import parse_address, parse_host_port
    except ImportError:
        raise ConfigError(
            "a scheduler needs Dask; in softsensor's folder, run: pip install '.[dask]'"
        ) from None
    scheme, place = parse_address(address)
    try:
        usable = scheme in ("tcp", "tls") and all(parse_host_port(place))
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError(
            f"{address!r} is not a scheduler's address; write it as tls://HOST:8786 or "
            "tcp://HOST:8786"
        )
    # Dask's own tracebacks would break up our log. Each failure reaches us as an exception too.
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module="distributed")


@cache
def _event_loop() -> Any:
    """Shared by all connections: a client that fails to connect never stops a loop of its own."""
    from distributed.utils import LoopRunner

    runner = LoopRunner()
    runner.start()
    return runner.loop


class Cluster:
    """A connection to a scheduler. Closing it withdraws the calls that have not begun."""

    def __init__(self, address: str) -> None:
        check_scheduler(address)
        from distributed import Client

        self._address = address
        try:
            self._client = Client(
                address, loop=_event_loop(), timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, RuntimeError, TypeError) as error:  # the last two for want of TLS keys
            raise SoftsensorError(
                f"cannot reach the Dask scheduler at {address}; check that it runs there, and "
                f"any TLS settings ({error})"
            ) from None

    def close(self) -> None:
        self._client.close()

    def threads(self) -> int:
        """How many calls the present workers can run at once."""
        with self._connected():
            return sum(self._client.nthreads().values())

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # As bytes, because Dask would otherwise search the arguments for tasks, and rebuild them.
        call = pickle.dumps((function, arguments))
        with self._connected():
            return self._client.submit(_call, version("softsensor"), call, pure=False)

    def result(self, future: Any) -> Any:
        """Wait for a call. If its worker is lost, Dask first tries it on others."""
        from distributed import KilledWorker

        try:
            with self._connected():
                return future.result()
        except KilledWorker:
            raise SoftsensorError(
                "each Dask worker that took the job died; see whether they have enough memory"
            ) from None

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Dask reports a lost scheduler in many ways, depending on the moment."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise SoftsensorError(f"lost the Dask scheduler at {self._address}") from None


def _call(wanted: str, call: bytes) -> Any:
    if (found := version("softsensor")) != wanted:
        raise ConfigError(
            f"a Dask worker has softsensor {found}, which may give other results; install {wanted}"
        )
    function, arguments = pickle.loads(call)
    return function(*arguments)
