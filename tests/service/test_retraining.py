"""Background retraining in real processes: drift to promotion, plugins, crashes and hangs."""

from pathlib import Path

import numpy as np
import psutil
import pytest

from softsensor.backtest.plant import simulate
from softsensor.data import write_labs, write_table
from softsensor.model.bundle import Bundle
from softsensor.training.options import TrainOptions
from tests.conftest import trained
from tests.driving import kinds
from tests.live import Live, install, softsensor, wait_until

TROUBLE = """
import os, time
from softsensor.api import Optimizer, hookimpl

class Hang(Optimizer):
    def minimize(self, problem, rng):
        print("stuck", flush=True)
        open(os.environ["HANG_MARK"], "w").close()
        time.sleep(3600)

@hookimpl
def softsensor_optimizers():
    return {"hang": Hang}
"""


def serve(column, folder, **options):
    column.bundle.save(folder / "column.bundle")
    return Live(folder / "column.bundle", folder, **options)


def workers(live):
    return psutil.Process(live.process.pid).children()


@pytest.fixture
def hanging(bundle_file, tmp_path):
    """Make a runtime whose retrains never end, given its deadline."""
    (tmp_path / "trouble.py").write_text(TROUBLE)
    (info := tmp_path / "trouble-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: trouble\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[softsensor]\ntrouble = trouble\n")

    def make(deadline):
        config = tmp_path / "plant.toml"
        config.write_text(
            f"workers.deadline = {deadline}\n"
            f"[sensors.column]\nbundle = '{bundle_file}'\ntraining.optimizer = 'hang'"
        )
        env = {"PYTHONPATH": str(tmp_path), "HANG_MARK": str(tmp_path / "hung")}
        return Live(config, tmp_path, env=env)

    return make


@pytest.mark.parametrize(("options", "share"), [({}, 1 / 3), ({"optimizer": "woa"}, 1 / 2)])
def test_new_tags_start_to_matter_and_the_sensor_recovers(options, share, tmp_path):
    plant = simulate(8000, seed=3, change_at=3000, outputs=("butane",))
    column = trained(plant, 2500, TrainOptions(**options))
    with serve(column, tmp_path) as live:
        published = live.play(column.frames, column.labs, patient=True)
    steps = kinds(live.events)
    assert steps.index("drift") < steps.index("retrain_started") < steps.index("promoted")
    assert "retrain_failed" not in steps and published[-1]["model"] > 1
    # The last hundred of the 500 labs after the change.
    values = np.array([each["values"]["butane"] for each in published[-1000:]])
    truth = plant.truth.values[-1000:, 0]
    assert np.sqrt(np.mean((values - truth) ** 2)) < share * truth.std()


def test_the_same_plant_without_the_change_causes_no_retrain(tmp_path):
    column = trained(simulate(8000, seed=3, outputs=("butane",)), 2500)
    with serve(column, tmp_path) as live:
        live.play(column.frames, column.labs)
    assert not kinds(live.events)


def test_an_installed_plugin_trains_and_retrains(tmp_path):
    (example,) = Path(__file__).parents[2].glob("plugins/*hill*")
    install(example, tmp_path / "site")
    plant, env = simulate(1500, outputs=("butane",)), {"PYTHONPATH": str(tmp_path / "site")}
    columns = dict(zip(plant.frames.tags, plant.frames.values.T, strict=True))
    write_table(tmp_path / "frames.csv", plant.frames.times, columns)
    write_labs(tmp_path / "labs.csv", plant.labs)
    train = "train frames.csv --labs labs.csv --optimizer hill-climb --out column.bundle"
    done = softsensor(*train.split(), cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert Bundle.load(tmp_path / "column.bundle").options["optimizer"] == "hill-climb"
    for given, outcome in ((env, "shadow_started"), ({}, "retrain_failed")):
        with Live(tmp_path / "column.bundle", tmp_path / outcome, env=given) as live:
            live.client.request("retrain")
            event = live.event("shadow_started", "retrain_failed")
        assert event["kind"] == outcome
    assert "hill-climb" in event["reason"]  # without the plugin it serves, and says what it lacks


def test_a_killed_worker_is_reported_and_retried_while_predictions_go_on(column, tmp_path):
    with serve(column, tmp_path) as live:
        live.client.request("retrain", output="butane")
        wait_until(lambda: workers(live))[0].kill()
        assert "status -9" in live.event("retrain_failed")["reason"]
        assert len(live.send(column.frames)) == len(column.frames)  # a burst, during the retry
        live.event("shadow_started")
        assert kinds(live.events).count("retrain_started") == 2


def test_a_hung_worker_is_stopped_at_its_deadline(hanging, column):
    with hanging(deadline=1) as live:
        live.client.request("retrain", output="butane")
        assert len(live.send(column.frames.rows(0, 100))) == 100
        assert "deadline" in live.event("retrain_failed", count=2)["reason"]
        wait_until(lambda: not workers(live))
        assert "retrain failed" in live.client.status()["problems"][0]


@pytest.mark.parametrize("end", [Live.stop, Live.kill])
def test_no_worker_outlives_its_parent(hanging, tmp_path, end):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with hanging(deadline=3600) as live:
        live.client.request("retrain", output="butane")
        wait_until((tmp_path / "hung").exists)
        (worker,) = workers(live)
        end(live)
        wait_until(lambda: is_gone(worker))
        live.start()
        wait_until(lambda: workers(live), "the interrupted retrain to start again")
