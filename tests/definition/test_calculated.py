import numpy as np
import pytest

from softsensor import Bundle, Sensor, SoftsensorError, TrainOptions
from softsensor.cli.training import _running
from tests.definition.plants import ratio, rmse

ROWS = 2000
RATIO = {"calculated": {"r": "reflux / feed"}}
LISTED = RATIO | {"outputs": {"y": {"inputs": ["r", "temp"]}}}


@pytest.fixture(scope="module")
def doubling():
    return ratio(4000, 3000)


@pytest.fixture(scope="module")
def bundle(doubling):
    return Bundle.from_bytes(doubling.trained(ROWS, LISTED).to_bytes())


def started(doubling, bundle, settings=None):
    """A sensor, and a function that sends it the next frame with some readings changed."""
    sensor = Sensor(bundle, {"labs_overdue_after": np.inf} | (settings or {}))
    frames, rows = doubling.frames, iter(range(ROWS, 4000))

    def send(quality=None, **changed):
        readings = dict(zip(frames.tags, frames.values[row := next(rows)], strict=True))
        changed = {name: x(readings[name]) if callable(x) else x for name, x in changed.items()}
        return sensor.frame(frames.times[row], readings | changed, quality)

    return sensor, send


@pytest.mark.parametrize("definition", [RATIO, LISTED])
def test_a_ratio_holds_when_throughput_doubles(doubling, definition):
    run = doubling.replayed(doubling.trained(ROWS, definition), ROWS)
    errors = run.values("y") - doubling.truth[ROWS:]
    assert rmse(errors[1000:]) < 2 * rmse(errors[:1000]) < 0.1 * doubling.truth.std()
    assert (run.flags[1000:] == 0).mean() > 0.85


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"feed": None}, "missing:feed"), ({"reflux": "I/O Timeout"}, "text:reflux"),
        ({"feed": -9999.0}, "out_of_range:feed"), ({"feed": 0.0}, "in_formula:feed"),
        ({"quality": {"feed": "uncertain"}}, "uncertain:feed"),
    ],
)  # fmt: skip
def test_a_fault_names_the_real_tag(doubling, bundle, changed, reason):
    _, send = started(doubling, bundle)
    assert [send() for _ in range(5)][-1].quality == {"y": "good"}
    faulty = send(**changed)
    assert faulty.quality["y"] != "good" and reason in faulty.reasons["y"]
    assert "in_formula:reflux" not in faulty.reasons["y"]
    assert abs(faulty.values["y"] - doubling.truth[ROWS + 5]) < 0.2


def test_a_tag_that_freezes_inside_a_formula_is_found(doubling, bundle):
    sensor, send = started(doubling, bundle)
    answers = [send(feed=104.0) for _ in range(40)]
    assert answers[-1].reasons["y"] == ["frozen:feed"]
    # It was not yet known to be frozen when this lab was sampled.
    receipt = sensor.lab("x", "y", answers[8].t, doubling.truth[ROWS + 8])
    assert "only the bias" in receipt.reason


def test_configured_limits_apply_to_a_tag_inside_a_formula(doubling, bundle):
    _, send = started(doubling, bundle, {"limits": {"feed": {"high": 150}}})
    doubled = send(feed=lambda x: 2 * x, reflux=lambda x: 2 * x)
    assert "out_of_range:feed" in doubled.reasons["y"]


def test_a_replaced_transmitter_is_scaled_and_a_tag_is_taken_out_of_service(doubling, bundle):
    plain = started(doubling, bundle)[1]()
    _, send = started(doubling, bundle, {"tags": {"feed": {"scale": 1000, "offset": -5}}})
    assert send(feed=lambda x: (x + 5) / 1000).values == pytest.approx(plain.values)
    _, send = started(doubling, bundle, {"tags": {"feed": {"out_of_service": True}}})
    assert send().reasons["y"] == ["out_of_service:feed"]
    with pytest.raises(SoftsensorError, match="given for r,"):
        Sensor(bundle, {"tags": {"r": {"scale": 2}}})


def test_the_status_gives_gains_of_the_real_tags_too(doubling, bundle):
    sensor, send = started(doubling, bundle)
    send()
    status = sensor.status()
    gains, (reflux, feed, _) = status["outputs"]["y"]["gains"], doubling.frames.values[ROWS]
    assert sorted(status["tags"]) == ["feed", "reflux", "temp"]
    wanted = {"r": -8, "reflux": -8 / feed, "feed": 8 * reflux / feed**2}
    assert {name: gains[name] for name in wanted} == pytest.approx(wanted, rel=0.1)


def test_a_running_condition_has_several_terms(doubling):
    definition = LISTED | {"running": "feed > 20 and r < 2"}
    bundle = doubling.trained(
        ROWS, definition, running=_running(None, None, ["temp>60", "temp<99"])
    )
    for changed in ({"feed": 5.0}, {"reflux": 300.0}, {"temp": 20.0}, {"temp": 120.0}):
        _, send = started(doubling, bundle)
        assert send().quality == {"y": "good"}
        assert send(**changed).reasons == {"y": ["stopped"]}
    _, send = started(doubling, bundle, {"running": "r > 5 or `other tag` > 0"})
    assert send(**{"other tag": 0}).reasons == {"y": ["stopped"]}


def test_a_lone_threshold_takes_any_tag_name():
    options = TrainOptions(running=_running(None, None, ["Feed-1 [t/h] > 2e1"]))
    assert options.running == "`Feed-1 [t/h]` > 20.0"


def test_other_inputs_neither_move_an_output_nor_spoil_it(doubling):
    bundle = doubling.trained(
        ROWS, RATIO | {"running": "temp > 0", "outputs": {"y": {"inputs": ["r"]}}}
    )
    assert started(doubling, bundle)[1](temp=83.0) == started(doubling, bundle)[1](temp=200.0)


def test_a_changed_formula_does_not_inherit_the_old_one_s_history(doubling, bundle):
    sensor, send = started(doubling, bundle)
    for _ in range(100):
        send()
    sensor.install(doubling.trained(ROWS, LISTED | {"calculated": {"r": "feed / reflux"}}))
    for row in range(ROWS + 100, ROWS + 160):
        last = send()
        assert last.quality["y"] != "good" or abs(last.values["y"] - doubling.truth[row]) < 0.15
    assert abs(last.values["y"] - doubling.truth[row]) < 0.1


@pytest.mark.parametrize(
    ("definition", "said"),
    [
        (
            {"calculated": {"r": "reflux / fed"}},
            "calculated.r: there is no tag 'fed', at character 10",
        ),
        ({"calculated": {"feed": "reflux"}}, "feed is in the files and also"),
        ({"outputs": {"y": {"inputs": ["Feed"]}}}, "is it 'feed'"),
        ({"outputs": {"Y": {"unit": "%"}}}, "is it 'y'"),
        ({"outputs": {"y": {"gains": {"feed": [1, 0]}}}}, r"\[lowest, highest\]"),
        ({"outputs": {"y": {"incumbent": "feed", "inputs": ["feed"]}}}, "cannot be an input"),
        ({"running": "feed"}, "compares nothing"),
        ({"output": {}}, "unknown key"),
    ],
)
def test_a_mistake_in_a_definition_is_named(doubling, definition, said):
    with pytest.raises(SoftsensorError, match=said):
        doubling.trained(ROWS, definition)
