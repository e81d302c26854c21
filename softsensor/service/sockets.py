"""The runtime's sockets, with a limit on every queue."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import zmq
from zmq.backend import Socket as RawSocket

from softsensor.errors import ConfigError
from softsensor.service.access import Gate
from softsensor.service.config import Config, Source
from softsensor.wire import MAX_MESSAGE_BYTES
from softsensor.wire.endpoints import Connection, new_socket
from softsensor.wire.keys import ClientKeys, Role, read_key

QUEUED_FRAMES = 1000  # from each sender; a PUSH sender then waits
QUEUED_REQUESTS = 100  # from each client, which then waits; and replies to it, which are dropped
QUEUED_PREDICTIONS = 100_000  # for each subscriber; a slower one then loses messages, alone
# Taken at once. The sender can work on the answers meanwhile, and labs get their turn.
DRAINED_FRAMES, DRAINED_BYTES = 200, 1 << 21
MOST_TOPICS, TOPIC_BYTES = 20_000, 1024
NOBLOCK, MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)


class Incoming(NamedTuple):
    """A control request."""

    route: list[bytes]
    body: bytes
    client: str | None
    role: Role


class Sockets:
    def __init__(self, config: Config, refused: Callable[[str], None]) -> None:
        self._context = zmq.Context()
        self.addresses: dict[str, str] = {}
        self._topics: set[bytes] = set()
        self._wanted: dict[bytes, bool] = {}
        self._sources: list[Connection] = []
        try:
            self.gate = Gate(self._context, config.security, refused) if config.security else None
            self.frames = self._bind("frames", zmq.PULL, config.frames, "write", QUEUED_FRAMES)
            self.publisher = self._bind("predictions", zmq.XPUB, config.predictions, "read", 0)
            self.control = self._bind(
                "control", zmq.ROUTER, config.control, "read", QUEUED_REQUESTS
            )
            for source in config.subscribe:
                self._sources.append(Connection(partial(self._subscriber, source), source.endpoint))
        except BaseException:
            self.close(linger=0)
            raise
        self._register()

    def _register(self) -> None:
        gate, self._poller = [self.gate.socket] if self.gate else [], zmq.Poller()
        sources = [each.socket for each in self._sources]
        # In this order a subscription is seen before the frames that were sent after it.
        for socket in (*gate, self.publisher, self.frames, *sources, self.control):
            self._poller.register(socket, zmq.POLLIN)

    def _bind(self, name: str, kind: int, endpoint: str, needs: Role, queue: int) -> zmq.Socket:
        socket = new_socket(self._context, kind, endpoint)
        socket.maxmsgsize, socket.rcvhwm, socket.sndhwm = MAX_MESSAGE_BYTES, queue, queue
        if kind == zmq.XPUB:
            socket.maxmsgsize, socket.xpub_verbose, socket.linger = TOPIC_BYTES, 1, 1000
            socket.rcvhwm, socket.sndhwm = MOST_TOPICS, QUEUED_PREDICTIONS
        if self.gate:
            self.gate.guard(socket, needs)
        try:
            socket.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            reason = zmq.strerror(error.errno or 0)
            raise ConfigError(
                f"cannot listen on {endpoint} ({reason}); choose another with --{name}"
            ) from None
        self.addresses[name] = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        return socket

    def _subscriber(self, source: Source) -> zmq.Socket:
        # No MAXMSGSIZE here: one oversized message would end the subscription for good.
        socket = new_socket(self._context, zmq.SUB, source.endpoint)
        socket.rcvhwm = 100 * QUEUED_FRAMES
        socket.subscribe(source.topic)
        if source.server_key and self.gate:
            ClientKeys(self.gate.secret, read_key(source.server_key)).apply(socket)
        return socket

    def reopen_refused_sources(self) -> None:
        """A publisher that refused our key may since have been given it."""
        if sum(each.reopen_if_refused() for each in self._sources):
            self._register()

    def close(self, linger: int | None = None) -> None:
        for each in self._sources:
            each.close()
        self._context.destroy(linger)

    def poll(self, seconds: float, frames: bool = True) -> list[tuple[zmq.Socket, int]]:
        sockets = self._poller.sockets
        sockets = sockets if frames else [each for each in sockets if each[0] is not self.frames]
        return zmq.zmq_poll(sockets, math.ceil(1000 * seconds))

    def drain_frames(self, most: int = DRAINED_FRAMES) -> list[bytes]:
        """Whatever is queued; never wait for more."""
        bodies, size, receive = [], 0, self.frames.recv
        try:
            for _ in range(most):
                bodies.append(body := receive(NOBLOCK))
                if (size := size + len(body)) > DRAINED_BYTES:
                    break
        except zmq.Again:
            pass
        return bodies

    def drain_source(self, socket: zmq.Socket) -> list[bytes]:
        """The last part of each message. Another runtime's events and blocks are not frames."""
        messages = _queued(socket, DRAINED_FRAMES)
        kept = (
            parts[-1] for parts in messages if not parts[0].bytes.startswith((b"event/", b"block/"))
        )
        return [part.bytes if len(part) <= MAX_MESSAGE_BYTES else b"" for part in kept]

    def requests(self) -> Iterator[Incoming]:
        for *route, body in _queued(self.control, 1):
            client, role = self.gate.sender(body) if self.gate else (None, "admin")
            yield Incoming([part.bytes for part in route], body.bytes, client, role)  # type: ignore[arg-type]

    def read_subscriptions(self) -> list[bytes]:
        """Note what subscribers want, and return the topics newly asked for."""
        asked = []
        for parts in _queued(self.publisher, MOST_TOPICS):
            action, topic = parts[0].bytes[:1], parts[0].bytes[1:]
            if action == b"\x01":
                asked.append(topic)
                self._topics.add(topic if len(self._topics) < MOST_TOPICS else b"")
            elif action == b"\x00":
                self._topics.discard(topic)
        self._wanted.clear()
        return asked

    def wants(self, topic: bytes) -> bool:
        """Blocks go out only if asked for by name, so that they surprise nobody."""
        if (wanted := self._wanted.get(topic)) is None:
            ends = range(len(b"block") if topic.startswith(b"block") else 0, len(topic) + 1)
            wanted = self._wanted[topic] = any(topic[:end] in self._topics for end in ends)
        return wanted

    def publish(self, topic: bytes, bodies: Iterable[bytes]) -> None:
        # pyzmq's friendlier send spends longer on its own arguments than on the message.
        socket, send = self.publisher, RawSocket.send
        for body in bodies:
            send(socket, topic, MORE)
            send(socket, body)


def _queued(socket: zmq.Socket, most: int) -> Iterator[list[zmq.Frame]]:
    for _ in range(most):
        try:
            yield socket.recv_multipart(NOBLOCK, copy=False)
        except zmq.Again:
            return
