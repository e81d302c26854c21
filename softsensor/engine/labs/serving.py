"""Give the stream an output's model, with what its labs say about it."""

from typing import NamedTuple

import numpy as np

from softsensor.engine.frames.grading import Evidence
from softsensor.engine.frames.predictions import Flag
from softsensor.engine.frames.stream import Stream
from softsensor.engine.labs import evidence, stuck
from softsensor.engine.labs.calibration import calibration
from softsensor.engine.labs.checkpoints import CheckpointedModel
from softsensor.engine.labs.ledger import Ledger
from softsensor.engine.labs.trained import TrainedLabs
from softsensor.engine.settings import Settings
from softsensor.model.bundle import Bundle

NOTHING_WITHHELD = 0.0, np.inf  # as in `Evidence`


class Step(NamedTuple):
    """The value may move from `start` by `max_lab_step` for each of these labs."""

    start: float
    labs: int
    clock: float


class Serving:
    def __init__(
        self, bundle: Bundle, index: int, stream: Stream, settings: Settings,
        ledger: Ledger, trained: TrainedLabs,
    ) -> None:  # fmt: skip
        self._bundle, self._index, self._stream, self._settings = bundle, index, stream, settings
        self._ledger, self._trained = ledger, trained
        self.max_lab_step = bundle.definition.output(bundle.output_names[index]).max_lab_step
        self.started_at = np.inf  # until there are labs, they are awaited from this time
        self.unconfirmed_from = np.inf  # a new bundle lacks recent labs, and awaits a later one
        self._withheld, self.scarcity = NOTHING_WITHHELD, 1.0

    def step(self, labs: int, clock: float) -> Step | None:
        """Call this before the model changes. None if steps have no limit."""
        start = self._value(clock) if self.max_lab_step else np.nan
        return None if np.isnan(start) else Step(start, labs, clock)

    def release(self) -> None:
        """Give up what is withheld."""
        self._withheld = NOTHING_WITHHELD

    def serve(self, live: CheckpointedModel, step: Step | None = None) -> None:
        """With a `step`, the value is held within it. Later labs release the rest."""
        found = self._evidence(live)
        self._give(live, found, NOTHING_WITHHELD if step else self._withheld)
        if step:
            most = step.labs * (self.max_lab_step or 0)
            if abs(moved := self._value(step.clock) - step.start) > most:
                self._give(live, found, (float(np.clip(moved, -most, most) - moved), step.clock))

    def _give(
        self, live: CheckpointedModel, found: Evidence, withheld: tuple[float, float]
    ) -> None:
        self._withheld = amount, since = withheld
        found = found._replace(withheld=amount, withheld_at=since) if amount else found
        self._stream.serve(self._index, live.model, found)

    def _value(self, clock: float) -> float:
        return float(self._stream.values_at(clock)[self._index])

    def _evidence(self, live: CheckpointedModel) -> Evidence:
        model, ledger, settings = live.model, self._ledger, self._settings
        flags, error = evidence.disagreement(live, ledger)
        if (latest := stuck.latest(ledger, 1)) and latest[0].reason == stuck.REASON:
            flags |= Flag.LABS_STUCK
        if self.unconfirmed_from < np.inf:
            if ledger.samples(ledger.after(self.unconfirmed_from)).measured.any():
                self.unconfirmed_from = np.inf
            flags |= Flag.UNCONFIRMED * (self.unconfirmed_from < np.inf)
        if live.has_lost_its_labs(ledger):  # and yet it may not be changed
            flags |= Flag.UNCONFIRMED
        steps = evidence.spacings(self._trained.samples.times, ledger)
        self.scarcity = evidence.scarcity(steps)
        patience = settings.labs_overdue_after or evidence.patience(
            model, steps, self._bundle.lab_delay
        )
        knots = calibration(self._bundle.outputs[self._index], ledger, settings.coverage)
        floor = model.floor(min(model.state.lowest, self._trained.lowest))
        return Evidence(knots, int(flags), error, floor, self.vouched_at(live), patience)

    def vouched_at(self, live: CheckpointedModel) -> float:
        """The sample time of the last lab that was believed."""
        believed = (x for x in reversed(self._ledger.usable) if x.key not in live.held)
        last = next(believed, None)
        return last.lab.sampled_at if last else self.started_at

    def save(self) -> tuple[float, float, tuple[float, float]]:
        return self.started_at, self.unconfirmed_from, self._withheld

    def restore(
        self, started_at: float, unconfirmed_from: float, withheld: tuple[float, float]
    ) -> None:
        self.started_at, self.unconfirmed_from = started_at, unconfirmed_from
        self._withheld = withheld if self.max_lab_step else NOTHING_WITHHELD
