"""From the runtime to the plant: follow what it publishes, and speak up when it falls silent."""

import threading
import time
from collections.abc import Callable, Iterator

from softsensor.bridges.config import Runtime
from softsensor.client import Message, Subscription
from softsensor.logs import Throttle

LOOK_SECONDS = 0.1
LOST = "runtime_lost"


class Listener:
    """Passes on each message of a runtime, and knows whether that is alive."""

    def __init__(self, runtime: Runtime, take: Callable[[Message], None]) -> None:
        self._runtime, self._take = runtime, take
        self.alive: set[str] = set()  # sensors

    def run(self, stop: threading.Event) -> None:
        throttle = Throttle()
        with self._runtime.connect() as client:
            subscription = client.subscribe(topics=("prediction", "event"), wait=False)
            for message in filter(None, follow(subscription, self._runtime.timeout, stop)):
                if message.get("kind") == LOST:
                    self.alive.discard(message["sensor"])
                    throttle.warn(LOST, sensor=message["sensor"])
                elif message.get("kind") == "heartbeat":
                    self.alive.add(message["sensor"])
                self._take(message)


def follow(
    subscription: Subscription, timeout: float, stop: threading.Event
) -> Iterator[Message | None]:
    """What is subscribed to, which must include events, with None in quiet moments.

    A sensor that sends nothing for `timeout`, not even a heartbeat, gets a `runtime_lost` event
    and a bad prediction in the place of its last one.
    """
    heard: dict[str, float] = {}
    latest: dict[str, tuple[Message, float]] = {}
    next_look = 0.0
    while not stop.is_set():
        message = subscription.receive(LOOK_SECONDS)
        now = time.monotonic()
        if message:
            heard[message["sensor"]] = now
            if "kind" not in message and "times" not in message:
                latest[message["sensor"]] = message, now
        yield message
        if now >= next_look:
            next_look = now + LOOK_SECONDS
            for sensor in [name for name, when in heard.items() if now - when > timeout]:
                del heard[sensor]
                yield {"t": time.time(), "sensor": sensor, "kind": LOST}
                if sensor in latest:
                    prediction, when = latest.pop(sensor)
                    yield _withdrawn(prediction, now - when)


def _withdrawn(prediction: Message, later: float) -> Message:
    outputs = prediction["values"]
    chances = prediction.get("off_spec")
    return prediction | {
        **({"off_spec": dict.fromkeys(chances)} if chances else {}),
        "t": prediction["t"] + later,
        **{part: dict.fromkeys(outputs) for part in ("values", "low", "high")},
        "quality": dict.fromkeys(outputs, "bad"),
        "reasons": {output: [LOST] for output in outputs},
    }
