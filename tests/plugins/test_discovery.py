import pytest
from click.testing import CliRunner

from softsensor import TrainOptions, train
from softsensor.backtest.plant import simulate
from softsensor.cli import main
from softsensor.errors import PluginError
from softsensor.training.plugins import Registry

PLANT = simulate(600, outputs=("pentane",))
HOOK = """
from softsensor.api import CenterSelector, hookimpl

class First(CenterSelector):
    def select(self, x, y, count, rng):
        return x[:3]

@hookimpl
def {hook}():
    return {offers}
"""


def fit(**options):
    return train(PLANT.frames, PLANT.labs, TrainOptions(recipe="plain", **options))


def test_a_plugin_that_fails_to_import_is_a_warning_if_unused(install):
    install("ants", "ants_plugin", "import no_such_library")
    warning = (
        "plugin 'ants' failed to load (ModuleNotFoundError: No module named 'no_such_library')"
    )
    assert warning in fit().report["warnings"]
    listed = CliRunner().invoke(main, ["plugins"])
    assert listed.exit_code == 0 and warning in listed.stderr and "kmeans" in listed.stdout


def test_it_is_a_clear_error_if_chosen(install):
    install("ants", "ants_plugin", "import no_such_library")
    with pytest.raises(PluginError, match=r"no optimizer named 'ants'.*lbfgs.*no_such_library"):
        fit(optimizer="ants")


@pytest.mark.parametrize(
    "source, problem",
    [
        ("raise SystemExit(3)", "SystemExit"),
        (HOOK.format(hook="softsensor_centre_selectors", offers={}), "unknown hook"),
        (HOOK.format(hook="softsensor_optimizers", offers="{'a': First}"), "Optimizer class"),
        (HOOK.format(hook="softsensor_center_selectors", offers="{'kmeans': First}"), "has taken"),
    ],
)
def test_a_broken_plugin_costs_only_itself(install, source, problem):
    install("broken", "broken_plugin", source)
    good = HOOK.format(hook="softsensor_center_selectors", offers="{'first': First}")
    install("good", "good_plugin", good)
    registry = Registry.discover()
    (reported,) = registry.problems
    assert "'broken'" in reported and problem in reported
    assert registry.offers["centre selector", "kmeans"].plugin == "built-in"
    assert len(fit(centers="first").outputs[0].members[0].layer) == 3
