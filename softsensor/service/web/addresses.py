"""The HTTP settings as users write them. Each check raises ValueError, as pydantic expects."""

import re

from softsensor.wire.endpoints import is_loopback

OFF = "off"
_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?")


def host_name(host: str) -> str:
    """The name in HOST or HOST:PORT; empty if it is neither."""
    match = _ADDRESS.fullmatch(host.strip().lower())
    return (match[1] or match[2]).rstrip(".") if match else ""


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.lower())
    if not (match and match[3] and int(match[3]) < 1 << 16):
        raise ValueError(f"{address!r} is not HOST:PORT; write it as 127.0.0.1:8550")
    return match[1] or match[2], int(match[3])


def any_address(address: str) -> str:
    split_address(address)
    return address


def dashboard_address(address: str) -> str:
    if address != OFF and not is_loopback(any_address(address)):
        raise ValueError(
            f"{address} can be reached from other machines, and the dashboard has no login. Keep "
            "it on 127.0.0.1 behind a proxy, as docs/dashboard.md shows; for health checks and "
            "Prometheus, set `probes`"
        )
    return address


def proxy_name(host: str) -> str:
    if not host_name(host):
        raise ValueError(f"{host!r} is not a host name; write it as sensors.plant.example")
    return host_name(host)
