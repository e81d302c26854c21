"""Feed history to the engine in the order in which the plant would have produced it."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.engine.predictions import Flag, Flags, Predictions, grade
from softsensor.engine.sensor import Event, Sensor
from softsensor.engine.settings import Settings
from softsensor.errors import DataError, PluginError
from softsensor.model.bundle import Bundle
from softsensor.tables import QUALITIES, Array, Frames, Lab
from softsensor.training.plugins import Registry
from softsensor.training.retrain import retrain
from softsensor.training.train import Progress

BLOCK_NUMBERS = 500_000  # readings and predictions that are worked on at once


@dataclass
class Run:
    """What was published for each frame, and the events along the way."""

    outputs: tuple[str, ...]
    times: Array
    numbers: Array  # (rows, 3, outputs): value, low, high
    flags: Flags  # (rows, outputs)
    events: list[Event] = field(default_factory=list)

    def record(self, published: Iterable[Predictions]) -> None:
        for each in published:
            first = int(self.times.searchsorted(each.times[0]))
            rows = slice(first, first + len(each.times))
            self.numbers[rows], self.flags[rows] = each.numbers, each.flags

    def values(self, output: str) -> Array:
        return self.numbers[:, 0, self.outputs.index(output)]

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of a predictions file, after `time`."""
        columns: dict[str, np.ndarray] = {}
        for index, name in enumerate(self.outputs):
            for part, suffix in enumerate(("", "_low", "_high")):
                columns[name + suffix] = self.numbers[:, part, index]
            columns[f"{name}_quality"] = np.array(QUALITIES, object)[grade(self.flags[:, index])]
        return columns


def predict(bundle: Bundle, frames: Frames) -> Run:
    """What the bundle would publish for these frames, if no lab ever came."""
    return replay(bundle, frames)


def unseen(labs: Iterable[Lab], until: float) -> list[Lab]:
    """The labs that training up to this time did not know."""
    return [lab for lab in labs if not lab.known_by(until)]


def require_report_times(labs: Iterable[Lab]) -> None:
    if any(lab.reported_at is None for lab in labs):
        raise DataError("some labs have no report time; say how late they come with --lab-delay")


def replay(
    bundle: Bundle,
    frames: Frames,
    labs: Sequence[Lab] = (),
    settings: Settings | None = None,
    progress: Progress = lambda share, step: None,
    registry: Registry | None = None,
) -> Run:
    """Each lab is released before the first frame at or after its report time.

    A retrain takes no time: its candidates go into shadow before the next lab.
    """
    require_report_times(labs)
    frames = _under_tag_names(frames, bundle)
    shape = (len(frames), len(bundle.outputs))
    unanswered = np.full(shape, Flag.BAD | Flag.NO_DATA, np.uint16)
    run = Run(
        bundle.output_names, frames.times, np.full((shape[0], 3, shape[1]), np.nan), unanswered
    )
    sensor = Sensor("replay", bundle, settings)
    most = BLOCK_NUMBERS // (len(bundle.tags) + 3 * len(bundle.outputs))
    known = sorted(
        (lab for lab in labs if lab.output in run.outputs), key=lambda lab: lab.reported_at or 0
    )
    queue = deque(
        zip(frames.times.searchsorted([lab.reported_at or 0 for lab in known]), known, strict=True)
    )
    row = 0
    with threadpool_limits(1):
        while row < len(frames):
            # Frames that wait beyond a jump in time must not see labs from after them.
            while queue and queue[0][0] <= row and not sensor.timeline.aside:
                sensor.lab(queue.popleft()[1])
                registry = _retrain(sensor, registry)
            end = min(max(queue[0][0], row + 1) if queue else len(frames), row + most)
            run.record(sensor.frames(frames.rows(row, end).select(bundle.tags.names).block()))
            registry, row = _retrain(sensor, registry), end
            run.events += sensor.events
            sensor.events, sensor.changed, sensor.retired = [], {}, []
            progress(row / len(frames), "Replaying")
    return run


def _retrain(sensor: Sensor, registry: Registry | None) -> Registry | None:
    while job := sensor.next_job():
        registry = registry or Registry.discover()
        try:
            sensor.finish(job, retrain(job, registry=registry))
        except (PluginError, np.linalg.LinAlgError) as error:
            sensor.fail(job, str(error))
    return registry


def _under_tag_names(frames: Frames, bundle: Bundle) -> Frames:
    names = tuple(
        tag if bundle.aliases.get(tag, tag) in frames.tags else bundle.aliases.get(tag, tag)
        for tag in frames.tags
    )
    if not set(names) & set(bundle.tags.names):
        some = ", ".join(bundle.tags.names[:5])
        raise DataError(f"the frames have none of the model's tags, such as {some}; see --alias")
    return Frames(frames.times, names, frames.values)
