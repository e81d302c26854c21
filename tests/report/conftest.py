import pytest
from click.testing import CliRunner

from softsensor.backtest.plant import simulate
from softsensor.cli import main
from softsensor.training.options import TrainOptions
from softsensor.training.train import train


@pytest.fixture(scope="session")
def column():
    return simulate(2000, outputs=("butane",))


@pytest.fixture(scope="session")
def until(column):
    return float(column.frames.times[1200])


@pytest.fixture(scope="session")
def bundle(column, until):
    return train(column.frames, column.labs, TrainOptions(units=16, seed=7), until)


@pytest.fixture(scope="session")
def command():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
