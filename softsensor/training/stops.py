"""Find the stops in a history that came with no running condition."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from softsensor.data.notes import counted
from softsensor.definition.formula import quoted
from softsensor.model.plausibility import GROSS, SUPPORT
from softsensor.model.screen import OFF_DEVIATIONS, OFF_SHARE, stop_quorum
from softsensor.tables import Array, Frames, Lab, iso

UNUSUAL = 4.0  # deviations; a stop lasts for as long as its tags are this far out
MISSED_LABS = 5
SAMPLE_ROWS = 5000
NAMED_STOPS = 5


class Stops(NamedTuple):
    running: np.ndarray  # for each frame
    spans: list[tuple[float, float]]
    condition: str | None  # one that would tell them apart, as `--running` takes it

    def warning(self) -> str:
        listed = [f"{iso(start)} to {iso(end)}" for start, end in self.spans[:NAMED_STOPS]]
        more = ", ..." * (len(self.spans) > NAMED_STOPS)
        return (
            f"Found {counted(len(self.spans), 'stop')}, left out of training: "
            f"{', '.join(listed)}{more}. To be exact, try --running '{self.condition}'."
        )


def find_stops(frames: Frames, labs: Mapping[str, Sequence[Lab]]) -> Stops:
    """Normal is what the tags did when labs were sampled. A stop has many tags far from that."""
    sampled = np.unique([lab.sampled_at for each in labs.values() for lab in each])
    rows = frames.times.searchsorted(sampled[:: -(-len(sampled) // SAMPLE_ROWS)], "right") - 1
    centres, spreads = _robust(frames.values[rows])
    moving = np.flatnonzero(spreads > 0)
    far, off, unusual = np.zeros((3, len(frames)), np.int16)
    for tag in moving:
        away = np.abs(frames.values[:, tag] - centres[tag]) / spreads[tag]
        small = np.abs(frames.values[:, tag]) < OFF_SHARE * abs(centres[tag])
        far, unusual = far + (away > OFF_DEVIATIONS), unusual + (away > UNUSUAL)
        off += small & (away > OFF_DEVIATIONS)
    running, quorum = np.ones(len(frames), bool), stop_quorum(len(moving))
    down, spans, spacing = far >= quorum, [], np.median(np.diff(sampled))
    edges = np.flatnonzero(np.diff(unusual >= -(-quorum // 2), prepend=False, append=False))
    for first, end in edges.reshape(-1, 2):
        inner = frames.times[first:end][down[first:end]]
        if len(inner) < SUPPORT:
            continue
        # A short stretch may be an upset. It is a stop only if its tags fell towards zero.
        clear = np.ptp(inner) > MISSED_LABS * spacing or off[first:end].max() >= quorum
        if clear and not any(_shows_running(each, inner[0], inner[-1]) for each in labs.values()):
            running[first:end] = False
            spans.append((float(frames.times[first]), float(frames.times[end - 1])))
    if not spans or running.mean() < 0.25:
        return Stops(np.ones(len(frames), bool), [], None)
    stopped = frames.values[down & ~running]
    levels = _robust(stopped[:: -(-len(stopped) // SAMPLE_ROWS)])[0]
    return Stops(running, spans, _condition(frames.tags, moving, centres, spreads, levels))


def _robust(values: Array) -> tuple[Array, Array]:
    """Each column's median and deviation; NaN for one with no readings."""
    columns = [column[np.isfinite(column)] for column in values.T]
    quartiles = [np.quantile(x, [0.15, 0.5, 0.85]) if len(x) else [np.nan] * 3 for x in columns]
    low, centres, high = np.array(quartiles).T
    # Stops lie to one side, so the nearer shoulder tells the spread, unless it is itself a limit.
    near = np.minimum(centres - low, high - centres)
    wide = np.maximum(centres - low, high - centres)
    return centres, np.minimum(wide, 2 * near)


def _shows_running(labs: Sequence[Lab], start: float, end: float) -> bool:
    """Plausible results that vary mark a turndown or a rare grade."""
    times, values = np.array([(lab.sampled_at, lab.value) for lab in labs]).T
    inside = (times >= start) & (times <= end)
    if inside.sum() < SUPPORT or inside.all():
        return bool(inside.all())
    centre, spread = values[~inside].mean(), values[~inside].std()
    plausible = values[inside & (np.abs(values - centre) <= 2 * GROSS * spread)]
    varying = len(np.unique(plausible)) >= SUPPORT and plausible.std() > 0.02 * spread
    return varying and 2 * len(plausible) > inside.sum()


def _condition(
    names: Sequence[str], moving: np.ndarray, centres: Array, spreads: Array, levels: Array
) -> str:
    """A flow that falls to nothing says it soonest."""
    away = np.nan_to_num(np.abs(levels - centres)[moving] / spreads[moving])
    shut = (np.abs(levels) < 0.05 * np.abs(centres))[moving] & (away > OFF_DEVIATIONS)
    tag = moving[np.lexsort((away, shut))[-1]]
    limit = levels[tag] + 0.4 * (centres[tag] - levels[tag])
    return f"{quoted(names[tag])}{'>' if centres[tag] > limit else '<'}{limit:.4g}"
