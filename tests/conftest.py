"""A simulated column and a bundle trained on its first part, shared by many tests."""

from typing import NamedTuple

import pytest
from hypothesis import settings

from softsensor.backtest.plant import Plant, simulate
from softsensor.backtest.replay import unseen
from softsensor.model.bundle import Bundle
from softsensor.tables import Frames, Lab
from softsensor.training.train import train

pytest.register_assert_rewrite("tests.live", "tests.driving")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Column(NamedTuple):
    plant: Plant
    bundle: Bundle
    frames: Frames  # those after training
    labs: list[Lab]  # those that training did not know, in order of report time


def trained(plant, rows, options=None):
    until = plant.frames.times[rows]
    bundle = train(plant.frames, plant.labs, options, until)
    return Column(plant, bundle, plant.frames.between(until), unseen(plant.labs, until))


@pytest.fixture(scope="session")
def column():
    return trained(simulate(5000, seed=1, outputs=("butane", "pentane")), 2500)


@pytest.fixture(scope="session")
def bundle_file(column, tmp_path_factory):
    """Its sensor is named `column`."""
    file = tmp_path_factory.mktemp("bundle") / "column.bundle"
    column.bundle.save(file)
    return file
