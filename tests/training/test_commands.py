import csv
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from softsensor import Bundle, TrainOptions
from softsensor.backtest.plant import simulate
from softsensor.cli import main
from softsensor.data import write_table
from softsensor.tables import iso

PLANT = simulate(900, outputs=("pentane",))
TRAIN = "train frames.csv --labs labs.csv --out a.bundle"
REPLAY = "replay frames.csv --labs labs.csv --out out.csv --recipe plain"
UNTIL = f"--train-until {iso(PLANT.frames.times[600])}"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = PLANT.frames
    columns = dict(zip(frames.tags, frames.values.T, strict=True))
    write_table(Path("frames.csv"), frames.times, columns)
    rows = [f"{iso(x.sampled_at)},{iso(x.reported_at)},{x.output},{x.value}\n" for x in PLANT.labs]
    Path("labs.csv").write_text("sampled_at,reported_at,output,value\n" + "".join(rows))


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def read(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_train_shows_progress_and_metrics_and_predict_uses_its_bundle():
    result = run(TRAIN)
    assert "Fitting pentane" in result.stderr
    assert all(word in result.stdout for word in ("RMSE", "MAE", "R²", "pentane"))
    assert run("predict a.bundle frames.csv --out out.csv").exit_code == 0
    rows = read("out.csv")
    assert list(rows[0]) == ["time", "pentane", "pentane_low", "pentane_high", "pentane_quality"]
    assert len(rows) == 900
    assert float(rows[500]["pentane"]) == pytest.approx(PLANT.truth.values[500, 0], abs=0.15)


def test_the_bundle_remembers_every_option():
    run(
        f"{TRAIN} --recipe woa-rbf --search grid --seeded --scaling standard --kernel thin-plate "
        "--widths shared --spread 3 --linear --ridge 0 --forgetting 0.99 --grid-units 4,8 "
        "--grid-spreads 1.5 --folds 3 --shuffle --centers greedy --center-option goal=0.1 "
        "--optimizer lbfgs --seed 7 --units 5 --budget 9 --reach 5m --running 'feed_flow>1'"
    )
    assert TrainOptions.check(Bundle.load("a.bundle").options) == TrainOptions(
        recipe="woa-rbf", search="grid", seeded=True, scaling="standard", kernel="thin-plate",
        widths="shared", spread=3, linear=True, ridge=0, forgetting=0.99, grid_units=(4, 8),
        grid_spreads=(1.5,), folds=3, shuffle=True, centers="greedy", center_options={"goal": 0.1},
        optimizer="lbfgs", seed=7, units=5, budget=9, reach=300,
        running={"tag": "feed_flow", "above": 1},
    )  # fmt: skip


def test_warnings_go_to_standard_error():
    assert "warning: pentane: " in run(f"{TRAIN} --recipe plain --spread 0.01").stderr


def test_replay_writes_the_same_file_each_time():
    assert "coverage" in run(f"{REPLAY} {UNTIL}").stdout
    first = read("out.csv")
    run(f"{REPLAY} {UNTIL}")
    assert len(first) == 300 and read("out.csv") == first


@pytest.mark.parametrize(
    "line, message",
    [
        ("train frames.csv --out a.bundle", "say what to predict"),
        (f"{TRAIN} --optimizer ants", "no optimizer named 'ants'"),
        (f"{TRAIN} --search all", "--recipe plain"),
        (f"{TRAIN} --recipe plain --ridge much", "ridge"),
        (f"{TRAIN} --center-option goal", "NAME=VALUE"),
        (f"{TRAIN} --running feed_flow", "such as feed > 20"),
        (f"{TRAIN} --running 'feed>1'", "no tag 'feed'"),
        (f"{TRAIN} --out frames.csv", "one of the inputs"),
        (f"{TRAIN} --out nowhere/a.bundle", "no folder"),
        (REPLAY, "needs --train-until"),
        (f"{REPLAY} --train-until 2030-01-01", "choose earlier"),
        ("predict labs.csv frames.csv --out out.csv", "is not a bundle"),
    ],
)
def test_a_mistake_ends_with_a_message_and_writes_nothing(line, message):
    result = run(line)
    assert result.exit_code and message in result.stderr
    assert sorted(file.name for file in Path().iterdir()) == ["frames.csv", "labs.csv"]
