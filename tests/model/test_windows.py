import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softsensor.model.windows import WindowBuffer, Windows

WINDOWS = Windows(np.array([0, 0, 1, 1]), np.array([0, 0, 2.5, 20]), np.array([0, 7, 4, 45.0]))


def features(times, values, cuts=(), max_gap=50.0):
    buffer, parts = WindowBuffer(WINDOWS, max_gap, np.full(2, 100.0)), []
    for rows in filter(len, np.split(np.arange(len(times)), cuts)):
        buffer.extend(times[rows], values[rows], np.zeros((len(rows), 2)))
        parts.append(buffer.features(times[rows], values[rows], 0 * values[rows])[0])
    return np.vstack(parts), buffer


def held_mean(times, values, start, end):
    edges = np.r_[-np.inf, times[1:], np.inf].clip(start, end)
    return np.diff(edges) @ values / (end - start)


@given(st.integers(0, 1000), st.lists(st.integers(1, 149), max_size=30).map(sorted))
def test_features_are_means_over_time_however_frames_are_spaced_and_cut(seed, cuts):
    rng = np.random.default_rng(seed)
    steps = rng.uniform(0.1, 6, 150) if seed % 2 else np.full(150, rng.choice([0.5, 1, 3]))
    times, values = 1.7e9 + np.cumsum(steps), rng.normal(size=(150, 2))
    windows = list(zip(WINDOWS.tag, WINDOWS.near, WINDOWS.far, strict=True))
    expected = [
        [
            held_mean(times, values[:, j], t - far, t - near) if far else now[j]
            for j, near, far in windows
        ]
        for t, now in zip(times, values, strict=True)
    ]
    assert features(times, values, cuts)[0] == pytest.approx(np.array(expected), abs=1e-6)


def test_only_windows_that_reach_into_an_outage_are_doubted():
    times = np.r_[np.arange(100.0), 1000 + np.arange(10.0)]
    _, buffer = features(times, np.ones((110, 2)))
    feature_stds = buffer.features(times[-1:], *np.zeros((2, 1, 2)))[1][0]
    assert feature_stds == pytest.approx([0, 0, 0, 1], abs=1e-3)


@given(st.sets(st.integers(0, 999), max_size=3), st.sets(st.integers(1, 999), max_size=2))
def test_errors_that_follow_a_long_sound_spell_are_the_same_frame_by_frame(faults, outages):
    rows = np.arange(1000)
    times, values = rows + 500.0 * np.isin(rows, [*outages]).cumsum(), np.ones((1000, 2))
    stds = np.outer(np.isin(rows, [*faults]), [0.5, 0])
    whole, single = (WindowBuffer(WINDOWS, 10.0, np.full(2, 50.0)) for _ in range(2))
    whole.extend(times, values, stds)
    for row, expected in enumerate(whole.features(times, values, stds)[1]):
        frame = [part[row : row + 1] for part in (times, values, stds)]
        single.extend(*frame)
        assert single.features(*frame)[1].sum(axis=0) == pytest.approx(expected, abs=1e-9)
