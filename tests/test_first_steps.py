"""What a new user does: install, run the demo, and follow the tutorial."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from softsensor.data import write_labs, write_table
from tests.live import Live, install, softsensor
from tests.tools import require

ROOT = Path(__file__).parents[1]


def test_the_demo_shows_drift_a_retrain_and_the_recovery():
    done = softsensor("demo")
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    steps = ("http://127.0.0.1:", "PROCESS CHANGES", "butane: drift", "retrain started", "promoted")
    places = [done.stdout.index(step) for step in steps]
    assert places == sorted(places)
    worst, now = re.search(r"([\d.]+) just after it, ([\d.]+) now", done.stdout).groups()
    assert float(now) < float(worst) / 2


def test_the_tutorial_runs_as_written(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    blocks, [definition] = (
        re.findall(f"```{x}\n(.*?)```", page, re.DOTALL) for x in ("sh", "toml")
    )
    (tmp_path / "column.toml").write_text(definition)
    lines = [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]
    start = lines.index(["run", "column.bundle"])

    def run(line, **endpoints):
        env = os.environ | {f"SOFTSENSOR_{name.upper()}": at for name, at in endpoints.items()}
        done = softsensor(*line, cwd=tmp_path, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for line in lines[:start]:
        run(line)
    assert (tmp_path / "replay.html").exists()
    live = Live(tmp_path / "column.bundle", tmp_path)  # the same command, on free ports
    live.state = tmp_path / "column.state"
    with live:
        endpoints = {name: getattr(live, name) for name in ("frames", "predictions", "control")}
        *_, status, lab, audit = [run(line, **endpoints) for line in lines[start + 1 :]]
    assert "% vol" in status and "t/h" in (tmp_path / "starter.toml").read_text()
    assert "butane" in status and "S-1042" in lab and "rejected" not in lab and "S-1042" in audit


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_trains_and_serves(source, column, tmp_path):
    """Only the package itself is installed afresh; its dependencies are this environment's."""

    def call(*line, cwd=tmp_path):
        return subprocess.run(
            line, cwd=cwd, env=env, check=True, capture_output=True, text=True
        ).stdout

    site, copy, uv = tmp_path / "site", tmp_path / "copy", (sys.executable, "-m", "uv")
    env = os.environ | {"PYTHONPATH": str(site)}
    shutil.copytree(ROOT / "softsensor", copy / "softsensor")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        call(*uv, "build", "--wheel", "--out-dir", tmp_path, copy)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        require(shutil.which("git"), "git")
        commit = "-c user.name=test -c user.email=test@example.org commit -m copy"
        for line in ("init", "add .", commit):
            call("git", *line.split(), cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    install(requirement, site)
    assert str(site) in call(sys.executable, "-c", "import softsensor; print(softsensor.__file__)")
    assert "lbfgs" in call(sys.executable, site / "bin" / "softsensor", "plugins")
    if source == "git":  # it is built into the same wheel, and compiling again would be slow
        return
    frames = column.plant.frames.rows(0, 1000)
    write_table(
        tmp_path / "f.csv", frames.times, dict(zip(frames.tags, frames.values.T, strict=True))
    )
    write_labs(tmp_path / "l.csv", column.plant.labs)
    train = "train f.csv --labs l.csv --outputs butane --out column.bundle --report report.html"
    call(sys.executable, site / "bin" / "softsensor", *train.split())
    with Live(tmp_path / "column.bundle", tmp_path, env=env, cwd=tmp_path) as live:
        assert live.send(column.plant.frames.rows(1000, 1001))[0]["values"]["butane"] > 0
