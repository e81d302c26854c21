"""Decide from their timestamps which frames are the present, and how much of the past is kept.

A frame that is older than the last is backfill, a repeat, or the end of a spell with a wrong clock.
Only the last of these moves the clock back, and it takes evidence. Nothing is deleted on the word
of a clock that has leapt, until labs have confirmed it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from softsensor.engine.settings import DAY
from softsensor.formats.codec import stored
from softsensor.model.compiled import in_place
from softsensor.tables import Array, Block

stored("block")(Block)

CONFIRMATIONS = 3  # frames in a row, with rising times, before a jump is believed
MOST_ASIDE = 64
JUMPS_KEPT = 16
LEAP_SHARE = 0.1  # of the horizon; a longer jump is a leap
MOST_LEAPS = 8  # each keeps up to one horizon of frames from before it
OLDEST_BACKFILL = 90 * DAY  # no gateway holds frames for longer
REAL_TIME_SECONDS = 60.0  # of older frames alone, at the wall clock's pace, to become the present


class Step(Enum):
    ONWARD = auto()
    SAME_TIME = auto()
    LATE = auto()
    JUMP = auto()  # onward, after a stretch with no frames
    BACK = auto()  # onward, after a return from a clock that was wrong


class Limits(NamedTuple):
    step: float  # a longer one, if it is also ten usual ones, is a jump
    horizon: float
    trained_through: float  # the bundle's last lab; the present cannot return to before it


@stored("leap")
class Leap(NamedTuple):
    start: float
    end: float
    confirmed: bool = False  # by a lab sampled after it, since labs have a clock of their own


@stored("stray")
class Stray(NamedTuple):
    """The latest run of late frames."""

    first: float
    last: float
    heard_at: float | None  # when the first came, by the wall clock


@stored("timeline")
@dataclass
class Timeline:
    last: float = -np.inf
    pace: float = 0.0  # the recent time between frames
    aside: tuple[Block, ...] = ()  # frames beyond a jump, waiting to be confirmed
    jumps: tuple[tuple[float, float], ...] = ()  # stretches skipped; a wrong clock returns to one
    leaps: tuple[Leap, ...] = ()  # those that may yet turn out to be a wrong clock
    heard_at: float | None = None  # when the last frame came, by the wall clock
    stray: Stray | None = None
    returned_at: float | None = None  # set while frames from before a return lie ahead

    def admit(
        self, block: Block, now: float | None, limits: Limits, counts: Counter[str]
    ) -> Iterator[tuple[Step, Block]]:
        """Split a block into runs. `now` is the wall clock, if the frames are live."""
        while len(block.times):
            run, self.pace = _ordinary(block.times, self.last, self.pace, limits.step)
            if run:
                if self.aside:
                    yield from self._drop_aside(counts)
                self.last, self.heard_at = float(block.times[run - 1]), now
                if run == len(block.times):
                    yield Step.ONWARD, block
                    return
                yield Step.ONWARD, block.take(slice(run))
            elif (time := float(block.times[0])) < self.last and not self._returns(
                time, now, limits
            ):
                yield from self._drop_aside(counts)
                yield Step.LATE, block.take(slice(run := self._follow_stray(block, now, limits)))
            else:
                yield from self._unusual(block.take(slice(run := 1)), now, limits, counts)
            block = block.take(slice(run, None))

    def confirm(self, sampled_at: float) -> None:
        """A lab has been matched to the frames at this time."""
        self.leaps = tuple(
            leap._replace(confirmed=True) if leap.end <= sampled_at else leap for leap in self.leaps
        )

    def oldest(self, clock: float, horizon: float) -> float:
        """Labs sampled by this time are too late."""
        starts = [leap.start for leap in self.leaps if leap.start > -np.inf]
        return min([clock, *starts]) - horizon

    def expire(self, clock: float, horizon: float) -> list[tuple[float, float]]:
        """The stretches of time whose frames are no longer needed."""
        self.leaps = tuple(
            leap
            for leap in self.leaps
            if not (leap.confirmed and self._run_since(leap.end, clock) > horizon)
        )
        ends = [leap.start for leap in self.leaps if leap.start < clock]
        return list(zip([-np.inf, *ends], [end - horizon for end in (*ends, clock)], strict=True))

    def gives_up_other_clock(self, clock: float, horizon: float) -> bool:
        """True once, a horizon after a return, when the frames from before it may go."""
        if over := self.returned_at is not None and clock - self.returned_at > horizon:
            self.returned_at = None
        return over

    def _skipped(self) -> set[tuple[float, float]]:
        return {*self.jumps, *(leap[:2] for leap in self.leaps)}

    def _run_since(self, time: float, clock: float) -> float:
        """For how long frames have come since this time."""
        later = [end - start for start, end in self._skipped() if time <= start and end <= clock]
        return clock - time - sum(later)

    def _reach(self, limits: Limits) -> float:
        return max(limits.step, 10 * self.pace)

    def _returns(self, time: float, now: float | None, limits: Limits) -> bool:
        """Whether an older frame looks like the end of a wrong clock, and not like backfill."""
        gap = next(((a, b) for a, b in self._skipped() if a < time < b), None)
        if not gap or self.last - time <= limits.step or time < limits.trained_through <= self.last:
            return False
        reach, stray = self._reach(limits), self.stray
        continues = stray is not None and 0 <= time - stray.last <= reach
        if now is not None and self.heard_at is not None:
            if abs(now - time) < min(reach, abs(self.heard_at - self.last)):
                return True
            if abs(self.heard_at - self.last) <= reach:  # the present agrees with the wall clock
                return False
            if stray and continues and stray.heard_at is not None:
                alone = now - max(stray.heard_at, self.heard_at)
                return alone >= REAL_TIME_SECONDS and time - stray.first <= 2 * alone
        if continues:
            return False
        # While a clock is wrong the true time runs on, whereas backfill starts where frames ended.
        ran, into = self._run_since(gap[1], self.last), time - gap[0]
        # Backfill that starts late may look the same, so only a long gap gets much slack.
        slack = reach if gap[1] - gap[0] > OLDEST_BACKFILL else 3 * self.pace
        if not ran or 0.98 * ran < into <= 1.02 * ran + slack:
            return True
        leap = next((each for each in self.leaps if each[:2] == gap), None)
        oldest = max(OLDEST_BACKFILL * leap.confirmed, limits.horizon) if leap else np.inf
        return self.last - time > oldest

    def _follow_stray(self, block: Block, now: float | None, limits: Limits) -> int:
        """How many leading frames are late and follow one another."""
        times, reach = block.times, self._reach(limits)
        steps = np.diff(times)
        run = int(np.r_[(steps >= 0) & (steps <= reach) & (times[1:] < self.last), False].argmin())
        first, last = float(times[0]), float(times[run])
        if self.stray and 0 <= first - self.stray.last <= reach:
            self.stray = self.stray._replace(last=last)
        else:
            self.stray = Stray(first, last, now)
        return run + 1

    def _unusual(
        self, frame: Block, now: float | None, limits: Limits, counts: Counter[str]
    ) -> Iterator[tuple[Step, Block]]:
        time = float(frame.times[0])
        if self.last == -np.inf:
            self._skip(self.last, time, limits)
            self.last, self.heard_at = time, now
            yield Step.ONWARD, frame
            return
        if time == self.last:
            yield Step.SAME_TIME, frame
            return
        if self.aside:
            previous = self.aside[-1].times[0]
            other_way = (time > self.last) != (previous > self.last)
            if time < previous or other_way or len(self.aside) >= MOST_ASIDE:
                yield from self._drop_aside(counts)
        self.aside += (frame.take(np.ones(1, bool)),)
        times = np.unique([each.times[0] for each in self.aside])
        if len(times) >= CONFIRMATIONS:
            self.heard_at = now
            yield from self._move_to(times, limits)

    def _move_to(self, times: Array, limits: Limits) -> Iterator[tuple[Step, Block]]:
        first, start, step = float(times[0]), self.last, Step.JUMP
        if first < self.last:
            start = max(start for start, _ in self._skipped() if start < first)
            self.jumps = tuple(jump for jump in self.jumps if jump[1] < first)
            self.leaps = tuple(leap for leap in self.leaps if leap.end < first)
            self.returned_at, step = first, Step.BACK
        self._skip(start, first, limits)
        frames, self.aside, self.stray = self.aside, (), None
        self.last, self.pace = float(times[-1]), float(np.diff(times).min())
        for index, each in enumerate(frames):
            repeated = index and each.times[0] == frames[index - 1].times[0]
            yield Step.SAME_TIME if repeated else step, each
            step = Step.ONWARD

    def _skip(self, start: float, end: float, limits: Limits) -> None:
        self.jumps = (*self.jumps, (start, end))[-JUMPS_KEPT:]
        if end - start > LEAP_SHARE * limits.horizon and len(self.leaps) < MOST_LEAPS:
            self.leaps += (Leap(start, end),)

    def _drop_aside(self, counts: Counter[str]) -> Iterator[tuple[Step, Block]]:
        """No jump was confirmed. Frames from the past may still be backfill."""
        frames, self.aside = self.aside, ()
        for frame in frames:
            if frame.times[0] < self.last:
                yield Step.LATE, frame
            else:
                counts["frames_set_aside"] += 1


@in_place
def _ordinary(times: Array, last: float, pace: float, jump: float) -> tuple[int, float]:
    """How many leading frames simply follow on, and the pace after them."""
    for i in range(len(times)):
        step = times[i] - last
        if not 0 < step <= max(jump, 10 * pace):
            return i, pace
        last, pace = times[i], pace + 0.1 * (step - pace)
    return len(times), pace
