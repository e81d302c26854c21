"""Answer control requests: labs, status and commands."""

import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from softsensor.engine.effects import Effects
from softsensor.engine.explain import explain
from softsensor.engine.status import status
from softsensor.errors import Refused, SoftsensorError
from softsensor.model.bundle import MAX_BYTES, Bundle
from softsensor.service.bridge_reports import BridgeReports
from softsensor.service.fleet import Fleet
from softsensor.service.served import Served
from softsensor.service.sockets import Incoming
from softsensor.service.steady import figures_of
from softsensor.service.store.store import Store
from softsensor.wire.control import (
    BridgeHealth,
    Command,
    Explain,
    Install,
    LabResult,
    Status,
    read_request,
)
from softsensor.wire.keys import allows

Reply = dict[str, Any]
MOST_WITH_GAINS = 100  # outputs in one status, unless more are asked for: frames wait meanwhile


class Service(Protocol):
    """What answering needs of the runtime."""

    fleet: Fleet
    store: Store
    bridges: BridgeReports
    addresses: dict[str, str]
    counts: Counter[str]

    def apply(self, served: Served, effects: Effects) -> None: ...

    def save(self, durable: bool = False) -> None: ...

    def reload(self) -> Reply: ...

    def problems(self) -> list[str]: ...

    def refuse(self, counter: str, why: object) -> None: ...


class Control:
    def __init__(self, runtime: Service) -> None:
        self._runtime = runtime
        self._upload, self._uploader = bytearray(), b""

    def answer(self, incoming: Incoming) -> Reply:
        runtime = self._runtime
        try:
            request = read_request(incoming.body)
            if not allows(incoming.role, request.needs):
                raise Refused(
                    f"{request.op} needs the {request.needs} role; this key has {incoming.role}"
                )
            if isinstance(request, Status):
                reply = self._status(request)
            elif isinstance(request, Explain):
                served = runtime.fleet.find(request.sensor)
                reply = explanation(
                    runtime.store, served, request.output, request.since, request.until
                )
            elif isinstance(request, BridgeHealth):
                runtime.bridges.note(request.bridge, request.problems)
                reply = {}
            elif isinstance(request, LabResult):
                reply = self._lab(request)
            elif isinstance(request, Install):
                reply = self._install(request, incoming)
            else:
                reply = self._command(request, incoming)
        except SoftsensorError as error:
            runtime.refuse("requests_refused", error)
            return {"ok": False, "error": str(error)}
        return {"ok": True} | reply

    def _status(self, request: Status) -> Reply:
        runtime = self._runtime
        chosen = (
            [runtime.fleet.find(request.sensor)]
            if request.sensor
            else runtime.fleet.sensors.values()
        )
        problems, brief = runtime.problems(), request.brief
        if brief is None:
            brief = sum(len(served.sensor.channels) for served in chosen) > MOST_WITH_GAINS
        return {
            "healthy": not problems,
            "problems": problems,
            "now": time.time(),
            "addresses": runtime.addresses,
            "counts": dict(runtime.counts),
            "sensors": {served.name: sensor_status(served, brief) for served in chosen},
        }

    def _lab(self, request: LabResult) -> Reply:
        runtime, lab = self._runtime, request.lab()
        served = runtime.fleet.find(request.sensor)
        effects = runtime.store.lab(served.sensor, lab)
        runtime.apply(served, effects)
        if effects.events:  # so that whoever has the receipt finds it in the audit trail
            if effects.labs:
                runtime.save()
            else:
                runtime.store.save(durable=True)
        assert effects.receipt
        reply = {key: each for key, each in effects.receipt._asdict().items() if each is not None}
        return reply | {"id": lab.id if request.id is None else request.id}

    def _command(self, request: Command, incoming: Incoming) -> Reply:
        runtime = self._runtime
        if request.op == "reload":
            return runtime.reload()
        served = runtime.fleet.find(request.sensor)
        sensor, more = served.sensor, {}
        if request.op == "export":  # with a full disk, this is the way to rescue a model
            bundle = sensor.export()
            runtime.store.note_bundle(served.name, bundle.checksum)
            self._carry_out(served, request.op, incoming, Effects)
            more = {"bundle": bundle.to_bytes()}
        else:
            given = [request.output] if request.op in ("retrain", "promote") else []
            self._change(served, request.op, incoming, partial(getattr(sensor, request.op), *given))
        return {"sensor": served.name, "model": sensor.version} | more

    def _install(self, request: Install, incoming: Incoming) -> Reply:
        served = self._runtime.fleet.find(request.sensor)
        if request.offset == 0:
            self._upload, self._uploader = bytearray(), incoming.route[0]
        if request.size > MAX_BYTES:
            raise Refused(f"a bundle may be at most {MAX_BYTES} bytes")
        if (incoming.route[0], request.offset) != (self._uploader, len(self._upload)):
            raise Refused(
                "the pieces of a bundle must come in order, from one client; send it again"
            )
        self._upload += request.data
        if len(self._upload) < request.size:
            return {"received": len(self._upload)}
        data, self._upload = bytes(self._upload), bytearray()
        bundle = Bundle.from_bytes(data)
        self._change(
            served, "install", incoming, partial(self._runtime.fleet.install, served, bundle)
        )
        return {"sensor": served.name, "model": served.sensor.version}

    def _change(
        self, served: Served, op: str, incoming: Incoming, do: Callable[[], Effects]
    ) -> None:
        """A change that the store could not hold is not made."""
        self._runtime.store.take(served.sensor, Effects())
        self._runtime.store.save()
        self._carry_out(served, op, incoming, do)

    def _carry_out(
        self, served: Served, op: str, incoming: Incoming, do: Callable[[], Effects]
    ) -> None:
        runtime, sensor = self._runtime, served.sensor
        command = sensor.event("command", op=op, client=incoming.client)
        before = {name: channel.live for name, channel in sensor.channels.items()}
        effects = do()
        changed = [name for name, each in sensor.channels.items() if each.live is not before[name]]
        for event in effects.events:
            if event["kind"] == "rolled_back":
                event["outputs"] = changed
        effects.events.insert(0, command)
        if served.bundle is not sensor.bundle:
            served.rewire()
            runtime.fleet.rewire()
        runtime.apply(served, effects)
        runtime.save(durable=True)


