"""Bad sensors: what is published, and what is learned."""

import numpy as np
import pytest

from softsensor.backtest.plant import simulate
from softsensor.engine.settings import Settings
from softsensor.tables import Frames, Mark
from tests.conftest import trained
from tests.driving import Driven, altered, feed, kinds, labs_within, shifted, weights


def with_tag(plant, name, values):
    frames = plant.frames
    wider = Frames(frames.times, (*frames.tags, name), np.c_[frames.values, values])
    return type(plant)(wider, plant.truth, plant.labs)


def test_a_healthy_plant_is_good_from_the_first_frame_and_accurate(sensor, column):
    seen = feed(sensor, column.frames)
    truth = column.plant.truth.between(column.frames.times[0]).values
    assert seen.qualities()[0] == "good"
    assert (seen.grades == 0).mean() > 0.97
    assert np.std(seen.values() - truth[:, 0]) < 0.25 * truth[:, 0].std()


@pytest.mark.parametrize(
    ("value", "mark", "reason"),
    [
        (np.nan, Mark.GOOD, "missing"),
        (np.nan, Mark.TEXT, "text"),
        (np.inf, Mark.GOOD, "non_finite"),
        (-np.inf, Mark.GOOD, "non_finite"),
        (14.0, Mark.BAD, "bad"),
        (-9999.0, Mark.GOOD, "out_of_range"),
        (1e308, Mark.GOOD, "out_of_range"),
    ],
)
def test_a_faulty_tag_that_matters_is_named_at_once(sensor, column, value, mark, reason):
    before = feed(sensor, column.frames.rows(0, 100))
    frames = altered(column.frames.rows(100, 200), "steam_flow", slice(None), value)
    seen = feed(sensor, frames, {"steam_flow": mark})
    assert "good" not in seen.qualities()
    assert seen.qualities()[-1] == "bad"
    assert f"{reason}:steam_flow" in seen.reasons(0)
    assert np.isfinite(seen.numbers).all()
    assert seen.widths()[-1] > 3 * before.widths()[-1]


def test_the_wider_interval_still_holds_the_truth_with_a_tag_lost(sensor, column):
    seen = feed(sensor, altered(column.frames, "steam_flow", slice(50, None), np.nan))
    truth = column.plant.truth.between(column.frames.times[0]).values[:, 0]
    assert ((seen.numbers[:, 1, 0] < truth) & (truth < seen.numbers[:, 2, 0])).mean() > 0.85


def test_status_follows_how_much_each_output_depends_on_the_tag(sensor, column):
    frames = altered(column.frames.rows(0, 200), "steam_flow", slice(50, None), np.nan)
    seen = feed(sensor, altered(frames, "ambient_temp", slice(20, None), np.nan))
    assert set(seen.qualities(0)[:50]) == {"good"}
    assert "good" not in seen.qualities(0)[50:]
    assert seen.qualities(1).count("good") > 190  # pentane does not depend on either


def test_an_output_stays_flagged_until_the_fault_has_left_its_windows(sensor, column):
    seen = feed(sensor, altered(column.frames.rows(0, 200), "feed_flow", slice(50, 100), np.nan))
    assert seen.reasons(102) == ["recovering:feed_flow"]
    assert seen.qualities()[-1] == "good"


def test_with_every_tag_lost_there_is_no_value(sensor, column):
    frames = column.frames.rows(0, 5)
    seen = feed(sensor, Frames(frames.times, frames.tags, frames.values * np.nan))
    assert np.isnan(seen.numbers).all()
    assert set(seen.qualities()) == {"bad"}


def test_an_uncertain_input_is_used_but_passed_on(sensor, column):
    clean = feed(Driven("clean", column.bundle), column.frames.rows(0, 20))
    seen = feed(sensor, column.frames.rows(0, 20), {"steam_flow": Mark.UNCERTAIN})
    assert np.array_equal(seen.values(), clean.values())
    assert set(seen.qualities()) == {"uncertain"}
    assert seen.reasons(0) == ["uncertain:steam_flow"]


def test_a_spike_does_not_reach_the_value(sensor, column):
    clean = feed(Driven("clean", column.bundle), column.frames.rows(0, 100))
    seen = feed(sensor, altered(column.frames.rows(0, 100), "pressure", 50, 10.0))
    assert seen.reasons(50) == ["spike:pressure"]
    assert seen.qualities()[51] == "good"
    assert np.abs(seen.values() - clean.values()).max() < 0.1


def test_a_real_step_is_believed_at_its_second_frame(sensor, column):
    frames = column.frames.rows(0, 100)
    pressure = frames.values[:, frames.tags.index("pressure")]
    step = -0.35 * np.sign(pressure[50] - 8.2)
    clean = feed(Driven("clean", column.bundle), frames)
    seen = feed(sensor, altered(frames, "pressure", slice(50, None), pressure[50:] + step))
    assert not any("spike" in reason for row in range(51, 100) for reason in seen.reasons(row))
    assert (seen.values() - clean.values())[55] == pytest.approx(1.2 * step, rel=0.4)


def test_a_frozen_tag_is_caught(sensor, column):
    level = column.frames.values[50, column.frames.tags.index("steam_flow")]
    seen = feed(sensor, altered(column.frames.rows(0, 200), "steam_flow", slice(50, None), level))
    assert "good" not in seen.qualities()[62:]
    assert "frozen:steam_flow" in seen.reasons(199)


