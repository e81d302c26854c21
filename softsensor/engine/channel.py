"""One output of a sensor: its labs, its models, its interval and its retraining."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softsensor.engine.adapt.cycle import RetrainCycle, Stage
from softsensor.engine.adapt.drift import RECENT_LABS, DriftMonitor
from softsensor.engine.adapt.trial import Standing
from softsensor.engine.effects import EffectLog
from softsensor.engine.frames.stream import NO_FRAMES, Stream
from softsensor.engine.labs import intake, stuck
from softsensor.engine.labs.checkpoints import CheckpointedModel
from softsensor.engine.labs.ledger import Entry, LabState, Ledger, Receipt
from softsensor.engine.labs.serving import Serving, Step
from softsensor.engine.labs.trained import TrainedLabs
from softsensor.engine.settings import Settings
from softsensor.formats.codec import stored
from softsensor.model.bundle import MEMORY_LABS, Bundle
from softsensor.model.job import Candidate, Job
from softsensor.model.plausibility import GROSS
from softsensor.model.samples import Samples

USED = "matched to the frames at its sample time, and learned"
BIAS_ONLY = (
    "tags that matter were faulty or warming up at its sample time, so it moves only the bias"
)
HELD = "implausibly far from the prediction; it will be used if the next labs agree with it"
ERROR_CODE = "an error code or an impossible value; it will never be used"
COOLDOWN_LABS, SINCE_CHANGE_LABS = 50, 20  # where labs are dense
FEWEST_SINCE_CHANGE = 12
RESTING_LABS = 60  # at most this many of the latest labs count as the reason for a promotion
UNMATCHED = (
    "nothing has matched this withdrawal; it is kept in case its result is on the way. "
    "If a bundle was trained on the lab, send it again with the sample time"
)


@stored("channel")
class SavedChannel(NamedTuple):
    live: CheckpointedModel
    earlier: dict[int, CheckpointedModel]
    drift: DriftMonitor
    cycle: RetrainCycle
    matched: int
    retired: int
    served_from: float
    unconfirmed_from: float
    withheld: tuple[float, float]


class OutputChannel:
    def __init__(
        self, bundle: Bundle, index: int, stream: Stream, settings: Settings, log: EffectLog
    ) -> None:
        self._bundle, self._index, self._stream = bundle, index, stream
        self._settings, self._log, model = settings, log, bundle.outputs[index]
        self.name, self._say = model.name, partial(log.say, output=model.name)
        self.trained = TrainedLabs(bundle.memory[index], bundle.lab_ids.get(model.name, {}))
        self.ledger = Ledger(len(model.sensitivity))
        self.live = CheckpointedModel.starting("live", model)
        self.earlier: dict[int, CheckpointedModel] = {}  # by the version at which each was live
        self.drift, self.cycle = DriftMonitor(model.past_errors), RetrainCycle()
        self.matched = 0  # labs so far
        self.frozen = False
        self.definition = bundle.definition.output(self.name)
        self.serving = Serving(bundle, index, stream, settings, self.ledger, self.trained)
        self.revision = 0  # rises with each change to what `status` says of it
        self._serve()

    @property
    def learning(self) -> bool:
        return not (self.frozen or self._settings.locked)

    @property
    def models(self) -> list[CheckpointedModel]:
        """All that may yet be served."""
        return [self.live, *self.cycle.candidates, *self.earlier.values()]

    # Labs

    def accept(self, entry: Entry, clock: float) -> Receipt:
        known = self.ledger.by_id.get(entry.lab.id)
        if known and known.is_usable:
            self._touch(known.lab.sampled_at)
        undoes = bool(known and known.is_usable) or self._amends(entry)
        if known and known.lab.sampled_at == entry.lab.sampled_at:
            entry.sample = known.sample
        self._enter(entry, clock)
        self._report([entry])
        self._follow_labs([entry], clock, undoes)
        if known and entry.lab.withdrawn and entry.results and known.lab.rank == entry.lab.rank:
            reason, revision = intake.withdrawn_reason(entry.lab.revision), entry.lab.revision
            return Receipt(entry.lab.id, self.name, "rejected", reason, revision)
        return entry.receipt

    def match_waiting(self, clock: float) -> list[Entry]:
        ready = [each for each in self.ledger.waiting if each.lab.sampled_at <= clock]
        for entry in ready:
            self.ledger.remove(entry)
            self._enter(entry, clock)
        self._report(ready)
        self._follow_labs(ready, clock)
        return ready

    def match_again(self, start: float, end: float, clock: float) -> None:
        """The frames of this stretch have changed, and with them the labs sampled in it."""
        changed = []
        for old in self.ledger.between(start, end + self.live.model.structure.sample_window):
            if old.is_usable or old.state == "rejected":
                self._enter(new := old.reopened(), clock)
                if old.is_usable and new.is_usable:
                    new.state, new.reason = old.state, old.reason
                self._log.store(new)
                changed += [new] * (new.reason != old.reason)
        self._report(changed)
        self._follow_labs(changed, clock, undoes=self.live.changed_from < np.inf)

    def _enter(self, entry: Entry, clock: float) -> None:
        """Decide what becomes of an entry, and put it in the ledger in place of any with its id."""
        lab, row = entry.lab, entry.trained_row
        was = None if row is None else self.trained.as_trained(row, lab)
        if was and row is not None and self._amends(entry):
            self._touch(was.sampled_at, trained=True)
            self.trained.amend(row, lab)
        if was and not self._amends(entry):
            entry.resolve("duplicate", "the bundle was trained on it")
        elif lab.withdrawn and not (was or entry.results):
            entry.resolve("pending", UNMATCHED)
        elif lab.withdrawn or (was and was.sampled_at == lab.sampled_at):
            what = "withdrawn, and unlearned" if lab.withdrawn else "relearned with this value"
            entry.resolve("used", what if self.learning else f"{what} once learning resumes")
        elif lab.sampled_at <= clock:
            self._match(entry)
        self.ledger.put(entry)

    def _amends(self, entry: Entry) -> bool:
        """Whether it changes a lab that the bundle was trained on."""
        if entry.trained_row is None:
            return False
        lab, was = entry.lab, self.trained.as_trained(entry.trained_row, entry.lab)
        changed = self.trained.is_amended(entry.trained_row) or not intake.same_result(lab, was)
        return lab.rank > was.rank and changed

    def _match(self, entry: Entry) -> None:
        model = self.live.model
        found = self._stream.match(self._index, entry.lab.sampled_at, model.structure.sample_window)
        # A lab keeps its earlier match if the frames have gone, but not if they now show a stop.
        sample = entry.sample or found if found == NO_FRAMES else found
        if isinstance(sample, str):
            entry.resolve("rejected", sample)
            return
        if entry.sample.bias_only if entry.sample else self.definition.update == "bias":
            sample = replace(sample, bias_only=True)
        if model.is_impossible(entry.lab.value):
            entry.resolve("held", ERROR_CODE, sample)
            entry.screened = True
            return
        self._touch(entry.lab.sampled_at)
        self.matched += entry.sample is None
        if self.learning:
            entry.resolve("pending", "waiting for the next update of the weights", sample)
        else:
            mode = "locked" if self._settings.locked else "frozen"
            entry.resolve("held", f"stored, but the model is {mode}", sample)

    def _touch(self, time: float, trained: bool = False) -> None:
        """Call this before the usable labs change at this sample time."""
        self.cycle.touch(time)
        if trained or time <= self.live.since:
            self.cycle.interrupt()
        for model in self.models:
            model.touch(time)
            if trained or time <= model.since:
                model.amend_base(time, self.ledger, self.trained.samples)

    def _follow_labs(self, news: list[Entry], clock: float, undoes: bool = False) -> None:
        """If labs are undone, a clear step in the value is blended."""
        if not (news or undoes):
            return
        if any(entry.is_usable for entry in news):
            undoes |= self._screen_stuck()
        before = self._stream.present_values(clock)[self.name] if undoes else np.nan
        if self._settings.update_period is None:
            self.update(clock, len(news))
        else:
            self._serve()
        if any(entry.is_usable for entry in news):
            wait = round(RECENT_LABS / self.serving.scarcity)
            self.drift.watch(
                self.ledger, self.live.model, self.matched, wait, self.cycle, self._say
            )
        if undoes:
            now = self._stream.present_values(clock)[self.name]
            if abs(now - before) > self.live.model.usual_error:
                self._stream.transfer({self.name: before}, clock)

    def _screen_stuck(self) -> bool:
        """Take a run of stuck results out of the evidence, from its first. True if that
        undoes an earlier one."""
        model, record = self.live.model, self.trained.samples.values
        run = stuck.find(self.ledger, model, self.drift, record)
        for entry in run:
            if entry.is_usable:
                self._touch(entry.lab.sampled_at)
                self.ledger.remove(entry)
                entry.state, entry.reason, entry.screened = "held", stuck.REASON, True
                self.ledger.put(entry)
                self._report([entry])
        return len(run) > 1

    def plausible_labs_since(self, time: float) -> int:
        """How many different, plausible results were sampled from this time on, stopped or not."""
        model = self.live.model
        entries = (
            x for x in self.ledger.between(time, np.inf) if not (x.screened or x.lab.withdrawn)
        )
        offsets = np.array([entry.lab.value - model.state.centre for entry in entries])
        plausible = offsets[np.abs(offsets) < 2 * GROSS * model.deviation]
        return len(np.unique(np.round(plausible / (0.3 * model.usual_error))))

    def begin(self, time: float) -> None:
        """Frames are being answered from this time."""
        if time < self.serving.started_at:
            self.serving.started_at = time
            self._serve()

    def update(self, clock: float, labs: int = 1) -> None:
        """Bring the models up to date with the labs, if they may learn."""
        unlearned, step = self.live.model, self.serving.step(labs, clock)
        self._learn()
        self._serve(None if self.live.model is unlearned else step)

    def _learn(self) -> None:
        if self.learning:
            self._mark(self.live.sync(self.ledger, self.trained.samples))
            for candidate in self.cycle.candidates:
                candidate.sync(self.ledger, self.trained.samples)

    def _mark(self, entries: Iterable[Entry]) -> None:
        changed = []
        for entry in entries:
            state: LabState = "held" if entry.key in self.live.held else "used"
            imputed = entry.sample and entry.sample.imputation[0]
            reason = HELD if state == "held" else BIAS_ONLY if imputed else USED
            if (entry.state, entry.reason) != (state, reason):
                entry.state, entry.reason = state, reason
                changed.append(entry)
        self._report(changed)

    def _report(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._log.report(entry)

    def _serve(self, step: Step | None = None) -> None:
        self.serving.serve(self.live, step)
        self._changed()

    def _changed(self) -> None:
        self.revision += 1
        self._log.mark_changed()

    # Time

    def finalise(self, time: float) -> None:
        """No new lab will be sampled by this time."""
        for model in self.models:
            model.finalise(time)
        gone = self.ledger.retire(min(time, self.live.since) if self.learning else time)
        for entry in gone:
            self._log.delete(entry)
        for model in self.models if gone else ():
            model.release({entry.key for entry in gone})

    def rewind(self, time: float) -> None:
        """The clock went back, so labs sampled from this time on wait for their frames again."""
        self.drift.rewind(time)
        self.cycle.touch(time)
        for model in self.models:
            model.rewind(time, self.ledger, self.trained.samples)
        for old in (*self.ledger.usable, *self.ledger.idle):
            if old.lab.sampled_at >= time and (old.is_usable or old.state == "rejected"):
                self.ledger.put(entry := old.reopened())
                self._report([entry])
        self.serving.release()
        self._learn()
        self._serve()

    # Retraining

    @property
    def wants_retrain(self) -> bool:
        settings = self._settings
        cooldown = settings.cooldown_labs or COOLDOWN_LABS / self.serving.scarcity
        automatic = settings.retrain and self.definition.update != "bias"
        due = self.cycle.is_due(self.matched, cooldown, automatic)
        return due and self.learning

    def request_retrain(self) -> None:
        if self.cycle.stage != Stage.TRAINING:
            self.cycle.discard_all(self.live, self.ledger, self._say)
            self.cycle.command()
            self._changed()

    def start_job(self, options: dict[str, Any], last_key: int, final_through: float) -> Job:
        cycle, model, usable = self.cycle, self.live.model, self.ledger.usable
        cycle.start(self.matched, usable[-1].lab.sampled_at if usable else -np.inf, last_key)
        limits = np.array([model.state.domain.low, model.state.domain.high])
        changed_at = np.inf if self.drift.changed_at is None else self.drift.changed_at
        layer = next((member.layer for member in model.members if member.layer), None)
        labs = self.recent_labs(usable)
        labs = replace(labs, bias_only=np.zeros(len(labs), bool))
        fewest = max(round(SINCE_CHANGE_LABS / self.serving.scarcity), FEWEST_SINCE_CHANGE)
        self._say("retrain_started", cause=cycle.cause, labs=len(labs))
        self._changed()
        return Job(
            cycle.attempts, self.name, options, self._bundle.windows, limits, labs,
            ~np.isin(labs.keys, list(self.live.held)), changed_at, final_through,
            model.state.level, fewest, model.structure, model.state.grades, layer,
        )  # fmt: skip

    def recent_labs(self, entries: list[Entry]) -> Samples:
        """The latest of these labs and the bundle's."""
        labs = [self.trained.samples, self.ledger.samples(entries[-MEMORY_LABS:])]
        return Samples.join(labs)[-MEMORY_LABS:]

    def finish_job(self, candidates: list[Candidate]) -> None:
        self.cycle.receive(candidates, self.ledger)
        self._say("shadow_started", candidates=[candidate.variant for candidate in candidates])
        if self._settings.update_period is None:
            self._learn()
        self._changed()

    def fail_job(self, reason: str) -> None:
        self.cycle.fail()
        self._say("retrain_failed", reason=reason)
        self._changed()

    def judge_candidates(self) -> Standing | None:
        """The one that should now go live, if any."""
        behind = self.live.changed_from < np.inf
        if self.cycle.stage != Stage.SHADOW or behind or not self.learning:
            return None
        winner = self.cycle.weigh(self.live, self.ledger, self.serving.scarcity, self._say)
        if winner or not self.cycle.candidates:
            self.drift.note_trial(winner)
        self._changed()
        if winner and self._settings.promotion == "approval":
            self.cycle.await_approval(winner, self._say)
            return None
        return winner

    def promote(self, candidate: CheckpointedModel, replaced_version: int, clock: float) -> None:
        since = -np.inf if self.drift.changed_at is None else self.drift.changed_at
        recent = self.ledger.between(since, np.inf)
        candidate.rests_on = tuple(x.key for x in recent if x.is_usable)[-RESTING_LABS:]
        self.earlier[replaced_version] = self.live
        self._switch(candidate, clock, limited=True)

    def roll_back(self, version: int, clock: float) -> None:
        self.cycle.discard_all(self.live, self.ledger, self._say)
        self._switch(self.earlier.pop(version), clock)
        self.cycle.rest(self.matched)  # or the same model would be back at once

    @property
    def must_fall_back(self) -> bool:
        allowed = self.learning and self._settings.promotion == "automatic"
        return allowed and self.live.has_lost_its_labs(self.ledger)

    def fall_back(self, clock: float) -> int | None:
        """Return to the latest model that still has its labs. Returns the version that it had, or
        None for the bundle's own."""
        self.cycle.interrupt()
        self.cycle.discard_all(self.live, self.ledger, self._say)
        self.cycle.cancel("drift")
        first = self._bundle.outputs[self._index]
        self.drift = DriftMonitor(first.past_errors, judged_from=clock)
        for version in sorted(self.earlier, reverse=True):
            if not (model := self.earlier.pop(version)).has_lost_its_labs(self.ledger):
                self._switch(model, clock)
                return version
        model = CheckpointedModel.starting("live", first)
        model.touch(-np.inf)
        if self.trained.samples is not self.trained.original:
            model.old_base_labs = self.trained.original
        self._switch(model, clock)
        return None

    def keep_versions(self, versions: Iterable[int]) -> None:
        self.earlier = {
            number: self.earlier[number] for number in versions if number in self.earlier
        }

    def _switch(self, model: CheckpointedModel, clock: float, limited: bool = False) -> None:
        """If `limited`, `max_lab_step` holds, since it is a lab that decides a promotion."""
        before = self._stream.present_values(clock)[self.name]
        self.live, step = model, self.serving.step(0, clock) if limited else None
        self.serving.release()
        self.cycle.end_trial()
        self.drift.note_new_model(self.matched)
        self._learn()
        self._serve(step)
        if self.learning:
            self._mark(self.ledger.after(model.since))
        self._stream.transfer({self.name: before}, clock)

    # Bundles and saved state

    def inherit(self, old: "OutputChannel", clock: float) -> None:
        """Take over the labs of the same output under another bundle, matching each anew."""
        self.ledger.retired, self.cycle.attempts = old.ledger.retired, old.cycle.attempts
        self.drift.judged_from = clock
        for was in sorted(old.ledger.by_id.values(), key=lambda entry: entry.key):
            rows = (self.trained.find(lab) for lab in (was.lab, *was.results))
            row = next((row for row in rows if row is not None), None)
            entry = Entry(was.lab, was.key, trained_row=row, results=was.results)
            # A bundle keeps only its latest labs, but has learned those before them too.
            forgotten = was.lab.sampled_at < self.trained.original.times[0]
            if row is not None or not (forgotten or was.lab.withdrawn):
                self._enter(entry, clock)
                self.ledger.remove(entry)
            if was.counts and not was.waiting and (entry.waiting or entry.state == "rejected"):
                reason = "learned by an earlier bundle; this one cannot use it"
                entry.resolve("used", was.reason if was.lab.withdrawn else reason)
            elif entry.waiting and not was.waiting:
                entry.resolve(was.state, was.reason)
            self.ledger.put(entry)
            self._log.store(entry)
            missed = (
                row is None
                and was.is_usable
                and not (entry.sample and not entry.sample.imputation[0])
            )
            if missed and was.lab.sampled_at > self.live.model.tuned_through:
                self.serving.unconfirmed_from = clock
        self.serving.started_at = old.serving.vouched_at(old.live)
        self._learn()
        self._serve()

    def set_frozen(self, frozen: bool, clock: float) -> None:
        self.frozen = frozen
        self.update(clock)

    def save(self, whole: bool) -> SavedChannel:
        """Unless `whole`, this leaves out the latest weights if they can be worked out again."""
        live, cycle = self.live, self.cycle
        if not whole and self.learning and self._settings.update_period is None:
            candidates = tuple(each.without_head() for each in cycle.candidates)
            live, cycle = live.without_head(), replace(cycle, candidates=candidates)
        return SavedChannel(
            live, self.earlier, self.drift, cycle, self.matched, self.ledger.retired,
            *self.serving.save(),
        )  # fmt: skip

    def restore(self, saved: SavedChannel, entries: Iterable[Entry]) -> None:
        self.live, self.earlier, self.drift, self.cycle = saved[:4]
        self.matched, self.ledger.retired = saved.matched, saved.retired
        self.serving.restore(saved.served_from, saved.unconfirmed_from, saved.withheld)
        self.cycle.interrupt()  # its worker went with the last process
        for entry in entries:
            self.ledger.put(entry)
            if entry.trained_row is not None and self._amends(entry):
                self.trained.amend(entry.trained_row, entry.lab)
        if self._settings.update_period is None:
            self._learn()
        self._serve()

    def forget_checkpoints(self) -> None:
        """Have the models learn again from their base, at the next update."""
        for model in self.models:
            model.touch(-np.inf)
