"""The path of a frame: screen, window features, model, grade, archive."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsensor.engine.frames.grading import KNOTS, Evidence, Graded, Grader
from softsensor.engine.frames.history import FrameHistory, inputs
from softsensor.engine.frames.predictions import Flag, Predictions
from softsensor.engine.frames.reasons import TagReasons
from softsensor.engine.frames.specification import Specifications
from softsensor.engine.frames.tiles import for_each_tile
from softsensor.engine.settings import Settings
from softsensor.formats.codec import stored
from softsensor.model.bundle import Bundle
from softsensor.model.composite import Composite
from softsensor.model.imputation import variance_by_tag
from softsensor.model.output import OutputModel
from softsensor.model.predictor import TILE_ROWS, Predictor
from softsensor.model.screen import IMPUTATION_STEPS, Screen, Screened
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
    screen: Mapping[str, Array]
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
        self._models, self._predictor = list(bundle.outputs), Predictor(bundle.outputs)
        self._stale, self._until = False, [np.inf] * len(bundle.outputs)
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
        self._stale |= (
            model is not self._models[index] or evidence.withheld_at != self._until[index]
        )
        self._models[index], self._until[index] = model, evidence.withheld_at
        self.grader.update(index, model, evidence)

    def predict(self, block: Block, model: int) -> tuple[Predictions, int]:
        """It stops early once a tag that matters is found stuck, and returns that tag, or -1."""
        graded, seen = self._grade(block, self.grader.watched)
        numbers, spreads, widths, flags = graded[-4:]
        self.history.add(graded.times, *seen[:2], numbers[:, 0], spreads, widths, flags)
        published = Predictions(
            model, *self._names, graded.times, numbers, flags, seen.faults, self.grader.weights,
            self._reasons,
        )  # fmt: skip
        if self._specifications:
            stds = widths / self.grader.outputs["z"]
            published.off_spec = self._specifications.chances(numbers[:, 0], stds)
        return published, seen.stuck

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
        graded, seen = self._grade(block)
        nothing = np.full(graded.flags.shape, np.nan)
        self.history.add(block.times, *seen[:2], nothing, nothing, nothing, graded.flags)

    def _grade(self, block: Block, watched: np.ndarray | None = None) -> tuple[Graded, Screened]:
        if self._stale:
            self._renew_predictor()
        seen = self.screen.check(*block, watched)
        times = block.times if seen.stuck < 0 else block.times[: len(seen.values)]
        self._buffer.extend(times, seen.values, seen.imputation_std)
        if self._resume_from:
            self._resume(times[:1], seen.values[:1])
        graded = self.grader.begin(times, seen)
        if len(times) <= TILE_ROWS:
            self._work_out(graded, 0, times, *seen[:2])
        else:
            for_each_tile(partial(self._work_out, graded), times, *seen[:2])
        return graded, seen

    def _renew_predictor(self) -> None:
        self._predictor, self._stale = Predictor(self._models, self._predictor, self._until), False

    def _work_out(
        self, graded: Graded, first: int, times: Array, values: Array, imputation_std: Array
    ) -> None:
        """Some rows of a block. This changes nothing else, so threads may do it side by side."""
        x, feature_stds = (
            self._buffer.means(times, values),
            self._buffer.feature_stds(times, imputation_std),
        )
        self.grader.grade(graded, first, x, feature_stds, self._predictor.predict(times, x))
        if self._bundle.tags.grade:
            new = self._predictor.grades(x)[-1].T == 0
            graded.flags[first : first + len(x)][new] |= Flag.NEW_GRADE.value

    def prime(self) -> None:
        """Run the end of the training history through."""
        bundle = self._bundle
        self.record(Frames(bundle.tail_times, bundle.tags.names, bundle.tail_values).block())
        self.screen.expect_all()

    def refill(self, clock: float) -> None:
        """Rebuild the windows from the history, after a restart or a change to it."""
        self._buffer = self._new_buffer()
        rows = self.history.rows(clock - self._bundle.windows.reach, clock)
        if len(rows := rows[rows["time"] <= clock]):
            self._buffer.extend(*inputs(rows))

    def rewind(self, time: float) -> None:
        self.screen.rewind(time)
        self.grader.clock[:] = -np.inf
        self.grader.outputs["offset"], self._resume_from = 0, {}
        self.refill(np.nextafter(time, -np.inf))

    def twin(self, clock: float) -> "Stream":
        """Another stream into the same history, that goes on from this time."""
        twin = Stream(self._bundle, self.history, self._settings)
        for index, model in enumerate(self._models):
            twin.serve(index, model, Evidence(np.array([np.arange(KNOTS), np.ones(KNOTS)])))
        twin.refill(clock)
        return twin

    def match(self, index: int, time: float, seconds: float = 0.0) -> MatchedSample | str:
        """The plant at this time, or over these seconds up to it; or why a lab sampled then cannot
        be used."""
        windows, model = self._bundle.windows, self._models[index]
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
        if (ahead := -windows.near.min()) > 0:  # the last frame stands on
            buffer.extend(times[end - 1 : end] + ahead, values[end - 1 : end], stds[end - 1 : end])
        x, feature_stds = buffer.means(at, values[before]), buffer.feature_stds(at, stds[before])
        return rows[: before[0] + 1], x, feature_stds

    def values_at(self, time: float) -> Array:
        """What the models being served make of a past time; NaN if it is unknown."""
        if (recalled := self._recall(time, self._bundle.windows)) is None:
            return np.full(len(self._models), np.nan)
        if self._stale:
            self._renew_predictor()
        values = self._predictor.predict(np.array([time]), recalled[1]).values[0]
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

    def _resume(self, time: Array, values: Array) -> None:
        before, self._resume_from = self._resume_from, {}
        if time[0] - self.grader.clock[0] <= self._bundle.tags.max_gap:
            now = self._predictor.predict(time, self._buffer.means(time, values))[0][0]
            self._blend(before, now, float(time[0]))

    def _blend(self, before: Mapping[str, float], now: Array, start: float) -> None:
        for index, name in enumerate(self._names[0]):
            if name in before:
                offset = float(np.nan_to_num(before[name] - now[index]))
                self.grader.blend(index, offset, start, self._blend_seconds)

    def save(self) -> SavedStream:
        blends: Any = self.grader.outputs[["offset", "blend_until", "blend_time"]].tolist()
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
