import numpy as np
import pytest

from softsensor import Bundle, Frames, Sensor
from softsensor.backtest.plant import wander
from softsensor.backtest.replay import unseen
from softsensor.engine.frames.predictions import Flag
from tests.definition.plants import composite, graded, plant, rmse, settled

ROWS = 1500


def defined(**keys):
    return {"outputs": {"y": keys}}


def simple(quality, rows=3000, noise=0.02):
    rng = np.random.default_rng(0)
    a, b = wander(rng, rows, 2, 12).T
    return plant({"a": 20 + a, "b": 30 + b}, quality(a, b), rng, noise=noise)


def with_labs(sensor, made, first, end):
    """Yields each lab once the frames up to its sample time have been sent."""
    times = made.frames.times
    sent = times[first]
    for lab in (x for x in unseen(made.labs, sent) if sent <= x.sampled_at < times[end]):
        sensor.frames(made.frames.between(sent, sent := lab.sampled_at + 1))
        yield lab


def test_beyond_the_data_the_formula_carries_the_value():
    made = simple(lambda a, b: 5 + np.exp(0.3 * a) + 0.2 * np.tanh(b) + 0.7)
    bundle = made.trained(ROWS, defined(formula="5 + exp(0.3 * (a - 20))"))
    errors = made.replayed(bundle, ROWS).values("y") - made.truth[ROWS:]
    assert rmse(errors) < 0.03
    assert settled(bundle, {"a": 29.0, "b": 30.0}) == pytest.approx(5.7 + np.exp(2.7), abs=0.3)


def test_a_log_transform_suits_a_quality_that_spans_decades():
    made = simple(lambda a, b: np.exp(1.2 * a - 0.6 * b), noise=0)
    ratios = [
        made.replayed(made.trained(ROWS, each), ROWS).values("y") / made.truth[ROWS:]
        for each in (
            None,
            defined(transform="log"),
            defined(transform="log", formula="exp(a - 20)"),
        )
    ]
    plain, logged, with_formula = (np.median(np.abs(each - 1)) for each in ratios)
    assert max(logged, with_formula) < min(0.03, plain / 2) and ratios[1].min() > 0


def test_the_value_and_its_interval_stay_in_range():
    made = simple(lambda a, b: np.minimum(99 + a, 100))
    bundle = made.trained(ROWS, defined(range=[97.5, 100]))
    numbers = made.replayed(bundle, ROWS).numbers
    assert (numbers.min(), numbers.max()) == (97.5, 100)
    sensor = Sensor(bundle)
    lab = next(with_labs(sensor, made, ROWS, ROWS + 50))
    assert sensor.lab("x", "y", lab.sampled_at, 102.0).state == "held"


def test_the_chance_of_being_off_specification_is_borne_out():
    made = simple(lambda a, b: 5 + a, rows=6000, noise=0.4)
    bundle = made.trained(ROWS, defined(specification={"low": 3.5, "high": 5.5}))
    run = made.replayed(bundle, ROWS)
    chances = run.columns()["y_off_spec"][10::10]
    values = np.array([x.value for x in made.labs if x.sampled_at > run.times[0]])
    off = (values < 3.5) | (values > 5.5)
    for among in (chances < 0.1, (chances > 0.2) & (chances < 0.8), chances > 0.9):
        assert off[among].mean() == pytest.approx(chances[among].mean(), abs=0.1)
    sensor = Sensor(bundle, defined(specification={"high": -10}))
    assert sensor.frame(run.times[0], {"a": 20, "b": 30}).off_spec == {"y": pytest.approx(1)}


@pytest.mark.parametrize("memory", [3, 20])
def test_composites_teach_the_present_value(memory):
    made, rows = composite(140, memory=memory), 144 * 100
    run = made.replayed(made.trained(rows, defined(sample_window="24h")), rows)
    assert rmse(run.values("y") - made.truth[rows:]) < made.truth.std() / 4
    assert (run.flags == 0).mean() > 0.95
    assert {x["state"] for x in run.events if x["kind"] == "lab"} == {"used"}


def test_each_grade_keeps_its_bias_and_a_new_one_waits_for_labs():
    made = graded("ABC" * 3 + "ABCDABDC", {"A": 0, "B": 1.5, "C": -1, "D": 4})
    bundle = Bundle.from_bytes(made.trained(1800, {"grade": "product"}).to_bytes())
    run = made.replayed(bundle, 1800)
    errors, flags = (x.reshape(8, 200) for x in (run.values("y") - made.truth[1800:], run.flags))
    returning = np.arange(8) != 3
    assert rmse(errors[returning, :21]) < 1.5 * rmse(errors[returning, 50:]) < 0.06
    assert (flags[3, :11] == Flag.NEW_GRADE).all() and not flags[3, 40:].any()
    assert not flags[returning].any()


