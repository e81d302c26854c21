"""A small client for a running softsensor. It needs only pyzmq and msgpack.

with Client() as client, client.subscribe() as predictions:
    client.send(time.time(), {"TI101": 81.2, "FI102": 1450.0})
    print(next(predictions)["values"])
    print(client.lab("S-1042", "butane", sampled_at=time.time() - 3600, value=0.33))
"""

import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import msgpack
import zmq

from softsensor import wire
from softsensor.errors import NoAnswer, Refused
from softsensor.wire.endpoints import Connection, connect, new_socket
from softsensor.wire.keys import ClientKeys

__all__ = ["Client", "ClientKeys", "NoAnswer", "Refused", "Subscription"]

Message = dict[str, Any]
QUEUED_MESSAGES = 100_000
PIECE_BYTES = 1 << 21
RETRY_SECONDS = 1.0  # before a subscription whose key was refused tries again


def _pack(message: Message) -> bytes:
    """numpy's scalars become plain numbers."""
    return msgpack.packb(message, default=lambda scalar: scalar.item())


class Client:
    """Sockets open on first use. Like them, a client belongs to one thread."""

    def __init__(
        self,
        frames: str = wire.FRAMES,
        predictions: str = wire.PREDICTIONS,
        control: str = wire.CONTROL,
        keys: ClientKeys | None = None,
        timeout: float = 5.0,
    ) -> None:
        self._endpoints = {zmq.PUSH: frames, zmq.SUB: predictions, zmq.REQ: control}
        self._keys, self.timeout = keys, timeout
        self._context = zmq.Context()
        self._push: Connection | None = None
        self._request: zmq.Socket | None = None
        self._connections = list[Connection]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Frames still queued get `timeout` seconds to leave."""
        for connection in self._connections:
            connection.close()
        self._context.destroy()

    def _new_socket(self, kind: zmq.SocketType) -> zmq.Socket:
        socket = new_socket(self._context, kind, self._endpoints[kind])
        socket.sndtimeo, socket.rcvhwm = int(1000 * self.timeout), QUEUED_MESSAGES
        if kind == zmq.PUSH:
            # Frames must not pile up for a runtime that is away, to arrive later as if fresh.
            socket.immediate, socket.linger = True, int(1000 * self.timeout)
        if self._keys:
            self._keys.apply(socket)
        return socket

    def _connect(self, kind: zmq.SocketType) -> Connection:
        connection = Connection(partial(self._new_socket, kind), self._endpoints[kind])
        self._connections = [each for each in self._connections if not each.socket.closed]
        self._connections.append(connection)
        return connection

    def _no_answer(self, kind: zmq.SocketType) -> NoAnswer:
        return NoAnswer(
            f"no answer from {self._endpoints[kind]} within {self.timeout:g} s; check that "
            "softsensor is running there and, if it uses keys, that ours is on its list"
        )

    def _send(self, message: Message) -> None:
        body = _pack(message)
        if len(body) > wire.MAX_MESSAGE_BYTES:
            raise Refused(f"a message may be at most {wire.MAX_MESSAGE_BYTES} bytes")
        self._push = self._push or self._connect(zmq.PUSH)
        try:
            self._push.socket.send(body)
        except zmq.Again:
            self._push.reopen_if_refused()
            raise self._no_answer(zmq.PUSH) from None

    def send(
        self,
        t: float,
        values: Mapping[str, Any],
        quality: Mapping[str, str] | None = None,
        seq: int | None = None,
        source: str | None = None,
    ) -> None:
        """Send one frame. `source` tells apart the `seq` counters of several senders."""
        extras = {"quality": quality and dict(quality), "seq": seq, "source": source}
        given = {key: value for key, value in extras.items() if value is not None}
        self._send({"t": t, "values": dict(values)} | given)

    def send_rows(self, times: Any, tags: Sequence[str], rows: Any) -> None:
        """Send many frames in few messages. `rows` is (times, tags), with NaN for missing."""
        import numpy as np

        times, rows = np.asarray(times, "<f8"), np.asarray(rows, "<f8")
        if rows.shape != (len(times), len(tags)):
            raise Refused(f"rows must be {len(times)} times by {len(tags)} tags, not {rows.shape}")
        step = max(min(wire.MAX_LIST, PIECE_BYTES // (8 * len(tags) + 8)), 1)
        for first in range(0, len(times), step):
            part = slice(first, first + step)
            self._send(
                {"tags": [*tags], "times": times[part].tobytes(), "rows": rows[part].tobytes()}
            )

    def request(self, op: str, **fields: Any) -> Message:
        """One control request. Raises `Refused` with the runtime's reason, or `NoAnswer`."""
        if (socket := self._request) is None:
            connect(socket := self._new_socket(zmq.REQ), self._endpoints[zmq.REQ])
            self._request = socket
        socket.send(_pack({"op": op} | {k: v for k, v in fields.items() if v is not None}))
        if not socket.poll(int(1000 * self.timeout)):
            socket.close()  # which also drops the request, if it never left
            self._request = None
            raise self._no_answer(zmq.REQ)
        reply = msgpack.unpackb(socket.recv())
        if not reply["ok"]:
            raise Refused(reply["error"])
        return reply

    def lab(
        self,
        id: str | None,
        output: str,
        sampled_at: float | None = None,
        value: float | None = None,
        *,
        attempts: int = 3,
        **more: Any,
    ) -> Message:
        """Send a lab result until its receipt comes. A resend does no harm.

        `more` may hold `sensor`, `revision`, `censored` and `withdrawn`.
        """
        fields = {"id": id, "output": output, "sampled_at": sampled_at, "value": value} | more
        for _ in range(attempts - 1):
            try:
                return self.request("lab", **fields)
            except NoAnswer:
                continue
        return self.request("lab", **fields)

    def status(self, sensor: str | None = None, brief: bool | None = None) -> Message:
        """`brief` leaves out gains, bias and settled value. A large fleet does so by default."""
        return self.request("status", sensor=sensor, brief=brief)

    def explain(
        self, output: str, since: float, until: float | None = None, sensor: str | None = None
    ) -> Message:
        """Why the value has moved since this time: its change, split among tags, labs and other."""
        return self.request("explain", output=output, since=since, until=until, sensor=sensor)

    def install(self, bundle: bytes, sensor: str | None = None) -> Message:
        """Put a newly trained bundle live, given as the contents of its file."""
        for offset in range(0, max(len(bundle), 1), PIECE_BYTES):
            data = bundle[offset : offset + PIECE_BYTES]
            reply = self.request(
                "install", sensor=sensor, offset=offset, size=len(bundle), data=data
            )
        return reply

    def subscribe(
        self, sensor: str | None = None, topics: Sequence[str] = ("prediction",), wait: bool = True
    ) -> "Subscription":
        """Listen to `prediction`, `event` or `block` messages, of one sensor or all.

        With `wait`, this returns once the runtime has the subscription, so nothing is missed.
        """
        subscription = Subscription(self._connect(zmq.SUB), sensor, topics)
        if wait and not subscription.confirm(self.timeout):
            subscription.close()
            raise self._no_answer(zmq.SUB)
        return subscription


