"""One soft sensor. Frames, labs and finished retrains go in; predictions, events and jobs come out.

The live service, replay and the fault simulation all drive this class. Results depend on the
order of the inputs alone, not on how frames are cut into blocks.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softsensor.engine import intake
from softsensor.engine.archive import Archive, Layout, MemoryArchive, Past
from softsensor.engine.lane import Lane
from softsensor.engine.ledger import Entry, Receipt
from softsensor.engine.predictions import Predictions
from softsensor.engine.settings import Settings
from softsensor.engine.stream import Stream
from softsensor.engine.timeline import Step, Timeline
from softsensor.engine.track import Track
from softsensor.engine.upkeep import describe
from softsensor.errors import Refused
from softsensor.model.bundle import Bundle
from softsensor.model.codec import pack, stored
from softsensor.model.job import Candidate, Job
from softsensor.tables import Block, Lab

Event = dict[str, Any]
VERSIONS_KEPT = 3


@stored
class Version(NamedTuple):
    """What a change of model replaced: one output's track, or the whole bundle."""

    number: int
    replaced: Track | Bundle


class Sensor:
    def __init__(
        self,
        name: str,
        bundle: Bundle,
        settings: Settings | None = None,
        archive: Archive | None = None,
        retrain_options: Mapping[str, Any] | None = None,
    ) -> None:
        """`retrain_options` replace the bundle's training options in background retraining."""
        self.name, self.settings = name, settings or Settings()
        self.retrain_options = dict(retrain_options or {})
        self.timeline, self.clock = Timeline(pace=bundle.tags.period), -np.inf
        self.version = self.last_version = 1
        self.versions: tuple[Version, ...] = ()
        self.frozen, self.last_key = False, 0
        self.next_update = self.final_through = -np.inf
        self.counts: Counter[str] = Counter()
        # For the driver to take: events to publish, and entries to store or delete.
        self.events: list[Event] = []
        self.changed: dict[int, Entry] = {}
        self.retired: list[Entry] = []
        self.revision = 0  # rises when anything changes, other than by frames alone
        self.adopt(bundle, archive or MemoryArchive(), ())

    def adopt(self, bundle: Bundle, archive: Archive, layouts: tuple[Layout, ...]) -> None:
        """Start from this bundle, with no labs. `layouts` are those already in the archive."""
        self.bundle, self.source = self.settings.applied(bundle), bundle
        self.horizon = self.settings.horizon_for(bundle)
        layout, coverage = Layout.of(self.bundle), self.settings.coverage
        if not layouts or pack(layout) != pack(layouts[-1]):
            layouts += (layout,)
        self.stream = Stream(self.bundle, Past(archive, layouts), self.settings)
        pairs = zip(bundle.outputs, bundle.memory, strict=True)
        self.lanes = {model.name: Lane.starting(model, memory, coverage) for model, memory in pairs}
        self._due = self._next_tidy = -np.inf
        for lane in self.lanes.values():
            self.serve(lane)

    def say(self, kind: str, **fields: Any) -> None:
        time = self.clock if self.clock > -np.inf else None
        self.events.append(
            {"t": time, "sensor": self.name, "kind": kind, "model": self.version} | fields
        )
        self.revision += 1

    @property
    def learning(self) -> bool:
        return not (self.frozen or self.settings.locked)

    def lane(self, output: str) -> Lane:
        if output not in self.lanes:
            known = ", ".join(self.lanes)
            raise Refused(f"sensor {self.name} has no output {output!r}; it has {known}")
        return self.lanes[output]

    # Frames

    def frames(self, block: Block) -> list[Predictions]:
        published: list[Predictions] = []
        screen = self.stream.screen
        for step, run in self.timeline.admit(block, 2 * self.bundle.tags.max_gap, self.counts):
            if step is Step.LATE:
                self.counts["frames_late"] += 1
                screen.note_late(run.times[0], run.values[0], run.marks[0])
            elif step is Step.SAME_TIME and not screen.is_news(run.values[0], run.marks[0]):
                self.counts["frames_repeated"] += 1
            else:
                if step is Step.BACK:
                    self._rewind(float(run.times[0]))
                self._predict(run, published)
        return published

    def _predict(self, run: Block, published: list[Predictions]) -> None:
        if self.clock == -np.inf:
            tail = self.bundle.tail_times
            if len(tail) and 0 < run.times[0] - tail[-1] < self.horizon:
                self.stream.prime()
        self.counts["frames"] += len(run.times)
        # Whatever falls due changes the next frame's prediction, so the block is cut there.
        while run.times[-1] >= self._due:
            cut = int(run.times.searchsorted(self._due)) + 1
            published.append(self.stream.predict(run.take(slice(cut)), self.version))
            self.clock, run = float(run.times[cut - 1]), run.take(slice(cut, None))
            self._catch_up()
            if not len(run.times):
                return
        published.append(self.stream.predict(run, self.version))
        self.clock = float(run.times[-1])

    def _catch_up(self) -> None:
        period = self.settings.update_period
        update = period is not None and self.clock >= self.next_update
        if period is not None and update:
            self.next_update, self.revision = (self.clock // period + 1) * period, self.revision + 1
        for lane in self.lanes.values():
            ready = [each for each in lane.ledger.waiting if each.lab.sampled_at <= self.clock]
            for entry in ready:
                lane.ledger.remove(entry)
                self.match(lane, entry)
            if ready or (update and lane.track.changed_from < np.inf):
                self.settle(lane, ready, update)
        if self.clock >= self._next_tidy:
            self._tidy()
        self.schedule()

    def schedule(self) -> None:
        waiting = [lane.ledger.waiting for lane in self.lanes.values()]
        update = np.inf if self.settings.update_period is None else self.next_update
        self._due = min(
            update, self._next_tidy, *(each[0].lab.sampled_at for each in waiting if each)
        )

    def _tidy(self) -> None:
        """Let go of what has passed the horizon."""
        every = max(self.horizon / 100, 100 * self.bundle.tags.period)
        self._next_tidy = (self.clock // every + 1) * every
        final = self.timeline.certain(self.clock) - self.horizon
        self.final_through = max(self.final_through, final)
        self.stream.past.flush()
        self.stream.past.archive.drop_before(
            final - self.bundle.windows.reach - 2 * self.bundle.tags.max_gap
        )
        for lane in self.lanes.values():
            for track in self.tracks(lane):
                track.finalise(final)
            self.retired += lane.ledger.retire(
                min(final, lane.track.since) if self.learning else final
            )
        self.revision += bool(self.retired)

    def _rewind(self, time: float) -> None:
        self.say("clock_corrected", to=time)
        self.stream.rewind(time)
        self.final_through = min(self.final_through, time - self.horizon)
        self._due = self._next_tidy = self.next_update = -np.inf
        for lane in self.lanes.values():
            for track in self.tracks(lane):
                track.rewind(time)
            self.changed |= {entry.key: entry for entry in lane.reopen(time)}
            self.settle(lane, [])

    # Labs

    def lab(self, lab: Lab) -> Receipt:
        """Review and accept in one step, for a driver that stores nothing."""
        outcome = self.review(lab)
        if isinstance(outcome, Entry):
            return self.accept(outcome)
        self.turn_away(lab, outcome)
        return outcome

    def turn_away(self, lab: Lab, receipt: Receipt) -> None:
        """A result that is rejected before the ledger still leaves a trace."""
        if receipt.state == "rejected":
            self.say("lab_refused", **intake.lab_fields(lab), reason=receipt.reason)

    def review(self, lab: Lab) -> Entry | Receipt:
        """An entry to store and then `accept`, or a final receipt. It changes nothing."""
        if lab.output not in self.lanes:
            lab = lab._replace(output=self.bundle.aliases.get(lab.output, lab.output))
        ledger, horizon = self.lane(lab.output).ledger, self.horizon
        return intake.review(
            lab, ledger, self.last_key + 1, self.clock, horizon, self.final_through
        )

    def accept(self, entry: Entry) -> Receipt:
        lane, self.last_key = self.lanes[entry.lab.output], max(self.last_key, entry.key)
        known = lane.ledger.by_id.get(entry.lab.id)
        if known:
            self.changed.pop(known.key, None)
            if known.moment:
                self.touch(lane, known.lab.sampled_at)
        if entry.lab.withdrawn or entry.lab.sampled_at <= self.clock:
            self.match(lane, entry)
        else:
            lane.ledger.put(entry)
        self.settle(lane, [entry])
        self.schedule()
        return entry.receipt

    def match(self, lane: Lane, entry: Entry) -> None:
        """Find the plant's state for an entry that is not in the ledger, and put it there."""
        lab = entry.lab
        if lab.withdrawn:
            entry.settle("used", "withdrawn, and unlearned unless a bundle was trained on it")
        elif lane.was_trained_on(lab):
            entry.settle("duplicate", "the bundle was trained on it")
        elif isinstance(moment := self.stream.moment(self._index(lane), lab.sampled_at), str):
            entry.settle("rejected", moment)
        else:
            if lab.sampled_at <= lane.track.since:
                entry.settle("used", "kept for retraining; the live model begins after it", moment)
            elif self.learning:
                entry.settle("pending", "waiting for the next update of the weights", moment)
            else:
                mode = "locked" if self.settings.locked else "frozen"
                entry.settle("held", f"stored, but the model is {mode}", moment)
            lane.upkeep.labs += 1
            self.touch(lane, lab.sampled_at)
        lane.ledger.put(entry)

    def tracks(self, lane: Lane) -> list[Track]:
        """Every model of this output that may yet be served."""
        earlier = [each.replaced for each in self.versions if isinstance(each.replaced, Track)]
        return [
            lane.track,
            *lane.upkeep.shadows,
            *(t for t in earlier if t.model.name == lane.name),
        ]

    def touch(self, lane: Lane, time: float) -> None:
        lane.upkeep.touch(time)
        for track in self.tracks(lane):
            track.touch(time)

    def settle(self, lane: Lane, news: list[Entry], update: bool = False) -> None:
        """Follow through on a change to the ledger."""
        say = partial(self.say, output=lane.name)
        learn = self.learning and (update or self.settings.update_period is None)
        self.report([*news, *(lane.learn(self.settings.coverage) if learn else ())])
        if any(entry.moment for entry in news):
            lane.upkeep.watch(lane.ledger, lane.track.model, say)
        if learn and (won := lane.upkeep.weigh(lane.track, lane.ledger, say)):
            details = describe(won, lane.upkeep.shadows[0])
            if self.settings.promotion == "automatic":
                self.promote(lane, lane.upkeep.shadows[0], **details)
            else:
                lane.upkeep.approved = True
                say("awaiting_approval", **details)
        self.serve(lane)

    def report(self, entries: Iterable[Entry]) -> None:
        for entry in dict.fromkeys(entries):
            self.changed[entry.key] = entry
            self.say("lab", **intake.lab_fields(entry.lab), state=entry.state, reason=entry.reason)

    def serve(self, lane: Lane) -> None:
        self.stream.serve(
            self._index(lane), lane.track.model, lane.calibration, lane.upkeep.drifting
        )
        self.revision += 1

    def _index(self, lane: Lane) -> int:
        return self.bundle.output_names.index(lane.name)

    # Retraining

    def is_due(self, lane: Lane) -> bool:
        settings = self.settings
        return lane.upkeep.is_due(settings.cooldown_labs, settings.retrain) and self.learning

    def wants_retrain(self) -> Lane | None:
        return next(filter(self.is_due, self.lanes.values()), None)

    def next_job(self) -> Job | None:
        """A retrain to start, if one is due. Answer it with `finish` or `fail`."""
        lane = self.wants_retrain()
        if lane is None:
            return None
        options = {**self.bundle.options, **self.retrain_options}
        job = lane.start_job(options, self.bundle.windows, self.last_key, self.final_through)
        self.say(
            "retrain_started", output=lane.name, cause=lane.upkeep.wanted, labs=len(job.samples)
        )
        return job

    def expects(self, job: Job) -> bool:
        """False once a command has made the job pointless."""
        upkeep = self.lanes[job.output].upkeep
        return upkeep.running and upkeep.attempts == job.number

    def finish(self, job: Job, candidates: list[Candidate]) -> None:
        if self.expects(job):
            lane = self.lanes[job.output]
            lane.upkeep.receive(candidates, lane.ledger)
            names = [candidate.variant for candidate in candidates]
            self.say("shadow_started", output=lane.name, candidates=names)
            self.settle(lane, [])

    def fail(self, job: Job, reason: str) -> None:
        if self.expects(job):
            self.lanes[job.output].upkeep.fail()
            self.counts["retrains_failed"] += 1
            self.say("retrain_failed", output=job.output, reason=reason)

    def promote(self, lane: Lane, track: Track, **details: Any) -> None:
        self.remember(lane.track)
        self.switch(lane, track)
        self.say("promoted", output=lane.name, **details)

    def remember(self, replaced: Track | Bundle) -> None:
        """Start a new version, keeping what it replaces for a rollback."""
        self.versions = (*self.versions, Version(self.version, replaced))[-VERSIONS_KEPT:]
        self.version = self.last_version = self.last_version + 1

    def switch(self, lane: Lane, track: Track) -> None:
        before = self.stream.standing(self.clock)
        lane.track = track
        lane.upkeep.changed_model()
        if self.learning:
            track.sync(lane.ledger)
            self.report(lane.mark(lane.ledger.after(track.since)))
        self.serve(lane)
        self.stream.blend_from({lane.name: before[lane.name]}, self.clock)
