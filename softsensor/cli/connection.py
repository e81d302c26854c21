"""The options of every command that talks to a running process."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from softsensor.cli.output import FILE
from softsensor.errors import ConfigError

_ENDPOINTS = {"frames": 5550, "predictions": 5551, "control": 5552}

sensor_option = click.option("--sensor", metavar="NAME", help="Needed if several are running.")


def client_options(*sockets: str, timeout: float = 10.0) -> Callable[[Any], Any]:
    """Add options for these sockets and for keys. The command receives an open `client`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def connect(key: Path | None, server_key: Path | None, timeout: float, **given: Any) -> Any:
            from softsensor.client import Client, ClientKeys

            if bool(key) != bool(server_key):
                raise ConfigError(
                    "give both --key, our secret key, and --server-key, the runtime's"
                )
            keys = ClientKeys.load(key, server_key) if key and server_key else None
            endpoints = {name: given.pop(name) for name in sockets}
            with Client(**endpoints, keys=keys, timeout=timeout) as client:
                return command(client=client, **given)

        options = [
            *(
                _option(name, metavar="ENDPOINT", default=f"tcp://127.0.0.1:{_ENDPOINTS[name]}")
                for name in sockets
            ),
            _option("key", type=FILE, help="Our secret key, if the runtime requires one."),
            _option("server-key", type=FILE, help="The runtime's public key."),
            _option("timeout", type=click.FloatRange(0.001, 1e6), default=timeout, help="Seconds."),
        ]
        for option in reversed(options):
            connect = option(connect)
        return connect

    return decorate


def _option(name: str, **settings: Any) -> Callable[[Any], Any]:
    variable = "SOFTSENSOR_" + name.upper().replace("-", "_")
    return click.option(
        f"--{name}", envvar=variable, show_envvar=True, show_default=True, **settings
    )
