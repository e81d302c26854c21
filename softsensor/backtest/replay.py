"""Feed history to the engine in the order in which the plant would have produced it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.engine.effects import Effects, Event
from softsensor.engine.frames.predictions import Flag, Flags, grade
from softsensor.engine.labs.ledger import Receipt
from softsensor.engine.sensor import SensorEngine
from softsensor.engine.settings import Settings
from softsensor.errors import DataError, PluginError, Refused
from softsensor.model.bundle import Bundle
from softsensor.tables import QUALITIES, Array, Frames, Lab, in_arrival_order
from softsensor.training.fitting import Progress
from softsensor.training.plugins import Registry
from softsensor.training.retrain import retrain

BLOCK_NUMBERS = 500_000  # readings and predictions that are worked on at once


@dataclass
class Run:
    """What was published for each frame, and the events along the way."""

    outputs: tuple[str, ...]
    times: Array
    numbers: Array  # (rows, 3, outputs): value, low, high
    flags: Flags  # (rows, outputs)
    events: list[Event] = field(default_factory=list)
    specified: tuple[str, ...] = ()  # the outputs that have a specification
    off_spec: Array | None = None  # (rows, outputs): the chance of being off it

    def record(self, effects: Effects) -> None:
        self.events += effects.events
        for each in effects.predictions:
            first = int(self.times.searchsorted(each.times[0]))
            rows = slice(first, first + len(each.times))
            if each.times[0] < self.times[0]:  # set aside in an earlier call, and answered now
                continue
            self.numbers[rows], self.flags[rows] = each.numbers, each.flags
            if self.off_spec is not None:
                self.off_spec[rows] = each.off_spec

    @classmethod
    def unanswered(cls, outputs: tuple[str, ...], times: Array) -> "Run":
        flags = np.full((len(times), len(outputs)), Flag.BAD | Flag.NO_DATA, np.uint16)
        return cls(outputs, times, np.full((len(times), 3, len(outputs)), np.nan), flags)

    @classmethod
    def of(cls, bundle: Bundle, times: Array) -> "Run":
        run = cls.unanswered(bundle.output_names, times)
        if bundle.specified:
            run.specified, run.off_spec = bundle.specified, np.full(run.flags.shape, np.nan)
        return run

    def values(self, output: str) -> Array:
        return self.numbers[:, 0, self.outputs.index(output)]

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of a predictions file, after `time`."""
        columns: dict[str, np.ndarray] = {}
        for index, name in enumerate(self.outputs):
            for part, suffix in enumerate(("", "_low", "_high")):
                columns[name + suffix] = self.numbers[:, part, index]
            columns[f"{name}_quality"] = np.array(QUALITIES, object)[grade(self.flags[:, index])]
            if self.off_spec is not None and name in self.specified:
                columns[f"{name}_off_spec"] = self.off_spec[:, index]
        return columns


def predict(bundle: Bundle, frames: Frames, progress: Progress = lambda share, step: None) -> Run:
    """What the bundle would publish for these frames, if no lab ever came."""
    return replay(bundle, frames, settings=Settings(labs_overdue_after=np.inf), progress=progress)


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
    frames, sensor = under_tag_names(frames, bundle), SensorEngine("replay", bundle, settings)
    run = Run.of(sensor.bundle, frames.times)
    most = BLOCK_NUMBERS // (len(bundle.tags) + 3 * len(bundle.outputs))
    queue, row = deque(in_arrival_order(frames.times, labs)), 0

    def take(effects: Effects) -> None:
        run.record(effects)
        for each in retrain_in_place(sensor, registry) if effects.learning_changed else ():
            run.record(each)

    with threadpool_limits(1):
        while row < len(frames):
            # Frames that wait beyond a jump in time must not see labs from after them.
            while queue and queue[0][0] <= row and not sensor.timeline.aside:
                lab = queue.popleft()[1]
                try:
                    take(sensor.lab(lab))
                except Refused as error:
                    take(sensor.turn_away(lab, Receipt(lab.id, lab.output, "rejected", str(error))))
            if not row % most:
                block = frames.rows(row, row + most).select(sensor.bundle.tags.names).block()
            first = row - row % most
            end = min(max(queue[0][0], row + 1) if queue else len(frames), first + most)
            take(sensor.frames(block.take(slice(row - first, end - first))))
            progress(min(row := end, len(frames)) / len(frames), "Replaying")
    return run


def retrain_in_place(sensor: SensorEngine, registry: Registry | None = None) -> Iterator[Effects]:
    """Carry out the retrains that are due, here and now."""
    while sensor.wants_retrain:
        yield (started := sensor.start_job())
        assert started.job
        try:
            candidates = retrain(started.job, registry=registry)
        except (PluginError, np.linalg.LinAlgError) as error:
            yield sensor.fail_job(started.job, str(error))
        else:
            yield sensor.finish_job(started.job, candidates)


def under_tag_names(frames: Frames, bundle: Bundle) -> Frames:
    names = tuple(
        tag if bundle.aliases.get(tag, tag) in frames.tags else bundle.aliases.get(tag, tag)
        for tag in frames.tags
    )
    if not set(names) & set(bundle.tags.measured):
        some = ", ".join(bundle.tags.measured[:5])
        raise DataError(f"the frames have none of the model's tags, such as {some}; see --alias")
    return Frames(frames.times, names, frames.values)
