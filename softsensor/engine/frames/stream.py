"""The path of a frame: screen, window features, model, grade, archive."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsensor.engine.frames.grading import KNOTS, Evidence, Grader
from softsensor.engine.frames.history import FrameHistory, inputs
from softsensor.engine.frames.path import take_in, work_out
from softsensor.engine.frames.predictions import Flag, Predictions
from softsensor.engine.frames.reasons import TagReasons
from softsensor.engine.frames.specification import Specifications
from softsensor.engine.settings import Settings
from softsensor.formats.codec import stored
from softsensor.model.bundle import Bundle
from softsensor.model.composite import Composite
from softsensor.model.imputation import variance_by_tag
from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.screen import IMPUTATION_STEPS, Screen
from softsensor.model.windows import WindowBuffer, Windows, bracket
from softsensor.tables import Array, Block, Frames

STOPPED = "the unit was stopped at its sample time"
NO_FRAMES = "no frames were received around its sample time"
_PUBLISHED = ("published", "spread", "half_width")
LEAST_PUBLISHED = 0.9  # the share of a composite's window that must have had a value


@stored("matched_sample")
@dataclass(frozen=True, eq=False)
class MatchedSample:
    """The plant at a lab's sample time, and what was published for one output then."""

    features: NDArray[np.float32]
    published: float  # NaN if nothing was
    spread: float
    half_width: float
    imputation: tuple[float, float] = (0.0, 0.0)  # as in `Samples`
    bias_only: bool = False


@stored("stream")
class SavedStream(NamedTuple):
    layout: int
    screen: tuple[str, Array]
    clock: tuple[float, ...]
    blends: tuple[tuple[float, ...], ...]
    resume_from: Mapping[str, float]


