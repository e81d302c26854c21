"""Results must not depend on the units or the zero of a tag or an output."""

import numpy as np

from softsensor.backtest.plant import simulate
from softsensor.backtest.replay import replay
from softsensor.tables import Frames
from tests.conftest import trained


def published(plant):
    _, bundle, frames, labs = trained(plant, 1200)
    return replay(bundle, frames, labs).numbers[:, :, 0]


def test_other_units_and_offsets_give_the_same_values_and_intervals():
    plant = simulate(2000, seed=3, outputs=("pentane",))
    factors = np.array([1e6, 1e-6, -1, 1.8, 1e3, 1, 1e-3, 7])
    values = (plant.frames.values + np.array([0, 0, 50, 273.15, -8, 1e4, 0, -15])) * factors
    converted = type(plant)(
        Frames(plant.frames.times, plant.frames.tags, values),
        plant.truth,
        [lab._replace(value=1e-5 * (lab.value - 1000)) for lab in plant.labs],
    )
    difference = published(converted) / 1e-5 + 1000 - published(plant)
    assert np.abs(difference).max() < 0.01 * plant.truth.values.std()
