import numpy as np
import pytest

from softsensor.backtest.plant import simulate, wander
from softsensor.backtest.replay import replay
from softsensor.errors import DataError
from softsensor.model.tags import Tag, Tags
from softsensor.tables import Frames
from softsensor.training.profile import learn_tags
from tests.conftest import trained

ROWS, PERIOD = 3000, 60.0


@pytest.fixture
def live():
    return 50 + 2 * wander(np.random.default_rng(0), ROWS, 1, memory=10)[:, 0]


def profile(**columns):
    frames = Frames(PERIOD * np.arange(ROWS), tuple(columns), np.array([*columns.values()]).T)
    tags, _, unused = learn_tags(frames, Tags.bare(map(Tag, frames.tags)), frames.tags)
    return tags.each[0], unused


def test_spikes_in_the_history_set_no_scale_and_no_limit(live):
    clean, _ = profile(a=live)
    live[[400, 1700]] = 9999, -9999
    spiked, _ = profile(a=live)
    for field in ("offset", "scale", "low", "high", "max_step"):
        assert getattr(spiked, field) == pytest.approx(getattr(clean, field), rel=0.05)


def test_one_freeze_in_the_history_does_not_excuse_the_next(live):
    live[1000:1400] = live[1000]
    assert profile(a=live)[0].frozen_after <= 20 * PERIOD


def test_a_setpoint_is_never_frozen():
    assert profile(a=np.repeat([50.0, 55, 52], ROWS // 3))[0].frozen_after == np.inf


def test_a_valve_may_rest_shut_but_not_elsewhere(live):
    tag, _ = profile(a=np.maximum(live - 49, 0))
    assert tag.rest_low == 0 and tag.rest_high == np.inf and tag.frozen_after < 50 * PERIOD


def test_an_analyser_that_reports_now_and_then_is_held_between_readings(live):
    tag, _ = profile(a=np.where(np.arange(ROWS) % 20, np.nan, live))
    assert tag.sparse and tag.stale_after > 40 * PERIOD


def test_constant_and_empty_tags_are_left_out(live):
    flat, empty = np.full(ROWS, 3.0), np.full(ROWS, np.nan)
    assert profile(a=live, flat=flat, empty=empty)[1] == ["flat", "empty"]
    with pytest.raises(DataError, match="constant or empty"):
        profile(flat=flat)


def test_mistyped_labs_in_the_history_hardly_change_the_model():
    plant = simulate(3500, seed=2, outputs=("butane",))
    typed = [x._replace(value=10 * x.value) if i % 50 == 7 else x for i, x in enumerate(plant.labs)]
    errors = []
    for labs in (plant.labs, typed):
        _, bundle, frames, _ = trained(type(plant)(plant.frames, plant.truth, labs), 2500)
        errors.append(
            np.std(replay(bundle, frames).values("butane") - plant.truth.values[2500:, 0])
        )
    assert errors[1] < 1.25 * errors[0]
