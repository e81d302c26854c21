"""Drive the real engine and store through a random mix of faults, commands and restarts.

A seed reproduces a run. For many seeds: python -m tests.simulation 1000
"""

import random
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from softsensor.backtest.plant import simulate
from softsensor.engine import commands, status
from softsensor.engine.ledger import Receipt
from softsensor.engine.settings import Settings
from softsensor.errors import Refused, StoreError
from softsensor.service.store import store
from softsensor.service.store.store import Store, stamped
from softsensor.tables import Block, Mark
from softsensor.training.options import TrainOptions
from softsensor.training.retrain import retrain
from tests.conftest import trained

STEPS, PERIOD, YEAR = 150, 60.0, 365 * 86400.0
VITAL = ("feed_flow", "steam_flow")
TAG_FAULTS = ("missing", "text", "inf", "flagged", "wild", "frozen", "absent", "spike")
NOTICE_ROWS = {"frozen": 25, "absent": 25}  # these look like a steady tag at first


@cache
def column():
    plant = simulate(9000, seed=4, change_at=2600, outputs=("butane",))
    return trained(plant, 2000, TrainOptions(units=12))


class Simulation:
    def __init__(self, seed, folder):
        self.rng, self.folder, self.column = random.Random(seed), folder, column()
        rng = self.rng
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
        self.open()

    def open(self):
        self.store = Store(self.folder)
        self.sensor = self.store.open("column", self.column.bundle, self.settings, {"budget": 2})
        self.job, self.disk_full = None, False
        self.attend()

    def attend(self):
        self.store.touch(self.sensor, stamped(self.sensor.events))
        self.sensor.events = []
        self.store.relieve(self.sensor)

    def run(self):
        actions = {self.send_frames: 40, self.send_lab: 40, self.amend_lab: 8, self.save: 10}
        actions |= {self.wrong_time: 3, self.retrain: 6, self.command: 3, self.fill_disk: 1}
        actions |= {self.crash: 2, self.restart: 1}
        for action in self.rng.choices(list(actions), list(actions.values()), k=STEPS):
            action()
            self.attend()
            self.check_bounds()
        self.crash()
        commands.unfreeze(self.sensor)
        self.check_each_lab_was_used_once()
        self.store.close()

    # Frames

    def send_frames(self):
        rng = self.rng
        if rng.random() < 0.03 and not self.fault:
            self.row += rng.randrange(5, 300)  # an outage
        if not self.fault and rng.random() < 0.15:
            kind, tag = rng.choice(TAG_FAULTS), self.frames.tags.index(rng.choice(self.frames.tags))
            self.fault = (
                kind,
                tag,
                self.row,
                self.row + (1 if kind == "spike" else rng.randrange(1, 90)),
            )
        rows = np.arange(self.row, self.row + rng.randrange(1, 50)) % len(self.frames)
        numbers = np.arange(self.row, self.row + len(rows))
        times = self.frames.times[0] + PERIOD * numbers
        block = Block(
            times, self.frames.values[rows], np.zeros((len(rows), len(self.frames.tags)), "u1")
        )
        self.row += len(rows)
        if self.fault:
            self.spoil(block, numbers)
        self.check_published(self.sensor.frames(block))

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
                block.times[rows & (numbers >= first + NOTICE_ROWS.get(kind, 0))]
            )
        self.fault = self.fault if self.row < end else None

    def wrong_time(self):
        rng, row = self.rng, max(self.row - 1, 0) % len(self.frames)
        count = 1 if self.fault else rng.choice([1, 1, 2, 5])
        start = self.frames.times[0] + PERIOD * self.row + rng.choice([YEAR, -YEAR, -8 * PERIOD])
        values = np.tile(self.frames.values[row], (count, 1))
        block = Block(start + PERIOD * np.arange(count), values, np.zeros(values.shape, "u1"))
        self.check_published(self.sensor.frames(block))

    def check_published(self, published):
        for each in published:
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
        self.crash() if self.rng.random() < 0.03 else self.sensor.accept(entry)

    # Retraining, commands and restarts

    def retrain(self):
        job, self.job = self.job, None
        if job is None:
            self.job = self.sensor.next_job()
        elif self.rng.random() < 0.3:
            self.sensor.fail(job, "killed")
        else:
            self.sensor.finish(job, retrain(job))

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
        )
        with suppress(Refused):
            if (name := self.rng.choice(names)) == "install":
                commands.install(self.sensor, commands.export(self.sensor))
            else:
                getattr(commands, name)(self.sensor)

    def save(self):
        with suppress(StoreError):
            self.store.save()

    def fill_disk(self):
        self.disk_full = not self.disk_full
        self.store.db.execute(f"PRAGMA query_only = {self.disk_full}")

    def crash(self):
        self.store.close()
        self.open()
        self.fault = None  # with its last frames lost, a frozen tag takes its time to notice again
        held = self.sensor.lanes["butane"].ledger.by_id
        assert {name: entry.lab for name, entry in held.items()} == self.acknowledged, (
            "a lab is lost"
        )
        times = self.sensor.stream.past.rows(0, np.inf)["time"]
        assert (np.diff(times) >= 0).all() and times.max(initial=-np.inf) == self.sensor.clock

    def restart(self):
        if not self.disk_full:
            before = self.sensor.lanes["butane"].track.model.state
            self.store.release(["column"])
            self.crash()
            after = self.sensor.lanes["butane"].track.model.state
            assert np.array_equal(before.weights[0].mean, after.weights[0].mean)

    # Invariants

    def check_bounds(self):
        sensor, lane = self.sensor, self.sensor.lanes["butane"]
        assert status.status(sensor)["outputs"]["butane"] == status._output(sensor, lane)
        assert len(sensor.timeline.aside) <= 64 and len(sensor.versions) <= 3
        assert len(sensor.stream._trail._times) < 5000
        assert len(lane.ledger.by_id) == len(lane.ledger.by_key) <= len(self.sent)
        for track in sensor.tracks(lane):
            assert len(track.checkpoints) <= 8 and len(track.errors) <= 200

    def check_each_lab_was_used_once(self):
        """The live weights are those of learning the standing labs once each, in order."""
        lane = self.sensor.lanes["butane"]
        first = lane.track.checkpoints[0]
        entries = [each for each in lane.ledger.by_id.values() if each.moment]
        assert not any(each.lab.withdrawn for each in entries)
        assert not {each.lab.sampled_at for each in entries} & self.unlearnable, "learned a fault"
        later = [each for each in entries if each.lab.sampled_at > first.through]
        later.sort(key=lambda each: (each.lab.sampled_at, each.lab.id))
        expected = first.model.learn(lane.ledger.samples(later)).model.state
        assert lane.track.model.state.learned == expected.learned
        for live, fresh in zip(lane.track.model.state.weights, expected.weights, strict=True):
            assert np.allclose(live.mean, fresh.mean, rtol=1e-6, atol=1e-8)


def run(seed):
    """With odd seeds, any frames at all count as a flood."""
    flood = patch.object(store, "FLOOD_BYTES", 1 if seed % 2 else store.FLOOD_BYTES)
    with tempfile.TemporaryDirectory() as folder, flood:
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
