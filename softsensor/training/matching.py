"""Find the plant's state at each lab's sample time, as the runtime would have seen it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from softsensor.model.screen import Screen
from softsensor.model.tags import Tags
from softsensor.model.windows import WindowBuffer, Windows, bracket
from softsensor.tables import Array, Frames

CHUNK_NUMBERS = 500_000  # readings screened at once, which bounds memory on long histories


@dataclass(frozen=True)
class Matches:
    features: np.ndarray  # (times, features)
    feature_stds: np.ndarray  # the same shape, or no columns if they were not asked for
    found: NDArray[np.bool_]  # there were frames at that time, and the unit was running


def match(
    frames: Frames, tags: Tags, windows: Windows, at: Array, feature_stds: bool = True
) -> Matches:
    """`at` rises. Frames long before the first of them are skipped."""
    out = Matches(
        np.zeros((len(at), len(windows)), np.float32),
        np.zeros((len(at), len(windows) * feature_stds), np.float32),
        np.zeros(len(at), bool),
    )
    times = frames.times
    before, after, found = bracket(times, at, tags.max_gap)
    inside = np.flatnonzero(found)
    if not len(inside):
        return out
    screen, buffer = Screen(tags), WindowBuffer(windows, tags.max_gap, tags.column("memory"))
    start = max(np.searchsorted(times, at[inside[0]] - windows.reach) - 1000, 0)
    rows = max(CHUNK_NUMBERS // len(frames.tags), 16)
    last = np.zeros((3, len(tags)))  # the row before a chunk: values, their errors, stopped
    for first in range(start, after[inside[-1]] + 1, rows):
        block = frames.rows(first, first + rows).select(tags.names).block()
        seen = screen.check(*block)
        buffer.extend(block.times, seen.values, seen.imputation_std)
        here = inside[(after[inside] >= first) & (after[inside] < first + rows)]
        if len(here):
            held = before[here] - first + 1
            values, stds = (np.vstack([last[k], seen[k]])[held] for k in (0, 1))
            out.features[here], stds = buffer.features(at[here], values, stds)
            out.found[here] = np.r_[last[2, 0], seen.stopped][held] == 0
            if feature_stds and len(stds):
                out.feature_stds[here] = stds
        last[0], last[1], last[2] = seen.values[-1], seen.imputation_std[-1], seen.stopped[-1]
    return out
