"""Find strategies by name, among the built-in ones and installed plugins."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any, Literal

import pluggy
from pydantic import ValidationError

from softsensor import api, strategies
from softsensor.errors import ConfigError, PluginError
from softsensor.strict import explain

Kind = Literal["optimizer", "centre selector"]
HOOKS: dict[Kind, tuple[str, type[api.Strategy]]] = {
    "optimizer": ("softsensor_optimizers", api.Optimizer),
    "centre selector": ("softsensor_center_selectors", api.CenterSelector),
}


@dataclass(frozen=True)
class Offer:
    strategy: type[api.Strategy]
    plugin: str


@dataclass
class Registry:
    offers: dict[tuple[Kind, str], Offer] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # one sentence for each broken plugin

    @classmethod
    def discover(cls) -> "Registry":
        """Plugins load one at a time, so that a broken one costs only itself."""
        registry = cls()
        registry.add("built-in", strategies)
        for entry in sorted(entry_points(group="softsensor"), key=lambda entry: entry.name):
            try:
                registry.add(entry.name, entry.load())
            except (Exception, SystemExit) as error:
                reason = f"{type(error).__name__}: {error}"
                registry.problems.append(f"plugin {entry.name!r} failed to load ({reason})")
        return registry

    def add(self, plugin: str, module: object) -> None:
        manager = pluggy.PluginManager("softsensor")
        manager.add_hookspecs(api)
        manager.register(module, plugin)
        manager.check_pending()  # otherwise a misspelt hook is silently ignored
        found = {}
        for kind, (hook, base) in HOOKS.items():
            for announced in getattr(manager.hook, hook)():
                for name, strategy in announced.items():
                    if not (isinstance(strategy, type) and issubclass(strategy, base)):
                        raise PluginError(f"{hook} gave {name!r}, not a {base.__name__} class")
                    if taken := self.offers.get((kind, name)):
                        raise PluginError(f"{hook} gave {name!r}, which {taken.plugin} has taken")
                    found[kind, name] = Offer(strategy, plugin)
        self.offers |= found

    def create(self, kind: Kind, name: str, options: Mapping[str, Any]) -> Any:
        if (kind, name) not in self.offers:
            known = ", ".join(sorted(other for each, other in self.offers if each == kind))
            advice = (
                f"there is no {kind} named {name!r}; choose from {known}, or install its plugin"
            )
            raise PluginError("; ".join([advice, *self.problems]))
        try:
            return self.offers[kind, name].strategy(**options)
        except ValidationError as error:
            raise ConfigError(f"options of {kind} {name!r}: {explain(error)}") from None
        except TypeError as error:
            raise PluginError(f"{kind} {name!r} cannot be created: {error}") from None
