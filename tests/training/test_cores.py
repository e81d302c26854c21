import os
import time

import pytest

from softsensor.backtest.plant import simulate
from softsensor.training import train as training
from softsensor.training.cores import Cores
from tests.live import wait_until


def slow_pid():
    time.sleep(0.02)
    return os.getpid()


def helped(cores):
    """Whether a helper has taken a task."""
    return set(cores.map(slow_pid, [()] * 4)) != {os.getpid()}


def test_a_bundle_is_the_same_on_any_number_of_cores(monkeypatch):
    plant = simulate(1200)
    alone = training.train(plant.frames, plant.labs)
    with Cores(1) as cores:
        wait_until(lambda: helped(cores))
        monkeypatch.setattr(training, "Cores", lambda helpers: cores)
        assert training.train(plant.frames, plant.labs).to_bytes() == alone.to_bytes()


def test_an_error_is_raised_here_and_a_dead_helper_loses_no_task():
    with Cores(1) as cores:
        wait_until(lambda: helped(cores))
        cores._helpers[0].kill()
        assert cores.map(time.sleep, [(0.02,)] * 4) == [None] * 4
        with pytest.raises(ZeroDivisionError):
            cores.map(divmod, [(1, 1), (1, 0)])
