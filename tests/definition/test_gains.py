from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from softsensor import Bundle, Sensor, SoftsensorError
from softsensor.backtest.replay import unseen
from softsensor.model.predictor import Predictor
from softsensor.model.structure import BoundedInput
from softsensor.training.defined.terms import gain_bounds
from tests.definition.plants import closed_loop, step_gain

USUAL = {"reflux": 50.0, "feed": 100.0, "temp": 80.0}
LOW, HIGH = -0.3, -0.05


def defined(**keys):
    return {"outputs": {"y": {"gains": {"reflux": [LOW, HIGH]}} | keys}}


@pytest.fixture(scope="module")
def loop():
    return closed_loop(12_100)


def gains(bundle):
    points = [USUAL, USUAL | {"reflux": 45.0, "temp": 82.0}, USUAL | {"reflux": 55.0, "feed": 95.0}]
    return np.array(
        [step_gain(bundle, each, "reflux", step) for each in points for step in (1, -1)]
    )


def inside(bundle):
    found = gains(bundle)
    return ((found >= LOW) & (found <= HIGH)).all()


def test_without_bounds_the_data_give_the_wrong_sign(loop):
    assert (gains(loop.trained(2000, None)) > 0.05).all()


@pytest.mark.parametrize("options", [{}, {"optimizer": "woa", "budget": 90}])
def test_a_gain_holds_at_the_start_after_1000_labs_and_after_a_retrain(loop, options):
    bundle = Bundle.from_bytes(loop.trained(2000, defined(), **options).to_bytes())
    assert inside(bundle)
    [finding] = bundle.report["outputs"]["y"]["bounds"]
    assert finding["disagrees"] and finding["data_gain"] > 0
    assert any("outside its bounds" in each for each in bundle.report["warnings"])

    sensor, until = Sensor(bundle, {"retrain": False}), loop.frames.times[2000]
    sensor.frames(loop.frames.between(until))
    for count, lab in enumerate(unseen(loop.labs, until), 1):
        sensor.lab(lab.id, "y", lab.sampled_at, lab.value)
        if count % 10 == 0:
            assert LOW <= sensor.status()["outputs"]["y"]["gains"]["reflux"] <= HIGH
    assert count >= 1000 and inside(sensor.export())

    sensor.retrain()
    sensor.promote()
    assert sensor.status()["model"] == 2 and inside(sensor.export())


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({"transform": "log"}, {}),
        ({"formula": "5 + 0.2 * reflux"}, {}),
        ({"inputs": ["reflux"]}, {}),
        ({}, {"recipe": "plain"}),
    ],
)
def test_bounds_hold_beside_the_rest_of_a_definition(loop, keys, options):
    assert inside(loop.trained(1500, defined(**keys), **options))


def test_a_sign_holds_everywhere_and_at_each_moment_of_a_step(loop):
    bundle = loop.trained(1500, defined(gains={"reflux": [-np.inf, 0]}))
    [model], rng = bundle.outputs, np.random.default_rng(0)
    labs = bundle.memory[0][-30:]
    # Labs far outside the trained range, with errors that open the correction.
    far = replace(labs, times=labs.times + 1e5, features=labs.features + 9)
    changed = model.learn(replace(far, values=labs.values + 4 + 2 * labs.features[:, 0])).model
    assert not changed.state.correction.is_idle
    for each in (model, changed):
        x = rng.normal(size=(500, len(bundle.windows))) * rng.choice([1, 5, 30], (500, 1))
        raised = x + rng.exponential(3, x.shape) * (bundle.windows.tag == 0) * (x > 0)
        times, predictor = np.full(500, each.state.time + 600), Predictor([each])
        assert (predictor.predict(times, raised)[0] <= predictor.predict(times, x)[0] + 1e-5).all()


def test_a_formula_that_breaks_a_bound_is_refused(loop):
    with pytest.raises(SoftsensorError, match=r"gains\.reflux: the formula's own gain"):
        loop.trained(1500, defined(formula="0.002 * reflux^2"))


def test_no_other_input_undoes_a_bound(loop):
    calculated = {"calculated": {"ratio": "reflux / feed"}}
    assert inside(loop.trained(1500, defined() | calculated))
    with pytest.raises(SoftsensorError, match="could undo the bound"):
        loop.trained(1500, defined(inputs=["reflux", "ratio"]) | calculated)


@given(st.integers(0, 10**6), st.sampled_from([(0, np.inf), (-3, -1), (-1, 0.5), (2, 2), (0, 0)]))
def test_projection_finds_the_most_probable_weights_within_the_bounds(seed, ends):
    rng = np.random.default_rng(seed)
    bounds = gain_bounds([BoundedInput("x", np.arange(3), *ends)], 1, 1.0, curved=True)
    root, mean = rng.normal(size=(9, 12)), 2 * rng.normal(size=9)
    found, precision = bounds.project(mean, root @ root.T), np.linalg.inv(root @ root.T)

    def room(weights):
        return bounds.limits - bounds.matrix @ weights[bounds.terms]

    def cost(weights):
        return (weights - mean) @ precision @ (weights - mean)

    best = minimize(cost, mean, method="SLSQP", constraints={"type": "ineq", "fun": room})
    assert room(found).min() > -1e-6
    assert not best.success or cost(found) <= best.fun + 1e-3
