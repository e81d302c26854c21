"""One output's round of drift, retraining, shadow running and promotion."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from softsensor.engine import monitor
from softsensor.engine.ledger import Ledger
from softsensor.engine.monitor import ALARM
from softsensor.engine.track import Checkpoint, Track
from softsensor.engine.trial import MOST_LABS, Standing, judge
from softsensor.model.codec import stored
from softsensor.model.job import Candidate
from softsensor.model.output import OutputModel
from softsensor.tables import Array

Say = Callable[..., None]  # an event's kind, then its fields by name

RECOVERED = 1.25  # times the old error
UNTRUSTWORTHY = 2.0  # times the old error; above this, values are no better than uncertain
MOST_DISCARDS = 3  # in a row; after that the higher error is taken as the plant's new level
MOST_WAITS = 4
MOVEMENT_LABS = 8
ROUTINE_LABS = 16  # between looks at the baseline and at the weights, unless errors call for one
CURE = 0.8  # a candidate with this share of the live model's error shows that the plant changed


@stored
@dataclass(eq=False)
class Upkeep:
    reference: Array  # errors from when all was well
    judged_from: float = -np.inf  # labs sampled after this are compared with those
    allowed: float = 0.0  # the level tolerated at the last look, or 0 before it
    tolerated_movement: float = monitor.MOVEMENT
    labs: int = 0
    # While drifting: since when, the error before and now, and the labs when it was last acted on.
    changed_at: float | None = None
    old_error: float = np.nan
    new_error: float = np.nan
    acted_at: int = 0
    discards: int = 0
    cured: bool = False
    passing: int = 0  # spells of drift in a row that no new model cured
    # The retrain. It is wanted until a job has delivered.
    wanted: str | None = None
    attempts: int = 0
    failures: int = 0
    attempted_at: int | None = None  # labs at the start of the last attempt
    running: bool = False
    job_through: float = -np.inf  # the job's last sample time
    job_key: int = 0  # and its last key
    changed_from: float = np.inf  # the earliest sample time that has changed since the job began
    shadows: tuple[Track, ...] = ()
    approved: bool = False  # the first shadow has won, and waits for a person

    @property
    def drifting(self) -> bool:
        usual = max(self.old_error, self.allowed)
        return self.changed_at is not None and self.new_error > UNTRUSTWORTHY * usual

    def touch(self, time: float) -> None:
        self.changed_from = min(self.changed_from, time)
        for shadow in self.shadows:
            shadow.touch(time)

    def watch(self, ledger: Ledger, model: OutputModel, say: Say) -> None:
        """Look at the errors again, after a lab has come."""
        times, errors = self._errors(ledger, monitor.SUSPECT_LABS)
        if not len(errors):
            return
        if self.changed_at is not None:
            self.new_error = monitor.level(errors[-monitor.RECENT_LABS :])
            self._review(ledger, model, say)
            return
        routine = self.labs % ROUTINE_LABS == 0
        if self.allowed and not routine and monitor.error_rise(errors, self.allowed)[0] < ALARM:
            return
        earlier = self._errors(ledger, monitor.BASELINE_LABS)[1]
        before = np.r_[self.reference, earlier[: -len(errors)]][-monitor.BASELINE_LABS :]
        floor = 1e-3 * model.deviation
        self.allowed = monitor.tolerated(before, floor)
        (evidence, count), cause = monitor.error_rise(errors, self.allowed), "error"
        if evidence < ALARM:
            if not routine or _movement(ledger, model) < self.tolerated_movement:
                return
            count, cause = len(errors), "adaptation"
        since, self.reference = float(times[-count]), before
        self.changed_at, self.judged_from = since, float(np.nextafter(since, -np.inf))
        self.old_error = max(monitor.level(before), floor)
        self.new_error, self.cured = monitor.level(errors[-count:]), False
        self.acted_at, self.discards = self.labs, 0
        self.wanted = self.wanted or (None if self.passing else "drift")
        say("drift", cause=cause, since=since, error=self.new_error, usual_error=self.old_error)

    def _errors(self, ledger: Ledger, labs: int) -> tuple[Array, Array]:
        times, errors, *_ = ledger.published(labs)
        return times[times > self.judged_from], errors[times > self.judged_from]

    def _review(self, ledger: Ledger, model: OutputModel, say: Say) -> None:
        if self.running or self.shadows or self.labs - self.acted_at < monitor.RECENT_LABS:
            return
        if self.new_error <= RECOVERED * max(self.old_error, self.allowed):
            # Errors that no new model cured belong to the plant, and are expected from now on.
            labs = monitor.RECENT_LABS if self.cured else monitor.BASELINE_LABS
            kind, reference = "recovered", np.r_[self.reference, self._errors(ledger, labs)[1]]
        elif self.discards >= MOST_DISCARDS:
            kind, reference = "settled", self._errors(ledger, monitor.SUSPECT_LABS)[1]
        else:
            # Where drift tends to pass by itself, a retrain waits to see whether this does.
            if self.labs - self.acted_at >= monitor.RECENT_LABS * min(self.passing, MOST_WAITS):
                self.wanted = self.wanted or "drift"
            return
        say(kind, error=self.new_error, usual_error=self.old_error)
        self.passing += not self.cured
        self.reference, self.allowed = reference[-monitor.BASELINE_LABS :], 0.0
        self.changed_at, self.judged_from = None, ledger.usable[-1].lab.sampled_at
        self.wanted = None if self.wanted == "drift" else self.wanted
        self.tolerated_movement = max(monitor.MOVEMENT, 1.5 * _movement(ledger, model))

    def is_due(self, cooldown: int, automatic: bool) -> bool:
        if self.running or self.shadows or not self.wanted:
            return False
        rested = self.attempted_at is None or self.labs - self.attempted_at >= cooldown
        return rested and (automatic or self.wanted == "command")

    def start(self, through: float, key: int) -> None:
        self.attempts, self.attempted_at, self.running = self.attempts + 1, self.labs, True
        self.job_through, self.job_key, self.changed_from = through, key, np.inf

    def fail(self) -> None:
        """A crash may be chance, so the first is retried at once. Later ones wait their turn."""
        self.running, self.failures = False, self.failures + 1
        if self.failures == 1:
            self.attempted_at = None
        elif self.wanted == "command":
            self.wanted, self.failures = None, 0

    def receive(self, candidates: list[Candidate], ledger: Ledger) -> None:
        self.running, self.wanted, self.failures = False, None, 0
        self.shadows = tuple(self._shadow(candidate, ledger) for candidate in candidates)

    def _shadow(self, candidate: Candidate, ledger: Ledger) -> Track:
        base = Checkpoint(candidate.since, 0, replace(candidate.model, state=candidate.base))
        head = Checkpoint(self.job_through, len(ledger.after(base.through)), candidate.model)
        points = (base, head) if head.through > base.through else (base,)
        return Track(candidate.variant, points, self.changed_from, dict.fromkeys(candidate.held))

    def standings(self, live: Track, ledger: Ledger) -> list[tuple[Standing, Track]]:
        """The shadows, best first."""
        keys = [entry.key for entry in ledger.after(self.job_through) if entry.key > self.job_key]
        found = [(judge(shadow, live, keys), shadow) for shadow in self.shadows]
        return sorted(
            found, key=lambda pair: np.nan_to_num(pair[0].error / (pair[0].live_error or 1))
        )

    def weigh(self, live: Track, ledger: Ledger, say: Say) -> Standing | None:
        """Discard shadows that have lost. If one has won, keep it alone and return how it did."""
        if self.approved or not self.shadows:
            return None
        standings = self.standings(live, ledger)
        winner = next((pair for pair in standings if pair[0].verdict == "better"), None)
        if winner and standings[0] is not winner and standings[0][0].verdict == "open":
            winner = None  # one that may be better still needs more labs
        overdue = len(ledger.after(self.job_through)) > 3 * MOST_LABS and not winner
        for standing, shadow in standings:
            if overdue or (shadow is not winner[1] if winner else standing.verdict == "worse"):
                self.shadows = tuple(each for each in self.shadows if each is not shadow)
                say("discarded", **describe(standing, shadow))
        self.discards += not self.shadows
        if winner and winner[0].error < CURE * winner[0].live_error:
            self.cured, self.passing = True, 0
        return winner[0] if winner else None

    def changed_model(self) -> None:
        self.shadows, self.approved, self.discards, self.acted_at = (), False, 0, self.labs
        self.tolerated_movement = monitor.MOVEMENT


def describe(standing: Standing, shadow: Track) -> dict[str, object]:
    known = standing.labs > 0
    error, live = (standing.error, standing.live_error) if known else (None, None)
    return {"candidate": shadow.name, "labs": standing.labs, "error": error, "live_error": live}


def _movement(ledger: Ledger, model: OutputModel) -> float:
    return model.movement(ledger.samples(ledger.usable[-MOVEMENT_LABS:]).x)
