"""Decide which frames belong to the stream, from their timestamps alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from softsensor.engine.settings import DAY
from softsensor.model.codec import stored
from softsensor.model.compiled import compiled
from softsensor.tables import Array, Block

stored(Block)

CONFIRMATIONS = 3  # frames in a row, with rising times, before a jump is believed
MOST_ASIDE = 64
JUMPS_KEPT = 16
# Frames after a jump of over a day before old history is let go on the word of the new clock.
SETTLING_FRAMES = 1000


class Step(Enum):
    ONWARD = auto()
    SAME_TIME = auto()
    LATE = auto()
    BACK = auto()  # onward, after a return from a clock that was wrong


@stored
@dataclass
class Timeline:
    last: float = -np.inf
    pace: float = 0.0  # the recent time between frames
    aside: tuple[Block, ...] = ()  # frames beyond a jump, waiting to be confirmed
    jumps: tuple[tuple[float, float], ...] = ()  # stretches skipped; a wrong clock returns to one
    before_leap: float = -np.inf
    since_leap: int = SETTLING_FRAMES

    def certain(self, clock: float) -> float:
        """The latest time that has surely come."""
        return clock if self.since_leap >= SETTLING_FRAMES else min(clock, self.before_leap)

    def admit(
        self, block: Block, jump: float, counts: Counter[str]
    ) -> Iterator[tuple[Step, Block]]:
        """Split a block into runs. A step longer than `jump`, and than ten usual ones, waits."""
        while len(block.times):
            run, self.pace = _ordinary(block.times, self.last, self.pace, jump)
            if run:
                self._drop_aside(counts)
                self.last, self.since_leap = float(block.times[run - 1]), self.since_leap + run
                if run == len(block.times):
                    yield Step.ONWARD, block
                    return
                yield Step.ONWARD, block.take(slice(run))
            yield from self._unusual(block.take(slice(run, run + 1)), jump, counts)
            block = block.take(slice(run + 1, None))

    def _unusual(
        self, frame: Block, jump: float, counts: Counter[str]
    ) -> Iterator[tuple[Step, Block]]:
        time = float(frame.times[0])
        if self.last == -np.inf:
            self.jumps, self.last = ((-np.inf, time),), time
            yield Step.ONWARD, frame
        elif time == self.last:
            yield Step.SAME_TIME, frame
        elif time > self.last or (
            self.last - time > jump and any(start < time < end for start, end in self.jumps)
        ):
            yield from self._set_aside(frame, counts)
        else:
            yield Step.LATE, frame

    def _set_aside(self, frame: Block, counts: Counter[str]) -> Iterator[tuple[Step, Block]]:
        time = frame.times[0]
        if self.aside:
            previous = self.aside[-1].times[0]
            other_way = (time > self.last) != (previous > self.last)
            if time < previous or other_way or len(self.aside) >= MOST_ASIDE:
                self._drop_aside(counts)
        self.aside += (frame.take(np.ones(1, bool)),)
        times = np.unique([each.times[0] for each in self.aside])
        if len(times) < CONFIRMATIONS:
            return
        first, step = float(times[0]), Step.ONWARD
        if first < self.last:
            self.jumps, step = tuple(each for each in self.jumps if each[1] < first), Step.BACK
            self.since_leap = SETTLING_FRAMES
        else:
            self.jumps = (*self.jumps, (self.last, first))[-JUMPS_KEPT:]
            if times[-1] - self.last > DAY + 10 * self.pace:
                self.before_leap, self.since_leap = self.certain(self.last), 0
        frames, self.aside = self.aside, ()
        self.last, self.pace = float(time), float(np.diff(times).min())
        for index, each in enumerate(frames):
            repeated = index and each.times[0] == frames[index - 1].times[0]
            yield Step.SAME_TIME if repeated else step, each
            step = Step.ONWARD

    def _drop_aside(self, counts: Counter[str]) -> None:
        if self.aside:
            counts["frames_set_aside"] += len(self.aside)
            self.aside = ()


@compiled
def _ordinary(times: Array, last: float, pace: float, jump: float) -> tuple[int, float]:
    """How many leading frames simply follow on, and the pace after them."""
    for i in range(len(times)):
        step = times[i] - last
        if not 0 < step <= max(jump, 10 * pace):
            return i, pace
        last, pace = times[i], pace + 0.1 * (step - pace)
    return len(times), pace
