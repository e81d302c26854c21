"""Learn each tag's scale and screening limits from the history."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from softsensor.errors import DataError
from softsensor.model.calculation import calculate, held
from softsensor.model.screen import GRADE_IDS, PATIENCE, RUN_MARGIN, possible_reach
from softsensor.model.tags import Tag, Tags, needed_for
from softsensor.tables import Array, Frames

SAMPLE_ROWS = 20_000  # rows behind the regression between tags
RANGE_SPANS = 2.5  # the physical range reaches this many trained spans past each end
CODE_SPANS = 50  # a lowest or highest value this far out is an error code, however common
SLOW_PERIOD = 2 * 3600.0  # a reading that stands for this long is no spike
STEP_MARGIN = 3  # times the largest steps that lasted


def learn_tags(
    frames: Frames, bare: Tags, inputs: Sequence[str], followed: Collection[str] = ()
) -> tuple[Tags, Array, list[str]]:
    """The usable inputs, their trained range (2, tags) on the model's scale, and those left out.

    `frames` have the columns of `bare`. The `followed` inputs are believed far beyond that range.
    """
    rows = running_rows(frames, bare)
    times = frames.times[rows]
    if len(times) < 3:
        raise DataError("training needs at least 3 frames in which the unit is running")
    steps = np.diff(times)
    period = float(np.median(steps))
    max_gap = max(PATIENCE * period, 2 * float(np.quantile(steps, 0.99, method="lower")))
    every = -(-len(times) // SAMPLE_ROWS)
    found, others = {}, {}
    for column, tag in enumerate(bare.each):
        values = frames.values[rows, column]
        profile = (
            None if tag.is_grade else _profile(tag.name, times, values, period, max_gap, every)
        )
        learned = (
            _as_defined(profile[0], tag)
            if profile
            else replace(tag, sparse=_is_sparse(tag, values))
        )
        if profile and tag.name in inputs:
            found[tag.name] = _widely(learned) if tag.name in followed else learned, *profile[1:]
        else:
            others[tag.name] = replace(_widely(learned), max_step=np.inf) if profile else learned
    if not found:
        raise DataError("every tag is constant or empty in the training frames")
    each, ranges, samples = zip(*found.values(), strict=True)
    peers, each = _relate_measured(np.array(samples).T, each, every * period)
    calculated = {tag.name: tag.formula for tag in bare.each if tag.formula}
    wanted = [*found, *(bare.condition.tags if bare.condition else ()), *filter(None, [bare.grade])]
    more = [others[tag.name] for tag in needed_for(wanted, calculated) if tag.name in others]
    tags = Tags((*each, *more), period, max_gap, np.pad(peers, (0, len(more))), bare.running)
    ranges += tuple((0.0, GRADE_IDS if tag.is_grade else 1.0) for tag in more)
    return tags, np.array(ranges).T, [name for name in inputs if name not in found]


def running_rows(frames: Frames, tags: Tags) -> slice | np.ndarray:
    return calculate(tags.condition, frames) > 0 if tags.condition else slice(None)


def _as_defined(learned: Tag, bare: Tag) -> Tag:
    """It is a calculated input's tags that can freeze, and not the result."""
    if bare.formula is None:
        return learned
    return replace(
        learned, formula=bare.formula, frozen_after=np.inf, stale_after=np.inf, sparse=False
    )


def _is_sparse(tag: Tag, values: Array) -> bool:
    return tag.formula is None and bool(np.isnan(values).mean() > 0.2)


def _widely(tag: Tag) -> Tag:
    reach = possible_reach(tag.offset, tag.scale)
    return replace(tag, low=tag.offset - reach, high=tag.offset + reach)


