"""The sensors that one process serves, kept in line with the configuration."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from softsensor.engine import commands
from softsensor.engine.sensor import Sensor
from softsensor.engine.status import mode
from softsensor.errors import ConfigError, Refused, SoftsensorError, StoreError
from softsensor.model.bundle import Bundle
from softsensor.service.config import SensorConfig
from softsensor.logs import log
from softsensor.service.routing import Router
from softsensor.service.served import Served
from softsensor.service.store.store import Store
from softsensor.training.host import Host
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry


class Loaded(NamedTuple):
    stamp: tuple[int, int]  # of the file
    bundle: Bundle
    checksum: str


class Change(NamedTuple):
    started: list[Served]
    stopped: list[Served]


class Fleet:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.sensors: dict[str, Served] = {}
        self.router = Router([])
        self._bundles: dict[Path, Loaded] = {}

    def find(self, name: str | None) -> Served:
        if name is None and len(self.sensors) == 1:
            return next(iter(self.sensors.values()))
        if name not in self.sensors:
            known = ", ".join(list(self.sensors)[:10]) + (", ..." if len(self.sensors) > 10 else "")
            wrong = "name the `sensor`" if name is None else f"there is no sensor {name!r}"
            raise Refused(f"{wrong}; this process runs {known}")
        return self.sensors[name]

    def apply(self, wanted: Mapping[str, SensorConfig], install: bool = False) -> Change:
        """Start, restart and stop sensors. A mistake in `wanted` is found before any of that.

        A new bundle takes over a sensor's state if that sensor is running, or with `install`.
        """
        files = {config.bundle for config in wanted.values()}
        self._bundles = {file: self._load(file) for file in files}
        kept = {
            name: served
            for name, served in self.sensors.items()
            if served.config == wanted.get(name)
            and served.checksum == self._bundles[served.config.bundle].checksum
        }
        new = {name: config for name, config in wanted.items() if name not in kept}
        registry = Registry.discover()
        for problem in registry.problems:
            log.warning("plugin_broken", problem=problem)
        Router(
            [*kept.values(), *(self._stand_in(*each, registry, install) for each in new.items())]
        )
        stopped = [served for name, served in self.sensors.items() if name not in kept]
        self._store.release([served.name for served in stopped])
        self.sensors = dict(kept)
        try:
            for name, config in new.items():
                self.sensors[name] = self._start(name, config)
        finally:
            self.rewire()
        return Change([self.sensors[name] for name in new], stopped)

    def install(self, served: Served, bundle: Bundle) -> None:
        commands.check_install(served.sensor, bundle, served.sensor.settings)
        stand_in = Served(Sensor(served.name, bundle, served.sensor.settings), served.config, "")
        Router([stand_in if each is served else each for each in self.sensors.values()])
        commands.install(served.sensor, bundle)
        self._store.note_bundle(served.name, bundle.checksum)

    def rewire(self) -> None:
        self.router = Router(list(self.sensors.values()))

    def _load(self, file: Path) -> Loaded:
        known = self._bundles.get(file)
        stamp = (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else (0, 0)
        if known and known.stamp == stamp:
            return known
        bundle = Bundle.load(file)
        return Loaded(stamp, bundle, bundle.checksum)

    def _stand_in(
        self, name: str, config: SensorConfig, registry: Registry, install: bool
    ) -> Served:
        """Check one sensor's configuration, on a sensor with no state."""
        _, bundle, checksum = self._bundles[config.bundle]
        running = self.sensors.get(name)
        if not self._store.knows(name, checksum):
            if running:
                commands.check_install(running.sensor, bundle, config.settings())
            elif not install:
                raise StoreError(
                    f"the state of sensor {name} in {self._store.file.parent} belongs to another "
                    f"bundle than {config.bundle}. To keep its labs and history, start with "
                    "--install, or run the earlier bundle and use `softsensor promote BUNDLE`; "
                    "to start afresh, use another --state"
                )
        try:
            stand_in = Served(Sensor(name, bundle, config.settings()), config, checksum)
            if unknown := set(config.aliases.values()) - set(stand_in.sensor.bundle.tags.names):
                raise ConfigError(f"aliases lead to {', '.join(unknown)}, which it does not use")
            _check_strategies(name, bundle, config, registry)
        except SoftsensorError as error:
            raise type(error)(f"sensor {name}: {error}") from None
        return stand_in

    def _start(self, name: str, config: SensorConfig) -> Served:
        _, bundle, checksum = self._bundles[config.bundle]
        known = self._store.knows(name, checksum)
        sensor = self._store.open(name, bundle, config.settings(), config.training.overrides())
        sensor.say("started", mode=mode(sensor), bundle=checksum)
        if not known:
            commands.install(sensor, bundle)
        self._store.note_bundle(name, checksum)
        return Served(sensor, config, checksum)


def _check_strategies(name: str, bundle: Bundle, config: SensorConfig, registry: Registry) -> None:
    """Serving needs no plugin, so one that only the bundle names may be missing."""
    overrides = config.training.overrides()
    try:
        Host(TrainOptions.check({**bundle.options, **overrides}), registry)
    except SoftsensorError as error:
        if overrides:
            raise
        if config.retrain and not config.locked:
            log.warning("cannot_retrain", sensor=name, problem=str(error))
