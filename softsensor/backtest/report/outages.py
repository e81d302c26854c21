"""The cost of losing a tag: run the engine on the same frames with and without it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softsensor.backtest.replay import Run, predict
from softsensor.engine.frames.predictions import grade
from softsensor.model.bundle import Bundle
from softsensor.model.tags import needed_for
from softsensor.tables import QUALITIES, Frames

MOST_ROWS, FEWEST_ROWS, MOST_NUMBERS = 30_000, 3000, 10_000_000  # numbers are rows x features


class Outage(NamedTuple):
    shift: float  # RMS change of the published value; NaN if none was published
    quality: str  # what was published most of the time
    tag: str  # the measured one that was lost


def outages(
    bundle: Bundle, frames: Frames, tags: Mapping[str, Collection[str]]
) -> dict[tuple[str, str], Outage]:
    """For each output and each of its `tags`, when that is missing from the first frame on.

    A calculated input is lost with any tag in it, and gets the outage of the one that costs most.
    """
    sources = {name: _measured_in(bundle, name) for name in set().union(*tags.values())}
    lost = {output: {tag for x in each for tag in sources[x]} for output, each in tags.items()}
    costs, found = _measured_outages(bundle, frames, lost), {}
    for output, names in tags.items():
        for name in names:
            if own := [costs[output, tag] for tag in sources[name] if (output, tag) in costs]:
                found[output, name] = max(own, key=lambda x: np.nan_to_num(x.shift, nan=np.inf))
    return found


def _measured_in(bundle: Bundle, name: str) -> list[str]:
    calculated = {tag.name: tag.formula for tag in bundle.tags.each if tag.formula}
    return [tag.name for tag in needed_for([name], calculated) if not tag.formula]


def _measured_outages(
    bundle: Bundle, frames: Frames, tags: Mapping[str, Collection[str]]
) -> dict[tuple[str, str], Outage]:
    rows = min(max(MOST_NUMBERS // len(bundle.windows), FEWEST_ROWS), MOST_ROWS)
    frames = frames.rows(0, rows).select(bundle.tags.measured)
    whole, found = predict(bundle, frames), {}
    for tag in set().union(*tags.values()):
        values = frames.values.copy()
        values[:, frames.tags.index(tag)] = np.nan
        outputs = [name for name in tags if tag in tags[name]]
        without = predict(_only(bundle, outputs), Frames(frames.times, frames.tags, values))
        for output in outputs:
            if outage := _compare(whole, without, output, tag):
                found[output, tag] = outage
    return found


def _only(bundle: Bundle, outputs: Sequence[str]) -> Bundle:
    """Running every output for every output's tags would take time as their square."""
    kept = [bundle.output_names.index(name) for name in outputs]
    return replace(
        bundle,
        outputs=tuple(bundle.outputs[index] for index in kept),
        memory=tuple(bundle.memory[index] for index in kept),
    )


def _compare(whole: Run, without: Run, output: str, tag: str) -> Outage | None:
    answered = np.isfinite(whole.values(output))
    if not answered.any():
        return None
    shifts = (without.values(output) - whole.values(output))[answered]
    shifts = shifts[np.isfinite(shifts)]
    levels = grade(without.flags[answered, without.outputs.index(output)])
    shift = float(np.sqrt(np.mean(shifts**2))) if len(shifts) else np.nan
    return Outage(shift, QUALITIES[np.bincount(levels).argmax()], tag)
