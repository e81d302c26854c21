"""Sort the broker's live messages into frames and held tags.

They come on a clean session: in one that persists, a broker may store them and replay them as new.
"""

import time
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage

from softsensor.bridges.inbound import BAD, Frame, HeldTags
from softsensor.bridges.mqtt.config import MOST_TAGS, MqttConfig
from softsensor.bridges.mqtt.messages import Reader
from softsensor.bridges.mqtt.sparkplug.host import Host
from softsensor.bridges.mqtt.topics import Topics
from softsensor.errors import Refused


class Intake:
    def __init__(
        self,
        config: MqttConfig,
        frame: Callable[[Frame], object],
        history: Callable[[Frame], object],
        warn: Callable[..., None],
    ) -> None:
        self._config, self._frame, self._warn = config, frame, warn
        self.held, self._topics = HeldTags(config.tags), Topics(config)
        self.sparkplug = Host(config, self.held, history, warn)
        self._reader, self._topic = Reader(config.not_quality, self._doubt), ""
        # The tags that have come in whole frames, and the latest time of those.
        self._framed: set[str] = set()
        self._last_time = 0.0

    def start(self, resumed: bool) -> tuple[dict[str, int], list[str]]:
        return dict.fromkeys(self._topics.live, 0), []

    def confirm(self) -> None:
        """Vouch for the held readings for as long as a dead link can go unnoticed."""
        self.held.trusted_until = time.monotonic() + 2 * self._config.broker.keepalive

    def denied(self, topic: str, reason: str) -> None:
        self._warn("subscription_refused", topic=topic, reason=reason)

    def _doubt(self, reason: str) -> None:
        self._warn("quality_unknown", topic=self._topic, reason=reason)

    def take(self, message: MQTTMessage) -> None:
        self._topic, payload = message.topic, bytes(message.payload)
        try:
            match self._topics.kind(self._topic):
                case "tag":
                    self._take_tag(self._topics.tags[self._topic], payload, bool(message.retain))
                case "sparkplug" if not message.retain:
                    self.sparkplug.take(self._topic, payload)
                case "frame" if payload and not message.retain:  # an empty one only clears a topic
                    self._take_frames(payload)
        except Refused as error:
            self._warn("message_refused", topic=self._topic, reason=str(error))

    def _take_frames(self, payload: bytes) -> None:
        for frame in self._reader.frames(payload):
            if len(self._framed) < MOST_TAGS:
                self._framed.update(frame.readings)
            self._frame(frame)
        self._last_time = frame.t

    def _take_tag(self, names: list[str], payload: bytes, retained: bool) -> None:
        try:
            reading, stamp = self._reader.tag(payload)
        except Refused:
            self.held.readings.update(dict.fromkeys(names, BAD))
            raise
        if retained and stamp is None:  # it may be years old
            return
        age = 0.0 if stamp is None else abs(time.time() - stamp)
        for name in names:
            left = self._config.patience(self._config.tags[name]) - age
            self.held.readings[name] = reading._replace(expires=time.monotonic() + left)

    def lose(self) -> None:
        """The broker is gone. The publisher's clock is not ours, so its last time is used again."""
        self.held.forget()
        self.sparkplug.lose()
        if self._framed:
            self._frame(Frame(self._last_time, dict.fromkeys(self._framed, BAD)))
            self._framed = set()