class Stream:
    def __init__(self, bundle: Bundle, history: FrameHistory, settings: Settings) -> None:
        self._bundle, self.history, self._settings = bundle, history, settings
        self._names = bundle.output_names, bundle.tags.names
        self.screen, self._buffer = Screen(bundle.tags), self._new_buffer()
        self.grader = Grader(bundle.tags, bundle.windows, bundle.outputs, settings.coverage)
        self._blend_seconds = settings.blend or max(10 * bundle.tags.period, 60.0)
        self.predictor, self._row = Predictor(bundle.outputs), history.layouts[-1].row
        idle = [name for name, each in settings.tags.items() if each.out_of_service]
        self._reasons = TagReasons(bundle.tags, idle)
        self._specifications = Specifications(bundle) if bundle.specified else None
        # How far back from its sample time a lab needs frames.
        self.reach = bundle.windows.reach + max(x.structure.sample_window for x in bundle.outputs)
        self._resume_from: dict[str, float] = {}

    def _new_buffer(self, windows: Windows | None = None) -> WindowBuffer:
        tags = self._bundle.tags
        return WindowBuffer(windows or self._bundle.windows, tags.max_gap, tags.column("memory"))

    def serve(self, index: int, model: OutputModel, evidence: Evidence) -> None:
        self.predictor.serve(index, model, evidence.withheld_at)
        self.grader.update(index, model, evidence)

    def predict(self, block: Block, model: int) -> tuple[Predictions, int]:
        """It stops early once a tag that matters is found stuck, and returns that tag, or -1."""
        published, records, stuck = self._answer(block, model, self.grader.watched)
        self.history.add(records)
        if self._specifications:
            stds = records.view(self._row)[:, 0]["half_width"] / self.grader.outputs["z"]
            published.off_spec = self._specifications.chances(published.numbers[:, 0], stds)
        return published, stuck

    def back_date(self, tag: int, clock: float) -> float:
        """Count a stuck tag as imputed from when it last moved. Returns that time."""
        since, profile = float(self.screen.state["changed"][tag]), self._bundle.tags.each[tag]
        rows = self.history.rows(since, clock)
        rows = rows[(rows["time"] > since) & (rows["time"] <= clock)]
        moved = profile.spread * np.sqrt(2 - 2 * np.exp((since - rows["time"]) / profile.memory))
        steps = np.ceil(np.minimum(moved, 1.9) * IMPUTATION_STEPS)
        rows["imputation_std"][:, tag] = np.maximum(rows["imputation_std"][:, tag], steps)
        self.history.replace(rows)
        return since

    def record(self, block: Block) -> None:
        """Add frames to the history, for the labs sampled then, with nothing published."""
        records = self._answer(block, 0, np.zeros(len(self._bundle.tags), np.bool_))[1]
        records.view(self._row)[list(_PUBLISHED)] = np.nan
        self.history.add(records)

    def _answer(self, block: Block, model: int, watched: Any) -> tuple[Predictions, Any, int]:
        (times, values, marks), buffer, grader = block, self._buffer, self.grader
        (rows, tags), outputs = values.shape, len(grader.outputs)
        seen, faults = np.empty((2, rows, tags)), np.empty((rows, tags), np.uint8)
        states, last = np.empty((2, rows), np.bool_), grader.clock[0] if self._resume_from else 0
        buffer.reserve(rows)
        rows, stuck, knots = take_in(
            self.screen.parts, buffer.writing, grader.clock, watched, buffer.count,
            times, values, marks, seen, faults, states,
        )  # fmt: skip
        if stuck >= 0:
            times, faults = times[:rows], faults[:rows]
        if knots < 0:
            buffer.extend(times, seen[0], seen[1])
        else:
            buffer.count = knots
        if self._resume_from:
            self._resume(last, times[:1], seen[0, :1], seen[1, :1])
        numbers, flags = np.empty((rows, 3, outputs)), np.empty((rows, outputs), np.uint16)
        records = np.empty((rows, self._row.itemsize), np.uint8)
        work_out(
            buffer.reading, self.predictor.parts, grader.parts, buffer.count,
            times, seen, faults, states, numbers, flags, records,
        )  # fmt: skip
        published = Predictions(
            model, *self._names, times, numbers, flags, faults, grader.weights, self._reasons,
            grader.revision,
        )  # fmt: skip
        return published, records, stuck

    def prime(self) -> None:
        """Run the end of the training history through."""
        bundle = self._bundle
        self.record(Frames(bundle.tail_times, bundle.tags.names, bundle.tail_values).block())
        self.screen.expect_all()
        self._buffer.compact()

    def refill(self, clock: float) -> None:
        """Rebuild the windows from the history, after a restart or a change to it."""
        self._buffer = self._new_buffer()
        rows = self.history.rows(clock - self._bundle.windows.reach, clock)
        if len(rows := rows[rows["time"] <= clock]):
            self._buffer.extend(*inputs(rows))
            self._buffer.compact()

    def rewind(self, time: float) -> None:
        self.screen.rewind(time)
        self.grader.clock[:] = -np.inf
        self.grader.outputs["offset"], self._resume_from = 0, {}
        self.refill(np.nextafter(time, -np.inf))

    def twin(self, clock: float) -> "Stream":
        """Another stream into the same history, that goes on from this time."""
        twin = Stream(self._bundle, self.history, self._settings)
        for index, model in enumerate(self.predictor.models):
            twin.serve(index, model, Evidence(np.array([np.arange(KNOTS), np.ones(KNOTS)])))
        twin.refill(clock)
        return twin

    def match(self, index: int, time: float, seconds: float = 0.0) -> MatchedSample | str:
        """The plant at this time, or over these seconds up to it; or why a lab sampled then cannot
        be used."""
        windows, model = self._bundle.windows, self.predictor.models[index]
        composite = Composite(windows, seconds, self._bundle.tags.period, model.structure.grade)
        recalled = self._recall(time, composite.windows)
        if recalled is None:
            return NO_FRAMES
        rows, (x, feature_stds) = recalled[0], composite.fold(*recalled[1:])
        rows = rows[max(rows["time"].searchsorted(time - seconds, "right") - 1, 0) :]
        if (rows["flags"][:, index] & Flag.STOPPED.value).any():
            return STOPPED
        published = [float(rows[field][-1, index]) for field in _PUBLISHED]
        if seconds:
            published = _mean_published(
                rows, index, time - seconds, time, self._bundle.tags.max_gap
            )
            published[-1] = self.grader.composite_width(index, published[-1])
        imputation, tags = (0.0, 0.0), self._bundle.tags
        if len(feature_stds):
            by_tag = variance_by_tag(
                model.dependence(windows), windows.tag, feature_stds[0].copy(), len(tags)
            )
            if by_tag.sum() > model.tolerance**2:
                imputation = by_tag.sum() ** 0.5, tags.each[by_tag.argmax()].residual_memory
        return MatchedSample(x[0].astype(np.float32), *published, imputation)  # type: ignore[call-arg,arg-type]

    def _recall(self, time: float, windows: Windows) -> tuple[np.ndarray, Array, Array] | None:
        """The rows up to this time, and the features then with their imputation errors."""
        rows, at = self.history.rows(time - windows.reach, time), np.array([time])
        times, values, stds = inputs(rows)
        before, after, found = bracket(times, at, self._bundle.tags.max_gap)
        if not found[0]:
            return None
        buffer, end = self._new_buffer(windows), max(before[0], after[0]) + 1
        buffer.extend(times[:end], values[:end], stds[:end])
        if (ahead := -windows.plan[0].item(0)) > 0:  # the last frame stands on
            buffer.extend(times[end - 1 : end] + ahead, values[end - 1 : end], stds[end - 1 : end])
        x, feature_stds = buffer.features(at, values[before], stds[before])
        return rows[: before[0] + 1], x, feature_stds

    def values_at(self, time: float) -> Array:
        """What the models being served make of a past time; NaN if it is unknown."""
        if (recalled := self._recall(time, self._bundle.windows)) is None:
            return np.full(len(self.predictor.models), np.nan)
        values = self.predictor.predict(np.array([time]), recalled[1]).values[0]
        return values + self.grader.outputs["withheld"]

    def present_values(self, clock: float) -> dict[str, float]:
        """Each output as the latest frame would get it now."""
        outputs = self.grader.outputs
        left = ((outputs["blend_until"] - max(clock, 0)) / outputs["blend_time"]).clip(0, 1)
        values = self.values_at(clock) + outputs["offset"] * left
        return dict(zip(self._names[0], values.tolist(), strict=True)) | self._resume_from

    def transfer(self, before: Mapping[str, float], clock: float) -> None:
        """Bumpless transfer: after a change of model, start these outputs from where they stood."""
        self._blend(before, self.values_at(clock), max(clock, 0))

    def transfer_at_next_frame(self, before: Mapping[str, float]) -> None:
        """For a new bundle, whose tags the history may lack."""
        self._resume_from = dict(before)

    def _resume(self, last: float, time: Array, values: Array, stds: Array) -> None:
        before, self._resume_from = self._resume_from, {}
        if time[0] - last <= self._bundle.tags.max_gap:
            now = self.predictor.predict(time, self._buffer.features(time, values, stds)[0])[0][0]
            self._blend(before, now, float(time[0]))

    def _blend(self, before: Mapping[str, float], now: Array, start: float) -> None:
        for index, name in enumerate(self._names[0]):
            if name in before:
                offset = float(np.nan_to_num(before[name] - now[index]))
                self.grader.blend(index, offset, start, self._blend_seconds)

    def save(self) -> SavedStream:
        blends: Any = self.grader.blends.tolist()
        layout, clock = len(self.history.layouts) - 1, tuple(self.grader.clock.tolist())
        return SavedStream(layout, self.screen.save(), clock, tuple(blends), self._resume_from)

    def restore(self, saved: SavedStream) -> None:
        layout = self.history.layouts[saved.layout]
        self.screen.carry_over(layout.tags, saved.screen)
        self.grader.clock[:], self._resume_from = saved.clock, dict(saved.resume_from)
        for name, (offset, until, seconds) in zip(layout.outputs, saved.blends, strict=True):
            self.grader.blend(self._names[0].index(name), offset, until - seconds, seconds)
        self.refill(saved.clock[0])


def _mean_published(
    rows: np.ndarray, index: int, start: float, end: float, max_gap: float
) -> list[float]:
    """Each value stands until the next frame."""
    numbers = np.array([rows[field][:, index] for field in _PUBLISHED], float)
    seconds = np.diff(np.maximum(rows["time"], start), append=end).clip(max=max_gap)
    known = np.isfinite(numbers).all(axis=0)
    if (total := seconds[known].sum()) < LEAST_PUBLISHED * (end - start):
        return [np.nan] * len(_PUBLISHED)
    return (numbers[:, known] @ seconds[known] / total).tolist()
