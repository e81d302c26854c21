"""Fit models that obey each output's structure, whatever the recipe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from softsensor.model.member import Member
from softsensor.model.output import OutputModel, UpdateResult
from softsensor.model.samples import Samples
from softsensor.model.structure import Structure
from softsensor.model.windows import Windows
from softsensor.tables import Array
from softsensor.training.assembly import at_prior, shaped_like
from softsensor.training.defined.pilot import Pilot, fit_pilot
from softsensor.training.ensemble import REACH
from softsensor.training.methods import Design, Method, method_for
from softsensor.training.runner import StrategyRunner

EVERYWHERE = 1e6  # trained ranges: how far a bounded input or a formula is followed
FORMULA_REACH = 0.0  # beyond the trained range, only the formula moves the value


@dataclass(frozen=True)
class Designs:
    structures: Mapping[str, Structure]
    designs: Mapping[str, Design]  # by output, of its free features
    pilots: Mapping[str, Pilot]

    def teach(
        self,
        name: str,
        sound: Samples,
        limits: Array,
        labs: Samples,
        like: OutputModel | None = None,
    ) -> UpdateResult:
        structure = self.structures[name]
        if structure.is_plain:
            taught = self.designs[name].teach(name, sound, limits, labs, like)
            return replace(taught, model=replace(taught.model, structure=structure))
        pilot, members = self.pilots[name], self._members(name, limits)
        near = FORMULA_REACH if any(each.is_formula for each in structure.bounded) else REACH
        model = at_prior(name, members, sound, limits, np.where(structure.free, near, EVERYWHERE))
        slope = structure.slope(float(sound.values.mean()))
        units = slope * np.array([[member.transform.scale] for member in members])
        model = replace(
            model, structure=structure, state=replace(model.state, grades=pilot.grades),
            drift_variance=model.drift_variance * (units / model.deviation) ** 2,
        )  # fmt: skip
        return shaped_like(model, like).learn(labs)

    def _members(self, name: str, limits: Array) -> list[Member]:
        structure, pilot = self.structures[name], self.pilots[name]
        left, free, members = pilot.left, np.flatnonzero(structure.free), []
        if len(free):
            found = self.designs[name].teach(name, left, limits[:, free], left[:0]).model.members
        else:
            found = (pilot.biases,)
        for member in found:
            layer, own = member.layer, member.transform
            member = replace(
                member,
                linear=free[member.linear],
                layer=layer and replace(layer, columns=free[layer.columns]),
                transform=replace(
                    structure.transform, scale=own.scale,
                    offset=own.offset if len(free) else float(left.values.mean()),
                ),
            )  # fmt: skip
            members.append(pilot.terms.added_to(member))
        return members

    def convergence(self, name: str) -> dict[str, list[float]]:
        return self.designs[name].convergence(name) if name in self.designs else {}

    def findings(self) -> tuple[list[str], dict[str, object]]:
        found = [each.findings() for each in {id(x): x for x in self.designs.values()}.values()]
        warnings = dict.fromkeys(warning for each, _ in found for warning in each)
        return list(warnings), {key: x for _, entries in found for key, x in entries.items()}


class Defined:
    """Outputs with a plain structure are designed together, and each other one by itself."""

    def __init__(
        self, structures: Mapping[str, Structure], windows: Windows, runner: StrategyRunner,
        seed: list[int],
    ) -> None:  # fmt: skip
        self._structures = structures
        self._windows = windows
        self._runner = runner
        self._seed = seed
        self._plain, self._own = method_for(windows, runner, seed), dict[str, Method]()

    def design(
        self, labs: Mapping[str, Samples], warm: bool, begun: Callable[[str], None]
    ) -> Designs:
        plain = {name: each for name, each in labs.items() if self._structures[name].is_plain}
        designs = dict.fromkeys(plain, self._plain.design(plain, warm, begun)) if plain else {}
        pilots = {}
        for name in (name for name in labs if name not in plain):
            structure, windows = self._structures[name], self._windows
            free = Windows(*(x[structure.free] for x in (windows.tag, windows.near, windows.far)))
            rng = np.random.default_rng(self._seed)
            pilots[name] = fit_pilot(labs[name], structure, free, self._runner, rng)
            if len(free):
                fresh = method_for(free, self._runner, self._seed, bool(structure.sample_window))
                method = self._own.setdefault(name, fresh)
                designs[name] = method.design({name: pilots[name].left}, warm, begun)
        return Designs(self._structures, designs, pilots)
