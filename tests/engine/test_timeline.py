"""Frames that are irregular, repeated, out of order or wrongly dated."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softsensor.engine.settings import Settings
from softsensor.tables import Frames, Mark
from tests.conftest import trained
from tests.driving import Driven, altered, feed, kinds, labs_within, same_weights, shifted

YEAR = 365 * 86400


def clean(column, rows):
    return feed(Driven("clean", column.bundle), column.frames.rows(0, rows))


@settings(max_examples=15)
@given(st.lists(st.integers(1, 399), max_size=30))
def test_block_boundaries_change_nothing(column, cuts):
    frames = altered(column.frames.rows(0, 400), "steam_flow", slice(100, 120), np.nan)
    frames = altered(frames, "pressure", 200, 10.0)
    frames = Frames(frames.times + 7200 * (np.arange(400) > 330), frames.tags, frames.values)
    whole, cut = Driven("whole", column.bundle), Driven("cut", column.bundle)
    for lab in labs_within(column, 0, 300, None):  # early, so they fall due within a block
        whole.lab(lab), cut.lab(lab)
    expected, edges = feed(whole, frames), sorted({0, *cuts, 400})
    parts = [feed(cut, frames.rows(*pair)) for pair in pairwise(edges)]
    parts = [part for part in parts if len(part)]
    assert np.allclose(np.concatenate([part.numbers for part in parts]), expected.numbers, 1e-9)
    assert np.array_equal(np.concatenate([part.grades for part in parts]), expected.grades)
    assert same_weights(whole, cut)


def test_one_frame_dated_next_year_is_set_aside_and_counted(sensor, column):
    feed(sensor, column.frames.rows(0, 50))
    assert not len(feed(sensor, shifted(column.frames.rows(50, 51), YEAR)))
    assert np.allclose(
        feed(sensor, column.frames.rows(50, 99)).numbers, clean(column, 99).numbers[50:]
    )
    assert sensor.counts["frames_set_aside"] == 1


def test_repeated_and_old_frames_are_counted_and_change_nothing(sensor, column):
    feed(sensor, column.frames.rows(0, 50))
    assert not len(feed(sensor, column.frames.rows(0, 50)))
    assert np.allclose(
        feed(sensor, column.frames.rows(50, 99)).numbers, clean(column, 99).numbers[50:]
    )
    assert (sensor.counts["frames_late"], sensor.counts["frames_repeated"]) == (49, 1)


def test_two_senders_may_share_a_timestamp(sensor, column):
    tags = column.frames.tags
    halves = [dict.fromkeys(part, Mark.ABSENT) for part in (tags[:3], tags[3:])]
    seen = [
        [feed(sensor, column.frames.rows(i, i + 1), half) for half in halves] for i in range(60)
    ]
    assert np.allclose([second.values()[0] for _, second in seen], clean(column, 60).values())


def test_a_sender_whose_clock_lags_still_keeps_its_tags_fresh(sensor, column):
    tags = column.frames.tags
    for row in range(60):
        frame = column.frames.rows(row, row + 1)
        seen = feed(sensor, frame, dict.fromkeys(tags[:3], Mark.ABSENT))
        feed(sensor, shifted(frame, -1), dict.fromkeys(tags[3:], Mark.ABSENT))
    assert seen.qualities() == ["good"]


def test_irregular_frames_predict_about_the_same(sensor, column):
    kept = np.flatnonzero(np.random.default_rng(0).random(1000) < 0.7)
    frames = column.frames
    seen = feed(sensor, Frames(frames.times[kept], frames.tags, frames.values[kept]))
    assert np.std(seen.values() - clean(column, 1000).values()[kept]) < 0.05
    assert seen.qualities().count("good") > 0.9 * len(kept)


def test_frames_far_slower_than_in_training_are_answered_at_once(sensor, column):
    frames = Frames(column.frames.times[::30], column.frames.tags, column.frames.values[::30])
    feed(sensor, frames.rows(0, 5))
    assert all(len(feed(sensor, frames.rows(row, row + 1))) for row in range(5, 20))


def test_the_stream_recovers_from_a_clock_that_ran_a_year_ahead(sensor, column):
    feed(sensor, column.frames.rows(0, 300))
    feed(sensor, shifted(column.frames.rows(300, 500), YEAR))
    seen = feed(sensor, column.frames.rows(500, 700))
    assert len(seen) == 200 and seen.qualities()[-1] == "good"
    assert "clock_corrected" in kinds(sensor.events)
    for first, end in ((100, 200), (600, 690)):  # the history before it was not let go, either
        assert {sensor.lab(lab).state for lab in labs_within(column, first, end)} == {"used"}


def test_the_stream_recovers_from_a_wrong_first_frame(sensor, column):
    feed(sensor, shifted(column.frames.rows(0, 1), YEAR))
    assert len(feed(sensor, column.frames.rows(1, 100))) == 99


def test_a_block_long_enough_for_two_threads_gives_what_short_ones_do(column):
    tag = column.bundle.tags.names[Driven("", column.bundle).stream.grader.weights[0].argmax()]
    frames = altered(column.frames, tag, slice(900, 1100), np.nan)
    frames.values[1500:1600, 0] += 0.2 * np.ptp(frames.values[:, 0]) * np.arange(100) ** 0.5
    frames = Frames(
        frames.times + 9000 * (np.arange(len(frames)) > 2000), frames.tags, frames.values
    )
    whole, cut = (Driven("", column.bundle, Settings(horizon=1e9)) for _ in range(2))
    expected = feed(whole, frames)
    parts = [feed(cut, frames.rows(first, first + 100)) for first in range(0, len(frames), 100)]
    assert np.vstack([part.numbers for part in parts]) == pytest.approx(expected.numbers, rel=1e-9)
    reasons = [part.reasons(row) for part in parts for row in range(len(part))]
    assert reasons == [expected.reasons(row) for row in range(len(expected))]
    assert {"warming_up", f"missing:{tag}"} <= {each for row in reasons for each in row}


def test_old_dates_do_not_move_the_clock_of_a_bundle_trained_since_the_start(sensor, column):
    feed(sensor, column.frames.rows(0, 300))
    sensor.lab(labs_within(column, 0, 200)[-1])
    sensor.install(trained(column.plant, 2700).bundle)
    assert not len(feed(sensor, shifted(column.frames.rows(300, 310), -26 * YEAR)))
    assert sensor.clock == column.frames.times[299]