def _without_codes(values: Array) -> Array:
    """A failed transmitter may give one absurd number for days. That must not set the limits."""
    for extreme in (np.min, np.max):
        readings = values[np.isfinite(values)]
        rest = readings[readings != extreme(readings)] if len(readings) else readings
        if 2 * len(rest) > len(readings) and len(np.unique(rest[:: -(-len(rest) // 1000)])) > 20:
            low, high = np.quantile(rest[:: -(-len(rest) // 1000)], [0.01, 0.99])
            if abs(extreme(readings) - (low + high) / 2) > CODE_SPANS * (high - low):
                values = np.where(values == extreme(readings), np.nan, values)
    return values


def _profile(
    name: str, times: Array, values: Array, period: float, max_gap: float, every: int
) -> tuple[Tag, tuple[float, float], Array] | None:
    values = _without_codes(values)
    known = np.isfinite(values)
    at, readings = times[known], values[known]
    if len(readings) < 3:
        return None
    # The median of three drops lone spikes and keeps steps, so spikes in the history set no limit.
    a, b, c = readings[:-2], readings[1:-1], readings[2:]
    calm = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    least, most = np.quantile(calm, [0.001, 0.999], method="nearest")
    if most - least <= 0:
        least, most = calm.min(), calm.max()
    span = most - least
    if not span > 1e-12 * abs(most):
        return None
    low, high = least - RANGE_SPANS * span, most + RANGE_SPANS * span
    usual = readings[(readings >= least - span) & (readings <= most + span)]
    offset, scale = usual.mean(), max(usual.std(), span / 12)
    moves = np.abs(np.diff(calm))
    largest = np.quantile(moves[moves > 0], 0.999)
    waits = np.diff(at)
    patience = max(max_gap, 3 * np.quantile(waits, 0.95))
    frozen_after, rests = _stillness(at, readings, least, most, patience)
    tag = Tag(
        name, float(offset), float(scale), float(low), float(high),
        max_step=np.inf if period >= SLOW_PERIOD else float(max(STEP_MARGIN * largest, scale / 2)),
        frozen_after=frozen_after,
        stale_after=float(max(patience, min(frozen_after, 100 * patience))),
        rest_low=rests[0], rest_high=rests[1],
        sparse=bool(np.median(waits) > 1.5 * period or np.quantile(waits, 0.8) > 1.5 * period),
    )  # fmt: skip
    sample = (held(values)[::every].clip(least - span, most + span) - offset) / scale
    tag = replace(tag, memory=_memory(sample, every * period))
    return tag, ((usual.min() - offset) / scale, (usual.max() - offset) / scale), sample


def _stillness(
    at: Array, readings: Array, least: float, most: float, patience: float
) -> tuple[float, tuple[float, float]]:
    """How long the tag may sit still, and the levels at which it may sit for ever."""
    starts = np.flatnonzero(np.r_[True, np.diff(readings) != 0])
    ends = np.r_[starts[1:], len(readings)] - 1
    lengths, levels = at[ends] - at[starts], readings[starts]
    long = lengths > patience / 2
    rest_low = least if (long & (levels <= least)).any() else -np.inf
    rest_high = most if (long & (levels >= most)).any() else np.inf
    free = lengths[(levels > rest_low) & (levels < rest_high)]
    if len(starts) < 0.05 * len(readings) and (len(starts) < 100 or not len(free)):
        return np.inf, (-np.inf, np.inf)  # a setpoint: it seldom moves at all
    # With a tag that is live, one long freeze in the history must not excuse the next.
    longest = np.quantile(free, 0.99, method="higher") if len(free) else np.inf
    return float(max(RUN_MARGIN * longest, patience)), (float(rest_low), float(rest_high))


def _memory(sample: Array, step: float) -> float:
    """The longest time constant of a first-order process that forgets at least as fast, at any lag.

    One step alone would flatter a smooth tag, and leave too little doubt once it is lost.
    """
    lag, change, memory = 1, 0.0, np.inf
    while change < 0.6 and (lag == 1 or 4 * lag < len(sample)):
        change = 0.5 * np.mean((sample[lag:] - sample[:-lag]) ** 2) / max(sample.var(), 1e-12)
        memory = min(memory, -lag * step / np.log(1 - np.clip(change, 1e-4, 0.99)))
        lag *= 2
    return float(memory)


def _relate_measured(
    sample: Array, each: tuple[Tag, ...], step: float
) -> tuple[Array, tuple[Tag, ...]]:
    """A calculated input has no relatives: it only repeats what its tags say."""
    measured = [j for j, tag in enumerate(each) if tag.formula is None]
    if len(measured) == len(each):
        return _relate(sample, each, step)
    peers, found = np.zeros((len(each),) * 2), dict[int, Tag]()
    for group in filter(None, [measured, *([j] for j, tag in enumerate(each) if tag.formula)]):
        own = tuple(each[j] for j in group)
        peers[np.ix_(group, group)], own = _relate(sample[:, group], own, step)
        found |= dict(zip(group, own, strict=True))
    return peers, tuple(found[j] for j in range(len(each)))


def _relate(sample: Array, each: tuple[Tag, ...], step: float) -> tuple[Array, tuple[Tag, ...]]:
    """Regress each tag on all the others, through the inverse of their covariance."""
    mean = sample.mean(axis=0)
    centred = sample - mean
    # Slow tags give few independent rows, and then look related by chance.
    memory = np.median([tag.memory for tag in each])
    independent = max(len(sample) * min(step / (2 * memory), 1.0), 1.0)
    ridge = 0.01 + 0.25 * len(each) / independent
    precision = np.linalg.inv(centred.T @ centred / len(sample) + ridge * np.eye(len(each)))
    peers = np.eye(len(each)) - precision / np.diag(precision)[:, None]
    residuals = centred - centred @ peers.T
    spread = np.maximum(centred.std(axis=0), 0.1)
    unexplained = np.minimum(1.25 * residuals.std(axis=0) + 0.02, spread)
    return peers, tuple(
        replace(
            tag, mean=float(mean[j]), spread=float(spread[j]), unexplained=float(unexplained[j]),
            residual_memory=_memory(residuals[:, j], step),
        )
        for j, tag in enumerate(each)
    )  # fmt: skip
