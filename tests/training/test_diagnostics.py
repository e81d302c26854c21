import numpy as np
import pytest

from softsensor import TrainOptions, train
from softsensor.backtest.plant import simulate
from softsensor.training.diagnostics import merged
from tests.classic.tables import fit, surface

X, Y = surface()
NOISE = np.random.default_rng(1).normal(size=(len(X), 1))


def warnings(bundle):
    return " ".join(bundle.report["warnings"])


@pytest.mark.parametrize("seed, rows", [(2, 1200), (3, 3000)])
def test_a_healthy_default_training_is_quiet(seed, rows):
    plant = simulate(rows, seed)
    assert warnings(train(plant.frames, plant.labs, TrainOptions())) == ""


@pytest.mark.parametrize("recipe", ["plain", "grid", "greedy", "woa-scales"])
def test_a_healthy_classic_training_is_quiet(recipe):
    assert warnings(fit(X, Y, recipe)) == ""


@pytest.mark.parametrize(
    "x, y, options, words",
    [
        (X, Y, {"ridge": 0, "spread": 12, "units": 80}, "ill-conditioned"),
        (X, Y, {"ridge": 0, "spread": 12, "units": 80}, "weights are huge"),
        (X, Y, {"spread": 0.02}, "units are dead"),
        (X, X.sum(axis=1)[:, None], {"search": "all", "units": 1}, "stuck on a bound"),
        (X, Y, {"optimizer": "woa"}, "woa was not used"),
        (X, NOISE, {"ridge": 1e4}, "nearly flat"),
        (X, 0 * NOISE + 5, {}, "every lab gave the same result"),
        (X * [1, 1, 0], Y, {}, "constant or empty: x2"),
        (X[:80], NOISE[:80], {"units": 60, "spread": 1, "ridge": 0}, "on later labs but"),
    ],
)
def test_each_fault_is_named(x, y, options, words):
    assert words in warnings(fit(x, y, **options))


def test_what_holds_for_several_outputs_is_said_once():
    said = ["a: flat: very", "Left out: x", "b: flat: very", "b: other"]
    assert merged(said, ["a", "b"]) == ["a, b: flat: very", "Left out: x", "b: other"]
