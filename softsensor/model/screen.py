"""Judge each reading, and impute a faulty one, with the deviation of its error.

Training and the runtime share this, so a model is never fitted to what it would not be served.

A lost tag is estimated from the others by regression, plus its own last residual r, which fades:
    estimate = regression + r a,    std = unexplained * sqrt(1 - a^2),    a = exp(-age / memory)
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsensor.definition.formula import Op
from softsensor.model.calculation import evaluate, program_of
from softsensor.model.compiled import compiled, in_place
from softsensor.model.tags import Tags
from softsensor.tables import Array, Mark

Codes = NDArray[np.uint8]

# Time alone would call a tag frozen after one repeat, if frames come slower than in training.
FROZEN_FRAMES = 4
RUN_MARGIN = 5  # times the longest that a tag usually sits still
PATIENCE = 10  # periods: the least time before a tag is frozen or stale, or a gap an outage
STILL_MEMORY = 0.99  # for each change in the reading
END_STOPS = (0.0, 100.0)
# A tag is off once it is this many deviations from normal, and under this share of its usual size.
OFF_DEVIATIONS, OFF_SHARE = 6.0, 0.35
# Frames that come faster than in training are filtered down to this noise, in deviations.
LEAST_NOISE = 0.03
# On the model's scale. It keeps sums finite whatever physical range was configured.
LARGEST = 1e4
# Values are rounded to single precision, and their errors to these steps, to be stored exactly.
IMPUTATION_STEPS = 128
# A formula takes a reading from beyond the learned range, unless it is further from normal than
# both this many deviations and this many times the tag's usual size.
POSSIBLE_DEVIATIONS, POSSIBLE_SIZES = 300.0, 10.0
GRADE_IDS = 2**23  # which single precision holds exactly
# Room for formulas: each tag's sound reading or NaN, its latest reading, and the stack.
SOUND, LATEST, STACK = range(3)


class Fault(IntEnum):
    """What is wrong with a tag. The lower-case names are the reasons that users see."""

    OK = 0
    UNCERTAIN = 1  # the value is used; from here on it is replaced
    MISSING = 2
    TEXT = 3
    NON_FINITE = 4
    BAD = 5
    OUT_OF_RANGE = 6
    SPIKE = 7
    FROZEN = 8
    STALE = 9
    RECOVERING = 10  # these three are found later, in grading
    EXTRAPOLATING = 11
    INCONSISTENT = 12


# Per tag: the last reading, with its mark, when it came, when it last changed and how many frames
# have passed since; the last value believed, and when; a jump that waits to be seen again;
# the value given to the model, the residual when the tag was lost, and the present fault.
# Then what it has shown live: how long it has lately sat still; the variance of its noise, the
# readings behind that and the last step; since when it has been beyond its learned range, or off;
# and the range and the least size of a reading at which labs have shown the unit to run.
STATE = np.dtype(
    [
        (name, float)
        for name in (
            *("reading", "mark", "seen", "changed", "repeats", "good", "good_at"),
            *("suspect", "suspect_at", "filled", "residual", "fault"),
            *("still", "noise", "steps", "step", "beyond_since", "low", "high", "least"),
        )
    ]
)
_FIELDS = " ".join(STATE.names or ())


class Screened(NamedTuple):
    values: Array  # (rows, tags), on the model's scale
    imputation_std: Array  # (rows, tags), the deviation of each value's error
    faults: Codes  # (rows, tags)
    stopped: NDArray[np.bool_]  # (rows,)


def stop_quorum(tags: int) -> int:
    """With no running condition, the unit counts as stopped once this many tags are off."""
    return max(min(3, tags // 2), 2, round(0.2 * tags))


class Screen:
    def __init__(self, tags: Tags) -> None:
        self.tags, self.state = tags, np.zeros(len(tags), STATE)
        self.state[["reading", "good", "suspect"]] = np.nan
        self.state[["seen", "good_at"]] = -np.inf
        self.state["fault"] = Fault.MISSING
        self.state["still"] = tags.table["frozen_after"] / RUN_MARGIN
        self.state[["beyond_since", "low", "least"]], self.state["high"] = np.inf, -np.inf
        self._measured = np.array([tag.formula is None for tag in tags.each])
        order = np.array([*np.flatnonzero(self._measured), *tags.formulas], np.uint32)
        quorum = stop_quorum(len(tags.measured) - bool(tags.grade))
        steps, starts = program_of(tags)
        room = np.zeros((3, max(len(tags), len(steps) + 2)))
        fixed = tags.table, tags.peers, tags.period, quorum, order, steps, starts, room
        self.parts = self.state, *fixed  # the first arguments of `scan`

    def save(self) -> tuple[str, Array]:
        """The names of the fields, and a row of them for each tag."""
        return _FIELDS, self.state.view(float).reshape(len(self.state), -1).copy()

    def carry_over(self, names: Sequence[str], saved: tuple[str, Array]) -> None:
        """Take up the saved state of a screen with these tags, for those that both have."""
        rows, own = {name: row for row, name in enumerate(names)}, self.tags.identities
        shared = [column for column, name in enumerate(own) if name in rows]
        for field, column in zip(saved[0].split(), saved[1].T, strict=True):
            self.state[field][shared] = column[[rows[own[each]] for each in shared]]

    def is_news(self, values: Array, marks: Codes) -> bool:
        """Whether a frame says anything that the last readings do not."""
        after = self.state.copy()
        _note_all(after, self.tags.table, np.array([np.inf]), values[None], marks[None])
        was, now = (
            np.array([x["reading"], x["mark"]])[:, self._measured] for x in (self.state, after)
        )
        return not np.array_equal(was, now, equal_nan=True)

    def check(self, times: Array, values: Array, marks: Codes) -> Screened:
        """Screen frames in order of time. NaN is a missing value; `marks` holds `Mark`s."""
        shape, unwatched = values.shape, np.zeros(len(self.tags), np.bool_)
        numbers = np.empty(shape), np.empty(shape), np.empty(shape, np.uint8)
        out = Screened(*numbers, np.empty(len(times), np.bool_))
        scan(*self.parts, unwatched, times, values, marks, *out)
        return out

    def beyond_since(self) -> list[float]:
        """The times since which tags have been off, or beyond their learned range; latest first."""
        times = self.state["beyond_since"]
        return sorted(set(times[times < np.inf].tolist()), reverse=True)

    def accept_readings(self, since: float) -> list[str]:
        """Labs have shown the unit to run normally since this time, so the tags that have been
        beyond their learned range all along are right. Returns their names."""
        state, table = self.state, self.tags.table
        beyond = state["beyond_since"] <= since
        state["least"][beyond] = np.minimum(state["least"], 0.5 * np.abs(state["reading"]))[beyond]
        # A reading that never moves is an error code.
        alive, reach = beyond & (state["changed"] > since), (table["high"] - table["low"]) / 2
        state["low"][alive] = np.minimum(state["low"], state["reading"] - reach)[alive]
        state["high"][alive] = np.maximum(state["high"], state["reading"] + reach)[alive]
        state["beyond_since"][beyond] = np.inf
        return [self.tags.names[tag] for tag in np.flatnonzero(alive)]

    def note_late(self, times: Array, values: Array, marks: Codes) -> None:
        """Keep what is news in frames that came out of order, for the next frame to use."""
        _note_all(self.state, self.tags.table, times, values, marks)

    def rewind(self, time: float) -> None:
        """Forget times after this one, because the clock that gave them was wrong."""
        for field in ("seen", "changed", "good_at", "suspect_at"):
            self.state[field] = np.minimum(self.state[field], time)

    def expect_all(self) -> None:
        """Count each tag as missing until it is reported again, unless it is a sparse one."""
        self.state["reading"][self.tags.table["sparse"] == 0] = np.nan


@compiled
def _note(now: Any, tag: Any, time: float, value: float, mark: int) -> None:
    unchanged = mark == Mark.ABSENT.value or (tag.sparse and np.isnan(value) and mark == 0)
    if mark == Mark.TEXT.value:  # the value is a code for the text, which only a grade can use
        value, mark = (value, Mark.GOOD.value) if tag.is_grade else (np.nan, mark)
    if not unchanged and time >= now.seen:
        if value != now.reading:
            if np.isfinite(value + now.reading):
                # With no frame in between, it may have been an outage, which must not add to this.
                most = now.still * (RUN_MARGIN if now.repeats > 1 else 1)
                now.still = max(STILL_MEMORY * now.still, min(time - now.changed, most))
            now.changed, now.repeats = time, 0
        now.reading, now.mark, now.seen = value, mark, time


@in_place
def _note_all(state: Any, table: Any, times: Array, values: Array, marks: Codes) -> None:
    for i in range(len(times)):
        for j in range(len(state)):
            _note(state[j], table[j], times[i], values[i, j], marks[i, j])


@compiled
def _judge(now: Any, tag: Any, time: float, period: float) -> int:
    value = now.reading
    if now.mark >= Mark.BAD.value:
        return Fault.BAD.value if now.mark == Mark.BAD.value else Fault.TEXT.value
    if not np.isfinite(value):
        return Fault.MISSING.value if np.isnan(value) else Fault.NON_FINITE.value
    low = tag.low if tag.fixed_low else min(tag.low, now.low)
    if value < low or value > (tag.high if tag.fixed_high else max(tag.high, now.high)):
        return Fault.OUT_OF_RANGE.value
    stuck = _stuck(now, tag, time, period)
    if stuck:
        return stuck
    move = abs(value - now.good)
    if move > tag.max_step:
        # Over a longer time a tag may wander further, as a random walk does.
        allowed = tag.max_step * np.sqrt(max(1.0, (time - now.good_at) / period))
        spiking = now.fault == Fault.SPIKE.value
        if spiking and time > now.suspect_at and abs(value - now.suspect) < 0.75 * move:
            return Fault.OK.value if now.mark == 0 else Fault.UNCERTAIN.value
        if move > (tag.max_step if spiking else allowed):
            now.suspect, now.suspect_at = value, time
            return Fault.SPIKE.value
    return Fault.OK.value if now.mark == 0 else Fault.UNCERTAIN.value


@compiled
def _stuck(now: Any, tag: Any, time: float, period: float) -> int:
    value = now.reading
    if value <= tag.rest_low or value >= tag.rest_high:
        return Fault.OK.value
    if value in END_STOPS and abs((value - tag.offset) / tag.scale - tag.mean) > 1.5 * tag.spread:
        return Fault.OK.value
    if time - now.seen > tag.stale_after:
        return Fault.STALE.value
    patience = max(RUN_MARGIN * now.still, min(PATIENCE * period, tag.frozen_after))
    if tag.fixed_frozen_after or np.isinf(tag.frozen_after):
        patience = tag.frozen_after
    is_frozen = time - now.changed > patience and now.repeats > FROZEN_FRAMES
    return Fault.FROZEN.value if is_frozen else Fault.OK.value


@compiled
def possible_reach(offset: float, scale: float) -> float:
    return max(POSSIBLE_DEVIATIONS * scale, POSSIBLE_SIZES * abs(offset))


@compiled
def _for_formulas(now: Any, tag: Any, fault: int, time: float, period: float) -> float:
    """The reading, or NaN if it is faulty. To have left the learned range is no fault."""
    value = now.reading
    if fault != Fault.OUT_OF_RANGE.value:
        return value if fault <= Fault.UNCERTAIN.value else np.nan
    forbidden = (tag.fixed_low and value < tag.low) or (tag.fixed_high and value > tag.high)
    possible = abs(value - tag.offset) < possible_reach(tag.offset, tag.scale)
    return value if possible and not (forbidden or _stuck(now, tag, time, period)) else np.nan


@in_place
def _calculated(
    state: Any, steps: Any, first: int, end: int, room: Array
) -> tuple[float, int, int]:
    """A calculated input's reading and mark, and a tag that has made it NaN by its fault, or -1.
    If it is undefined, the reading is inf."""
    value, mark = evaluate(steps, first, end, room[SOUND], room[STACK]), Mark.GOOD.value
    for k in range(first, end):
        if steps[k].op == Op.TAG.value:
            if np.isnan(value) and np.isnan(room[SOUND, steps[k].column]):
                return np.nan, Mark.GOOD.value, steps[k].column
            if state[steps[k].column].mark == Mark.UNCERTAIN.value:
                mark = Mark.UNCERTAIN.value
    return np.inf if np.isnan(value) else value, mark, -1


@in_place
def _is_stopped(steps: Any, first: int, end: int, room: Array) -> bool:
    """A condition that is undefined does not hold. One whose tags have yet to come may."""
    holds = evaluate(steps, first, end, room[LATEST], room[STACK])
    for k in range(first, end if np.isnan(holds) else first):
        if steps[k].op == Op.TAG.value and np.isnan(room[LATEST, steps[k].column]):
            return False
    return not holds > 0


@compiled
def grade_id(code: float) -> float:
    """From 1 up; 0 stands for no grade yet."""
    bits = np.float64(code + 0.0).view(np.uint64)
    mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return 1.0 + (mixed >> np.uint64(41))


@compiled
def _is_off(now: Any, tag: Any) -> bool:
    usual, size = tag.offset + tag.scale * tag.mean, abs(now.reading)
    small = size < min(OFF_SHARE * abs(usual), now.least) and now.mark < Mark.BAD.value
    return small and abs(now.reading - usual) > OFF_DEVIATIONS * tag.scale * tag.spread


@compiled
def _filtered(now: Any, tag: Any, time: float, period: float) -> float:
    """The reading on the model's scale. A history of means had less noise than live readings."""
    scaled, elapsed = (now.reading - tag.offset) / tag.scale, time - now.good_at
    if elapsed > 0.5 * period or now.fault > Fault.UNCERTAIN.value:
        return scaled
    if now.reading != now.good:
        # White noise shows as steps that undo the step before, which a real move does not.
        step, now.steps = (now.reading - now.good) / tag.scale, min(now.steps + 1, 200)
        now.noise, now.step = now.noise + (-step * now.step - now.noise) / now.steps, step
    least = 2 * (LEAST_NOISE * tag.spread) ** 2
    if now.noise <= least or (scaled - now.filled) ** 2 > 25 * now.noise:
        return scaled
    gain = max(least / now.noise, 2 * elapsed / period, 1 / now.steps)
    return now.filled + gain * (scaled - now.filled)