class Subscription:
    """Iterate over it, or call `receive`. Events have a `kind`; predictions and blocks do not."""

    def __init__(self, connection: Connection, sensor: str | None, topics: Sequence[str]) -> None:
        self._connection, self._early = connection, deque[Message]()
        self._suffix = f"/{sensor}/" if sensor else "/"
        self._events = "event" in topics
        self._topics = sorted(topics, key=lambda topic: topic == "event")
        self._subscribe()

    def _subscribe(self) -> None:
        self.socket, self._retry_at = self._connection.socket, time.monotonic() + RETRY_SECONDS
        self.socket.rcvtimeo = int(1000 * RETRY_SECONDS)
        for topic in self._topics:
            self.socket.subscribe(topic + self._suffix)

    def _retry_if_refused(self) -> None:
        if time.monotonic() >= self._retry_at and self._connection.reopen_if_refused():
            self._subscribe()

    def confirm(self, timeout: float) -> bool:
        """The runtime answers a subscription to events with a heartbeat, and ours is the last."""
        if not self._events:
            self.socket.subscribe("event" + self._suffix)
        deadline, heard = time.monotonic() + timeout, False
        while not heard and self.socket.poll(max(int(1000 * (deadline - time.monotonic())), 0)):
            self._early.append(self._read())
            heard = "kind" in self._early[-1]
        if not self._events:
            self.socket.unsubscribe("event" + self._suffix)
            self._early = deque(each for each in self._early if "kind" not in each)
        return heard

    def _read(self) -> Message:
        self.socket.recv()
        message = msgpack.unpackb(self.socket.recv())
        return _with_arrays(message) if "times" in message else message

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, or None if there is none within `timeout` seconds."""
        if self._early:
            return self._early.popleft()
        left = math.inf if timeout is None else timeout
        while not self.socket.poll(int(1000 * min(left, RETRY_SECONDS))):
            self._retry_if_refused()
            if (left := left - RETRY_SECONDS) <= 0:
                return None
        return self._read()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        while not self._early:
            try:
                return self._read()
            except zmq.Again:
                self._retry_if_refused()
        return self._early.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()


def _with_arrays(block: Message) -> Message:
    import numpy as np

    for key in block.keys() & {"values", "low", "high", "off_spec", "quality"}:
        kind = "u1" if key == "quality" else "<f8"
        block[key] = np.frombuffer(block[key], kind).reshape(-1, len(block["outputs"]))
    block["times"] = np.frombuffer(block["times"], "<f8")
    return block
