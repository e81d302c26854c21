"""From the plant to the runtime: hold each tag's last reading, and make frames on a clock."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from softsensor.bridges.config import Runtime
from softsensor.errors import NoAnswer, Refused
from softsensor.grades import LONGEST_GRADE, means_no_value
from softsensor.logs import Throttle

SEND_SECONDS = 1.0  # a frame that cannot leave within this is dropped, not sent late
ANSWER_SECONDS = 0.25  # for which an answer from the runtime shows that it is taking frames


class Reading(NamedTuple):
    value: float | str | None  # the runtime takes text for a grade
    quality: str = "good"
    expires: float = math.inf  # by the monotonic clock


BAD = Reading(None, "bad")


def text_reading(text: str, quality: str) -> Reading:
    """Text that is long names no grade, and nor does "NaN" or "I/O Timeout"."""
    named = len(text) <= LONGEST_GRADE and not means_no_value(text)
    return Reading(text, quality) if named and quality != "bad" else BAD


class Frame(NamedTuple):
    t: float
    readings: Mapping[str, Reading]


class HeldTags:
    """Readings count only while the link that would have reported a change is known to live."""

    def __init__(self, tags: Iterable[str]) -> None:
        self.readings = dict.fromkeys(tags, BAD)
        self.trusted_until = -math.inf  # by the monotonic clock

    def forget(self) -> None:
        self.trusted_until, self.readings = -math.inf, dict.fromkeys(self.readings, BAD)

    def now(self) -> dict[str, Reading]:
        now, until = time.monotonic(), self.trusted_until
        return {
            tag: reading if now < min(reading.expires, until) else BAD
            for tag, reading in self.readings.items()
        }


class Sender:
    """Numbers the frames, so that the runtime counts those it missed. For one thread.

    Frames have no receipts, and the sockets would store thousands for a runtime that has stalled.
    So one is sent only if the runtime has just answered a request.
    """

    def __init__(self, runtime: Runtime, source: str) -> None:
        self._client, self._source = runtime.connect(SEND_SECONDS), source
        self._throttle, self.seq = Throttle(), 0
        self._answered_at = -math.inf
        self._sensor: str | None = None  # asked about, since the status of a whole fleet is large

    def _await_runtime(self) -> None:
        if time.monotonic() - self._answered_at > ANSWER_SECONDS:
            try:
                status = self._client.status(self._sensor, brief=True)
                self._sensor = next(iter(status["sensors"]), None)
            except Refused:  # the sensor has been removed
                self._sensor = None
            self._answered_at = time.monotonic()

    def send(self, frame: Frame) -> bool:
        values = {tag: reading.value for tag, reading in frame.readings.items()}
        flagged = {t: r.quality for t, r in frame.readings.items() if r.quality != "good"}
        self.seq += 1
        try:
            self._await_runtime()
            self._client.send(frame.t, values, flagged or None, self.seq, self._source)
        except (NoAnswer, Refused) as error:
            self._throttle.warn("frames_dropped", reason=str(error))
            return False
        return True

    def close(self) -> None:
        self._client.close()


def emit_frames(
    held: HeldTags, period: float, send: Callable[[Frame], object], stop: threading.Event
) -> None:
    """Times are multiples of the period, so the frames of several bridges fall together.

    The last frame says that every tag is bad, for nobody will report on them any more.
    """
    last = None
    while not stop.wait(period - time.time() % period):
        # A timer may fire a little early, and a machine may have been asleep.
        tick = math.floor(time.time() / period + 0.1)
        if held.readings and tick != last:
            send(Frame(tick * period, held.now()))
            last = tick
    if last is not None:
        send(Frame(last * period, dict.fromkeys(held.readings, BAD)))
