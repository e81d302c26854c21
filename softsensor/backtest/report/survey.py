"""Statistics of a history, and the problems that show in it without any model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from softsensor.backtest.report.wording import duration, exact, moment, percent
from softsensor.data.notes import counted
from softsensor.tables import Array, Frames, Lab, standing
from softsensor.training.assembly import believable
from softsensor.training.profile import PATIENCE

OFTEN_MISSING = 0.05
RUN_ROWS, RUN_TIMES_USUAL = 30, 20  # a flat or empty run is both this long and this unusual
WILD_SPANS = 3  # beyond the middle 98% of the readings, in widths of it
MOST_LISTED = 5  # of an output's wild labs
# Two tags are duplicates if they move the same way in this share of the steps in which both move.
IN_STEP, FEWEST_MOVES, STEPS = 0.99, 30, 2000


class TagSurvey(NamedTuple):
    name: str
    missing: float
    least: float
    median: float
    most: float
    deviation: float
    problems: list[str]


class LabSurvey(NamedTuple):
    name: str
    labs: int
    least: float
    median: float
    most: float
    spacing: float
    delay: float
    problems: list[str]


def survey_tags(frames: Frames, grade: str | None = None) -> list[TagSurvey]:
    surveys = [
        _grade(name, values) if name == grade else _tag(name, frames.times, values.copy())
        for name, values in zip(frames.tags, frames.values.T, strict=True)
    ]
    for copy, original in _duplicates(frames.values).items():
        if grade not in (frames.tags[copy], frames.tags[original]):
            surveys[copy].problems.append(f"duplicates {frames.tags[original]}")
    return surveys


def _duplicates(values: Array) -> dict[int, int]:
    """Each column that moves with an earlier one, or exactly against it, and the first such.

    Only the directions of changes count. So a copy in other units is found, and a shutdown or a
    spike that two tags share does not make them alike. A counter only rises, and is passed over.
    """
    moves = np.nan_to_num(np.sign(np.diff(values[:: len(values) // STEPS + 1], axis=0)))
    moved = np.abs(moves)
    together, agreed, counts = moved.T @ moved, np.abs(moves.T @ moves), moved.sum(axis=0)
    enough = together >= np.maximum(0.5 * np.maximum.outer(counts, counts), FEWEST_MOVES)
    both_ways = np.abs(moves.sum(axis=0)) < 0.8 * counts
    alike = np.tril(enough & both_ways & (agreed >= (2 * IN_STEP - 1) * together), -1)
    return {int(copy): int(alike[copy].argmax()) for copy in np.flatnonzero(alike.any(axis=1))}


def _grade(name: str, codes: Array) -> TagSurvey:
    """Its codes are no quantity, and it is meant to stay flat."""
    missing = float(np.isnan(codes).mean())
    problems = ["no values"] * (missing == 1)
    return TagSurvey(name, missing, np.nan, np.nan, np.nan, np.nan, problems)


def _tag(name: str, times: Array, values: Array) -> TagSurvey:
    known = np.isfinite(values)
    missing = 1 - float(known.mean())
    read_at, readings = (times[known], values[known]) if missing else (times, values)
    if not len(readings):
        return TagSurvey(name, missing, np.nan, np.nan, np.nan, np.nan, ["no values"])
    least, low, median, high, most = np.quantile(readings, [0, 0.01, 0.5, 0.99, 1]).tolist()
    problems = [f"missing in {percent(missing)} of frames"] if missing > OFTEN_MISSING else []
    problems += _silence(times, known) if missing else []
    problems += ["constant"] if least == most else _flat(read_at, readings)
    margin = WILD_SPANS * (high - low) or np.inf
    if len(wild := np.flatnonzero((readings < low - margin) | (readings > high + margin))):
        first = moment(read_at[wild[0]])
        problems.append(f"{counted(len(wild), 'value')} far outside the rest, first at {first}")
    return TagSurvey(name, missing, least, median, most, float(readings.std()), problems)


def _silence(times: Array, known: np.ndarray) -> list[str]:
    start, end = _unusual_run(np.flatnonzero(np.r_[True, known[1:], True]))
    if start == end:
        return []
    return [f"no value for {duration(times[end] - times[start])} after {moment(times[start])}"]


def _unusual_run(edges: np.ndarray) -> tuple[int, int]:
    """The first and last row of the longest run between these edges, or zeros if it is ordinary."""
    lengths = np.diff(edges)
    run = int(lengths.argmax())
    if lengths[run] < RUN_ROWS or lengths[run] < RUN_TIMES_USUAL * np.median(lengths):
        return 0, 0
    return int(edges[run]), int(edges[run + 1] - 1)


def _flat(times: Array, readings: Array) -> list[str]:
    changed = readings[1:] != readings[:-1]
    if np.count_nonzero(~changed) < RUN_ROWS - 1:
        return []
    start, end = _unusual_run(np.flatnonzero(np.r_[True, changed, True]))
    if start == end:
        return []
    length = duration(times[end] - times[start])
    return [f"flat at {readings[start]:g} for {length} from {moment(times[start])}"]


def beyond(frames: Frames, ranges: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """For each tag, the share of these frames in which it was outside its range, if it has one."""
    if not len(frames):
        return {}
    low, high = np.array([ranges.get(tag, (-np.inf, np.inf)) for tag in frames.tags]).T
    outside = (frames.values < low).sum(axis=0) + (frames.values > high).sum(axis=0)
    shares = zip(frames.tags, (outside / len(frames)).tolist(), strict=True)
    return {tag: share for tag, share in shares if tag in ranges}


def period(times: Array) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else np.nan


def gaps(times: Array) -> list[str]:
    """A sentence about the outages between frames, if there are any."""
    steps = np.diff(times)
    long = steps > PATIENCE * period(times)
    if not long.any():
        return []
    return [
        f"The frames have {counted(int(long.sum()), 'gap')}, {duration(steps[long].sum())} in all; "
        f"the longest is {duration(steps.max())} from {moment(times[steps.argmax()])}."
    ]


def survey_labs(labs: Sequence[Lab]) -> list[LabSurvey]:
    by_output: dict[str, list[Lab]] = {}
    for lab in standing(labs):
        by_output.setdefault(lab.output, []).append(lab)
    return [_output(name, each) for name, each in by_output.items()]


def _wild_labs(times: Array, values: Array) -> list[str]:
    if not len(wild := np.flatnonzero(~believable(values))):
        return []
    listed = [f"{exact(values[row])} at {moment(times[row])}" for row in wild[:MOST_LISTED]]
    more = f" and {len(wild) - MOST_LISTED:,} more" * (len(wild) > MOST_LISTED)
    return [f"{counted(len(wild), 'lab')} far outside the rest ({', '.join(listed)}{more})"]


def _output(name: str, labs: list[Lab]) -> LabSurvey:
    times, values = np.array([(lab.sampled_at, lab.value) for lab in labs]).T
    delays = [lab.reported_at - lab.sampled_at for lab in labs if lab.reported_at is not None]
    counts = {
        "beyond a detection limit": sum(bool(lab.censored) for lab in labs),
        "without a report time": len(labs) - len(delays),
    }
    problems = _wild_labs(times, values)
    problems += [f"{counted(count, 'lab')} {what}" for what, count in counts.items() if count]
    least, median, most = np.quantile(values, [0, 0.5, 1]).tolist()
    delay = float(np.median(delays)) if delays else np.nan
    return LabSurvey(
        name, len(labs), least, median, most, period(np.unique(times)), delay, problems
    )
