"""Sort the broker's messages into frames, held tags and labs."""

import time
from collections import defaultdict
from collections.abc import Callable

from paho.mqtt.matcher import MQTTMatcher

from softsensor.bridges.inbound import BAD, Frame, HeldTags
from softsensor.bridges.mqtt import messages
from softsensor.bridges.mqtt.config import MOST_TAGS, MqttConfig
from softsensor.errors import Refused
from softsensor.tables import Lab

OWN_TOPICS = ("prediction/", "event/", "status")


class UnreadableLab(Refused):
    """Its text has the start of the message, for nothing else keeps that."""


class Intake:
    def __init__(
        self, config: MqttConfig, frame: Callable[[Frame], object], lab: Callable[[Lab], object]
    ) -> None:
        self._config, self._frame, self._lab = config, frame, lab
        self.held = HeldTags(config.tags)
        self._tags: dict[str, list[str]] = defaultdict(list)
        for name, tag in config.tags.items():
            self._tags[tag.topic].append(name)
        self._filters = MQTTMatcher()
        for kind, filters in (("frame", config.frames), ("lab", config.labs)):
            for each in filters:
                self._filters[each] = kind
        self._own = tuple(f"{config.publish}/{each}" for each in OWN_TOPICS if config.publish)
        # The tags that have come in whole frames, and the latest time of those.
        self._framed: set[str] = set()
        self._last_time = 0.0

    def subscriptions(self) -> list[tuple[str, int]]:
        """Only labs have QoS 1, so they are all that a broker keeps for us while we are away."""
        live = dict.fromkeys([*self._config.frames, *self._tags], 0)
        return list((live | dict.fromkeys(self._config.labs, 1)).items())

    def take(self, topic: str, payload: bytes, retained: bool) -> None:
        """Raises `Refused` for a message that cannot be used."""
        if topic in self._tags:
            self._take_tag(self._tags[topic], payload, retained)
        elif topic.startswith(self._own) or not payload:  # an empty one clears a retained message
            return
        elif "lab" in (kinds := set(self._filters.iter_match(topic))):
            self._lab(_read_lab(payload))
        elif "frame" in kinds and not retained:
            frame = messages.read_frame(payload)
            if len(self._framed) < MOST_TAGS:
                self._framed.update(frame.readings)
            self._last_time = frame.t
            self._frame(frame)

    def _take_tag(self, names: list[str], payload: bytes, retained: bool) -> None:
        try:
            reading, stamp = messages.read_tag(payload)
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
        if self._framed:
            self._frame(Frame(self._last_time, dict.fromkeys(self._framed, BAD)))
            self._framed = set()


def _read_lab(payload: bytes) -> Lab:
    try:
        return messages.read_lab(payload)
    except Refused as error:
        raise UnreadableLab(f"{error}, in {payload[:300].decode(errors='replace')}") from None
