"""What became of each lab in a replay, and so which labs are scored.

Only the engine decides whether a lab is plausible. Every command that scores a replay starts here.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from softsensor.backtest.composites import window_means
from softsensor.backtest.replay import Run
from softsensor.engine.effects import Event
from softsensor.engine.frames.predictions import Flag
from softsensor.tables import Array, Lab, standing

STALE_PERIODS = 10  # a value from before an outage says nothing about a sample taken during it


class Omission(Enum):
    """Why a lab is not scored. The first that applies is the one given."""

    CENSORED = "beyond a detection limit"
    UNANSWERED = "sampled while the sensor published no value"
    BAD = "sampled while the sensor marked its value bad"
    HELD = "held by the engine as implausible"


@dataclass(frozen=True)
class ReplayedLabs:
    """One output's labs that were sampled during a replay, in order of sample time."""

    labs: list[Lab]
    times: Array
    values: Array
    rows: np.ndarray  # of the frame that stood at each sample time
    numbers: Array  # (labs, 3): the value, low and high that stood then; NaN if none did
    omitted: dict[Omission, np.ndarray]  # for each reason, the labs that it keeps from the scores
    refusals: list[Event]  # one for each result that the engine rejected, whenever it was sampled

    @property
    def scored(self) -> np.ndarray:
        return ~np.logical_or.reduce(list(self.omitted.values()))

    @property
    def comparable(self) -> np.ndarray:
        """Those with an exact result and a published value, whether they are scored or not."""
        return ~(self.omitted[Omission.CENSORED] | self.omitted[Omission.UNANSWERED])


def replayed_labs(
    run: Run, labs: Iterable[Lab], output: str, window: float | None = None
) -> ReplayedLabs:
    """A rejected lab is still scored, so that a sensor gains nothing by refusing it.

    Composites, sampled over a `window`, are set against the means of what was published in it.
    """
    index, fates = run.outputs.index(output), _fates(run, output)
    fresh = STALE_PERIODS * np.median(np.diff(run.times, append=run.times[-1]))
    own = standing(lab for lab in labs if lab.output == output)
    first = run.times[0] + (window or 0)
    own = [lab for lab in own if first <= lab.sampled_at <= run.times[-1] + fresh]
    times, values = np.array([(lab.sampled_at, lab.value) for lab in own]).reshape(-1, 2).T
    rows = np.asarray(run.times.searchsorted(times, "right")) - 1
    published = run.numbers[:, :, index]
    held = held_by_engine(run, output)
    # A value that is bad because labs disagreed is the model's own miss, so it is scored.
    blamed = run.flags[:, index] & (Flag.BAD | Flag.LAB_DISAGREES | Flag.DRIFT).value
    bad = blamed == Flag.BAD.value
    if window:
        usable, numbers = (
            window_means(run.times, each, times, window, fresh)
            for each in (np.where(bad[:, None], np.nan, published), published)
        )
        bad = np.isnan(usable[:, 0])
        numbers[~bad] = usable[~bad]
    else:
        numbers = np.where((times - run.times[rows] <= fresh)[:, None], published[rows], np.nan)
        bad = bad[rows]
    applies = {
        Omission.CENSORED: np.array([bool(lab.censored) for lab in own], bool),
        Omission.UNANSWERED: ~np.isfinite(numbers[:, 0]),
        Omission.BAD: bad,
        Omission.HELD: np.array([(lab.id, lab.revision) in held for lab in own], bool),
    }
    omitted, left = {}, np.ones(len(own), bool)
    for reason in Omission:
        omitted[reason], left = left & applies[reason], left & ~applies[reason]
    refusals = [event for event in fates if event.get("state", "rejected") == "rejected"]
    return ReplayedLabs(own, times, values, rows, numbers, omitted, refusals)


def held_by_engine(run: Run, output: str) -> set[tuple[str, int]]:
    """The id and revision of each result that no later lab supported."""
    held = (event for event in _fates(run, output) if event.get("state") == "held")
    return {(event["id"], event["revision"]) for event in held}


def _fates(run: Run, output: str) -> list[Event]:
    """The engine's last word on each result. A `lab_refused` event has no state."""
    last: dict[tuple[Any, ...], Event] = {}
    for event in run.events:
        if event["kind"] in ("lab", "lab_refused") and event["output"] == output:
            last[event["id"], event["revision"], event.get("value")] = event
    return list(last.values())
