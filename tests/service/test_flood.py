"""Frames that pour in between saves are kept, with the same outcome as in memory."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from softsensor.engine.settings import Settings
from softsensor.errors import StoreError
from softsensor.service.store import store as stores
from tests.driving import Driven, feed, labs_within, same_weights, shifted


@pytest.fixture
def flooded(column, tmp_path):
    """A store, its sensor, and a function that pours frames into that and a twin in memory."""
    with closing(stores.Store(tmp_path / "state")) as store:
        sensor, twin = (
            Driven("column", column.bundle, Settings(), store),
            Driven("", column.bundle),
        )
        store.save()

        def pour(frames):
            for first in range(0, len(frames), 100):
                feed(sensor, part := frames.rows(first, first + 100)), feed(twin, part)

        yield store, sensor, twin, pour


def archived(sensor, until=1e11):
    rows = sensor.stream.history.rows(0, 1e11)
    return rows[rows["time"] <= until].tobytes()


def after_a_crash(store, column):
    shutil.copytree(store.file.parent, copy := store.file.parent.with_name("crashed"))
    with closing(stores.Store(copy)) as other:
        sensor = Driven("column", column.bundle, Settings(), other)
        return sensor.clock, archived(sensor)


def test_labs_find_each_frame_once_during_a_flood(flooded, column):
    store, sensor, twin, pour = flooded
    for first in range(0, 2400, 800):
        pour(column.frames.rows(first, first + 800))
        for lab in labs_within(column, first, first + 790):
            assert sensor.lab(lab) == twin.lab(lab)
        assert archived(sensor) == archived(twin)
        store.save()
    assert same_weights(sensor, twin)


def test_a_crash_in_a_flood_leaves_the_frames_and_the_clock_in_step(flooded, column):
    store, _, twin, pour = flooded
    pour(column.frames.rows(0, 10)), store.save()
    pour(column.frames.rows(10, 1500)), store.save()
    pour(column.frames.rows(1500, 2000))
    clock, frames = after_a_crash(store, column)
    assert clock == column.frames.times[1499] and frames == archived(twin, clock)


def test_a_clock_corrected_in_a_flood_forgets_the_wrong_frames(flooded, column):
    store, sensor, twin, pour = flooded
    pour(column.frames.rows(0, 500))
    pour(shifted(column.frames.rows(500, 1400), 50 * 365 * 86400))
    pour(column.frames.rows(1400, 2400))
    store.save()
    assert sensor.clock == column.frames.times[2399]
    assert after_a_crash(store, column) == (sensor.clock, archived(twin))


def test_a_flood_that_cannot_be_written_is_reported_and_kept(flooded, column):
    store, sensor, twin, pour = flooded
    with closing(sqlite3.connect(store.file, isolation_level=None)) as db:
        db.execute("CREATE TRIGGER full BEFORE INSERT ON frames BEGIN SELECT RAISE(FAIL, ''); END")
        pour(column.frames.rows(0, 2000))
        with pytest.raises(StoreError, match="cannot write"):
            store.save()
        db.execute("DROP TRIGGER full")
    store.save()
    assert after_a_crash(store, column) == (sensor.clock, archived(twin))