def test_a_step_in_one_grade_is_remembered_and_spares_the_others():
    made = graded("ABC" * 3 + "AXCAXC", {"A": 0, "B": 1.5, "C": -1, "X": 2.5})
    values = made.frames.values.copy()
    values[values[:, 2] == values[2000, 2], 2] = values[200, 2]  # X is B, with another bias
    made = made._replace(frames=Frames(made.frames.times, made.frames.tags, values))
    run = made.replayed(made.trained(1800, {"grade": "product"}), 1800, {"retrain": False})
    errors = (run.values("y") - made.truth[1800:]).reshape(6, 200)
    assert rmse(errors[1, :10]) > 0.8 and rmse(errors[2:, :21]) < 0.1


def test_grades_come_as_text_and_outlast_a_retrain_and_a_restart(tmp_path):
    made = graded("ABAB" * 2 + "CA", {"A": 0, "B": 1.5, "C": -1})
    bundle, times = made.trained(1600, {"grade": "product"}), iter(made.frames.times[1990:])
    with Sensor(bundle, state=tmp_path) as sensor:
        for lab in with_labs(sensor, made, 1600, 1990):
            sensor.lab(lab.id, "y", lab.sampled_at, lab.value)
        sensor.retrain()
        sensor.promote()
        sensor.frames(made.frames.rows(1981, 1990))
    with Sensor(bundle, {"blend": 1}, state=tmp_path) as sensor:
        answers = [
            sensor.frame(next(times), {"a": a, "b": b, "product": name})
            for name, (a, b, _) in zip(
                [" b", "C", "new", "A", None], made.frames.values[1990:], strict=False
            )
        ]
    offsets = [x.values["y"] for x in answers] - made.truth[1990:1995]
    assert offsets[[0, 1, 3, 4]] == pytest.approx([1.5, -1, 0, 0], abs=0.15)
    assert [x.reasons.get("y") for x in answers] == [
        None,
        None,
        ["new_grade"],
        None,
        ["missing:product"],
    ]


@pytest.fixture(scope="module")
def changing():
    """From the end of training, a gain rises and the quality steps up."""
    later = np.arange(3000) >= ROWS
    return simple(lambda a, b: 5 + 0.5 * a * (1 + 0.3 * later) + 0.3 * b + 1.5 * later)


@pytest.mark.parametrize("in_definition", [True, False])
def test_a_bias_update_follows_the_labs_and_leaves_the_gains(changing, in_definition):
    given = defined(update="bias")
    bundle = changing.trained(ROWS, given if in_definition else None)
    sensor = Sensor(bundle, None if in_definition else given)
    for lab in with_labs(sensor, changing, ROWS, 2500):
        sensor.lab(lab.id, "y", lab.sampled_at, lab.value)
    points = [{"a": a, "b": b} for a, b in ((19, 30), (21, 29), (20, 31))]
    moved = [settled(sensor.export(), x) - settled(bundle, x) for x in points]
    assert moved[0] == pytest.approx(1.5, abs=0.25) and np.ptp(moved) < 1e-3
    assert not [x for x in sensor.events if x["kind"] == "retrain_started"]


def test_no_lab_moves_the_value_by_more_than_its_limit(changing, tmp_path):
    bundle, given = changing.trained(ROWS, None), defined(max_lab_step=0.1)
    sensor, steps, wrong = Sensor(bundle, given, state=tmp_path), [], []
    times, sent = changing.frames.times, ROWS

    def now():
        engine = sensor._engine
        return engine.stream.present_values(engine.clock)["y"]

    for row in range(ROWS + 10, 2400, 10):
        run = sensor.frames(changing.frames.rows(sent, sent := row + 1))
        if len(steps) > 2:
            wrong += [
                *np.abs(run.values("y") - changing.truth[row - 9 : sent])[run.flags[:, 0] == 0]
            ]
        before = now()
        if len(steps) == 6:
            sensor.close()
            sensor = Sensor(bundle, given, state=tmp_path)
        sensor.lab(row, "y", times[row], changing.truth[row])
        steps.append(now() - before)
    sensor.close()
    assert np.abs(steps).max() == pytest.approx(0.1)
    assert abs(before - changing.truth[row]) < 0.1 and max(wrong) < 0.4
