"""Drive the real engine and store through a random mix of faults, commands and restarts.

A seed reproduces a run. For many seeds: python -m tests.simulation 1000
"""

import random
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from softsensor.backtest.plant import simulate
from softsensor.engine import status
from softsensor.engine.labs.ledger import Receipt
from softsensor.engine.settings import Settings
from softsensor.errors import Refused, StoreError
from softsensor.model.screen import RUN_MARGIN
from softsensor.service.store.store import Store
from softsensor.tables import Block, Mark
from softsensor.training.options import TrainOptions
from softsensor.training.retrain import retrain
from tests.conftest import trained
from tests.driving import Driven

STEPS, PERIOD, YEAR = 150, 60.0, 365 * 86400.0
VITAL = ("feed_flow", "steam_flow")
TAG_FAULTS = ("missing", "text", "inf", "flagged", "wild", "frozen", "absent", "spike")
NOTHING = SimpleNamespace(labs={})
NOTICE_ROWS = {"frozen": 25, "absent": 25}  # these look like a steady tag at first


@cache
def column():
    plant = simulate(9000, seed=4, change_at=2600, outputs=("butane",))
    return trained(plant, 2000, TrainOptions(units=12))


@cache
def other_bundle():
    """Trained on more labs, some of which are later withdrawn."""
    return trained(column().plant, 1950, TrainOptions(units=8, seed=1)).bundle


