"""The one way into a sensor's state: frames, labs, commands and finished retrains.

Each input returns its effects. The live service, replay and the fault simulation all drive this
class. Results depend on the order of the inputs alone, not on how frames are cut into blocks.
A command that cannot be done raises `Refused`, and changes nothing.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from softsensor.engine.adapt.cycle import Stage
from softsensor.engine.adapt.trial import Standing
from softsensor.engine.channel import OutputChannel
from softsensor.engine.effects import EffectLog, Effects, Event
from softsensor.engine.export import export
from softsensor.engine.frames.archive import Archive, MemoryArchive
from softsensor.engine.frames.backfill import Backfill
from softsensor.engine.frames.history import FrameHistory, Layout
from softsensor.engine.frames.stream import Stream
from softsensor.engine.frames.timeline import Limits, Step, Timeline
from softsensor.engine.labs import intake
from softsensor.engine.labs.ledger import Entry, Receipt
from softsensor.engine.settings import Settings
from softsensor.engine.snapshots import Learning, Position, Version
from softsensor.errors import Refused
from softsensor.formats.codec import pack
from softsensor.model.bundle import Bundle
from softsensor.model.job import Candidate, Job
from softsensor.model.plausibility import SUPPORT
from softsensor.tables import Block, Lab

VERSIONS_KEPT = 3


class SensorEngine:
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
        self._retrain_options, self._log = dict(retrain_options or {}), EffectLog(self.event)
        self.timeline, self.clock = Timeline(pace=bundle.tags.period), -np.inf
        self.version = self._last_version = 1
        self.versions: tuple[Version, ...] = ()
        self.frozen, self.last_key = False, 0
        self._next_update = self._final_through = -np.inf
        self._ahead = np.inf  # the first frame in the history from a clock since given up
        self.counts: Counter[str] = Counter()
        self._adopt(bundle, archive or MemoryArchive(), ())

    def _adopt(self, bundle: Bundle, archive: Archive, layouts: tuple[Layout, ...]) -> None:
        """Start from this bundle, with no labs. `layouts` are those already in the archive."""
        self.bundle, self.source = self.settings.applied(bundle), bundle
        self.horizon, tags = self.settings.horizon_for(bundle), self.bundle.tags
        trained_through = max(model.tuned_through for model in bundle.outputs)
        self._limits = Limits(2 * tags.max_gap, self.horizon, trained_through)
        if not layouts or pack(Layout.of(self.bundle)) != pack(layouts[-1]):
            layouts += (Layout.of(self.bundle),)
        self.history = FrameHistory(archive, layouts)
        self.stream = Stream(self.bundle, self.history, self.settings)
        self._backfill = Backfill(self.stream, tags.max_gap)
        self.channels = {
            name: OutputChannel(self.bundle, index, self.stream, self.settings, self._log)
            for index, name in enumerate(bundle.output_names)
        }
        for channel in self.channels.values():
            channel.frozen = self.frozen
        self._due = self._next_tidy = -np.inf

    def event(self, kind: str, **fields: Any) -> Event:
        time = self.clock if self.clock > -np.inf else None
        return {"t": time, "sensor": self.name, "kind": kind, "model": self.version} | fields

    def channel(self, output: str) -> OutputChannel:
        """By its name, or by an alias from training."""
        name = output if output in self.channels else self.bundle.aliases.get(output)
        if name not in self.channels:
            known = ", ".join(self.channels)
            raise Refused(f"sensor {self.name} has no output {output!r}; it has {known}")
        return self.channels[name]

    def _conclude(self, receipt: Receipt | None = None, job: Job | None = None) -> Effects:
        self._follow_through()
        return self._log.take(receipt, job)

    def _follow_through(self) -> None:
        """Promote what has won, and work out when the frames next need attention."""
        for channel in self.channels.values():
            if winner := channel.judge_candidates():
                self._promote(channel, winner)
        waiting = [channel.ledger.waiting for channel in self.channels.values()]
        update = np.inf if self.settings.update_period is None else self._next_update
        self._due = min(update, self._next_tidy, *(x[0].lab.sampled_at for x in waiting if x))

    # Frames

    def frames(self, block: Block, now: float | None = None) -> Effects:
        """`now` is the wall clock, for live frames. It only helps to tell which clock is wrong."""
        screen = self.stream.screen
        if self.settings.tags:
            block = self.settings.adjusted(block, self.bundle.tags)
        for step, run in self.timeline.admit(block, now, self._limits, self.counts):
            if step is Step.LATE:
                self._take_late(run)
            elif step is Step.SAME_TIME and not screen.is_news(run.values[0], run.marks[0]):
                self.counts["frames_repeated"] += 1
            else:
                if step is Step.BACK or step is Step.JUMP:
                    self._move_clock(float(run.times[0]))
                self._predict(run)
        return self._log.take()

    def _predict(self, run: Block) -> None:
        if self.clock == -np.inf:
            tail = self.bundle.tail_times
            if len(tail) and 0 < run.times[0] - tail[-1] < self.horizon:
                self.stream.prime()
        if run.times[-1] >= self._ahead:
            self.history.cut(self._ahead, float(run.times[-1]))
            self._ahead = self.history.next_after(float(run.times[-1]))
        self.counts["frames"] += len(run.times)
        while True:
            # Whatever falls due changes the next frame's prediction, so the block is cut there.
            due = run.times[-1] >= self._due
            part = run.take(slice(run.times.searchsorted(self._due) + 1)) if due else run
            published, stuck = self.stream.predict(part, self.version)
            self._log.effects.predictions.append(published)
            self.clock = float(published.times[-1])
            if stuck >= 0:
                since = self.stream.back_date(stuck, self.clock)
                self._match_again(since, self.clock)
            if self.clock >= self._due:
                self._catch_up()
            if len(published.times) == len(run.times):
                return
            run = run.take(slice(len(published.times), None))

    def _match_again(self, start: float, end: float) -> None:
        for channel in self.channels.values():
            channel.match_again(start, end, self.clock)
        self._follow_through()

    def _catch_up(self) -> None:
        for channel in self.channels.values():
            channel.begin(self.clock)
            if (waiting := channel.ledger.waiting) and waiting[0].lab.sampled_at <= self.clock:
                self._follow_labs(channel, channel.match_waiting(self.clock))
        period = self.settings.update_period
        if period is not None and self.clock >= self._next_update:
            self._next_update = (self.clock // period + 1) * period
            for channel in self.channels.values():
                channel.update(self.clock)
        if self.clock >= self._next_tidy:
            self._tidy()
        self._follow_through()

    def _follow_labs(self, channel: OutputChannel, entries: list[Entry]) -> None:
        """Labs vouch for the clock and for readings, and may take a model's grounds away."""
        for entry in entries:
            if entry.is_usable:
                self.timeline.confirm(entry.lab.sampled_at)
        screen = self.stream.screen
        for since in screen.beyond_since():
            if channel.plausible_labs_since(since) >= SUPPORT:
                if tags := screen.accept_readings(since):
                    self._log.say("limits_widened", tags=tags, since=since)
                break
        if channel.must_fall_back:
            undone, number = self.version, channel.fall_back(self.clock)
            kept = tuple(
                x
                for x in self.versions
                if x.bundle or any(x.number in c.earlier for c in self.channels.values())
            )
            if len(kept) + 1 == len(self.versions) and number == self.versions[-1].number:
                self.version = self.versions[-1].number
            else:  # other outputs have changed since, so this is a new combination
                self.version = self._last_version = self._last_version + 1
            self.versions = kept
            self._log.say("rolled_back", undone=undone, output=channel.name, cause="labs_withdrawn")

    def _tidy(self) -> None:
        """Let go of what has passed the horizon."""
        every, timeline = max(self.horizon / 100, 100 * self.bundle.tags.period), self.timeline
        self._next_tidy = (self.clock // every + 1) * every
        self.history.flush()
        for start, end in timeline.expire(self.clock, self.horizon):
            self.history.archive.expire(start, end - self.stream.reach - self._limits.step)
        if timeline.gives_up_other_clock(self.clock, self.horizon) and self._ahead < np.inf:
            self.history.cut(self._ahead, np.inf)
            self._ahead = np.inf
        self._final_through = max(self._final_through, timeline.oldest(self.clock, self.horizon))
        for channel in self.channels.values():
            channel.finalise(self._final_through)

    def _take_late(self, run: Block) -> None:
        self.stream.screen.note_late(*run)
        reach, max_gap = self.bundle.windows.reach, self.bundle.tags.max_gap
        late, oldest = len(run.times), self.clock - self.horizon - self.stream.reach
        for part, closed in self._backfill.fill(run, oldest, self.clock):
            late -= len(part.times)
            self.counts["frames_backfilled"] += len(part.times)
            end = float(part.times[-1]) + closed * (reach + max_gap)
            if closed and end > self.clock:
                self.stream.refill(self.clock)
            self._match_again(float(part.times[0]) - max_gap, end)
        self.counts["frames_late"] += late

    def _move_clock(self, time: float) -> None:
        """The frames of the clock that is given up stay, in case it was the right one."""
        self._backfill = Backfill(self.stream, self.bundle.tags.max_gap)
        ahead, self._ahead = self._ahead, self.history.next_after(np.nextafter(time, -np.inf))
        if time > self.clock:
            if time > ahead:
                self.stream.refill(np.nextafter(time, -np.inf))
            return
        self._log.say("clock_corrected", to=time)
        self.history.cut(time, time)
        self.stream.rewind(time)
        self._final_through = min(self._final_through, time - self.horizon)
        self._due = self._next_tidy = self._next_update = -np.inf
        for channel in self.channels.values():
            channel.rewind(time)

    # Labs

    def lab(self, lab: Lab) -> Effects:
        """Review and accept in one step, for a driver that stores nothing."""
        outcome = self.review(lab)
        return self.accept(outcome) if isinstance(outcome, Entry) else self.turn_away(lab, outcome)

    def review(self, lab: Lab) -> Entry | Receipt:
        """An entry to store and then `accept`, or a receipt for `turn_away`. Nothing changes."""
        channel = self.channel(lab.output)
        oldest = max(self.timeline.oldest(self.clock, self.horizon), self._final_through)
        window = intake.Window(self.clock, self.horizon, oldest)
        lab = lab._replace(output=channel.name)
        return intake.review(lab, self.last_key + 1, channel.ledger, channel.trained, window)

    def turn_away(self, lab: Lab, receipt: Receipt) -> Effects:
        """A result that is rejected before the ledger still leaves a trace."""
        if receipt.state == "rejected":
            self._log.say("lab_refused", **intake.lab_fields(lab), reason=receipt.reason)
        self.counts[f"receipts_{receipt.state}"] += 1
        return self._log.take(receipt)

    def accept(self, entry: Entry) -> Effects:
        self.last_key = max(self.last_key, entry.key)
        channel = self.channels[entry.lab.output]
        receipt = channel.accept(entry, self.clock)
        self._follow_labs(channel, [entry])
        self.counts[f"receipts_{receipt.state}"] += 1
        return self._conclude(receipt)

    # Retraining

    @property
    def wants_retrain(self) -> bool:
        return any(channel.wants_retrain for channel in self.channels.values())

    def start_job(self) -> Effects:
        """The effects have a job if a retrain is due. Answer it with `finish_job` or `fail_job`."""
        for channel in self.channels.values():
            if channel.wants_retrain:
                options = {**self.bundle.options, **self._retrain_options}
                job = channel.start_job(options, self.last_key, self._final_through)
                return self._log.take(job=job)
        return self._log.take()

    def expects(self, job: Job) -> bool:
        """False once a command or a correction has made the job pointless."""
        return self.channels[job.output].cycle.expects(job.number)

    def finish_job(self, job: Job, candidates: list[Candidate]) -> Effects:
        if self.expects(job):
            self.channels[job.output].finish_job(candidates)
        return self._conclude()

    def fail_job(self, job: Job, reason: str) -> Effects:
        if self.expects(job):
            self.channels[job.output].fail_job(reason)
            self.counts["retrains_failed"] += 1
        return self._conclude()

    def _promote(self, channel: OutputChannel, winner: Standing) -> None:
        channel.promote(winner.candidate, self.version, self.clock)
        self._start_version(None)
        self._log.say("promoted", output=channel.name, **winner.fields())

    def _start_version(self, replaced: Bundle | None) -> None:
        self.versions = (*self.versions, Version(self.version, replaced))[-VERSIONS_KEPT:]
        self.version = self._last_version = self._last_version + 1
        for channel in self.channels.values():
            channel.keep_versions(each.number for each in self.versions)

    # Commands

    def retrain(self, output: str | None = None) -> Effects:
        """Retrain now, whatever the cool-down. The candidate must still prove itself in shadow."""
        self._require_unlocked(self.settings)
        if self.frozen:
            raise Refused(f"sensor {self.name} is frozen; unfreeze it first")
        for channel in self._chosen(output):
            channel.request_retrain()
        return self._conclude()

    def promote(self, output: str | None = None) -> Effects:
        """Put the waiting candidates live; if none has won yet, the best in shadow."""
        self._require_unlocked(self.settings)
        channels = [channel for channel in self._chosen(output) if channel.cycle.candidates]
        if not channels:
            advice = "run `softsensor retrain`, or give a bundle to install"
            raise Refused(f"there is no candidate; {advice}")
        won = [channel for channel in channels if channel.cycle.stage == Stage.AWAITING_APPROVAL]
        for channel in won or channels:
            self._promote(channel, channel.cycle.standings(channel.live, channel.ledger)[0])
        return self._conclude()

    def rollback(self) -> Effects:
        """Undo the last promotion. The earlier model catches up on the labs since."""
        self._require_unlocked(self.settings)
        if not self.versions:
            raise Refused("there is no earlier model to go back to")
        (number, bundle), undone = self.versions[-1], self.version
        if bundle:
            self._change_bundle(bundle)
        for channel in self.channels.values():
            if number in channel.earlier:
                channel.roll_back(number, self.clock)
        self.versions, self.version = self.versions[:-1], number
        self._log.say("rolled_back", undone=undone)
        return self._conclude()

    def check_install(self, bundle: Bundle, settings: Settings) -> None:
        self._require_unlocked(settings)
        if set(bundle.output_names) != set(self.channels):
            raise Refused(
                f"the bundle predicts {', '.join(bundle.output_names)} but sensor {self.name} "
                f"predicts {', '.join(self.channels)}; run it as a sensor of its own"
            )
        settings.applied(bundle)  # refuses limits that do not fit

    def install(self, bundle: Bundle) -> Effects:
        """Put a newly trained bundle live, keeping the labs and the history."""
        self.check_install(bundle, self.settings)
        # Earlier models were built on the old bundle's features, so they cannot come back.
        self.versions = tuple(each for each in self.versions if each.bundle)
        self._start_version(self.export())
        self._change_bundle(bundle)
        self._log.say("promoted", candidate="bundle", data_hash=bundle.report.get("data_hash"))
        return self._conclude()

    def freeze(self) -> Effects:
        """Stop learning and retraining. Labs are still stored, and drift is still reported."""
        return self._set_frozen(True)

    def unfreeze(self) -> Effects:
        """Resume, starting with the labs that came meanwhile."""
        self._require_unlocked(self.settings)
        return self._set_frozen(False)

    def export(self) -> Bundle:
        """The live model, with the labs it has learned. Nothing changes."""
        origin = {"sensor": self.name, "model": self.version}
        return export(self.source, list(self.channels.values()), origin)

    def _set_frozen(self, frozen: bool) -> Effects:
        self.frozen = frozen
        self._log.say("frozen" if frozen else "unfrozen")
        for channel in self.channels.values():
            channel.set_frozen(frozen, self.clock)
        return self._conclude()

    def _change_bundle(self, bundle: Bundle) -> None:
        before, saved = self.stream.present_values(self.clock), self.stream.save()
        old = self.channels
        self._adopt(bundle, self.history.archive, self.history.layouts)
        self.stream.restore(saved)
        for name, channel in self.channels.items():
            channel.inherit(old[name], self.clock)
        self.stream.transfer_at_next_frame(before)

    def _chosen(self, output: str | None) -> list[OutputChannel]:
        return list(self.channels.values()) if output is None else [self.channel(output)]

    def _require_unlocked(self, settings: Settings) -> None:
        if settings.locked:
            raise Refused(f"sensor {self.name} is locked; change `locked` in its configuration")

    # Saved state

    def save_position(self) -> Position:
        """Frames that wait go to the archive now, so that the two agree."""
        self.history.flush()
        return Position(self.timeline, self.stream.save(), dict(self.counts))

    def save_learning(self, whole: bool) -> Learning:
        channels = {name: channel.save(whole) for name, channel in self.channels.items()}
        return Learning(
            self.source, self.history.layouts, channels, self.version, self._last_version,
            self.versions, self.frozen, self.last_key, self._next_update, self._final_through,
        )  # fmt: skip

    def restore(self, saved: Learning, position: Position | None, entries: list[Entry]) -> Effects:
        """Bring a new sensor, made with the saved archive, to the saved state."""
        self.version, self._last_version = saved.version, saved.last_version
        self.versions, self.frozen, self.last_key = saved.versions, saved.frozen, saved.last_key
        self._next_update, self._final_through = saved.next_update, saved.final_through
        self._adopt(saved.bundle, self.history.archive, saved.layouts)
        if position:
            self.timeline, self.clock = position.timeline, position.timeline.last
            self.counts.update(position.counts)
            self.stream.restore(position.stream)
            self._ahead = self.history.next_after(self.clock)
        entries = sorted(entries, key=lambda entry: entry.key)
        for name, channel in self.channels.items():
            own = [entry for entry in entries if entry.lab.output == name]
            channel.restore(saved.channels[name], (x for x in own if x.key <= saved.last_key))
            for entry in own:
                if entry.key > saved.last_key:  # stored and perhaps acknowledged, before a crash
                    self.last_key = max(self.last_key, entry.key)
                    channel.forget_checkpoints()
                    channel.accept(entry, self.clock)
        return self._conclude()