def explanation(
    store: Store, served: Served, output: str, since: float, until: float | None = None
) -> Reply:
    changes = store.model_changes(served.name, served.sensor.channel(output).name)
    return {"sensor": served.name} | explain(served.sensor, output, since, until, changes)


def sensor_status(served: Served, brief: bool = True) -> dict[str, Any]:
    """The engine's status, with what stands published and how long ago frames came."""
    found, latest = status(served.sensor), served.latest
    silence = served.silence
    fresh = latest is not None and silence <= served.patience and not served.error
    qualities, reasons = latest.verdicts(-1) if latest and fresh else ({}, {})
    for name, output in found["outputs"].items():
        numbers: list[float | None] = [None] * 4
        if latest and fresh:
            index = latest.outputs.index(name)
            chance = math.nan if latest.off_spec is None else latest.off_spec.item(-1, index)
            numbers = [
                x if x == x else None for x in (*latest.numbers[-1, :, index].tolist(), chance)
            ]
        output |= zip(("value", "low", "high", "off_spec"), numbers, strict=True)
        output["quality"] = qualities.get(name, "bad")
        output["reasons"] = reasons.get(name, [] if fresh else ["no_data"])
    for name, figures in () if brief else figures_of(served.sensor).items():
        output = found["outputs"][name]
        output |= figures | ({"settled": None} if output["quality"] == "bad" else {})
    names = served.sensor.bundle.tags.names
    inputs = {name: names[column] for name, column in served.columns.items()}
    health = {"silence": silence, "late": served.frames_are_late, "problems": served.problems()}
    return found | {"inputs": inputs} | health
