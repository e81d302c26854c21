from pathlib import Path

import pytest
from click.testing import CliRunner

from softsensor import TrainOptions
from softsensor.backtest.plant import simulate
from softsensor.cli import main
from softsensor.testing import check_optimizer
from softsensor.training.plugins import Registry
from tests.conftest import trained
from tests.live import Live

pytestmark = pytest.mark.usefixtures("shipped")
NAMES = ["differential-evolution", "grey-wolf", "hill-climb", "pso"]
ROOT = Path(__file__).parents[2]


def test_the_plugins_command_lists_every_package():
    lines = CliRunner().invoke(main, ["plugins"]).output.splitlines()
    rows = [line.split() for line in lines if line.startswith("optimizer")]
    assert [row[1] for row in rows if row[2] != "built-in"] == NAMES
    assert any("step=0.1" in row for row in rows)


@pytest.mark.parametrize("name", NAMES)
def test_each_conforms(name):
    check_optimizer(Registry.discover().create("optimizer", name, {}))


@pytest.mark.parametrize("recipe", ["default", "woa-scales", "woa-rbf"])
@pytest.mark.parametrize("name", NAMES)
def test_each_lowers_the_loss_of_each_kind_of_search(name, recipe):
    options = TrainOptions(recipe=recipe, optimizer=name, budget=200)
    bundle = trained(simulate(800, outputs=("pentane",)), 799, options).bundle
    curves = bundle.report["outputs"]["pentane"]["convergence"].values()
    assert any(curve[-1] < curve[0] for curve in curves)
    assert all(len(curve) <= 200 for curve in curves)


def test_the_tutorial_prints_the_example_as_it_is():
    folder, page = ROOT / "plugins/softsensor-hill-climb", ROOT / "docs/plugins.md"
    assert (folder / "softsensor_hill_climb.py").read_text() in page.read_text()


def test_the_example_trains_a_model_and_retrains_it_in_the_background(tmp_path):
    options = TrainOptions(optimizer="hill-climb", optimizer_options={"step": 0.05}, budget=60)
    column = trained(simulate(1100, outputs=("pentane",)), 1000, options)
    column.bundle.save(tmp_path / "column.bundle")
    module = tmp_path / "site/softsensor_hill_climb.py"
    trace = "from pathlib import Path\nimport os\nPath(__file__ + f'.{os.getpid()}').touch()\n"
    module.write_text(module.read_text() + trace)
    with Live(tmp_path / "column.bundle", tmp_path / "run") as live:
        live.play(column.frames, column.labs)
        live.client.request("retrain")
        assert live.event("shadow_started", "retrain_failed")["kind"] == "shadow_started"
        loaded_in = {int(file.suffix[1:]) for file in module.parent.glob(f"{module.name}.*")}
        assert loaded_in - {live.process.pid}
