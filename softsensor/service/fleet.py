"""The sensors that one process serves, kept in line with the configuration."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from softsensor.engine.effects import Effects
from softsensor.engine.sensor import SensorEngine
from softsensor.engine.status import mode
from softsensor.errors import ConfigError, Refused, SoftsensorError, StoreError
from softsensor.logs import log
from softsensor.model.bundle import Bundle
from softsensor.service.config import SensorConfig
from softsensor.service.routing import Router
from softsensor.service.served import Served, Wired
from softsensor.service.store import marks
from softsensor.service.store.store import Store
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry
from softsensor.training.runner import StrategyRunner


class Loaded(NamedTuple):
    stamp: tuple[int, ...]  # of the file
    bundle: Bundle
    checksum: str


class Change(NamedTuple):
    started: list[Served]
    stopped: list[Served]


class Fleet:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.sensors: dict[str, Served] = {}
        self.router = Router[Served]([])
        self._bundles: dict[Path, Loaded] = {}

    def find(self, name: str | None) -> Served:
        if name is None and len(self.sensors) == 1:
            return next(iter(self.sensors.values()))
        if name not in self.sensors:
            known = ", ".join(list(self.sensors)[:10]) + (", ..." if len(self.sensors) > 10 else "")
            wrong = "name the `sensor`" if name is None else f"there is no sensor {name!r}"
            raise Refused(f"{wrong}; this process runs {known}")
        return self.sensors[name]

    def apply(
        self,
        wanted: Mapping[str, SensorConfig],
        install: bool = False,
        before_stop: Callable[[Served], None] = lambda served: None,
    ) -> Change:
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
        running = new.keys() & self.sensors.keys()
        self._store.expect_bundles({x: self._bundles[new[x].bundle].checksum for x in running})
        registry = Registry.discover()
        for problem in registry.problems:
            log.warning("plugin_broken", problem=problem)
        planned: dict[str, Wired] = {**kept}
        planned |= {name: self._stand_in(name, new[name], registry, install) for name in new}
        Router(list(planned.values()))
        self._store.save()  # so that a full disk is found now too
        started = self._add(planned, new)
        stopped = [served for name, served in self.sensors.items() if name not in kept]
        for served in stopped:
            before_stop(served)
        self._store.release([served.name for served in stopped])
        self.sensors = kept | started
        try:
            for name in [name for name in new if name not in started]:
                self.sensors[name] = self._start(name, new[name])
        finally:
            self.rewire()
        return Change([self.sensors[name] for name in new], stopped)

    def _add(self, planned: dict[str, Wired], new: Mapping[str, SensorConfig]) -> dict[str, Served]:
        """Start those that are not running. Only opening their state shows that it can be used."""
        added = [name for name in planned if name not in self.sensors]
        started: dict[str, Served] = {}
        try:
            for name in added:
                started[name] = self._start(name, new[name])
            Router(list((planned | started).values()))
        except Exception:
            self._store.abandon(added)
            raise
        return started

    def install(self, served: Served, bundle: Bundle) -> Effects:
        served.sensor.check_install(bundle, served.sensor.settings)
        stand_in = Wired(
            served.name, SensorEngine(served.name, bundle, served.config).bundle, served.config
        )
        Router([stand_in if each is served else each for each in self.sensors.values()])
        self._store.note_bundle(served.name, bundle.checksum)
        return served.sensor.install(bundle)

    def rewire(self) -> None:
        self.router = Router(list(self.sensors.values()))

    def _load(self, file: Path) -> Loaded:
        known = self._bundles.get(file)
        # A copy can keep the size and the time of writing, so those two are not enough.
        stat = file.stat() if file.is_file() else None
        stamp = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino) if stat else ()
        if known and known.stamp == stamp:
            return known
        bundle = Bundle.load(file)
        return Loaded(stamp, bundle, bundle.checksum)

    def _stand_in(
        self, name: str, config: SensorConfig, registry: Registry, install: bool
    ) -> Wired:
        """Check one sensor's configuration, on a sensor with no state."""
        _, bundle, checksum = self._bundles[config.bundle]
        running = self.sensors.get(name)
        if running and self._replaces(running.sensor, config):
            running.sensor.check_install(bundle, config)
        elif running:
            bundle = running.sensor.source  # a command may have installed another
        elif not (
            install or self._store.knows(name, checksum) or self._store.expects(name, checksum)
        ):
            raise StoreError(
                f"the state of sensor {name} in {self._store.file.parent} belongs to another "
                f"bundle than {config.bundle}. To keep its labs and history, start with "
                "--install, or run the earlier bundle and use `softsensor promote BUNDLE`; "
                "to start afresh, use another --state"
            )
        try:
            # A sensor that is not running is opened before anything stops, which checks the rest.
            applied = (
                SensorEngine(name, bundle, config).bundle if running else config.applied(bundle)
            )
            if unknown := set(config.aliases.values()) - set(applied.tags.measured):
                raise ConfigError(f"aliases lead to {', '.join(unknown)}, which it does not use")
            _check_strategies(name, bundle, config, registry)
        except SoftsensorError as error:
            raise type(error)(f"sensor {name}: {error}") from None
        return Wired(name, applied, config)

    def _start(self, name: str, config: SensorConfig) -> Served:
        _, bundle, checksum = self._bundles[config.bundle]
        sensor, opened = self._store.open(name, bundle, config, config.training.overrides())
        opened.events.append(sensor.event("started", mode=mode(sensor), bundle=checksum))
        effects = [opened, sensor.install(bundle)] if self._replaces(sensor, config) else [opened]
        served = Served(sensor, config, checksum)
        served.resume(marks.conditions(self._store.db, name))
        for each in effects:
            served.date(each.events)
            served.unannounced += self._store.take(sensor, each)
        self._store.note_bundle(name, checksum, configured=True)
        return served

    def _replaces(self, sensor: SensorEngine, config: SensorConfig) -> bool:
        """Whether the configuration has moved to a bundle, new or earlier, that is not live."""
        _, bundle, checksum = self._bundles[config.bundle]
        if not self._store.knows(sensor.name, checksum):
            return True
        if self._store.configured(sensor.name) in (None, checksum):
            return False
        is_copy = bundle.report.get("exported") == {"sensor": sensor.name, "model": sensor.version}
        return not is_copy and checksum != sensor.source.checksum


def _check_strategies(name: str, bundle: Bundle, config: SensorConfig, registry: Registry) -> None:
    """Serving needs no plugin, so one that only the bundle names may be missing."""
    overrides = config.training.overrides()
    try:
        StrategyRunner(TrainOptions.check({**bundle.options, **overrides}), registry)
    except SoftsensorError as error:
        if overrides:
            raise
        if config.retrain and not config.locked:
            log.warning("cannot_retrain", sensor=name, problem=str(error))
