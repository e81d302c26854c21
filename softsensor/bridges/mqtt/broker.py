"""The link to a broker: TLS, login, and subscriptions that outlive a reconnect."""

import math
import ssl
import threading
from collections.abc import Callable
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from softsensor.bridges.mqtt.config import Broker
from softsensor.bridges.mqtt.intake import Intake
from softsensor.errors import ConfigError, Refused

MOST_QUEUED = 1000  # events that wait for the broker; later ones are dropped
RETRY_SECONDS = 1.0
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
        client.on_message = self._message
        self._asked: dict[int | None, list[tuple[str, int]]] = {}
        self._refusal: str | None = None
        self.ready = False  # connected, and each subscription answered

    def session(self, stop: threading.Event, step: Callable[[], None]) -> str | None:
        """Stay connected until told to stop, calling `step` often. Returns what went wrong."""
        self._refusal = None
        try:
            self.client.connect(*self._config.address, int(self._config.keepalive))
            while not stop.is_set():
                if code := self.client.loop(0.02):
                    return self._refusal or paho.error_string(code)
                step()
        except OSError as error:
            return str(error)
        finally:
            self.ready = False
            self._intake.lose()
        return None

    def _connected(self, client: paho.Client, _: Any, flags: Any, code: Any, more: Any) -> None:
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
            self._warn("message_refused", topic=message.topic, reason=str(error))


def _tls(config: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ca)
        if config.certificate:
            context.load_cert_chain(config.certificate, config.private_key, password="")
    except OSError as error:
        files = filter(None, (config.ca, config.certificate, config.private_key))
        raise ConfigError(
            f"cannot load {', '.join(map(str, files))}: {error.strerror}; "
            "they must be PEM files, with no passphrase"
        ) from None
    return context
