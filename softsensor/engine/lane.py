"""Everything that one output learns: its ledger, its live model, and its upkeep."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from softsensor.engine import monitor
from softsensor.engine.ledger import Entry, LabState, Ledger
from softsensor.engine.track import Track
from softsensor.engine.upkeep import Upkeep
from softsensor.model.bundle import MEMORY_LABS
from softsensor.model.codec import stored
from softsensor.model.job import Job
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples
from softsensor.model.windows import Windows
from softsensor.tables import Array, Lab

USED = "matched to the frames at its sample time, and learned"
HELD = "implausibly far from the prediction; it will be used if the next labs agree with it"


@stored
class SavedLane(NamedTuple):
    track: Track
    upkeep: Upkeep
    calibration: float
    retired: int


@dataclass(eq=False)
class Lane:
    memory: Samples  # the bundle's labs
    past_scores: Array
    ledger: Ledger
    track: Track
    upkeep: Upkeep
    calibration: float

    @classmethod
    def starting(cls, model: OutputModel, memory: Samples, coverage: float) -> "Lane":
        track, upkeep = Track.starting("live", model), Upkeep(model.past_errors)
        ledger = Ledger(len(model.sensitivity))
        calibration = monitor.calibration(model.past_scores, ledger, coverage)
        return cls(memory, model.past_scores, ledger, track, upkeep, calibration)

    @property
    def name(self) -> str:
        return self.track.model.name

    def was_trained_on(self, lab: Lab) -> bool:
        times = self.memory.times
        rows = slice(
            times.searchsorted(lab.sampled_at), times.searchsorted(lab.sampled_at, "right")
        )
        return bool((self.memory.values[rows] == lab.value).any())

    def learn(self, coverage: float) -> list[Entry]:
        """Bring the models up to date. Returns the entries whose state has changed."""
        met = self.track.sync(self.ledger)
        for shadow in self.upkeep.shadows:
            shadow.sync(self.ledger)
        self.calibration = monitor.calibration(self.past_scores, self.ledger, coverage)
        return list(self.mark(met))

    def mark(self, entries: list[Entry]) -> Iterator[Entry]:
        for entry in entries:
            state: LabState = "held" if entry.key in self.track.held else "used"
            reason = HELD if state == "held" else USED
            if (entry.state, entry.reason) != (state, reason):
                entry.state, entry.reason = state, reason
                yield entry

    def recent_samples(self, held: bool) -> tuple[Samples, np.ndarray]:
        """The latest labs, the bundle's included, and which of them the live model has learned."""
        usable = self.ledger.usable[-MEMORY_LABS:]
        usable = [entry for entry in usable if held or entry.state == "used"]
        older = self.memory[max(len(self.memory) + len(usable) - MEMORY_LABS, 0) :]
        samples = Samples.join([older, self.ledger.samples(usable)])
        return samples, ~np.isin(samples.keys, list(self.track.held))

    def start_job(
        self, options: dict[str, Any], windows: Windows, last_key: int, final_through: float
    ) -> Job:
        upkeep, model, usable = self.upkeep, self.track.model, self.ledger.usable
        upkeep.start(usable[-1].lab.sampled_at if usable else -np.inf, last_key)
        limits = np.array([model.state.region.low, model.state.region.high])
        changed_at = np.inf if upkeep.changed_at is None else upkeep.changed_at
        layer = next((member.layer for member in model.members if member.layer), None)
        return Job(
            upkeep.attempts, self.name, options, windows, limits,
            *self.recent_samples(held=True), changed_at, final_through, layer,
        )  # fmt: skip

    def reopen(self, time: float) -> list[Entry]:
        """The clock went back, so labs sampled from this time on wait for their frames again."""
        self.upkeep.judged_from = min(self.upkeep.judged_from, time)
        entries = [
            Entry(entry.lab, entry.key, time)
            for entry in (*self.ledger.usable, *self.ledger.idle)
            if entry.lab.sampled_at >= time and not entry.lab.withdrawn
        ]
        for entry in entries:
            self.ledger.put(entry)
        return entries
