"""Give the stream an output's model, with what its labs say about it."""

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
        self.withheld, self.scarcity = NOTHING_WITHHELD, 1.0

    def serve(self, live: CheckpointedModel) -> None:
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
        vouched_at = self.vouched_at(live)
        found = Evidence(knots, int(flags), error, floor, vouched_at, patience, *self.withheld)
        self._stream.serve(self._index, model, found)

    def vouched_at(self, live: CheckpointedModel) -> float:
        """The sample time of the last lab that was believed."""
        believed = (x for x in reversed(self._ledger.usable) if x.key not in live.held)
        last = next(believed, None)
        return last.lab.sampled_at if last else self.started_at

    def value_to_limit(self, clock: float) -> float:
        """NaN if steps have no limit."""
        return float(self._stream.values_at(clock)[self._index]) if self.max_lab_step else np.nan

    def limit_step(self, live: CheckpointedModel, start: float, labs: int, clock: float) -> None:
        """Hold the value within these labs' limit of `start`. Later labs release the rest."""
        if np.isnan(start):
            return
        self.withheld, most = NOTHING_WITHHELD, labs * (self.max_lab_step or 0)
        self.serve(live)
        if abs(step := self.value_to_limit(clock) - start) > most:
            self.withheld = float(np.clip(step, -most, most) - step), clock
            self.serve(live)
