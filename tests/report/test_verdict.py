import numpy as np
import pytest
from scipy.signal import lfilter

from softsensor.backtest.baselines import LAST_LAB, PLS_BIAS, Baseline
from softsensor.backtest.report.verdict import explicable, judge


def verdict(labs, own, rival, half_width=1.0):
    rng = np.random.default_rng(0)
    values, errors = rng.normal(size=(2, labs))
    numbers = (values + own * errors)[:, None] + [0, -half_width, half_width]
    rivals = [
        Baseline(LAST_LAB, "", values + 3 * errors),
        Baseline(PLS_BIAS, "", values + rival * errors),
    ]
    return judge(values, numbers, rivals)


@pytest.mark.parametrize(
    ("labs", "own", "rival", "kind"),
    [
        (100, 0.2, 0.4, "better"),
        (100, 0.2, 0.205, "tied"),
        (100, 0.2, 0.195, "tied"),
        (100, 0.0, 0.0, "tied"),
        (100, 0.4, 0.2, "worse"),
        (100, 1.5, 2.0, "useless"),
        (19, 0.01, 0.4, "too few"),
        (1, 0.01, 0.4, "too few"),
    ],
)
def test_the_verdict_follows_the_best_simple_method(labs, own, rival, kind):
    found = verdict(labs, own, rival)
    assert found.kind == kind
    assert found.best.name == PLS_BIAS


def test_labs_that_never_vary_are_called_out_and_have_no_r2():
    values = np.full(30, 5.1)  # whose variance rounds to a little over zero
    found = judge(values, values[:, None] + [0.1, -1, 1], [Baseline(LAST_LAB, "", values)])
    assert found.kind == "useless" and "All 30 labs had the same value" in found.reason
    assert np.isnan(found.scores.r2)


def test_a_narrow_interval_is_called_out():
    assert not verdict(100, 0.2, 0.4).cautions
    assert "too narrow" in verdict(100, 0.2, 0.4, half_width=0.1).cautions[0]


def test_equal_methods_with_drifting_errors_seldom_make_a_winner():
    rng, wins = np.random.default_rng(0), 0
    for _ in range(300):
        values = 10 * rng.normal(size=80)
        own, other = values + lfilter([1], [1, -0.7], rng.normal(size=(2, 80)))
        found = judge(values, own[:, None] + [0, -3, 3], [Baseline(PLS_BIAS, "", other)])
        wins += found.kind == "better"
    assert wins < 0.1 * 300


def test_a_wild_lab_is_set_aside_only_if_no_method_foresaw_it():
    usual = np.linspace(5, 6, 50)
    values, foreseen = usual.copy(), usual.copy()
    values[[10, 20]], foreseen[20] = 52, 45
    assert np.flatnonzero(~explicable(values, np.array([usual, foreseen]))).tolist() == [10]


def test_the_peaks_of_a_spiky_output_are_scored_even_if_every_method_missed_them():
    values = np.random.default_rng(0).lognormal(sigma=1.5, size=1000)
    assert values.max() > 50
    assert explicable(values, np.ones((1, 1000))).all()
