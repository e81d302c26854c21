import numpy as np
import pytest

from softsensor.backtest.plant import START, simulate, wander
from softsensor.backtest.report.effects import tag_effects, trained_range
from softsensor.backtest.report.outages import outages
from softsensor.tables import Frames, Lab
from softsensor.training.options import TrainOptions
from softsensor.training.train import train

PERIOD = 5.0
# Tag: dead time in seconds, and gain.
TRUE = {"T03": (0, 0.5), "T11": (420, -0.8), "T20": (1500, 0.6), "T32": (3600, -0.7)}


def dead_time_plant(seed, rows=60_000, lab_every=180):
    """Four tags that matter among 30 that do not, a frame every five seconds."""
    rng, lead = np.random.default_rng(seed), 720
    signals = wander(rng, rows + lead, 34, memory=40)
    tags = tuple(f"T{index:02}" for index in range(34))
    truth = sum(
        gain * np.roll(signals[:, tags.index(tag)], int(delay / PERIOD))[lead:]
        for tag, (delay, gain) in TRUE.items()
    )
    times = START + PERIOD * np.arange(rows)
    measured = truth + 0.1 * rng.normal(size=rows)
    labs = [
        Lab(str(row), "purity", times[row], measured[row], times[row] + 3600)
        for row in range(lead, rows, lab_every)
    ]
    return Frames(times, tags, signals[lead:] + 0.02 * rng.normal(size=(rows, 34))), labs


def test_the_true_tags_signs_and_dead_times_are_named_among_thirty_irrelevant_tags():
    effects = {each.tag: each for each in tag_effects(train(*dead_time_plant(0)), "purity")}
    assert set(effects) == set(TRUE)
    for tag, (delay, gain) in TRUE.items():
        assert effects[tag].sign == ("raises" if gain > 0 else "lowers")
        assert effects[tag].delay == pytest.approx(delay, abs=90)
        assert effects[tag].gain == pytest.approx(gain, rel=0.25)
        assert abs(effects[tag].gain - gain) < 1.5 * effects[tag].margin < 0.4 * abs(gain)


def test_gains_and_ranges_are_in_the_tags_own_units(bundle, column, until):
    effects = {each.tag: each for each in tag_effects(bundle, "butane")}
    assert effects["feed_flow"].gain == pytest.approx(0.7 * 0.6 / 6.0, rel=0.2)
    assert effects["feed_flow"].delay == pytest.approx(8 * 60, abs=60)
    seen = column.frames.between(end=until).select(bundle.tags.names).values
    ends = [seen.min(axis=0), seen.max(axis=0)]
    np.testing.assert_allclose(trained_range(bundle), ends, rtol=1e-3)


def test_a_gain_is_less_sure_with_noisy_labs_and_unknown_if_its_tag_has_a_twin():
    def margin(noise, twin):
        rng = np.random.default_rng(0)
        signals, times = wander(rng, 1500, 2, memory=4), START + 60.0 * np.arange(1500)
        values = 2 * signals[:, 0] + noise * rng.normal(size=1500)
        labs = [Lab(str(row), "y", times[row], values[row]) for row in range(20, 1500, 10)]
        frames = Frames(times, ("a", "b"), 100 * signals[:, [0, 0 if twin else 1]])
        return tag_effects(train(frames, labs, TrainOptions(units=8, reach=0)), "y")[0].margin

    for noise in (0.1, 1.0):
        textbook = 2 * noise / 148**0.5 / 100  # two standard errors of a straight line's slope
        assert 0.7 * textbook < margin(noise, twin=False) < 4 * textbook
    assert margin(0.1, twin=True) > 0.02


def test_an_effect_with_no_steady_sign_is_not_given_one():
    rng = np.random.default_rng(1)
    signals, times = wander(rng, 2000, 3, memory=4), START + 60.0 * np.arange(2000)
    values = signals[:, 0] ** 2 + 2 * (signals[:, 1] - np.roll(signals[:, 1], 12))
    labs = [Lab(str(row), "y", times[row], values[row]) for row in range(20, 2000, 8)]
    model = train(Frames(times, ("bowl", "change", "idle"), signals), labs, TrainOptions(units=24))
    signs = {each.tag: each.sign for each in tag_effects(model, "y")}
    assert signs == {"bowl": "either way", "change": "passing rise"}


def test_losing_a_tag_costs_what_it_explained(bundle, column, until):
    costs = outages(bundle, column.frames.between(until), {"butane": ["feed_flow", "ambient_temp"]})
    vital, idle = costs["butane", "feed_flow"], costs["butane", "ambient_temp"]
    assert vital.shift == pytest.approx(0.7 * 0.6, rel=0.35)
    assert vital.quality != "good"
    assert idle.shift < 0.1 * vital.shift
    assert idle.quality == "good"


def test_an_outage_costs_an_output_the_same_whichever_others_name_the_tag():
    plant = simulate(900, outputs=("butane", "vapour_pressure"))
    until = plant.frames.times[700]
    bundle = train(plant.frames, plant.labs, TrainOptions(units=8, budget=4), until)
    later, key = plant.frames.between(until), ("vapour_pressure", "pressure")
    both = outages(bundle, later, dict.fromkeys(bundle.output_names, ("pressure",)))
    alone = outages(bundle, later, {"butane": [], "vapour_pressure": ["pressure"]})
    assert alone == {key: (pytest.approx(both[key].shift), both[key].quality, "pressure")}
    assert both[key].shift > 2 * both["butane", "pressure"].shift