class Simulation:
    def __init__(self, seed, folder):
        self.rng, self.folder, self.column = random.Random(seed), folder, column()
        rng, self.is_live = self.rng, seed % 2
        self.settings = Settings(
            horizon=rng.choice([6, 24, 336]) * 3600.0,
            update_period=rng.choice([None, None, None, 3600.0]),
            promotion=rng.choice(["automatic", "approval"]),
            cooldown_labs=10,
        )
        self.frames = self.column.frames.select(self.column.bundle.tags.names)
        self.truth = self.column.plant.truth.between(self.frames.times[0]).values[:, 0]
        self.row, self.job, self.disk_full = 0, None, False
        self.fault = None  # kind, column, first row, end row
        self.sent, self.acknowledged, self.unlearnable = [], {}, set()
        self.outages, self.used, self.promised = [], {}, set()
        self.patience = [1] * len(self.frames.tags)
        self.open()

    def open(self):
        self.store = Store(self.folder)
        self.sensor = Driven("column", self.column.bundle, self.settings, self.store, {"budget": 2})
        self.job, self.disk_full = None, False

    def run(self):
        actions = {self.send_frames: 40, self.send_lab: 40, self.amend_lab: 8, self.save: 10}
        actions |= {self.wrong_time: 3, self.backfill: 3, self.retrain: 6, self.command: 5}
        actions |= {self.amend_trained_lab: 1, self.fill_disk: 1, self.crash: 2, self.restart: 1}
        for action in self.rng.choices(list(actions), list(actions.values()), k=STEPS):
            action()
            self.check_bounds()
            self.check_no_lab_is_lost_or_back()
        self.crash()
        self.sensor.unfreeze()
        self.check_each_lab_was_used_once()
        self.store.close()

    # Frames

    def send_frames(self):
        rng = self.rng
        if rng.random() < 0.05 and not self.fault:
            self.outages.append(np.arange(self.row, self.row + rng.randrange(5, 300)))
            self.row += len(self.outages[-1])
        if not self.fault and rng.random() < 0.15:
            kind, tag = rng.choice(TAG_FAULTS), self.frames.tags.index(rng.choice(self.frames.tags))
            self.fault = (
                kind,
                tag,
                self.row,
                self.row + (1 if kind == "spike" else rng.randrange(1, 90)),
            )
        numbers = np.arange(self.row, self.row + rng.randrange(1, 50))
        block, self.row = self.block(numbers), self.row + len(numbers)
        if self.fault:
            self.spoil(block, numbers)
        self.check_published(self.sensor.frames(block, self.now))

    @property
    def now(self):
        """Odd seeds are live, and even ones have no wall clock."""
        return self.frames.times[0] + PERIOD * self.row if self.is_live else None

    def block(self, numbers, shift=0.0):
        values = self.frames.values[numbers % len(self.frames)]
        times = self.frames.times[0] + PERIOD * numbers + shift
        return Block(times, values, np.zeros(values.shape, "u1"))

    def spoil(self, block, numbers):
        kind, tag, first, end = self.fault
        rows = numbers < end
        held = self.frames.values[first % len(self.frames), tag]
        values = {"missing": np.nan, "text": np.nan, "inf": np.inf, "wild": -9e9, "frozen": held}
        values["spike"] = held + 20 * self.frames.values[:, tag].std()
        block.values[rows, tag] = values.get(kind, block.values[rows, tag])
        marks = {"text": Mark.TEXT, "flagged": Mark.BAD, "absent": Mark.ABSENT}
        block.marks[rows, tag] = marks.get(kind, Mark.GOOD)
        if self.frames.tags[tag] in VITAL and kind != "spike":
            self.unlearnable |= set(
                block.times[
                    rows & (numbers >= first + NOTICE_ROWS.get(kind, 0) * self.patience[tag])
                ]
            )
        self.fault = self.fault if self.row < end else None
        if not self.fault and kind in NOTICE_ROWS:  # a tag that has rested may rest for longer
            self.patience[tag] *= RUN_MARGIN

    def wrong_time(self):
        """The true time either runs on meanwhile or, as with a second sender, does not."""
        rng, clock = self.rng, self.sensor.clock
        count = 1 if self.fault else rng.choice([1, 2, 3, 5, 100, 1100, 3000])
        shift = rng.choice([YEAR, -YEAR, -26 * YEAR])
        kept = self.frames_until(clock)
        published = self.sensor.frames(
            self.block(np.arange(self.row, self.row + count), shift), self.now
        )
        self.check_published(published)
        if clock > -np.inf and clock < self.frames.times[0] + YEAR / 2 and self.acknowledged:
            assert shift > 0 or not published or clock < self.frames.times[0], "published the past"
            assert np.isin(kept, self.frames_until(clock)).all(), "true frames are lost"
        self.row += count * (count < 1000 and rng.random() < 0.5 and not self.fault)

    def frames_until(self, clock):
        times = self.sensor.history.rows(clock - self.settings.horizon, clock)["time"]
        return times[(times <= clock) & (times > clock - self.settings.horizon)]

    def backfill(self):
        if self.outages and self.sensor.clock == self.block(np.array([self.row - 1])).times[0]:
            clock, block = self.sensor.clock, self.block(self.outages.pop())
            # By its times alone, backfill that starts inside a gap may look like a corrected clock.
            is_clear = self.is_live or block.times[0] - PERIOD in self.frames_until(clock)
            if (
                is_clear
                and len(block.times) > 20
                and block.times[0] > max(clock - self.settings.horizon, 0)
            ):
                for part in np.array_split(np.arange(len(block.times)), self.rng.randrange(1, 4)):
                    published = self.sensor.frames(block.take(part), self.now)
                    assert not published or self.row <= 300, "published backfill"
                assert np.isin(block.times, self.frames_until(clock)).mean() > 0.9

    def check_published(self, published):
        for each in published or []:
            grades, known = each.grades()[:, 0], np.isfinite(each.numbers[:, :, 0])
            assert not np.isinf(each.numbers).any()
            assert known[grades < 2].all(), "a value is null only when it is bad"
            assert (known.all(axis=1) == known.any(axis=1)).all()
            for row, time in enumerate(each.times):
                assert grades[row] or time not in self.unlearnable, "good from a bad input"
                assert bool(grades[row]) == bool(each.verdicts(row)[1].get("butane"))

    # Labs

    def send_lab(self):
        rng = self.rng
        row = max(self.row - int(rng.expovariate(1 / 40)) + rng.choice([0, 0, 0, 30]), 0)
        value = self.truth[row % len(self.truth)] + rng.gauss(0, 0.04)
        lab = self.column.labs[0]._replace(
            id=f"S{len(self.sent)}",
            sampled_at=self.frames.times[0] + PERIOD * row,
            value=value * rng.choice([1] * 30 + [10]),
            censored=rng.choice([None] * 20 + ["below", "above"]),
        )
        self.deliver(lab)

    def amend_lab(self):
        if self.sent:
            lab = self.rng.choice(self.sent[-20:])
            newer = lab._replace(revision=lab.revision + 1, withdrawn=False)
            changes = [{"value": lab.value + 0.1}, {"withdrawn": True}]
            changes.append({"sampled_at": lab.sampled_at - 7 * PERIOD})
            self.deliver(self.rng.choice([lab, *(newer._replace(**each) for each in changes)]))

    def amend_trained_lab(self):
        lab = self.rng.choice(self.column.plant.labs[100:190])
        self.deliver(lab._replace(revision=1, withdrawn=True))

    def deliver(self, lab):
        """As the service does it, with a crash possible between storing and accepting."""
        self.sent.append(lab)
        entry = self.sensor.review(lab)
        if isinstance(entry, Receipt):
            return
        try:
            self.store.save(lab=("column", entry))
        except StoreError:
            assert self.disk_full
            return
        self.acknowledged[lab.id] = entry.lab
        if self.rng.random() < 0.03:
            self.crash()
        elif self.sensor.accept(entry).state == "used":
            self.promised.add(entry.lab)

    # Retraining, commands and restarts

    def retrain(self):
        job, self.job = self.job, None
        if job is None:
            self.job = self.sensor.start_job()
        elif self.rng.random() < 0.3:
            self.sensor.fail_job(job, "killed")
        else:
            self.sensor.finish_job(job, retrain(job))

    def command(self):
        names = (
            "retrain",
            "promote",
            "promote",
            "rollback",
            "freeze",
            "unfreeze",
            "unfreeze",
            "install",
            "rollback",
        )
        with suppress(Refused):
            if (name := self.rng.choice(names)) == "install":
                self.sensor.install(self.rng.choice([self.sensor.export(), other_bundle()]))
            else:
                getattr(self.sensor, name)()

    def save(self):
        with suppress(StoreError):
            self.store.save()

    def fill_disk(self):
        self.disk_full = not self.disk_full
        self.store.db.execute(f"PRAGMA query_only = {self.disk_full}")

    def crash(self):
        # A lab that only frames since the last save made usable goes back with those frames.
        unsaved = {
            each.lab for each in self.store._kept.get("column", NOTHING).labs.values() if each
        }
        self.used = {k: x for k, x in self.used.items() if x not in unsaved - self.promised}
        self.store.close()
        self.open()
        self.fault = None  # with its last frames lost, a frozen tag takes its time to notice again
        held = self.sensor.channels["butane"].ledger.by_id
        assert {name: entry.lab for name, entry in held.items()} == self.acknowledged, (
            "a lab is lost"
        )
        times = self.sensor.history.rows(0, np.inf)["time"]
        assert (np.diff(times) >= 0).all() and (not len(times) or self.sensor.clock in times)

    def restart(self):
        if not self.disk_full:
            before = self.sensor.channels["butane"].live.model.state
            self.store.release(["column"])
            self.crash()
            after = self.sensor.channels["butane"].live.model.state
            assert np.array_equal(before.weights[0].mean, after.weights[0].mean)

    # Invariants

    def check_bounds(self):
        sensor, channel = self.sensor, self.sensor.channels["butane"]
        assert status.status(sensor)["outputs"]["butane"] == status._output(channel)
        assert len(sensor.timeline.aside) <= 64 and len(sensor.versions) <= 3
        assert len(sensor.stream._buffer._times) < 10_000
        assert len(channel.ledger.by_id) == len(channel.ledger.by_key) <= len(self.sent)
        for track in channel.models:
            assert len(track.checkpoints) <= 8 and len(track.errors) <= 200

    def check_no_lab_is_lost_or_back(self):
        channel = self.sensor.channels["butane"]
        entries = channel.ledger.by_id
        for name, lab in self.used.items():
            assert entries[name].lab != lab or entries[name].state != "rejected", (
                "a used lab is lost"
            )
        self.used = {name: each.lab for name, each in entries.items() if each.state == "used"}
        remembered = set(
            zip(channel.trained.samples.times, channel.trained.samples.values, strict=True)
        )
        for lab in self.sent:
            if (entry := entries.get(lab.id)) and entry.lab.withdrawn:
                assert (lab.sampled_at, lab.value) not in remembered, "a withdrawn lab is back"

    def check_each_lab_was_used_once(self):
        """The live weights are those of learning the standing labs once each, in order."""
        channel = self.sensor.channels["butane"]
        first = channel.live.checkpoints[0]
        entries = [each for each in channel.ledger.by_id.values() if each.is_usable]
        assert not any(each.lab.withdrawn for each in entries)
        faulty = [each for each in entries if each.lab.sampled_at in self.unlearnable]
        # Just after a tag is lost, its estimate is still as good as a reading.
        late = [x for x in faulty if x.lab.sampled_at - 20 * PERIOD in self.unlearnable]
        assert all(each.sample.imputation[0] for each in late), "taught the weights a fault"
        later = [each for each in entries if each.lab.sampled_at > first.through]
        later.sort(key=lambda each: (each.lab.sampled_at, each.lab.id))
        expected = first.model.learn(channel.ledger.samples(later)).model.state
        assert channel.live.model.state.learned == expected.learned
        for live, fresh in zip(channel.live.model.state.weights, expected.weights, strict=True):
            assert np.allclose(live.mean, fresh.mean, rtol=1e-6, atol=1e-8)


def run(seed):
    with tempfile.TemporaryDirectory() as folder:
        Simulation(seed, Path(folder)).run()


if __name__ == "__main__":
    failed = 0
    for seed in range(count := int(sys.argv[1])):
        try:
            run(seed)
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {error!r}", flush=True)
    print(f"{count - failed} seeds passed, {failed} failed")
    sys.exit(bool(failed))
