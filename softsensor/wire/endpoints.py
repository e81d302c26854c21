"""Socket addresses, and the options that every socket gets."""

import ipaddress

import zmq

from softsensor.errors import ConfigError


def is_loopback(address: str) -> bool:
    """For an endpoint or a HOST:PORT. Anything that cannot be shown to be loopback is not."""
    if address.startswith("ipc://"):
        return True
    host = address.removeprefix("tcp://").rpartition(":")[0].strip("[]")
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def new_socket(context: zmq.Context, kind: int, endpoint: str) -> zmq.Socket:
    if not endpoint.startswith(("tcp://", "ipc://")):
        raise ConfigError(f"{endpoint!r} is not an endpoint; write it as tcp://127.0.0.1:5550")
    socket = context.socket(kind)
    socket.linger, socket.ipv6 = 0, "[" in endpoint
    # ZMTP's own heartbeats lose messages when a queue is full, so TCP finds dead peers instead.
    socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 30, 10
    return socket


def connect(socket: zmq.Socket, endpoint: str) -> None:
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        raise ConfigError(
            f"cannot connect to {endpoint}: {zmq.strerror(error.errno or 0)}"
        ) from None
