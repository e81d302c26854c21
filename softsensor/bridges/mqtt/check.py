"""The MQTT bridge's dry run. It only listens."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing

from softsensor.bridges.checks import Finding, check_clock, check_runtime, some
from softsensor.bridges.inbound import Frame
from softsensor.bridges.mqtt.broker import Link
from softsensor.bridges.mqtt.config import MqttConfig
from softsensor.bridges.mqtt.intake import Intake

LOOK_SECONDS = 0.1  # between looks at the held tags, of which there may be thousands


class Heard:
    """What a bridge would have been given."""

    def __init__(self, config: MqttConfig) -> None:
        self.refused: dict[str, str] = {}  # topic: why
        self.framed: dict[str, float] = {}  # tag: how far its frame's time was ahead of our clock
        self.fresh: set[str] = set()  # of those under [tags]
        self.outputs: set[str] = set()
        self._intake = Intake(config, self._take_frame, lambda lab: self.outputs.add(lab.output))
        self._link = Link(config.broker, self._intake, self._refuse, guest=True)

    def listen(self, seconds: float) -> str | None:
        """Returns what went wrong."""
        stop, deadline = threading.Event(), time.monotonic() + seconds
        answered, next_look = False, 0.0

        def step() -> None:
            nonlocal answered, next_look
            answered |= self._link.ready
            if time.monotonic() >= next_look:
                next_look, held = time.monotonic() + LOOK_SECONDS, self._intake.held.now()
                self.fresh.update(tag for tag, each in held.items() if each.value is not None)
            if time.monotonic() > deadline:
                stop.set()

        with closing(self._link):
            return self._link.session(stop, step) or (None if answered else "it does not answer")

    def _take_frame(self, frame: Frame) -> None:
        if self._link.ready:  # or else it is our own, to say that the link has ended
            self.framed |= dict.fromkeys(frame.readings, frame.t - time.time())

    def _refuse(self, kind: str, topic: str, reason: str) -> None:
        self.refused[topic] = reason


def dry_run(config: MqttConfig, seconds: float) -> Iterator[Finding]:
    heard, place = Heard(config), "the broker at {}:{}".format(*config.broker.address)
    if problem := heard.listen(seconds):
        yield Finding("problem", f"{place}: {problem}")
    else:
        yield Finding("ok", f"reached {place}")
        yield from _check_silence(config, heard, seconds)
    yield from (Finding("problem", f"{topic}: {why}") for topic, why in heard.refused.items())
    if heard.framed:
        yield check_clock("the frames' publisher", max(heard.framed.values(), key=abs))
    yield from check_runtime(
        config.runtime,
        tags={*config.tags, *heard.framed},
        outputs=heard.outputs,
        period=config.period if config.tags else None,
        frame_time=time.time() + min(heard.framed.values(), default=0),
        listens=bool(config.publish),
    )


def _check_silence(config: MqttConfig, heard: Heard, seconds: float) -> Iterator[Finding]:
    if silent := config.tags.keys() - heard.fresh:
        yield Finding("warning", f"no fresh, usable value of {some(silent)} came in {seconds:g} s")
    if config.frames and not heard.framed:
        yield Finding("warning", f"no frame came in {seconds:g} s; try a longer --listen")
