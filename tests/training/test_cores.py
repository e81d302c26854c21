import os
import time

import pytest

from softsensor import predict, threads
from softsensor.backtest.plant import simulate
from softsensor.training import train as training
from softsensor.training.cores import Cores
from softsensor.training.tuning import UNSPLIT_LABS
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


def test_training_and_predicting_are_the_same_on_any_number_of_threads(monkeypatch):
    plant, found = simulate(12_000), []
    labs = [lab for lab in plant.labs if lab.output == plant.labs[0].output]
    assert len(labs) > UNSPLIT_LABS
    for spare in (0, 3):
        monkeypatch.setattr(threads, "spare_cores", lambda spare=spare: spare)
        bundle = training.train(plant.frames, labs)
        found.append((bundle.to_bytes(), predict(bundle, plant.frames).numbers.tobytes()))
    assert found[0] == found[1]


def test_an_error_is_raised_here_and_a_dead_helper_loses_no_task():
    with Cores(1) as cores:
        wait_until(lambda: helped(cores))
        cores._helpers[0].kill()
        assert cores.map(time.sleep, [(0.02,)] * 4) == [None] * 4
        with pytest.raises(ZeroDivisionError):
            cores.map(divmod, [(1, 1), (1, 0)])
