"""The link to a broker: TLS, login, and subscriptions that outlive a reconnect."""

import math
import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from softsensor.bridges.mqtt.config import Broker
from softsensor.bridges.mqtt.intake import Intake, UnreadableLab
from softsensor.errors import ConfigError, Refused

MOST_QUEUED = 1000  # events that wait for the broker; later ones are dropped
RETRY_SECONDS, IDLE_SECONDS = 1.0, 0.1
SUBSCRIBED_AT_ONCE = 8  # the least that hosted brokers allow in one request


class Link:
    def __init__(
        self, config: Broker, intake: Intake, warn: Callable[..., None], guest: bool = False
    ) -> None:
        """A guest has an id of its own and leaves no session, so a running bridge is not upset."""
        self._config, self._intake, self._warn = config, intake, warn
        name = config.client_id + "-check" * guest
        self.client = client = paho.Client(CallbackAPIVersion.VERSION2, name, clean_session=guest)
        client.max_queued_messages_set(MOST_QUEUED)
        if config.tls:
            client.tls_set_context(_tls(config))
        if config.login:
            client.username_pw_set(config.login.username, config.login.password())
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_message, client.on_socket_open = self._message, _send_at_once
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._asked: dict[int | None, list[tuple[str, int]]] = {}
        self._refusal: str | None = None
        self._answered = False  # in this session
        self.ready = False  # connected, and each subscription answered

    def session(self, stop: threading.Event, step: Callable[[], None]) -> str | None:
        """Stay connected until told to stop, calling `step` often. Returns what went wrong."""
        self._refusal, self._answered = None, False
        try:
            self.client.connect(*self._config.address, int(self._config.keepalive))
            while not stop.is_set():
                self._wait()
                if code := self.client.loop(0):
                    return self._refusal or self._explain(paho.error_string(code))
                step()
        except (ssl.SSLError, ConnectionResetError) as error:
            return self._explain(str(error))
        except OSError as error:
            return str(error)
        finally:
            self.ready = False
            self._intake.lose()
        return None

    def wake(self) -> None:
        """From any thread: have `step` called now."""
        with suppress(BlockingIOError):  # then it has been asked often enough
            self._waker.send(b"!")

    def close(self) -> None:
        self.client.disconnect()
        self._woken.close()
        self._waker.close()

    def _wait(self) -> None:
        """For the broker or a `wake`. paho's own wait ends only for the broker."""
        line: Any = self.client.socket()
        if line and not (self._config.tls and line.pending()):
            unwritten = [line] if self.client.want_write() else []
            if self._woken in select.select([line, self._woken], unwritten, [], IDLE_SECONDS)[0]:
                self._woken.recv(4096)

    def _explain(self, failure: str) -> str:
        """A broker that dislikes our TLS hangs up before its first answer, and gives no reason."""
        config = self._config
        if self._answered:
            return failure
        if "CERTIFICATE_VERIFY_FAILED" in failure:
            fix = "check `ca`, and that `host` is a name in the broker's certificate"
        elif not config.tls:
            fix = "the broker may expect TLS on this port; see `tls`"
        elif config.certificate:
            fix = "check that the broker trusts our `certificate`, and has TLS on this port"
        else:
            fix = "the broker may want a `certificate` from us, or have no TLS on this port"
        return f"{failure.rstrip('.')}; {fix}"

    def _connected(self, client: paho.Client, _: Any, flags: Any, code: Any, more: Any) -> None:
        self._answered = True
        if code.is_failure:
            self._refusal = f"the broker refused us ({code}); check [broker.login]"
            return
        wanted, self._asked = self._intake.subscriptions(), {}
        for first in range(0, len(wanted), SUBSCRIBED_AT_ONCE):
            topics = wanted[first : first + SUBSCRIBED_AT_ONCE]
            self._asked[client.subscribe(topics)[1]] = topics
        self._intake.held.trusted_until, self.ready = math.inf, not wanted

    def _subscribed(self, client: paho.Client, _: Any, mid: int, codes: Any, more: Any) -> None:
        for (topic, _qos), code in zip(self._asked.pop(mid, []), codes, strict=False):
            if code.is_failure:
                self._warn("subscription_refused", topic=topic, reason="the broker denies it")
        self.ready = not self._asked

    def _message(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        """The broker has its acknowledgement only when this returns, with a lab on the disk."""
        try:
            self._intake.take(message.topic, bytes(message.payload), bool(message.retain))
        except Refused as error:
            kind = "lab_unreadable" if isinstance(error, UnreadableLab) else "message_refused"
            self._warn(kind, topic=message.topic, reason=str(error))


def _send_at_once(client: paho.Client, _: Any, line: Any) -> None:
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)


def _tls(config: Broker) -> ssl.SSLContext:
    files = [config.ca]
    try:
        context = ssl.create_default_context(cafile=config.ca)
        if config.certificate:
            files = [config.certificate, config.private_key]
            context.load_cert_chain(config.certificate, config.private_key, password="")
    except OSError as error:
        names = " and ".join(str(file) for file in files if file)
        rule = "; give PEM files, and the certificate's own key with no passphrase"
        raise ConfigError(
            f"cannot load {names}: {error.strerror}" + rule * isinstance(error, ssl.SSLError)
        ) from None
    return context
