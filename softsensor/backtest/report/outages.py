"""The cost of losing a tag: run the engine on the same frames with and without it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from softsensor.backtest.replay import Run, predict
from softsensor.engine.predictions import QUALITIES, grade
from softsensor.model.bundle import Bundle
from softsensor.tables import Frames

MOST_ROWS, FEWEST_ROWS, MOST_NUMBERS = 30_000, 3000, 10_000_000  # numbers are rows x features


class Outage(NamedTuple):
    shift: float  # RMS change of the published value; NaN if none was published
    quality: str  # what was published most of the time


def outages(bundle: Bundle, frames: Frames, tags: Iterable[str]) -> dict[tuple[str, str], Outage]:
    """By output and tag, when the tag is missing from the first of these frames on."""
    rows = min(max(MOST_NUMBERS // len(bundle.windows), FEWEST_ROWS), MOST_ROWS)
    frames = frames.rows(0, rows).select(bundle.tags.names)
    whole, found = predict(bundle, frames), {}
    for tag in tags:
        values = frames.values.copy()
        values[:, frames.tags.index(tag)] = np.nan
        without = predict(bundle, Frames(frames.times, frames.tags, values))
        for output in bundle.output_names:
            if outage := _compare(whole, without, output):
                found[output, tag] = outage
    return found


def _compare(whole: Run, without: Run, output: str) -> Outage | None:
    answered = np.isfinite(whole.values(output))
    if not answered.any():
        return None
    shifts = (without.values(output) - whole.values(output))[answered]
    shifts = shifts[np.isfinite(shifts)]
    levels = grade(without.flags[answered, without.outputs.index(output)])
    shift = float(np.sqrt(np.mean(shifts**2))) if len(shifts) else np.nan
    return Outage(shift, QUALITIES[np.bincount(levels).argmax()])
