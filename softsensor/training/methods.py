"""The one way to fit models, with the default ensemble and the classic networks behind it."""

from collections.abc import Callable, Mapping
from typing import Protocol

from softsensor.model.output import OutputModel, UpdateResult
from softsensor.model.samples import Samples
from softsensor.model.windows import Windows
from softsensor.tables import Array
from softsensor.training.classic.design import Classic
from softsensor.training.ensemble import Ensemble
from softsensor.training.runner import StrategyRunner


class Design(Protocol):
    """The structure of each output's model: all but its weights."""

    def teach(
        self,
        name: str,
        sound: Samples,
        limits: Array,
        labs: Samples,
        like: OutputModel | None = None,
    ) -> UpdateResult:
        """The model once it has learned `labs`. `sound` are those that it was designed on, and
        `limits` holds the lowest and highest trained value of each feature. It takes all but its
        state from `like`, if that is given."""

    def convergence(self, name: str) -> dict[str, list[float]]:
        """For each search, the best loss after each point scored."""

    def findings(self) -> tuple[list[str], dict[str, object]]:
        """Warnings, and entries for the bundle's report."""


class Method(Protocol):
    def design(
        self, labs: Mapping[str, Samples], warm: bool, begun: Callable[[str], None]
    ) -> Design:
        """`labs` are by output. If `warm`, they extend those of the last call. `begun` is told
        each output as work on it starts."""


def method_for(
    windows: Windows, runner: StrategyRunner, seed: list[int], linear: bool = False
) -> Method:
    """`linear` asks the default recipe for members with no curvature."""
    if runner.options.classic:
        return Classic(runner, seed)
    return Ensemble(windows, runner, seed, linear)
