"""Detect drift in one output: by a CUSUM on its errors, and by how far its weights have moved."""

from dataclasses import dataclass

import numpy as np

from softsensor.engine.adapt.cycle import RetrainCycle, Stage
from softsensor.engine.adapt.trial import Standing
from softsensor.engine.effects import Say
from softsensor.engine.labs.errors import CAP, level
from softsensor.engine.labs.ledger import Ledger
from softsensor.formats.codec import stored
from softsensor.model.compiled import compiled
from softsensor.model.output import OutputModel
from softsensor.tables import Array

BASELINE_LABS, SUSPECT_LABS, RECENT_LABS = 600, 60, 25
# With steady normal errors, one stretch in ten passes STEADY times their level, even without
# its largest error, which may be a mistyped lab.
STRETCH_LABS, STEADY = 20, 1.1
# The test weighs "the error has doubled" against "it has not". With normal errors, evidence of
# ALARM builds up by chance less than once in 10,000 labs, and from a doubling in about 15.
ALARM = 9.0
MOVEMENT = 3.0  # times the movement of the weights that training expected
RECOVERED = 1.25  # times the old error
MOST_DISCARDS = 3  # in a row; after that the higher error is taken as the plant's new level
MOST_WAITS = 4
MOVEMENT_LABS = 8
ROUTINE_LABS = 16  # between looks at the baseline and at the weights, unless errors call for one
CURE = 0.8  # a candidate with this share of the live model's error shows that the plant changed


@stored("drift_monitor")
@dataclass(eq=False)
class DriftMonitor:
    reference: Array  # errors from when all was well
    judged_from: float = -np.inf  # labs sampled after this are compared with those
    allowed: float = 0.0  # the level tolerated at the last look, or 0 before it
    tolerated_movement: float = MOVEMENT
    # While drifting: since when, the error before and now, and the labs when it was last acted on.
    changed_at: float | None = None
    old_error: float = np.nan
    new_error: float = np.nan
    acted_at: int = 0
    discards: int = 0
    cured: bool = False  # a candidate has done clearly better
    uncured: int = 0  # drifts in a row that ended with no such candidate

    @property
    def usual_error(self) -> float:
        return level(self.reference)

    def watch(
        self,
        ledger: Ledger,
        model: OutputModel,
        labs: int,
        wait: int,
        cycle: RetrainCycle,
        say: Say,
    ) -> None:
        """Look at the errors again, after a lab has come. `labs` counts those matched so far,
        and `wait` is how many it takes to judge what was last done."""
        times, errors = self._errors(ledger, SUSPECT_LABS)
        if not len(errors):
            return
        if self.changed_at is not None:
            self.new_error = level(errors[-wait:])
            if cycle.stage == Stage.IDLE and (waits := (labs - self.acted_at) // wait) > 0:
                if outcome := self._outcome(ledger, model):
                    say(outcome, error=self.new_error, usual_error=self.old_error)
                    cycle.cancel("drift")
                # Where drift tends to pass by itself, a retrain waits to see whether this does.
                elif waits >= min(self.uncured, MOST_WAITS):
                    cycle.request("drift")
            return
        routine = labs % ROUTINE_LABS == 0
        if self.allowed and not routine and error_rise(errors, self.allowed)[0] < ALARM:
            return
        earlier = self._errors(ledger, BASELINE_LABS)[1]
        before = np.r_[self.reference, earlier[: -len(errors)]][-BASELINE_LABS:]
        floor = 1e-3 * model.deviation
        self.allowed = tolerated(before, floor)
        (evidence, count), cause = error_rise(errors, self.allowed), "error"
        if evidence < ALARM:
            if not routine or _movement(ledger, model) < self.tolerated_movement:
                return
            count, cause = len(errors), "adaptation"
        since, self.reference = float(times[-count]), before
        self.changed_at, self.judged_from = since, float(np.nextafter(since, -np.inf))
        self.old_error = max(level(before), floor)
        self.new_error, self.cured = level(errors[-count:]), False
        self.acted_at, self.discards = labs, 0
        if not self.uncured:
            cycle.request("drift")
        say("drift", cause=cause, since=since, error=self.new_error, usual_error=self.old_error)

    def _errors(self, ledger: Ledger, labs: int) -> tuple[Array, Array]:
        return _judged(ledger.published_rows(labs), self.judged_from)

    def _outcome(self, ledger: Ledger, model: OutputModel) -> str | None:
        """End the drift if it is over, and return the kind of event that says how."""
        if self.new_error <= RECOVERED * max(self.old_error, self.allowed):
            # Errors that no new model lowered belong to the plant, and are expected from now on.
            count = RECENT_LABS if self.cured else BASELINE_LABS
            kind, reference = "recovered", np.r_[self.reference, self._errors(ledger, count)[1]]
        elif self.discards >= MOST_DISCARDS:
            kind, reference = "settled", self._errors(ledger, SUSPECT_LABS)[1]
        else:
            return None
        self.uncured += not self.cured
        self.reference, self.allowed = reference[-BASELINE_LABS:], 0.0
        self.changed_at, self.judged_from = None, ledger.usable[-1].lab.sampled_at
        self.tolerated_movement = max(MOVEMENT, 1.5 * _movement(ledger, model))
        return kind

    def note_trial(self, winner: Standing | None) -> None:
        """A trial has ended."""
        self.discards += winner is None
        if winner and winner.error < CURE * winner.live_error:
            self.cured, self.uncured = True, 0

    def note_new_model(self, labs: int) -> None:
        self.discards, self.acted_at, self.tolerated_movement = 0, labs, MOVEMENT

    def rewind(self, time: float) -> None:
        self.judged_from = min(self.judged_from, time)


def tolerated(errors: Array, floor: float) -> float:
    """The level that errors like these may have. On a plant whose errors come in bursts it is
    that of the bursts, or each one would be taken for drift."""
    usual = max(level(errors), floor)
    squares = np.minimum(errors[len(errors) % STRETCH_LABS :] ** 2, (2 * CAP * usual) ** 2)
    stretches = np.sort(np.sort(squares.reshape(-1, STRETCH_LABS))[:, :-1].mean(axis=1))
    burst = stretches[int(0.9 * (len(stretches) - 1))] ** 0.5 if len(stretches) else 0.0
    # The level itself is only an estimate.
    return max(usual * (1 + 0.8 / len(errors) ** 0.5), float(burst) / STEADY)


@compiled
def _judged(published: Array, after: float) -> tuple[Array, Array]:
    times, errors, count = np.empty(len(published)), np.empty(len(published)), 0
    for row in published:
        times[count], errors[count] = row[0], row[1]
        count += row[0] > after and not np.isnan(row[1])
    return times[:count], errors[:count]


@compiled
def error_rise(errors: Array, allowed: float) -> tuple[float, int]:
    """The evidence that the latest errors have doubled, and how many of them show it.

    It is a cumulative-sum test on their size, so both directions count alike.
    """
    total, evidence, count = 0.0, -np.inf, 0
    for back in range(1, min(len(errors), SUSPECT_LABS) + 1):
        total += 0.375 * min((errors[-back] / allowed) ** 2, CAP**2) - np.log(2)
        if total > evidence:
            evidence, count = total, back
    return evidence, count


def _movement(ledger: Ledger, model: OutputModel) -> float:
    return model.movement(ledger.samples(ledger.usable[-MOVEMENT_LABS:]).x)