@compiled
def _in_steps(imputation_std: float) -> float:
    return min(np.ceil(imputation_std * IMPUTATION_STEPS), 255) / IMPUTATION_STEPS


@in_place
def _regress(state: Any, table: Any, weights: Array, j: int) -> float:
    total = table[j].mean
    for k in range(len(state)):
        total += weights[k] * (state[k].filled - table[k].mean)
    return total


@in_place
def scan(
    state: Any, table: Any, peers: Array, period: float, quorum: int,
    order: Any, steps: Any, starts: Any, room: Array,
    watched: Any, times: Array, values: Array, marks: Codes,
    filled: Array, imputation_std: Array, faults: Codes, stopped: Any,
) -> tuple[int, int]:  # fmt: skip
    """Calculated inputs come last in the `order`. With no running condition, `quorum` tags must be
    off for a stop.

    It ends early, after a row in which a `watched` tag is found frozen or stale. Returns the count
    of rows, and that tag or -1.
    """
    for i in range(len(times)):
        time, lost, off, stuck = times[i], 0, 0, -1
        for j in order:
            now, tag, value, mark = state[j], table[j], values[i, j], int(marks[i, j])
            first, end, cause = starts[j], starts[j + 1], -1
            if end > first:
                value, mark, cause = _calculated(state, steps, first, end, room)
            _note(now, tag, time, value, mark)
            now.repeats += 1
            fault = _judge(now, tag, time, period)
            if cause >= 0 and state[cause].fault >= Fault.FROZEN.value:  # since that tag stuck
                fault, now.changed = int(state[cause].fault), state[cause].changed
            if fault > Fault.UNCERTAIN.value:
                lost += 1
                if now.fault <= Fault.UNCERTAIN.value:
                    now.residual = np.nan
                    stuck = j if fault >= Fault.FROZEN.value and watched[j] else stuck
            else:
                seen = min(max(_filtered(now, tag, time, period), -LARGEST), LARGEST)
                now.filled = grade_id(now.reading) if tag.is_grade else np.float32(seen)
                now.good, now.good_at = now.reading, time
            if len(steps):
                room[SOUND, j] = _for_formulas(now, tag, fault, time, period)
                # A trip looks like a spike or leaves the trained range, so the reading counts.
                known = np.isfinite(now.reading) and now.mark < Mark.BAD.value
                room[LATEST, j] = now.reading if known else now.good
                if end > first and not known:
                    room[LATEST, j] = evaluate(steps, first, end, room[LATEST], room[STACK])
            is_off = end == first and _is_off(now, tag)
            off += is_off
            beyond = is_off or fault == Fault.OUT_OF_RANGE.value
            now.beyond_since = min(now.beyond_since, time) if beyond else np.inf
            now.fault, faults[i, j] = fault, fault
            filled[i, j], imputation_std[i, j] = now.filled, 0.0
        if lost:
            _estimate(state, table, peers, time, filled[i], imputation_std[i])
        if starts[-1] > starts[-2]:
            stopped[i] = _is_stopped(steps, starts[-2], starts[-1], room)
            for j in range(len(state) if stopped[i] else 0):
                imputation_std[i, j] = _in_steps(table[j].spread)
        else:
            stopped[i] = off >= quorum
        if stuck >= 0:
            return i + 1, stuck
    return len(times), -1


