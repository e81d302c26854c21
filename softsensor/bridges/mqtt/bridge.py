"""Frames and labs from a broker to the runtime, and predictions and events back."""

import threading
from contextlib import closing, suppress
from functools import partial
from queue import Empty, Full, Queue

from pydantic_core import to_json

from softsensor.bridges.inbound import SEND_SECONDS, Frame, Sender, emit_frames
from softsensor.bridges.mqtt.broker import RETRY_SECONDS, Link
from softsensor.bridges.mqtt.config import MqttConfig
from softsensor.bridges.mqtt.intake import Intake
from softsensor.bridges.outbound import Listener
from softsensor.bridges.outbox import Outbox
from softsensor.bridges.state import open_state
from softsensor.bridges.threads import beside, run_together
from softsensor.client import Message
from softsensor.logs import Throttle, log

MOST_QUEUED = 10_000  # in each direction; later messages are dropped
WILDCARDS = str.maketrans("+#", "__")  # allowed in a sensor's name, but not in a topic


class Bridge:
    """One thread each talks to the broker, sends frames, listens to the runtime and sends labs."""

    def __init__(self, config: MqttConfig, outbox: Outbox) -> None:
        self._config, self._throttle = config, Throttle()
        self._frames, self._published = Queue[Frame](MOST_QUEUED), Queue[Message](MOST_QUEUED)
        self._intake = Intake(config, self._queue_frame, lambda lab: outbox.put([(lab, "none")]))
        self._link = Link(config.broker, self._intake, self._warn)
        self.listener = Listener(config.runtime, self._queue_published)
        self._status: str | None = None  # as last published in this session
        if config.publish:
            self._link.client.will_set(f"{config.publish}/status", "offline", 1, retain=True)

    def _warn(self, kind: str, **fields: str) -> None:
        """Every lab that is lost gets a line."""
        (log.error if kind == "lab_unreadable" else self._throttle.warn)(kind, **fields)

    def _queue_frame(self, frame: Frame) -> None:
        try:
            self._frames.put_nowait(frame)
        except Full:
            self._throttle.warn("frames_dropped", reason="the runtime cannot keep up")

    def send_frames(self, stop: threading.Event) -> None:
        config, held = self._config, self._intake.held
        source = f"mqtt/{config.broker.client_id}"
        with closing(Sender(config.runtime, source)) as sender:
            with beside(partial(emit_frames, held, config.period, self._queue_frame)) as failed:
                while not (stop.is_set() or failed.is_set()):
                    self._send_queued(sender, SEND_SECONDS / 10)
            self._send_queued(sender, SEND_SECONDS / 10)

    def _send_queued(self, sender: Sender, wait: float) -> None:
        with suppress(Empty):
            for _ in range(MOST_QUEUED):
                if not sender.send(self._frames.get(timeout=wait)):
                    while self._frames.get_nowait():  # by the time it is back, these are old
                        sender.seq += 1

    def _queue_published(self, message: Message) -> None:
        try:
            if self._link.ready:  # or else it would arrive later, as if fresh
                self._published.put_nowait(message)
                self._link.wake()
        except Full:
            self._throttle.warn("predictions_dropped", reason="the broker cannot keep up")

    def talk(self, stop: threading.Event) -> None:
        while problem := self._link.session(stop, self._publish):
            self._throttle.warn("broker_lost", host=self._config.broker.host, reason=problem)
            self._status, self._published = None, Queue(MOST_QUEUED)
            if stop.wait(RETRY_SECONDS):
                return
        if self._config.publish:
            self._announce("offline")

    def close(self) -> None:
        self._link.close()

    def _publish(self) -> None:
        if not self._link.ready:
            return
        status = "online" if self.listener.alive else "no_runtime"
        if self._status is None:
            log.info("connected", host=self._config.broker.host)
        if self._config.publish and status != self._status:
            self._announce(status)
        self._status = status
        # While paho has not written one message, it gets no more: its queue has no limit.
        while not (self._published.empty() or self._link.client.want_write()):
            message = self._published.get_nowait()
            kind = "event" if "kind" in message else "prediction"
            topic = f"{self._config.publish}/{kind}/{message['sensor'].translate(WILDCARDS)}"
            qos = int(message.get("kind", "heartbeat") != "heartbeat")
            self._link.client.publish(topic, to_json(message, inf_nan_mode="null"), qos)

    def _announce(self, status: str) -> None:
        self._link.client.publish(f"{self._config.publish}/status", status, retain=True)


def run(config: MqttConfig) -> None:
    with open_state(config.state, "mqtt") as state:
        outbox = Outbox(state, config.runtime)
        bridge = Bridge(config, outbox)
        listeners = [bridge.listener.run] if config.publish else []
        with closing(bridge):
            run_together(bridge.talk, bridge.send_frames, outbox.deliver, *listeners)
