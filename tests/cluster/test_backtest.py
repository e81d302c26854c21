"""`backtest` and `compare` give the same results wherever they run."""

import csv

import pytest
from click.testing import CliRunner

from softsensor.backtest.plant import simulate
from softsensor.cli import main
from softsensor.cli.cases import read_cases
from softsensor.cli.parallel import AHEAD, mapper
from softsensor.data import write_labs, write_table
from softsensor.errors import SoftsensorError
from tests.cluster.daemons import Dask

UNTIL = "2026-01-01T10:00:00Z"
QUICK = ("--units", 8, "--budget", 5)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def plants(tmp_path_factory):
    root = tmp_path_factory.mktemp("plants")
    for seed, name in enumerate(("east", "west")):
        plant = simulate(900, seed, outputs=("butane",))
        columns = dict(zip(plant.frames.tags, plant.frames.values.T, strict=True))
        (root / name).mkdir()
        write_table(root / name / "frames.csv", plant.frames.times, columns)
        write_labs(root / name / "labs.csv", plant.labs)
    return root


def of_folders(plants, out, *more):
    folders = plants / "east", plants / "west"
    run("backtest", *folders, "--out", out, "--train-until", UNTIL, *QUICK, *more)
    return files(out)


@pytest.fixture(scope="module")
def local(plants):
    return of_folders(plants, plants / "local")


def test_each_sensor_gets_what_replay_gives_it(plants, local, tmp_path):
    history = plants / "west/frames.csv", "--labs", plants / "west/labs.csv"
    alone = run("replay", *history, "--train-until", UNTIL, *QUICK, "--out", tmp_path / "west.csv")
    assert local["west.predictions.csv"] == (tmp_path / "west.csv").read_bytes()
    east, west = csv.DictReader(local["scores.csv"].decode().splitlines())
    assert (east["sensor"], west["sensor"]) == ("east", "west") and east["rmse"] != west["rmse"]
    assert f"{float(west['rmse']):.4g}" in alone.stdout


def test_processes_give_the_same_files(plants, local, tmp_path):
    assert of_folders(plants, tmp_path, "--jobs", 2) == local


def test_a_cluster_gives_the_same_files(plants, local, dask, tmp_path):
    assert of_folders(plants, tmp_path, "--scheduler", dask.address) == local


def test_a_cluster_gives_the_same_comparison(plants, dask):
    def errors(*more):
        history = plants / "east/frames.csv", "--labs", plants / "east/labs.csv"
        table = run("compare", *history, "--recipes", "plain", "--seeds", 1, *more).stdout
        return [line.split()[:-1] for line in table.splitlines()[2:]]  # without the seconds

    assert len(here := errors()) == 2 and errors("--scheduler", dask.address) == here


def test_a_plan_gives_the_same_and_a_failing_sensor_spoils_no_other(plants, local, tmp_path):
    (plants / "empty.csv").write_text("")
    (plan := plants / "plan.toml").write_text(f"""
        [defaults]
        train_until = {UNTIL}
        units = 30
        budget = 5
        labs = "east/labs.csv"
        [sensors]
        unreadable = {{ frames = "empty.csv" }}
        late = {{ frames = "east/frames.csv", train_until = 2030-01-01 }}
        east = {{ frames = ["east/frames.csv"] }}
    """)
    result = run("backtest", plan, "--out", tmp_path, "--units", 8, status=1)
    assert "2 of 3 failed:\nunreadable: " in result.stderr and "late: no frames" in result.stderr
    assert sorted(files(tmp_path)) == ["east.predictions.csv", "scores.csv"]
    assert files(tmp_path)["east.predictions.csv"] == local["east.predictions.csv"]


def test_keys_take_the_values_of_toml(plants):
    (plan := plants / "typed.toml").write_text("""
        [sensors.x]
        frames = "east/frames.csv"
        outputs = ["a", "b"]
        lab_delay = "2h"
        retrain = false
        tags = ["feed*", "top*"]
        alias = { "FI101.PV" = "feed_flow" }
        optimizer_option = { step = 0.5, greedy = true }
    """)
    request, retrain = read_cases([plan], {"exclude_tags": ("top_temp,x",)})["x"]
    assert (request.outputs, request.lab_delay, retrain) == ("a,b", 7200, False)
    reading = request.reading
    assert (reading.tags, reading.exclude_tags) == (("feed*", "top*"), ("top_temp", "x"))
    assert reading.aliases == {"FI101.PV": "feed_flow"}
    assert request.model == {"optimizer_options": {"step": 0.5, "greedy": True}}


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        ("x = { frames = 'east/frames.csv', sede = 1 }", "sensor x: unknown key sede"),
        ("x = { frames = 'east/frames.csv', lab_delay = 30 }", "'30' is not a duration"),
        ("x = { frames = 'lost.csv' }", "lost.csv' does not exist"),
        ("x = { labs = 'east/labs.csv' }", "sensor x: Missing argument 'FRAMES"),
        ("'../x' = { frames = 'east/frames.csv' }", "its name must suit a file"),
        ("EAST = { frames = 'east/frames.csv' }", "another sensor has that name"),
    ],
)
def test_a_mistake_is_named_before_any_work(plants, tmp_path, sensor, message):
    (plan := plants / "wrong.toml").write_text(f"[sensors]\n{sensor}")
    result = run("backtest", plants / "east", plan, "--out", tmp_path / "out", status=1)
    assert message in result.stderr and not (tmp_path / "out").exists()


def test_tasks_are_taken_only_as_results_leave(dask):
    tasks = iter(range(0, -20, -1))
    with mapper(1, dask.address) as run_each:
        results = run_each(abs, tasks)
        assert next(results) == 0 and next(tasks) == -AHEAD
        assert list(results) == [n for n in range(1, 20) if n != AHEAD]


def test_a_lost_scheduler_ends_the_work_with_its_name(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("softsensor.cluster.CONNECT_SECONDS", 3)
    with Dask(tmp_path, {}) as dask:
        scheduler = dask.scheduler()

        def tasks():
            yield 1
            scheduler.kill()
            scheduler.wait()
            yield from (2, 3)

        lost = pytest.raises(SoftsensorError, match=f"lost the Dask scheduler at {dask.address}")
        with lost, mapper(1, dask.address) as run_each:
            list(run_each(abs, tasks()))
    assert "has no workers yet" in capsys.readouterr().err
