import math

import pytest

from softsensor.backtest.plant import TAGS, simulate
from softsensor.training.train import train
from tests.bridges.rig import write_toml
from tests.live import Live


@pytest.fixture(scope="session")
def quick_config(tmp_path_factory):
    """A sensor of ten frames a second, which warms up while a test waits.

    It never finds a tag frozen or stale, so whatever turns bad was reported so by a bridge.
    """
    folder = tmp_path_factory.mktemp("quick")
    plant = simulate(1500, seed=1, period=0.1, outputs=("butane",))
    train(plant.frames, plant.labs).save(folder / "column.bundle")
    limits = {tag: {"frozen_after": math.inf, "stale_after": math.inf} for tag in TAGS}
    sensor = {"bundle": "column.bundle", "limits": limits, "no_data_after": "1h", "max_gap": "1m"}
    return write_toml(folder / "plant.toml", sensors={"column": sensor})


@pytest.fixture
def live(quick_config, tmp_path):
    with Live(quick_config, tmp_path / "runtime") as live:
        yield live