def test_an_outage_does_not_excuse_a_tag_that_then_freezes(sensor, column):
    feed(sensor, column.frames.rows(0, 50))
    frames = column.frames.rows(300, 340)
    level = frames.values[5, frames.tags.index("steam_flow")]
    seen = feed(sensor, altered(frames, "steam_flow", slice(5, None), level))
    assert "frozen:steam_flow" in seen.reasons(20)


def test_a_frozen_tag_with_a_huge_offset_gives_finite_numbers():
    plant = simulate(1500, outputs=("butane",))
    plant.frames.values[:, 0] += 1e9
    _, bundle, frames, labs = trained(plant, 1000)
    sensor = Driven("column", bundle)
    seen = feed(sensor, altered(frames, "feed_flow", slice(100, None), frames.values[100, 0]))
    for lab in labs:
        sensor.lab(lab)
    assert np.isfinite(seen.numbers).all() and (seen.widths() > 0).all()
    assert "frozen:feed_flow" in seen.reasons(-1)
    assert np.isfinite(weights(sensor)).all()


def test_a_setpoint_or_a_shut_valve_is_not_frozen():
    plant = simulate(3000, outputs=("butane",))
    plant = with_tag(plant, "setpoint", np.repeat([50.0, 52.0, 49.0, 51.0], [300, 300, 300, 2100]))
    valve = np.maximum(plant.frames.values[:, 6] - 24, 0) * (np.arange(3000) < 1500)
    _, bundle, frames, _ = trained(with_tag(plant, "valve", valve), 1400)
    sensor = Driven("column", bundle)
    feed(sensor, frames)
    assert not sensor.stream.screen.state["fault"].any()


def test_a_tag_that_was_constant_in_training_may_move():
    _, bundle, frames, _ = trained(with_tag(simulate(1200), "fixed", np.full(1200, 7.0)), 1000)
    clean = feed(Driven("clean", bundle), frames)
    seen = feed(Driven("column", bundle), altered(frames, "fixed", slice(None), 7000.0))
    assert np.array_equal(seen.numbers, clean.numbers)


def test_a_tag_left_out_of_frames_is_held_and_then_stale(sensor, column):
    feed(sensor, column.frames.rows(0, 50))
    seen = feed(sensor, column.frames.rows(50, 100), {"steam_flow": Mark.ABSENT})
    assert seen.qualities()[:3] == ["good"] * 3
    assert "stale:steam_flow" in seen.reasons(-1)


def test_a_tag_that_never_comes_is_missing_from_the_first_frame(sensor, column):
    seen = feed(sensor, column.frames.rows(0, 1), {"steam_flow": Mark.ABSENT})
    assert "missing:steam_flow" in seen.reasons(0)


def test_extrapolation_is_flagged_before_its_dead_time_has_passed(sensor, column):
    ramp = np.linspace(120, 175, 60)
    seen = feed(sensor, altered(column.frames.rows(0, 160), "feed_flow", slice(100, None), ramp))
    beyond = 100 + int(np.argmax(ramp > 150))
    assert "extrapolating:feed_flow" in seen.reasons(beyond)
    assert "good" not in seen.qualities()[beyond:]


def test_limits_can_be_overridden(column):
    sensor = Driven("column", column.bundle, Settings(limits={"steam_flow": {"high": 9.0}}))
    assert "out_of_range:steam_flow" in feed(sensor, column.frames.rows(0, 1)).reasons(0)


@pytest.mark.parametrize("primed", [True, False])
def test_warm_up_follows_a_gap(sensor, column, primed):
    if primed:
        feed(sensor, column.frames.rows(0, 100))
    seen = feed(sensor, shifted(column.frames.rows(500, 700), 40 * 86400))
    assert len(seen) == 200
    assert "warming_up" in seen.reasons(0)
    assert seen.qualities()[-1] == "good"


def test_plausible_numbers_flagged_bad_teach_no_weight(sensor, column):
    before = weights(sensor)
    feed(sensor, column.frames.rows(0, 1000), {"steam_flow": Mark.BAD})
    # The windows of the first lab lie in the sound frames that came with the bundle.
    receipts = [sensor.lab(lab) for lab in labs_within(column, 10, 990)]
    assert all("only the bias" in receipt.reason for receipt in receipts)
    assert np.array_equal(weights(sensor), before)
    assert not kinds(sensor.events) and not sensor.start_job()


def test_a_stopped_unit_publishes_nothing_and_teaches_nothing(column):
    sensor = Driven("column", column.bundle, Settings(running={"tag": "pump", "above": 0.5}))
    pump = np.repeat([1.0, 0.0, 1.0], [100, 200, 200])
    frames = column.frames.rows(0, 500)
    seen = feed(sensor, Frames(frames.times, (*frames.tags, "pump"), np.c_[frames.values, pump]))
    assert np.isnan(seen.values()[100:300]).all() and seen.reasons(100) == ["stopped"]
    assert "warming_up" in seen.reasons(300)
    assert seen.qualities()[99] == seen.qualities()[-1] == "good"
    before = weights(sensor)
    assert all("stopped" in sensor.lab(lab).reason for lab in labs_within(column, 100, 300))
    assert np.array_equal(weights(sensor), before)


def test_an_error_code_that_lasted_in_training_is_still_a_fault():
    plant = simulate(1500, outputs=("butane",))
    plant.frames.values[300:450, plant.frames.tags.index("steam_flow")] = -32768
    _, bundle, frames, _ = trained(plant, 1200)
    seen = feed(Driven("column", bundle), altered(frames, "steam_flow", slice(200, None), -32768))
    assert np.std(seen.values()[:200] - plant.truth.values[1200:1400, 0]) < 0.2
    assert "out_of_range:steam_flow" in seen.reasons(200)
