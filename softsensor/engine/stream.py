"""The path of a frame: screen, window features, model, grade, archive."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsensor.engine.archive import Past, inputs
from softsensor.engine.grading import Graded, Grader
from softsensor.engine.predictions import Flag, Predictions
from softsensor.engine.settings import Settings
from softsensor.engine.tiles import for_each_tile
from softsensor.model.bundle import Bundle
from softsensor.model.codec import stored
from softsensor.model.output import OutputModel
from softsensor.model.predictor import TILE_ROWS, Predictor
from softsensor.model.screen import Screen
from softsensor.model.windows import Trail
from softsensor.tables import Array, Block, Frames


@stored
@dataclass(frozen=True, eq=False)
class Moment:
    """The plant at a lab's sample time, and what was published for one output then."""

    features: NDArray[np.float32]
    published: float  # NaN if nothing was
    spread: float
    half_width: float


@stored
class SavedStream(NamedTuple):
    layout: int
    screen: bytes
    clock: tuple[float, ...]
    blends: tuple[tuple[float, ...], ...]


class Stream:
    def __init__(self, bundle: Bundle, past: Past, settings: Settings) -> None:
        self._bundle, self.past = bundle, past
        self._names = bundle.output_names, bundle.tags.names
        self.screen, self._trail = Screen(bundle.tags), self._new_trail()
        self.grader = Grader(bundle.tags, bundle.windows, len(bundle.outputs), settings.coverage)
        self._blend_seconds = settings.blend or max(10 * bundle.tags.period, 60.0)
        self._models, self._predictor = list(bundle.outputs), Predictor(bundle.outputs)
        self._stale = False

    def _new_trail(self) -> Trail:
        tags = self._bundle.tags
        return Trail(self._bundle.windows, tags.max_gap, tags.column("memory"))

    def serve(self, index: int, model: OutputModel, calibration: float, drifting: bool) -> None:
        self._stale |= model is not self._models[index]
        self._models[index] = model
        self.grader.update(index, model, calibration, drifting)

    def predict(self, block: Block, model: int) -> Predictions:
        if self._stale:
            self._predictor, self._stale = Predictor(self._models, self._predictor), False
        times, seen = block.times, self.screen.check(*block)
        self._trail.extend(times, seen.values, seen.doubt)
        graded = self.grader.begin(times, seen)
        if len(times) <= TILE_ROWS:
            self._work_out(graded, 0, times, seen.values, seen.doubt)
        else:
            for_each_tile(partial(self._work_out, graded), times, seen.values, seen.doubt)
        numbers, spreads, widths, flags = graded[-4:]
        self.past.add(times, seen.values, seen.doubt, numbers[:, 0], spreads, widths, flags)
        return Predictions(
            model, *self._names, times, numbers, flags, seen.faults, self.grader.weights
        )

    def _work_out(
        self, graded: Graded, first: int, times: Array, values: Array, doubt: Array
    ) -> None:
        """Some rows of a block. This changes nothing else, so threads may do it side by side."""
        x, doubts = self._trail.means(times, values), self._trail.doubts(times, doubt)
        self.grader.grade(graded, first, x, doubts, self._predictor.predict(times, x))

    def prime(self) -> None:
        """Run the end of the training history through, publishing nothing."""
        bundle = self._bundle
        block = Frames(bundle.tail_times, bundle.tags.names, bundle.tail_values).block()
        seen = self.screen.check(*block)
        self._trail.extend(block.times, seen.values, seen.doubt)
        nothing = np.full((len(block.times), len(bundle.outputs)), np.nan)
        flags = np.outer(seen.stopped, [Flag.STOPPED | Flag.UNLEARNABLE] * len(bundle.outputs))
        self.past.add(block.times, seen.values, seen.doubt, nothing, nothing, nothing, flags)
        self.grader.clock[0] = block.times[-1]
        self.screen.expect_all()

    def refill(self, clock: float) -> None:
        """Rebuild the windows from the archive, after a restart or a change of bundle or clock."""
        self._trail = self._new_trail()
        rows = self.past.rows(clock - self._bundle.windows.reach, clock)
        if len(rows):
            self._trail.extend(*inputs(rows))

    def rewind(self, time: float) -> None:
        self.past.rewind(time)
        self.screen.rewind(time)
        self.grader.clock[:] = -np.inf
        self.grader.outputs["offset"] = 0
        self.refill(time)

    def moment(self, index: int, time: float) -> Moment | str:
        """The plant at this time, or why a lab sampled then cannot be used."""
        windows, model = self._bundle.windows, self._models[index]
        recalled = self._recall(time)
        if recalled is None:
            return "no frames were received around its sample time"
        row, x, doubts = recalled
        if row["flags"][index] & Flag.STOPPED.value:
            return "the unit was stopped at its sample time"
        doubtful = len(doubts) and not model.learnable(doubts, windows)[0]
        if doubtful or row["flags"][index] & Flag.UNLEARNABLE.value:
            return "tags that matter were faulty or warming up at its sample time"
        published = (float(row[field][index]) for field in ("published", "spread", "half_width"))
        return Moment(x[0].astype(np.float32), *published)

    def _recall(self, time: float) -> tuple[np.void, Array, Array] | None:
        rows = self.past.rows(time - self._bundle.windows.reach, time)
        times, values, doubt = inputs(rows)
        before, after = times.searchsorted(time, "right") - 1, times.searchsorted(time)
        if (
            before < 0
            or after == len(times)
            or times[after] - times[before] > self._bundle.tags.max_gap
        ):
            return None
        trail, at, held, end = self._new_trail(), np.array([time]), [before], max(before, after) + 1
        trail.extend(times[:end], values[:end], doubt[:end])
        return rows[before], trail.means(at, values[held]), trail.doubts(at, doubt[held])

    def _values_at(self, time: float) -> Array:
        """What the models being served make of a past moment; NaN if it is unknown."""
        if (recalled := self._recall(time)) is None:
            return np.full(len(self._models), np.nan)
        return Predictor(self._models).predict(np.array([time]), recalled[1])[0][0]

    def standing(self, clock: float) -> dict[str, float]:
        """Each output as the latest frame would get it now."""
        outputs = self.grader.outputs
        left = ((outputs["blend_until"] - max(clock, 0)) / outputs["blend_time"]).clip(0, 1)
        values = self._values_at(clock) + outputs["offset"] * left
        return dict(zip(self._names[0], values.tolist(), strict=True))

    def blend_from(self, before: dict[str, float], clock: float) -> None:
        """After a change of model, start these outputs from where they stood."""
        for index, (name, value) in enumerate(
            zip(self._names[0], self._values_at(clock), strict=True)
        ):
            if name in before:
                offset = float(np.nan_to_num(before[name] - value))
                self.grader.blend(index, offset, max(clock, 0), self._blend_seconds)

    def save(self) -> SavedStream:
        outputs = self.grader.outputs
        blends: Any = outputs[["offset", "blend_until", "blend_time"]].tolist()
        layout, clock = len(self.past.layouts) - 1, tuple(self.grader.clock.tolist())
        return SavedStream(layout, self.screen.state.tobytes(), clock, tuple(blends))

    def restore(self, saved: SavedStream) -> None:
        layout = self.past.layouts[saved.layout]
        self.screen.carry_over(layout.tags, saved.screen)
        self.grader.clock[:] = saved.clock
        for name, (offset, until, seconds) in zip(layout.outputs, saved.blends, strict=True):
            self.grader.blend(self._names[0].index(name), offset, until - seconds, seconds)
        self.refill(saved.clock[0])
