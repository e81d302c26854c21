import numpy as np
import pytest

from softsensor.backtest.plant import wander
from softsensor.model.tags import Tag, Tags
from softsensor.tables import Frames
from softsensor.training.lags import BANK, Target, choose_windows, window_groups
from softsensor.training.profile import learn_tags
from softsensor.training.views import view

PERIOD = 5.0


def windows_for(x, y, every, reach=None):
    frames = Frames(PERIOD * np.arange(len(x)), [f"T{j}" for j in range(x.shape[1])], x)
    rows = np.arange(1000, len(x), every)
    tags, *_ = learn_tags(frames, Tags.bare(map(Tag, frames.tags)), frames.tags)
    target = Target(frames.times[rows], y[rows], np.arange(len(tags)))
    return choose_windows(frames, tags, [target], reach)


def picks(windows):
    _, sharp = window_groups(windows)
    return sorted(zip(windows.tag[sharp], windows.near[sharp], windows.far[sharp], strict=True))


def test_dead_times_up_to_an_hour_are_found_among_thirty_irrelevant_tags():
    rng, delays = np.random.default_rng(0), {3: 720, 11: 240, 20: 30}
    x = wander(rng, 20_000, 33, memory=6)
    y = sum(np.roll(x[:, tag], rows) for tag, rows in delays.items())
    found = picks(windows_for(x, y + 0.2 * rng.normal(size=len(y)), every=130))
    assert [tag for tag, *_ in found] == list(delays)
    for tag, near, far in found:
        assert (near + far) / 2 == pytest.approx(PERIOD * delays[tag], abs=3 * PERIOD)
        assert far - near <= 12 * PERIOD


@pytest.mark.parametrize("seed", range(3))
def test_tags_and_labs_that_merely_drift_show_no_dead_time(seed):
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(8000, 9)).cumsum(axis=0)
    assert picks(windows_for(walks[:, 1:], walks[:, 0], every=20)) == []


def test_one_coincidence_of_two_upsets_is_no_dead_time():
    rng = np.random.default_rng(0)
    x, y = wander(rng, 6000, 4, memory=3), rng.normal(size=6000)
    x[2900:2960, 2] += 10
    y[3000:3060] += 10 + 5 * rng.normal(size=60)
    assert picks(windows_for(x, y, every=20)) == []


def test_a_reach_bounds_the_windows_and_zero_means_current_values():
    x = wander(np.random.default_rng(0), 4000, 3, memory=6)
    assert windows_for(x, np.roll(x[:, 0], 200), 20, reach=100.0).reach <= 100
    assert windows_for(x, x[:, 0], 20, reach=0).far.tolist() == [0, 0, 0]


def test_a_steady_plant_shows_its_level_in_the_means_and_nothing_in_the_changes():
    x = wander(np.random.default_rng(0), 4000, 3, memory=6)
    windows = windows_for(x, np.roll(x[:, 0], 9), 20)
    levels = np.array([2.0, -1.0, 5.0])
    steady = levels[windows.tag][None]
    lagged, changes = (view(kind, windows, steady) for kind in ("lagged", "changes"))
    assert lagged.sharp.any() and lagged.of(steady)[0] == pytest.approx(levels[lagged.tag])
    assert changes.of(steady)[0][changes.group >= len(BANK)] == pytest.approx(0)
