"""The default method: for each output, a mixture of a few members."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from softsensor.model.member import Member
from softsensor.model.output import OutputModel, UpdateResult
from softsensor.model.samples import Samples
from softsensor.model.windows import Windows
from softsensor.tables import Array
from softsensor.training.assembly import at_prior, shaped_like
from softsensor.training.members.additive import Additive
from softsensor.training.members.filter import Filter
from softsensor.training.members.kind import Fitting, MemberKind
from softsensor.training.members.linear import Linear
from softsensor.training.members.rbf import RBF
from softsensor.training.members.sparse import Sparse
from softsensor.training.runner import StrategyRunner

REACH = 1.0  # of the trained range: how far beyond it the members still follow a tag
FILTERS = Filter("fast-filter", 0.75), Filter("slow-filter", 0.2)
KINDS: tuple[MemberKind, ...] = (
    RBF("rbf", "lagged", 32, effort=1, finds_outliers=True),
    RBF("rbf-changes", "changes", 48, effort=0.8, independent=True),
    RBF("rbf-sparse", "lagged", 32, effort=0.6, selective=True),
    Sparse(),
    Additive(),
    *FILTERS,
)
# Only a linear model says the same of a composite's mean features as of each moment in it.
LINEAR_KINDS: tuple[MemberKind, ...] = (Linear(), Sparse(), *FILTERS)


@dataclass(frozen=True)
class Mixtures:
    members: dict[str, list[Member]]  # by output
    fittings: dict[str, Fitting]

    def teach(
        self,
        name: str,
        sound: Samples,
        limits: Array,
        labs: Samples,
        like: OutputModel | None = None,
    ) -> UpdateResult:
        model = at_prior(name, self.members[name], sound, limits, REACH)
        return shaped_like(model, like).learn(labs)

    def convergence(self, name: str) -> dict[str, list[float]]:
        return self.fittings[name].curves

    def findings(self) -> tuple[list[str], dict[str, object]]:
        return [], {}


class Ensemble:
    """A warm design starts its searches where the one before ended."""

    def __init__(
        self, windows: Windows, runner: StrategyRunner, seed: list[int], linear: bool = False
    ) -> None:
        self._windows, self._runner, self._seed = windows, runner, seed
        self._kinds = LINEAR_KINDS if linear else KINDS
        self._rngs: dict[str, np.random.Generator] = {}
        self._last: dict[str, Fitting] = {}

    def design(
        self, labs: Mapping[str, Samples], warm: bool, begun: Callable[[str], None]
    ) -> Mixtures:
        members = {}
        for name, samples in labs.items():
            begun(name)
            rng = self._rngs.setdefault(name, np.random.default_rng(self._seed))
            starts = self._last[name].points if warm else {}
            fitting = self._last[name] = Fitting.of(
                samples, self._windows, self._runner, rng, starts
            )
            members[name] = [kind.fit(fitting) for kind in self._kinds]
        return Mixtures(members, dict(self._last))
