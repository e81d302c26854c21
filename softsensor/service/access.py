"""Decide who may connect, by CURVE key (ZeroMQ's ZAP protocol, RFC 27)."""

from collections.abc import Callable

import zmq
from zmq.utils import z85

from softsensor.errors import ConfigError
from softsensor.service.config import Security
from softsensor.wire.keys import Role, allows, read_key


class Gate:
    def __init__(
        self, context: zmq.Context, security: Security, refused: Callable[[str], None]
    ) -> None:
        self.secret, self._refused = read_key(security.key), refused
        self._clients: dict[bytes, tuple[str, Role]] = {}
        for name, client in security.clients.items():
            if (key := read_key(client.key)) in self._clients:
                raise ConfigError(f"clients {name} and {self._clients[key][0]} have the same key")
            if client.key.suffix == ".key":
                raise ConfigError(f"{client.key} is a secret key; list the client's .pub file")
            self._clients[key] = name, client.role
        self.socket = context.socket(zmq.REP)
        self.socket.linger = 0
        self.socket.bind("inproc://zeromq.zap.01")

    def guard(self, socket: zmq.Socket, needs: Role) -> None:
        socket.curve_secretkey, socket.curve_server = self.secret, True
        # Without these two, libzmq admits anyone who knows our public key if the gate is absent.
        socket.zap_domain, socket.zap_enforce_domain = needs.encode(), 1

    def answer(self) -> None:
        version, request, domain, address, _, mechanism, *credentials = self.socket.recv_multipart()
        key = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
        name, role = self._clients.get(key, ("", None))
        if role and allows(role, domain.decode()):
            self.socket.send_multipart([version, request, b"200", b"OK", key, b""])
        else:
            self.socket.send_multipart([version, request, b"400", b"Not allowed", b"", b""])
            self._refused(
                f"{name or 'an unknown key'} from {address.decode()} lacks {domain.decode()} access"
            )

    def sender(self, message: zmq.Frame) -> tuple[str, Role]:
        """The name and role of the client that sent this."""
        return self._clients[str(message.get("User-Id")).encode()]