@in_place
def _estimate(
    state: Any, table: Any, peers: Array, time: float, filled: Array, imputation_std: Array
) -> None:
    for j in range(len(state)):
        now, tag = state[j], table[j]
        if now.fault <= Fault.UNCERTAIN.value:
            continue
        if tag.is_grade:  # the last one stands
            imputation_std[j] = 1.0
            continue
        expected = _regress(state, table, peers[j], j)
        if np.isnan(now.residual):
            now.residual = now.filled - expected
        # A frozen tag was already wrong while it still looked healthy.
        since = min(now.good_at, now.changed) if now.fault >= Fault.FROZEN.value else now.good_at
        kept = np.exp(-(time - since) / tag.residual_memory)
        # What other lost tags would have told about this one is unknown too.
        unknown = tag.unexplained
        for k in range(len(state)):
            if state[k].fault > Fault.UNCERTAIN.value:
                unknown += abs(peers[j, k]) * table[k].spread
        estimate = expected + kept * now.residual
        reach = max(4 * tag.spread, abs(now.filled - tag.mean))
        now.filled = np.float32(min(max(estimate, tag.mean - reach), tag.mean + reach))
        filled[j] = now.filled
        moved = tag.spread * np.sqrt(2 - 2 * np.exp(-(time - since) / tag.memory))
        own = tag.unexplained * np.sqrt(1 - kept * kept)
        imputation_std[j] = _in_steps(min(own + min(unknown - tag.unexplained, moved), tag.spread))
