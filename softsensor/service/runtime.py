"""The service loop. One thread reads the sockets, drives the engines and writes the store."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol

import msgpack

from softsensor.engine.effects import Effects, Event
from softsensor.engine.frames.predictions import Predictions
from softsensor.engine.jit import warm_up_jit
from softsensor.errors import ConfigError, SoftsensorError, StoreError
from softsensor.logs import Throttle, log
from softsensor.service.bridge_reports import BridgeReports
from softsensor.service.config import Config
from softsensor.service.control import Control
from softsensor.service.fleet import Change, Fleet
from softsensor.service.gathering import Gathering
from softsensor.service.retrainer import Retrainer
from softsensor.service.routing import fed, unfed
from softsensor.service.served import Served
from softsensor.service.sockets import Sockets
from softsensor.service.store.store import Store
from softsensor.tables import Block
from softsensor.wire.frames import FrameReader

TICK, SAVE_EVERY, HEARTBEAT_EVERY, ALARM_EVERY = 0.05, 0.5, 2.0, 5.0  # seconds
STOP_SECONDS = 5.0  # spent on frames that are still queued at a stop


class Observer(Protocol):
    """Follows the runtime from its own thread of control, so each call must be brief."""

    def event(self, served: Served, event: Event) -> None: ...

    def tick(self) -> None: ...

    def spare(self) -> None:
        """After each round of messages: a chance to work until the next one comes."""


class Runtime:
    def __init__(self, load: Callable[[], Config], install_bundles: bool = False) -> None:
        """`load` reads the configuration, now and at each reload."""
        self._load, self.config = load, load()
        self.counts: Counter[str] = Counter()
        self.observers: list[Observer] = []
        self.bridges = BridgeReports()
        self.stopping = self.reload_wanted = self._busy = False
        self._throttle, self._control = Throttle(), Control(self)
        self._reader = FrameReader(self.counts, lambda error: self.refuse("frames_refused", error))
        self._next_tick = self._next_save = self._next_heartbeat = 0.0
        self._gathering = Gathering()
        self._greet: set[bytes] = set()
        with ExitStack() as undo:
            # The lock comes first: binding would silently take an ipc path from its owner.
            self.store = Store(self.config.state)
            undo.callback(self.store.close)
            self.fleet, self.retrainer = Fleet(self.store), Retrainer(self.config.workers)
            change = self.fleet.apply(self.config.sensors, install_bundles)
            warm_up_jit(change.started[0].sensor.bundle)
            self.sockets = Sockets(self.config, lambda why: self.refuse("connections_refused", why))
            undo.pop_all()
        self.addresses = dict(self.sockets.addresses)
        self._follow(change)

    def run(self) -> None:
        """Serve until `stopping` is set, then save everything."""
        try:
            for served in self.fleet.sensors.values():
                served.started_at = time.monotonic()
            while not self.stopping:
                self.step(TICK)
            deadline = time.monotonic() + STOP_SECONDS
            while time.monotonic() < deadline and (bodies := self.sockets.drain_frames()):
                self._frames(bodies)
        finally:
            self.close()

    def close(self) -> None:
        self.retrainer.close()
        for served in self.fleet.sensors.values():
            self._say_stopped(served)
        try:
            self.store.release(self.fleet.sensors)
        finally:
            self.sockets.close()
            self.store.close()

    def _say_stopped(self, served: Served) -> None:
        self._say(served, "stopped")

    def _say(self, served: Served, kind: str, **fields: Any) -> None:
        self.apply(served, Effects(events=[served.sensor.event(kind, **fields)]))

    def step(self, wait: float) -> None:
        sockets, gathering = self.sockets, self._gathering
        if gathering.until and time.monotonic() >= gathering.until:
            self._take_frames()
            wait = 0
        wait = max(gathering.until - time.monotonic(), 0) if gathering.until else wait
        for socket, _ in sockets.poll(wait, frames=not gathering.until):
            if socket is sockets.frames:
                self._take_frames()
            elif socket is sockets.control:
                self._requests()
            elif socket is sockets.publisher:
                self._greet.update(sockets.read_subscriptions())
            elif sockets.gate and socket is sockets.gate.socket:
                sockets.gate.answer()
            else:
                self._frames(sockets.drain_source(socket))
        if (now := time.monotonic()) >= self._next_tick:
            self._next_tick = now + TICK
            self._tick(now)
        for observer in self.observers:
            observer.spare()

    def refuse(self, counter: str, why: object) -> None:
        self.counts[counter] += 1
        self._throttle.warn(counter, reason=str(why))

    def problems(self) -> list[str]:
        found = [f"labs are refused: {self.store.error}"] if self.store.error else []
        found += [each for served in self.fleet.sensors.values() for each in served.problems()]
        return found + self.bridges.problems()

    # Frames

    def _take_frames(self) -> None:
        """Asking an empty queue costs an exception, so when idle, answer first and ask after."""
        if first := [] if self._busy else self.sockets.drain_frames(1):
            self._frames(first)
        if bodies := self.sockets.drain_frames():
            self._frames(bodies)
        self._busy = len(bodies) > 1
        self._gathering.note(len(first) + len(bodies), len(self.fleet.sensors), time.monotonic())

    def _frames(self, bodies: list[bytes]) -> None:
        router = self.fleet.router
        blocks, unused = router.split(self._reader.read(bodies))
        if unused:
            self.counts["frames_unused"] += unused - 1
            self.refuse("frames_unused", "no sensor uses any tag of a frame")
        for served in router.chained:
            if served in blocks and (published := self._predict(served, blocks.pop(served))):
                for route in router.feeds.get(served, ()):
                    blocks[route.served] = fed(route, published, blocks.get(route.served))
            elif served.error or served.silent:
                for route in router.feeds.get(served, ()):
                    if route.served in blocks:
                        blocks[route.served] = unfed(route, blocks[route.served])
        for served, block in blocks.items():
            self._predict(served, block)

    def _predict(self, served: Served, block: Block) -> list[Predictions]:
        sockets = self.sockets
        try:
            effects = served.sensor.frames(block, time.time())
        except Exception as error:  # a fault of ours in one sensor must not take down the rest
            served.error, effects = f"predicting failed: {error!r}", Effects()
            self._throttle.warn("sensor_failed", sensor=served.name, exc_info=True)
            self._publish_nothing(served, float(block.times[-1]), "internal_error")
        for each in (published := effects.predictions):
            if sockets.wants(served.prediction_topic):
                sockets.publish(served.prediction_topic, served.writer.each(each))
            if sockets.wants(served.block_topic):
                sockets.publish(served.block_topic, [served.writer.block(each)])
        if published:
            served.latest, served.heard_at, served.error = published[-1], time.monotonic(), None
            if served.silent:
                served.silent = False
                effects.events.append(served.sensor.event("data_resumed"))
        elif not served.error and not served.sensor.timeline.aside:
            served.late_at = time.monotonic()
            self._throttle.warn("frames_out_of_order", sensor=served.name, t=float(block.times[-1]))
        self.apply(served, effects)
        return published

    def _publish_nothing(self, served: Served, time: float, reason: str) -> None:
        message = served.writer.nothing(time, served.sensor.version, reason)
        self.sockets.publish(served.prediction_topic, [message])

    # Control and events

    def _requests(self) -> None:
        for incoming in self.sockets.requests():
            try:
                reply = msgpack.packb(self._control.answer(incoming))
            except Exception as error:
                self._throttle.warn("request_failed", exc_info=True)
                reply = msgpack.packb({"ok": False, "error": f"internal error: {error!r}"})
            self.sockets.control.send_multipart([*incoming.route, reply])

    def apply(self, served: Served, effects: Effects) -> None:
        """Store and announce the effects of an input, and start any retrain that is now due."""
        if effects.events:
            served.date(effects.events)
        self._announce(served, self.store.take(served.sensor, effects))
        if effects.learning_changed:
            self.retrainer.consider(served)

    def _announce(self, served: Served, records: list[Event]) -> None:
        for event in records:
            fields = {key: value for key, value in event.items() if key not in ("kind", "wall")}
            (log.debug if event["kind"].startswith("lab") else log.info)(event["kind"], **fields)
            self._publish_event(served, event | {"t": event["t"] or event["wall"]})
            for observer in self.observers:
                observer.event(served, event)

    def _publish_event(self, served: Served, event: Event) -> None:
        self.sockets.publish(served.event_topic, [msgpack.packb(event)])

    def reload(self) -> dict[str, Any]:
        config = self._load()
        fixed = [key for key in Config.model_fields if key != "sensors"]
        if changed := [key for key in fixed if getattr(config, key) != getattr(self.config, key)]:
            raise ConfigError(
                f"a change to {', '.join(changed)} needs a restart; nothing was reloaded"
            )
        change = self.fleet.apply(config.sensors, before_stop=self._say_stopped)
        self.config = config
        self._follow(change)
        started, stopped = ({served.name for served in each} for each in change)
        names = {
            "added": started - stopped,
            "changed": started & stopped,
            "removed": stopped - started,
        }
        return {key: sorted(value) for key, value in names.items()}

    def _follow(self, change: Change) -> None:
        for served in change.stopped:
            self.retrainer.forget(served)
        for served in change.started:
            self._announce(served, served.unannounced)
            served.unannounced = []
            self.retrainer.consider(served)
        self.save(durable=True)

    # Timers

    def save(self, durable: bool = False) -> None:
        try:
            self.store.save(durable=durable)
        except StoreError as error:
            self.refuse("saves_failed", error)
            self._next_save = time.monotonic() + 4 * SAVE_EVERY

    def _tick(self, now: float) -> None:
        if self.reload_wanted:
            self.reload_wanted = False
            try:
                log.info("reloaded", **self.reload())
            except SoftsensorError as error:
                log.error("reload_failed", reason=str(error))
            except Exception as error:  # an unreadable bundle, say, must not end the process
                log.error("reload_failed", reason=repr(error), exc_info=True)
        for served, effects in self.retrainer.step():
            self.apply(served, effects)
        if now >= self._next_save:
            self._next_save = now + SAVE_EVERY
            self.save()
        if now >= self._next_heartbeat:
            self._next_heartbeat, self._greet = now + HEARTBEAT_EVERY, {b""}
            self.sockets.reopen_refused_sources()
        if self._greet:
            # A new subscriber gets a heartbeat at once, and so knows that it is heard.
            topics, self._greet = tuple(self._greet), set()
            for served in self.fleet.sensors.values():
                if served.event_topic.startswith(topics):
                    self._heartbeat(served, now)
        for observer in self.observers:
            observer.tick()

    def _heartbeat(self, served: Served, now: float) -> None:
        sensor, silence = served.sensor, served.silence
        plant_time = sensor.clock + silence if sensor.clock >= 0 else time.time()
        # After a restart, senders get time to connect again before a new outage is announced.
        overdue = served.silent or min(silence, now - served.started_at) > served.patience
        if overdue and now - served.alarmed_at >= ALARM_EVERY:
            if not served.silent:
                served.silent = True
                self._say(served, "no_data", silence=silence, late=served.frames_are_late)
            served.alarmed_at = now
            if sensor.clock >= 0:
                self._publish_nothing(served, plant_time, "no_data")
        if self.sockets.wants(served.event_topic):
            problems = served.problems() + ([self.store.error] if self.store.error else [])
            event = {"t": plant_time, "sensor": served.name, "kind": "heartbeat"}
            health = {"model": sensor.version, "silence": silence, "problems": problems}
            self._publish_event(served, event | health | {"no_data": served.silent})
