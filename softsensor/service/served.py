"""A sensor as the service sees it: its names on the wire, and its health by the wall clock."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from softsensor.engine.effects import Event
from softsensor.engine.frames.predictions import Predictions
from softsensor.engine.sensor import SensorEngine
from softsensor.model.bundle import Bundle
from softsensor.service.config import SensorConfig
from softsensor.tables import iso
from softsensor.wire.predictions import PredictionWriter

LEAST_SILENCE = 10.0  # seconds without frames before subscribers are told


class Wired:
    """As much of a sensor as routing needs."""

    def __init__(self, name: str, bundle: Bundle, config: SensorConfig) -> None:
        self.name, self.bundle, self.prefix = name, bundle, config.prefix
        # Name in a frame: the column that it fills.
        self.columns = {config.prefix + name: column for name, column in bundle.columns.items()}
        known = {name: tag for name, tag in config.aliases.items() if tag in bundle.tags.measured}
        self.columns |= {name: bundle.columns[tag] for name, tag in known.items()}


@dataclass(eq=False)
class Served(Wired):
    sensor: SensorEngine
    config: SensorConfig
    checksum: str  # of the configured bundle
    started_at: float = field(default_factory=time.monotonic)
    heard_at: float | None = None  # when a frame was last predicted, in this process or an earlier
    late_at: float = -math.inf  # when frames last came whose times kept them from being predicted
    latest: Predictions | None = None  # its last row is what stands now
    unannounced: list[Event] = field(default_factory=list)  # from its start, before any socket
    silent: bool = False
    alarmed_at: float = 0.0
    error: str | None = None  # a fault of our own in the last frames
    retrain_error: str | None = None  # why the last retrain failed

    def __post_init__(self) -> None:
        self.rewire()
        self.prediction_topic, self.event_topic, self.block_topic = (
            f"{kind}/{self.name}/".encode() for kind in ("prediction", "event", "block")
        )

    def rewire(self) -> None:
        """Call this when the bundle has changed."""
        super().__init__(self.sensor.name, bundle := self.sensor.bundle, self.config)
        self.writer = PredictionWriter(self.name, bundle.output_names, bundle.specified)

    def resume(self, conditions: Mapping[str, Event]) -> None:
        """Take over what the last process knew: the events that stood, and when frames came."""
        heard = self.sensor.timeline.heard_at
        if outage := conditions.get("no_data"):
            self.silent, heard = True, max(outage["wall"] - outage["silence"], heard or 0.0)
        if heard is not None:
            self.heard_at = time.monotonic() - max(time.time() - heard, 0.0)
        if failure := conditions.get("retrain_failed"):
            self.retrain_error = failure["reason"]

    @property
    def silence(self) -> float:
        return time.monotonic() - (self.started_at if self.heard_at is None else self.heard_at)

    @property
    def frames_are_late(self) -> bool:
        return self.silence > self.patience >= time.monotonic() - self.late_at

    @property
    def outage(self) -> float:
        """How far plant time has run on since the last frame, if frames have stopped."""
        return silence if (silence := self.silence) > self.patience else 0.0

    def date(self, events: Iterable[Event]) -> None:
        """The engine's clock stands still in an outage, so move its events on to their own time."""
        for event in events:
            if event["t"] is not None and (outage := self.outage):
                event |= {"t": event["t"] + outage, "last_frame": event["t"]}

    @property
    def patience(self) -> float:
        """By the live pace, since a model trained on hourly means may be served each second."""
        return self.config.no_data_after or max(LEAST_SILENCE, 3 * self.sensor.timeline.pace)

    def problems(self) -> list[str]:
        found = [
            self._absence() if self.outage else None,
            self.error,
            self.retrain_error and f"the last retrain failed: {self.retrain_error}",
        ]
        return [f"{self.name}: {problem}" for problem in found if problem]

    def _absence(self) -> str:
        if not self.frames_are_late:
            return f"no frames for {self.silence:.0f} s"
        return (
            f"frames arrive, but none has been predicted for {self.silence:.0f} s, since their "
            f"times do not follow {iso(self.sensor.clock)}; check the sender's clock"
        )
